"""A convolution as one matrix product of its kernel with every patch of the map."""

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.windows import added_back, taps
from psjax.runtime.barrier import barrier

_CELLS_AT_ONCE = 512
_LARGEST_THIN_KERNEL = 48 * 48


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., K], [K, O] -> [..., O], summed in 32 bits. Only so does a CPU use its bfloat16 and int8 instructions."""
    wide = jnp.int32 if a.dtype == jnp.int8 else jnp.float32
    return jnp.dot(a.reshape(-1, len(b)), b, preferred_element_type=wide).reshape(*a.shape[:-1], -1)


def patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """[N, H, W, C] -> [N, ceil(H / stride), ceil(W / stride), size * size * C], with zeros around the map."""
    if x.dtype == jnp.bfloat16 and size > 1:  # XLA would widen each value only to copy it
        return patches(x.view(jnp.uint16), size, stride).view(jnp.bfloat16)
    x = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    for axis in (2, 1):
        x = jnp.concatenate(taps(x, axis, size, stride), -1)
    return x


def convolve(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [K, K, C, O] -> [N, ceil(H / stride), ceil(W / stride), O] in 32 bits."""
    return product(patches(x, len(kernel), stride), lax.collapse(kernel, 0, 3))


def gradients(stride: int, x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Those of x and of the kernel, in float32."""
    size, gradient = len(kernel), gradient.astype(x.dtype)
    cells, rows = (lax.collapse(each, 0, 3) for each in (patches(x, size, stride), gradient))
    of_kernel = kernel_gradient(cells, rows)
    of_x = jnp.einsum("no,ko->nk", rows, lax.collapse(kernel, 0, 3), preferred_element_type=jnp.float32)
    of_x = of_x.reshape(*gradient.shape[:3], *kernel.shape[:3])
    for axis in (1, 2):
        of_x = added_back(jnp.unstack(of_x, axis=3), axis, stride, size // 2)
    return of_x[:, : x.shape[1], : x.shape[2]], of_kernel.reshape(kernel.shape)


def kernel_gradient(cells: jax.Array, gradient: jax.Array) -> jax.Array:
    """[M, K], [M, O] -> [K, O] in float32. One tall, thin product is slow, so it is a sum of shorter ones."""
    if len(cells) % _CELLS_AT_ONCE or cells.shape[1] * gradient.shape[1] > _LARGEST_THIN_KERNEL:
        return jnp.einsum("mk,mo->ko", cells, gradient, preferred_element_type=jnp.float32)
    parts = [each.reshape(-1, _CELLS_AT_ONCE, each.shape[1]) for each in (cells, gradient)]
    return barrier(jnp.einsum("pmk,pmo->pko", *parts, preferred_element_type=jnp.float32)).sum(0)
