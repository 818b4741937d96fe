"""Depthwise convolution: each channel has a kernel of its own.

XLA's grouped convolution is about 30 times slower on a CPU than a sum of shifted products. JAX's own gradient of that
sum is slow too, as it spreads each product over an array of zeros. So the op has its own gradient.

The CPU's form reads a map [N, H, W, C] as rows [N, H, W * C], for the reason that `thin_maps` gives.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.convolutions.thin_maps import along_row, as_rows, map_barrier, position_sums
from psjax.ops.windows import taps
from psjax.runtime.barrier import barrier

_Inputs = tuple[jax.Array, jax.Array]


@jax.jit
def depthwise_conv2d(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [K, K, 1, C] -> [N, H, W, C] in x's type, with stride 1, K odd, and zeros around the map."""
    return _convolve(x, kernel.astype(x.dtype))


@jax.custom_vjp
def _convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.platform_dependent(x, kernel, cpu=_by_shifts, default=grouped)


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _Inputs]:
    """In training the result has several readers, so it is kept."""
    return map_barrier(_convolve(x, kernel)), (x, kernel)


def _backward(inputs: _Inputs, gradient: jax.Array) -> _Inputs:
    return lax.platform_dependent(*inputs, gradient, cpu=_gradients_by_shifts, default=_grouped_gradients)


_convolve.defvjp(_forward, _backward)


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


def _grouped_gradients(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> _Inputs:
    return jax.vjp(grouped, x, kernel)[1](gradient)


def _by_shifts(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _weighted_sum(_shifted_rows(x, len(kernel)), kernel).reshape(x.shape).astype(x.dtype)


def _gradients_by_shifts(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> _Inputs:
    """Both gradients read the same shifts of the output's gradient, for the kernel turned by half a circle."""
    shifted = _shifted_rows(gradient, len(kernel))
    of_x = _weighted_sum(shifted, kernel[::-1, ::-1])
    sums = position_sums([each * as_rows(x) for each in reversed(shifted)], x.shape[-1])
    of_kernel = jnp.stack(sums).sum(1)
    return of_x.reshape(x.shape).astype(x.dtype), of_kernel.reshape(kernel.shape).astype(kernel.dtype)


def _shifted_rows(x: jax.Array, size: int) -> list[jax.Array]:
    """The map's rows [N, H, W * C] in float32, moved to each of a kernel's size x size cells in turn."""
    width, channels = x.shape[2:]
    margin = size // 2
    padded = barrier(jnp.pad(as_rows(x).astype(jnp.float32), ((0, 0), (margin,) * 2, (margin * channels,) * 2)))
    return [
        lax.slice_in_dim(rows, column * channels, (column + width) * channels, axis=2)
        for rows in taps(padded, 1, size, 1)
        for column in range(size)
    ]


def _weighted_sum(shifted: list[jax.Array], kernel: jax.Array) -> jax.Array:
    width = shifted[0].shape[-1] // kernel.shape[-1]
    weights = along_row(kernel.reshape(len(shifted), -1), width)
    return functools.reduce(jnp.add, map(jnp.multiply, shifted, weights))
