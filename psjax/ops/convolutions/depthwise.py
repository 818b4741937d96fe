"""Depthwise convolution: each channel has a kernel of its own.

XLA's grouped convolution is about 30 times slower on a CPU than a sum of shifted products. JAX's own gradient of that
sum is slow too, as it spreads each product over an array of zeros. So the op has its own gradient.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.windows import taps
from psjax.runtime.barrier import barrier


@jax.jit
def depthwise_conv2d(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [K, K, 1, C] -> [N, H, W, C] in x's type, with stride 1, K odd, and zeros around the map."""
    return lax.platform_dependent(x, kernel.astype(x.dtype), cpu=_by_shifts, default=grouped)


def grouped(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """XLA's own form, which accelerators run well."""
    return lax.conv_general_dilated(
        x,
        kernel,
        (1, 1),
        [(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1],
        precision="highest" if x.dtype == jnp.float32 else None,  # a GPU would round float32 to TF32
    )


def _shifted(x: jax.Array, size: int) -> list[jax.Array]:
    """The map in float32, moved to each of a kernel's size x size cells in turn."""
    margin = (size // 2, size // 2)
    padded = barrier(jnp.pad(x.astype(jnp.float32), ((0, 0), margin, margin, (0, 0))))
    return [cell for row in taps(padded, 1, size, 1) for cell in taps(row, 2, size, 1)]


@jax.custom_vjp
def _by_shifts(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _weighted_sum(_shifted(x, len(kernel)), kernel).astype(x.dtype)


def _weighted_sum(shifted: list[jax.Array], kernel: jax.Array) -> jax.Array:
    weights = kernel.reshape(len(shifted), -1)
    return barrier(functools.reduce(jnp.add, map(jnp.multiply, shifted, weights)))


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _by_shifts(x, kernel), (x, kernel)


def _backward(inputs: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both gradients read the same shifts of the output's gradient, for the kernel turned by half a circle."""
    x, kernel = inputs
    shifted = _shifted(gradient, len(kernel))
    of_x = _weighted_sum(shifted, kernel[::-1, ::-1])
    of_kernel = jnp.stack([_sum_of_products(each, x) for each in reversed(shifted)])
    return of_x.astype(x.dtype), of_kernel.reshape(kernel.shape).astype(kernel.dtype)


def _sum_of_products(a: jax.Array, b: jax.Array) -> jax.Array:
    """[N, H, W, C] twice -> [C]."""
    return (a * b).sum((0, 1, 2))


_by_shifts.defvjp(_forward, _backward)
