"""Winograd's F(4x4, 3x3): a stride-1 3x3 convolution in a quarter of the multiplications.

The map is cut into T tiles of 4x4 outputs. In the transformed space, each of a tile's 36 points is one
matrix product over channels. The matrices are those of Lavin and Gray, arXiv 1509.09308.
"""

import jax
import jax.numpy as jnp
import numpy as np

from psjax.ops.barrier import stored

_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [3, 3, C, O] -> [N, H, W, O], with one cell of zero padding."""
    count, height, width, channels = x.shape
    down, across = -(-height // 4), -(-width // 4)
    products = _transform(_INPUT, _tiles(x, 1)) @ _transform(_KERNEL, kernel.reshape(9, channels, -1))
    tiles = _transform(_OUTPUT, products).reshape(4, 4, count, down, across, -1)
    return tiles.transpose(2, 3, 0, 4, 1, 5).reshape(count, 4 * down, 4 * across, -1)[:, :height, :width]


def kernel_gradient(x: jax.Array, gradient: jax.Array) -> jax.Array:
    """[N, H, W, C], [N, H, W, O] -> [3, 3, C, O]."""
    products = jnp.einsum("ptc,pto->pco", _transform(_INPUT, _tiles(x, 1)), _transform(_OUTPUT.T, _tiles(gradient, 0)))
    return _transform(_KERNEL.T, products).reshape(3, 3, *products.shape[1:])


def _tiles(x: jax.Array, margin: int) -> jax.Array:
    """[N, H, W, C] -> [(4 + 2 margin)^2, T, C]."""
    _, height, width, channels = x.shape
    padded = stored(jnp.pad(x, ((0, 0), (margin, margin + -height % 4), (margin, margin + -width % 4), (0, 0))))
    within = jnp.arange(4 + 2 * margin)
    rows = within[:, None, None, None] + jnp.arange(0, height, 4)[:, None]
    columns = within[:, None, None] + jnp.arange(0, width, 4)
    cells = (rows * padded.shape[2] + columns).reshape(len(within) ** 2, -1)
    tiles = padded.reshape(len(x), -1, channels).at[:, cells].get(mode="promise_in_bounds")
    return tiles.transpose(1, 0, 2, 3).reshape(len(cells), -1, channels)


def _transform(matrix: np.ndarray, points: jax.Array) -> jax.Array:
    """Applies `matrix` along both axes of the square whose points lie on axis 0."""
    return jnp.tensordot(jnp.asarray(np.kron(matrix, matrix), points.dtype), points, 1)
