"""Max pooling of maps [N, H, W, C], with gradients that need no scatter.

JAX's own gradient of a maximum looks for the inputs that equal it. Where the compiler computes those inputs twice,
with different rounding, it finds none and divides by zero. A choice, or an index, always has a winner.
"""

import functools

import jax
import jax.numpy as jnp

from psjax.ops.windows import taps


@jax.jit
def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's 3x3 pooling with stride 2. An ONNX export knows this call by its name, and writes one node for it."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        x = functools.reduce(_larger, taps(x, axis, 3, 2))
    return x


@jax.custom_jvp
def global_max_pool(x: jax.Array) -> jax.Array:
    """[N, H, W, C] -> [N, C]."""
    return x.max((1, 2))


@global_max_pool.defjvp
def _follow_the_winner(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    x, tangent = (each.reshape(len(each), -1, each.shape[-1]) for each in (*primals, *tangents))
    wins = jnp.arange(x.shape[1])[:, None] == jnp.argmax(x, 1, keepdims=True)
    return x.max(1), jnp.where(wins, tangent, 0).sum(1)


def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(a >= b, a, b)
