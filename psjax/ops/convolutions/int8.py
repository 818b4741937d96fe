"""Convolution in 8-bit integers, for inference. It needs no calibration, and a map's result depends on no other map."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from psjax.ops.convolutions import patches
from psjax.ops.convolutions.forms import native
from psjax.runtime.barrier import barrier

_LARGEST, _TINY = 127, 1e-30


def rounded_kernel(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[K, K, C, O] -> the same in int8, and the step [O] of each output's weights."""
    steps = np.maximum(np.abs(kernel).max((0, 1, 2)), _TINY) / _LARGEST
    return np.rint(kernel / steps).astype(np.int8), steps


@functools.partial(jax.jit, static_argnames="stride")
def conv2d(x: jax.Array, kernel: jax.Array, steps: jax.Array, stride: int = 1) -> jax.Array:
    """As `ops.conv2d`, for a `rounded_kernel`, with a result in float32.

    Each cell of x has a step of its own for a 1x1 kernel. A wider one sums over cells, so each map has one.
    """
    if len(kernel) == 1:
        x, stride = x[:, ::stride, ::stride], 1
    x, axes = barrier(x), (3,) if len(kernel) == 1 else (1, 2, 3)
    largest = jnp.maximum(x.max(axes, keepdims=True), -x.min(axes, keepdims=True))  # abs would copy the map
    step = jnp.maximum(largest.astype(jnp.float32), _TINY) / _LARGEST
    rounded = barrier(jnp.rint(x * barrier(1 / step)).astype(jnp.int8))
    by_patches = functools.partial(patches.convolve, stride)
    if len(kernel) == 1 or min(x.shape[1:3]) < len(kernel):
        return by_patches(rounded, kernel) * step * steps
    on_cpu = functools.partial(native, stride)  # cuDNN gives no sums in int32
    return jax.lax.platform_dependent(rounded, kernel, cpu=on_cpu, default=by_patches) * step * steps
