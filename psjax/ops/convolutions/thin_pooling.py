"""`ops.max_pool` for a thin map with even sides, with a gradient that a CPU computes three times as fast.

Along one axis, window i holds cell 2i - 1, the `earlier`, and cells 2i and 2i + 1, the `even` and the `odd`.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.convolutions.thin_maps import as_rows, is_thin
from psjax.runtime.barrier import barrier


def suits(x: jax.Array) -> bool:
    return is_thin(x) and x.shape[1] % 2 == 0 and x.shape[2] % 2 == 0


@jax.jit
def thin_max_pool(x: jax.Array) -> jax.Array:
    """[N, H, W, C] -> [N, H / 2, W / 2, C]. An ONNX export knows this call by its name."""
    rows = _pool(1, barrier(as_rows(x)))
    return _pool(2, rows.reshape(len(x), -1, *x.shape[2:]))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _pool(axis: int, x: jax.Array) -> jax.Array:
    earlier, even, odd = _windows(axis, x)
    return barrier(jnp.maximum(earlier, jnp.maximum(even, odd)))


def _forward(axis: int, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return _pool(axis, x), x


def _backward(axis: int, x: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    """Of equal cells the first one gets the gradient."""
    earlier, even, odd = _windows(axis, x)
    gradient = barrier(gradient)
    of_earlier = jnp.where(earlier >= jnp.maximum(even, odd), gradient, 0)
    of_even = jnp.where(even >= odd, gradient - of_earlier, 0)
    of_odd = gradient - of_earlier - of_even + _moved(of_earlier, axis, -1, fill=0.0)
    return (barrier(jnp.stack([of_even, of_odd], axis + 1)).reshape(x.shape),)


_pool.defvjp(_forward, _backward)


def _windows(axis: int, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
    even, odd = jnp.unstack(pairs, axis=axis + 1)
    return _moved(odd, axis, 1, fill=-jnp.inf), even, odd


def _moved(x: jax.Array, axis: int, cells: int, fill: float) -> jax.Array:
    return lax.pad(x, fill, [(cells, -cells, 0) if each == axis else (0, 0, 0) for each in range(x.ndim)])
