"""Max pooling of maps [N, H, W, C], as choices between slices, so that gradients need no scatter.

JAX's own gradient of a maximum looks for the inputs that equal it. Where the compiler computes those inputs twice,
with different rounding, it finds none and divides by zero. A choice between two values always has a winner.
"""

import functools

import jax
import jax.numpy as jnp


def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's 3x3 pooling with stride 2."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        x = functools.reduce(_larger, [jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3)])
    return x


def global_max_pool(x: jax.Array) -> jax.Array:
    """[N, H, W, C] -> [N, C]."""
    x = x.reshape(len(x), -1, x.shape[-1])
    while x.shape[1] > 1:
        half = -(-x.shape[1] // 2)
        x = _larger(x[:, :half], x[:, -half:])
    return x[:, 0]


def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(a >= b, a, b)
