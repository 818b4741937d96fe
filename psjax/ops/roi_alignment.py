"""ROI-align: a gather forwards, two matrix products backwards, and no scatter.

Axes: H, W, C of the map; R boxes; h, w output bins; T taps, the map cells that a bin reads along one axis.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp


class _Taps(NamedTuple):
    cells: jax.Array  # [R, bins, T]
    weights: jax.Array  # [R, bins, T]


@functools.partial(jax.jit, static_argnames=("output_size", "sampling_ratio", "aligned"))
def roi_align(
    features: jax.Array,
    boxes: jax.Array,
    output_size: int | tuple[int, int],
    spatial_scale: float,
    sampling_ratio: int = 2,
    aligned: bool = False,
    extent: jax.Array | None = None,
) -> jax.Array:
    """Pools each box to a fixed grid, as torchvision does. Only `features` gets a gradient.

    Args:
        features: [H, W, C].
        boxes: [R, 4], in image pixels.
        output_size: (h, w), or one number for both.
        spatial_scale: map cells per image pixel.
        sampling_ratio: bilinear samples per bin along each axis.
        aligned: shift boxes by half a cell, and allow them to be smaller than one.
        extent: the (height, width) of the map's unpadded part, if it is padded.

    Returns:
        [R, h, w, C].
    """
    if features.ndim != 3 or boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"roi_align needs [H, W, C] and [R, 4], got {features.shape} and {boxes.shape}")
    if sampling_ratio < 1:
        raise ValueError(f"sampling_ratio must be at least 1 for shapes to be static, got {sampling_ratio}")
    bins = (output_size, output_size) if isinstance(output_size, int) else output_size
    extent = jnp.array(features.shape[:2]) if extent is None else extent
    corners = jax.lax.stop_gradient(boxes).astype(jnp.float32) * spatial_scale - (0.5 if aligned else 0)
    start, length = corners[:, :2], corners[:, 2:] - corners[:, :2]
    if not aligned:
        length = jnp.maximum(length, 1)
    rows = _axis_taps(start[:, 1], length[:, 1], bins[0], sampling_ratio, extent[0])
    columns = _axis_taps(start[:, 0], length[:, 0], bins[1], sampling_ratio, extent[1])
    return _pool(features.shape[:2], features, rows, columns)


def _axis_taps(start: jax.Array, length: jax.Array, bins: int, samples: int, size: jax.Array) -> _Taps:
    fractions = (jnp.arange(bins * samples).reshape(bins, samples) + 0.5) / (bins * samples)
    position = start[:, None, None] + length[:, None, None] * fractions
    share = ((position >= -1) & (position <= size)) / samples
    position = jnp.clip(position, 0, size - 1)
    low = position.astype(jnp.int32)
    past_low = position - low
    return _Taps(
        jnp.clip(jnp.concatenate([low, low + 1], -1), 0, size - 1),
        jnp.concatenate([share * (1 - past_low), share * past_low], -1),
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _pool(map_size: tuple[int, ...], features: jax.Array, rows: _Taps, columns: _Taps) -> jax.Array:
    cells = features.reshape(-1, features.shape[-1])
    pooled = jnp.float32(0)
    for i in range(rows.cells.shape[-1]):
        for j in range(columns.cells.shape[-1]):
            index = rows.cells[:, :, None, i] * map_size[1] + columns.cells[:, None, :, j]
            weight = rows.weights[:, :, None, i] * columns.weights[:, None, :, j]
            pooled += weight[..., None] * cells.at[index].get(mode="promise_in_bounds")
    return pooled.astype(features.dtype)


def _pool_forward(
    map_size: tuple[int, ...], features: jax.Array, rows: _Taps, columns: _Taps
) -> tuple[jax.Array, tuple[_Taps, _Taps]]:
    return _pool(map_size, features, rows, columns), (rows, columns)


def _pool_backward(
    map_size: tuple[int, ...], taps: tuple[_Taps, _Taps], gradient: jax.Array
) -> tuple[jax.Array, None, None]:
    def interpolation_matrix(axis: _Taps, size: int) -> jax.Array:
        return (jax.nn.one_hot(axis.cells, size) * axis.weights[..., None]).sum(-2).astype(gradient.dtype)

    rows, columns = (interpolation_matrix(axis, size) for axis, size in zip(taps, map_size, strict=True))
    # Rows first: boxes of people have fewer bins across than down, so the intermediate is smaller.
    by_row = jnp.einsum("rhH,rhwc->rwHc", rows, gradient)
    return jnp.einsum("rwW,rwHc->HWc", columns, by_row), None, None


_pool.defvjp(_pool_forward, _pool_backward)
