"""A convolution as one matrix product of its kernel with every patch of the map."""

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.barrier import stored


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., K], [K, O] -> [..., O], summed in 32 bits. Only so does a CPU use its bfloat16 and int8 instructions."""
    wide = jnp.int32 if a.dtype == jnp.int8 else jnp.float32
    return jnp.dot(a.reshape(-1, len(b)), b, preferred_element_type=wide).reshape(*a.shape[:-1], -1)


def patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """[N, H, W, C] -> [N, ceil(H / stride), ceil(W / stride), size * size * C], with zeros around the map."""
    if x.dtype == jnp.bfloat16 and size > 1:  # XLA would widen each value only to copy it
        return patches(x.view(jnp.uint16), size, stride).view(jnp.bfloat16)
    count, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    taps = [
        lax.slice(x, (0, i, j, 0), (count, i + height, j + width, channels), (1, stride, stride, 1))
        for i in range(size)
        for j in range(size)
    ]
    return jnp.concatenate(taps, -1)


def convolve(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [K, K, C, O] -> [N, ceil(H / stride), ceil(W / stride), O] in 32 bits."""
    return product(patches(x, len(kernel), stride), kernel.reshape(-1, kernel.shape[-1]))


def turned(kernel: jax.Array) -> jax.Array:
    """[K, K, C, O] -> [K, K, O, C], the kernel that takes a gradient back."""
    return _swapped(kernel[::-1, ::-1])


def summed_outer_product(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., C], [..., O] -> [C, O] in 32 bits."""
    if a.shape[-1] > b.shape[-1]:
        return stored(summed_outer_product(b, a)).T
    return product(_swapped(a.reshape(-1, a.shape[-1])), b.reshape(-1, b.shape[-1]))


def _swapped(x: jax.Array) -> jax.Array:
    """Its last two axes. In bfloat16 they are swapped in memory: a product that does it would fall back to float32."""
    if x.dtype != jnp.bfloat16:
        return x.mT
    return stored(x.view(jnp.uint16).mT.ravel()).view(jnp.bfloat16).reshape(x.mT.shape)
