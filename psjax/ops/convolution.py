"""Convolution: XLA's own on accelerators, and forms that XLA runs faster on a CPU.

The choice is made when a program is lowered, so one traced function serves every platform.
Maps are [N, H, W, C] and kernels [K, K, C, O] with K odd. Padding is K // 2 on every side, as in PyTorch.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops import winograd

_Gradients = tuple[jax.Array, jax.Array]


@functools.partial(jax.jit, static_argnames="stride")
def conv2d(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    """[N, H, W, C], [K, K, C, O] -> [N, ceil(H / stride), ceil(W / stride), O]."""
    return _convolve(stride, x, kernel)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.platform_dependent(
        x, kernel, cpu=functools.partial(_cpu, stride), default=functools.partial(_native, stride)
    )


def _forward(stride: int, x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _Gradients]:
    return _convolve(stride, x, kernel), (x, kernel)


def _backward(stride: int, inputs: _Gradients, gradient: jax.Array) -> _Gradients:
    return lax.platform_dependent(
        *inputs,
        gradient,
        cpu=functools.partial(_cpu_gradients, stride),
        default=functools.partial(_native_gradients, stride),
    )


_convolve.defvjp(_forward, _backward)


def _native(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    precision = "highest" if x.dtype == jnp.float32 else None  # a GPU would round float32 to TF32
    return lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout, precision=precision)


def _native_gradients(stride: int, x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> _Gradients:
    return jax.vjp(functools.partial(_native, stride), x, kernel)[1](gradient)


def _as_matrix_product(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """One product of the kernel with every patch."""
    size, (_, height, width, _) = len(kernel), x.shape
    x = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    taps = [
        lax.slice(x, (0, i, j, 0), (len(x), i + height, j + width, x.shape[3]), (1, stride, stride, 1))
        for i in range(size)
        for j in range(size)
    ]
    patches = jnp.concatenate(taps, -1)
    product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return product.reshape(*patches.shape[:3], -1)


def _suits_winograd(stride: int, x: jax.Array, kernel: jax.Array, min_channels: int) -> bool:
    """Its transforms pay only for many channels and well-filled tiles, and need float32's precision."""
    count, height, width, channels = x.shape
    tiles = count * -(-height // 4) * -(-width // 4)
    well_filled = tiles >= (32 if channels <= 256 else 100) and count * height * width >= 12 * tiles
    return (stride, len(kernel), x.dtype) == (1, 3, jnp.float32) and channels >= min_channels and well_filled


def _cpu(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    # XLA's convolution is hundreds of times slower on a map narrower than the kernel.
    if len(kernel) == 1 or min(x.shape[1:3]) < len(kernel):
        return _as_matrix_product(stride, x, kernel)
    if _suits_winograd(stride, x, kernel, min_channels=128):
        return winograd.convolve(x, kernel)
    return _native(stride, x, kernel)


def _cpu_gradients(stride: int, x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> _Gradients:
    if len(kernel) == 1 or stride > 1:
        return jax.vjp(functools.partial(_as_matrix_product, stride), x, kernel)[1](gradient)
    x_gradient = _cpu(1, gradient, kernel[::-1, ::-1].swapaxes(2, 3))
    if _suits_winograd(stride, x, kernel, min_channels=64):
        return x_gradient, winograd.kernel_gradient(x, gradient)
    return x_gradient, _native_gradients(stride, x, kernel, gradient)[1]
