"""Box geometry. A box is float x1, y1, x2, y2, and its width is x2 - x1."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

Weights = tuple[float, float, float, float]

_MAX_LOG_RATIO = math.log(1000 / 16)


def sides(boxes: jax.Array) -> jax.Array:
    """[..., 4] -> [..., 2], width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def pairwise_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """[N, 4], [M, 4] -> [N, M]. An empty box overlaps nothing."""
    ax1, ay1, ax2, ay2 = (a[:, i, None] for i in range(4))
    bx1, by1, bx2, by2 = (b[None, :, i] for i in range(4))
    width = jnp.maximum(jnp.minimum(ax2, bx2) - jnp.maximum(ax1, bx1), 0)
    height = jnp.maximum(jnp.minimum(ay2, by2) - jnp.maximum(ay1, by1), 0)
    overlap = width * height
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap
    return overlap / jnp.maximum(union, 1e-12)


def clip(boxes: jax.Array, size: jax.Array) -> jax.Array:
    """Clips [..., 4] to an image of `size` = (height, width)."""
    return jnp.clip(boxes, 0, jnp.tile(size[::-1], 2).astype(boxes.dtype))


def encode(boxes: jax.Array, references: jax.Array, weights: Weights = (1, 1, 1, 1)) -> jax.Array:
    """Faster R-CNN's offsets [..., 4] that take `references` to `boxes`; finite for empty boxes too."""
    size, reference_size = jnp.maximum(sides(boxes), 1e-6), jnp.maximum(sides(references), 1e-6)
    shift = (_centres(boxes) - _centres(references)) / reference_size
    return jnp.concatenate([shift, jnp.log(size / reference_size)], -1) * jnp.array(weights)


def decode(offsets: jax.Array, references: jax.Array, weights: Weights = (1, 1, 1, 1)) -> jax.Array:
    """The inverse of `encode`, with growth capped at 1000 / 16."""
    offsets = offsets / jnp.array(weights)
    centre = _centres(references) + offsets[..., :2] * sides(references)
    half = jnp.exp(jnp.minimum(offsets[..., 2:], _MAX_LOG_RATIO)) * sides(references) / 2
    return jnp.concatenate([centre - half, centre + half], -1)


def anchors(height: int, width: int, stride: int, sizes: Sequence[float], ratios: Sequence[float]) -> jax.Array:
    """torchvision's anchors for a height x width map: [H, W, ratios * sizes, 4]. A ratio is height / width."""
    root, size = np.sqrt(ratios)[:, None], np.asarray(sizes)
    half = np.round(np.stack([size / root, size * root], -1).reshape(-1, 2) / 2)
    x, y = jnp.meshgrid(jnp.arange(width) * stride, jnp.arange(height) * stride)
    return jnp.stack([x, y, x, y], -1)[:, :, None] + jnp.asarray(np.hstack([-half, half]), jnp.float32)


def _centres(boxes: jax.Array) -> jax.Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2
