"""Convolution: XLA's own on accelerators, and forms that XLA runs faster on a CPU.

The choice is made when a program is lowered, so one traced function serves every platform.
Maps are [N, H, W, C] and kernels [K, K, C, O] with K odd. Padding is K // 2 on every side, as in PyTorch.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.convolutions import patches, thin_stem, winograd

_Gradients = tuple[jax.Array, jax.Array]


@functools.partial(jax.jit, static_argnames="stride")
def conv2d(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    """[N, H, W, C], [K, K, C, O] -> [N, ceil(H / stride), ceil(W / stride), O], in x's `_summed_type`."""
    return _convolve(stride, x, kernel)


def _summed_type(x: jax.Array) -> jnp.dtype:
    """x's on an accelerator. A CPU can only add in float32, so rounding what goes on to a norm would cost it time."""
    return jnp.promote_types(x.dtype, jnp.float32) if jax.default_backend() == "cpu" else x.dtype


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    def by(form: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
        return lambda *inputs: form(stride, *inputs).astype(_summed_type(x))

    return lax.platform_dependent(x, kernel, cpu=by(_cpu), default=by(native))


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


def native(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    precision = "highest" if x.dtype == jnp.float32 else None  # a GPU would round float32 to TF32
    wide = jnp.int32 if x.dtype == jnp.int8 else None
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=layout, precision=precision, preferred_element_type=wide
    )


def _native_gradients(stride: int, x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> _Gradients:
    return jax.vjp(functools.partial(native, stride), x, kernel)[1](gradient.astype(x.dtype))


def _suits_winograd(stride: int, x: jax.Array, kernel: jax.Array) -> bool:
    """Its transforms pay only for many channels and well-filled tiles. They need float32's precision."""
    count, height, width, channels = x.shape
    tiles = count * -(-height // 4) * -(-width // 4)
    well_filled = tiles >= (32 if channels <= 256 else 100) and count * height * width >= 12 * tiles
    return (stride, len(kernel)) == (1, 3) and channels >= 64 and well_filled


def _in_float32(*arrays: jax.Array) -> list[jax.Array]:
    return [array.astype(jnp.float32) for array in arrays]


def _cpu(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """In float32. XLA's convolution has no use for bfloat16, and is very slow on a map narrower than the kernel."""
    if len(kernel) == 1 or min(x.shape[1:3]) < len(kernel):
        return patches.convolve(stride, x, kernel)
    if _suits_winograd(stride, x, kernel):
        return winograd.convolve(*_in_float32(x, kernel))
    if thin_stem.suits(stride, x, kernel):
        return thin_stem.convolve(x, kernel)
    if x.dtype == jnp.bfloat16 and x.shape[-1] >= 64:
        return patches.convolve(stride, x, kernel)
    return native(stride, *_in_float32(x, kernel))


def _cpu_gradients(stride: int, x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> _Gradients:
    if _suits_winograd(stride, x, kernel):
        of_x, of_kernel = winograd.gradients(*_in_float32(x, kernel, gradient))
    elif thin_stem.suits(stride, x, kernel):
        of_x = patches.gradients(stride, x, kernel, gradient)[0]
        of_kernel = thin_stem.kernel_gradient(x, kernel, gradient)
    elif stride > 1 or len(kernel) == 1:
        of_x, of_kernel = patches.gradients(stride, x, kernel, gradient)
    else:
        of_x = _cpu(1, gradient.astype(x.dtype), kernel[::-1, ::-1].mT)
        of_kernel = _native_gradients(1, *_in_float32(x, kernel, gradient))[1]
    return of_x.astype(x.dtype), of_kernel.astype(x.dtype)
