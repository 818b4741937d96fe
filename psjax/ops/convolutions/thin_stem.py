"""A convolution of an image with stride 2 and few outputs, such as OSNet's first, for several columns at a time.

A CPU is slow at a product with 3 inputs and 16 outputs. So neighbouring columns of the result count as one, with all
their channels, and the kernel is widened to match. That takes more multiplications, but less time.
"""

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.convolutions import patches
from psjax.ops.windows import taps
from psjax.runtime.barrier import barrier

_STRIDE = 2
_FORWARD_COLUMNS = 2
_GRADIENT_COLUMNS = 8
_VECTOR = 16  # a patch is copied fastest if its rows hold a multiple of this many values


def suits(stride: int, x: jax.Array, kernel: jax.Array) -> bool:
    is_thin = x.shape[-1] <= 4 and kernel.shape[-1] <= 32
    has_whole_groups = x.shape[2] % (_STRIDE * _GRADIENT_COLUMNS) == 0
    return stride == _STRIDE and 1 < len(kernel) <= x.shape[1] and is_thin and has_whole_groups


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[N, H, W, C], [K, K, C, O] -> [N, ceil(H / 2), W / 2, O] in float32."""
    step = _FORWARD_COLUMNS * _STRIDE * x.shape[-1]
    window = _window(kernel, _FORWARD_COLUMNS, multiple=step)
    rows = _padded_rows(x, len(kernel), window - step)
    wide_kernel = _widened(kernel.astype(jnp.float32), _FORWARD_COLUMNS, window)
    result = lax.conv_general_dilated(
        rows.reshape(*rows.shape[:2], -1, step),
        wide_kernel.reshape(len(kernel), window // step, step, -1),
        (_STRIDE, 1),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return result.reshape(*result.shape[:2], -1, kernel.shape[-1])


def kernel_gradient(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> jax.Array:
    """[K, K, C, O] in float32."""
    step = _GRADIENT_COLUMNS * _STRIDE * x.shape[-1]
    window = _window(kernel, _GRADIENT_COLUMNS, multiple=_VECTOR)
    rows = _padded_rows(x, len(kernel), window - step)

    starts = range(0, rows.shape[2] - window + 1, step)
    windows = barrier(jnp.stack([rows[:, :, start : start + window] for start in starts], 2))
    cells = jnp.stack(taps(windows, 1, len(kernel), _STRIDE), 3).astype(x.dtype).reshape(-1, len(kernel) * window)

    of_wide_kernel = patches.kernel_gradient(cells, gradient.astype(x.dtype).reshape(len(cells), -1))
    narrowed = jax.linear_transpose(lambda each: _widened(each, _GRADIENT_COLUMNS, window), kernel.astype(jnp.float32))
    return narrowed(of_wide_kernel.reshape(len(kernel), window, -1))[0]


def _window(kernel: jax.Array, columns: int, multiple: int) -> int:
    """How many values of a row these columns of the result read, rounded up."""
    values = (len(kernel) + _STRIDE * (columns - 1)) * kernel.shape[2]
    return values + -values % multiple


def _padded_rows(x: jax.Array, size: int, overhang: int) -> jax.Array:
    """[N, H, W, C] -> [N, H + size - 1, W * C + overhang] in float32, with the image after the kernel's margin."""
    margin = size // 2
    left = margin * x.shape[-1]
    rows = barrier(lax.collapse(x, 2).astype(jnp.float32))  # else its source joins the slow loop that pads
    return jnp.pad(rows, ((0, 0), (margin, margin), (left, overhang - left)))


def _widened(kernel: jax.Array, columns: int, window: int) -> jax.Array:
    """[K, K, C, O] -> [K, window, columns * O]: one copy of the kernel for each column, moved to where that reads."""
    rows = lax.collapse(kernel, 1, 3)
    starts = [column * _STRIDE * kernel.shape[2] for column in range(columns)]
    copies = [jnp.pad(rows, ((0, 0), (start, window - start - rows.shape[1]), (0, 0))) for start in starts]
    return jnp.concatenate(copies, -1)
