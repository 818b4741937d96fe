"""Winograd's F(4x4, 3x3): a stride-1 3x3 convolution in a quarter of the multiplications.

The map is cut into T tiles of 4x4 outputs. In the transformed space, each of a tile's 36 points is one
matrix product over channels. The matrices are those of Lavin and Gray, arXiv 1509.09308.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from psjax.ops.windows import added_back, taps
from psjax.runtime.barrier import barrier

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
_OF_KERNEL = np.kron(_KERNEL, _KERNEL).astype(np.float32)
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_TILES_AT_ONCE, _MOST_CHUNKED_CHANNELS = 128, 128


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [3, 3, C, O] -> [N, H, W, O], with one cell of zero padding."""
    weights = _kernel_points(kernel)

    def of_chunk(_: None, x: jax.Array) -> tuple[None, jax.Array]:
        return None, _as_map(_OUTPUT, _as_points(_INPUT, x) @ weights, x.shape)

    return _in_chunks(of_chunk, None, x)[1]


def gradients(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Those of x and of the kernel."""
    weights = _kernel_points(kernel)

    def of_chunk(of_weights: jax.Array, x: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
        points = _as_points(_OUTPUT.T, gradient)
        of_weights += jnp.einsum("ptc,pto->pco", _as_points(_INPUT, x), points)
        return of_weights, _as_map(_INPUT.T, jnp.einsum("pto,pco->ptc", points, weights), x.shape)

    of_weights, of_x = _in_chunks(of_chunk, jnp.zeros_like(weights), x, gradient)
    return of_x, jnp.tensordot(_OF_KERNEL.T, of_weights, 1).reshape(kernel.shape)


def _in_chunks(step: Callable[..., Any], total: Any, *maps: jax.Array) -> tuple[Any, jax.Array]:
    """`step(total, *maps)`, for a few maps at a time, so that their points stay in the processor's caches.

    With many channels the kernel's points would not, and several devices each hold a part of the batch.
    """
    count, height, width, channels = maps[0].shape
    tiles = -(-height // 4) * -(-width // 4)
    size = next((size for size in range(1, count) if count % size == 0 and size * tiles >= _TILES_AT_ONCE), 0)
    if not size or channels > _MOST_CHUNKED_CHANNELS or jax.device_count() > 1:
        return step(total, *maps)
    chunks = [each.reshape(-1, size, *each.shape[1:]) for each in maps]
    total, results = lax.scan(lambda total, chunk: step(total, *chunk), total, chunks)
    return total, lax.collapse(results, 0, 2)


def _kernel_points(kernel: jax.Array) -> jax.Array:
    """[3, 3, C, O] -> [36, C, O]."""
    return jnp.tensordot(_OF_KERNEL, lax.collapse(kernel, 0, 2), 1)


def _as_points(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """[N, H, W, C] -> [36, T, C], by a matrix [6, 4], or by one [6, 6] that also reads the cells around a tile."""
    (_, height, width, channels), size = x.shape, matrix.shape[1]
    margin = (size - 4) // 2
    x = jnp.pad(x, ((0, 0), (margin, margin + -height % 4), (margin, margin + -width % 4), (0, 0)))
    for _ in range(2):  # the width, and then the height, which the first axis of points has moved to its place
        x = jnp.stack(_mixed(matrix, taps(barrier(x), 2, size, 4)))
    return x.reshape(36, -1, channels)


def _as_map(matrix: np.ndarray, points: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The transpose of `_as_points`: [36, T, C] -> [N, H, W, C], with the N, H and W of `shape`."""
    count, height, width, _ = shape
    x = points.reshape(6, 6, count, -(-height // 4), -(-width // 4), -1)
    for _ in range(2):
        x = added_back(_mixed(matrix, list(barrier(x))), 2, 4, (len(matrix) - 4) // 2)
    return x[:, :height, :width]


def _mixed(matrix: np.ndarray, parts: list[jax.Array]) -> list[jax.Array]:
    """matrix @ parts, written out: as a product it would need the parts copied together first."""
    terms = ([part * float(weight) for weight, part in zip(row, parts, strict=True) if weight] for row in matrix)
    return [functools.reduce(lax.add, row) for row in terms]
