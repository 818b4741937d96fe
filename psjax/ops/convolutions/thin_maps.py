"""Work on maps [N, H, W, C] with few channels, in the form that XLA runs fastest on a CPU.

XLA's innermost loop runs over an array's last axis. With 16 or 24 channels that loop is too short for vector
instructions, and takes five times as long. So a thin map is read as rows [N, H, W * C], which copies nothing.

An ONNX export knows the jitted calls here by their names, and writes their plain forms.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from psjax.runtime.barrier import barrier

_FEWEST_WIDE_CHANNELS = 64
_ROWS_IN_A_BAND = 8  # with more, XLA no longer unrolls the loop over them

_Pair = tuple[jax.Array, jax.Array]


def is_thin(x: jax.Array) -> bool:
    """Whether x is a map that is better read as rows. On an accelerator none is."""
    return x.ndim == 4 and x.shape[-1] < _FEWEST_WIDE_CHANNELS and jax.default_backend() == "cpu"


def as_rows(x: jax.Array) -> jax.Array:
    """[N, H, W, C] -> [N, H, W * C]."""
    return lax.collapse(x, 2)


def along_row(values: jax.Array, width: int) -> jax.Array:
    """K values for each channel [K, C] -> the same at each cell of a row, [K, W * C]."""
    return barrier(jnp.tile(values, (1, width)))


def position_sums(rows: Sequence[jax.Array], channels: int) -> list[jax.Array]:
    """Several float32 arrays [N, H, W * C] -> the sum [N, C] of each, in one pass over what they are computed from.

    A plain sum would have XLA store each array first. One reduction of all, over a few rows, it runs as one loop.
    """
    count, height, length = rows[0].shape
    bands = tuple(each.reshape(count, -1, math.gcd(height, _ROWS_IN_A_BAND), length) for each in rows)
    sums = lax.reduce(bands, (0.0,) * len(bands), lambda a, b: tuple(map(lax.add, a, b)), (2,))
    return [each.reshape(count, -1, channels).sum(1) for each in barrier(sums)]


def map_barrier(x: jax.Array) -> jax.Array:
    """`barrier` for a map. A thin one is computed as rows."""
    return thin_barrier(x) if is_thin(x) else barrier(x)


@jax.jit
def thin_barrier(x: jax.Array) -> jax.Array:
    return barrier(as_rows(x)).reshape(x.shape)


@jax.jit
def thin_sums(x: jax.Array) -> _Pair:
    """float32 [N, H, W, C] -> the sums [N, C] of x and of its square."""
    return _sums(x)


@jax.jit
def thin_affine(x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """a x + b, for x [N, H, W, C] and a, b [N, C], all in float32."""
    return _affine(x, a, b)


@jax.custom_vjp
def _sums(x: jax.Array) -> _Pair:
    total, squares = position_sums([as_rows(x), jnp.square(as_rows(x))], x.shape[-1])
    return total, squares


def _sums_forward(x: jax.Array) -> tuple[_Pair, jax.Array]:
    return _sums(x), x


def _sums_backward(x: jax.Array, gradients: _Pair) -> tuple[jax.Array]:
    of_total, of_squares = gradients
    return (_affine(x, 2 * of_squares, of_total),)


@jax.custom_vjp
def _affine(x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    a_rows = along_row(a, x.shape[2])[:, None]
    b_rows = along_row(b, x.shape[2])[:, None]
    return (as_rows(x) * a_rows + b_rows).reshape(x.shape)


def _affine_forward(x: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, _Pair]:
    return _affine(x, a, b), (x, a)


def _affine_backward(inputs: _Pair, gradient: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, a = inputs
    rows = as_rows(gradient)
    of_a, of_b = position_sums([rows * as_rows(x), rows], x.shape[-1])
    of_x = rows * along_row(a, x.shape[2])[:, None]
    return of_x.reshape(x.shape), of_a, of_b


_sums.defvjp(_sums_forward, _sums_backward)
_affine.defvjp(_affine_forward, _affine_backward)
