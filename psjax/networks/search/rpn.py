"""The region proposal network.

Axes: N images, H x W map cells, A anchors per cell, P proposals.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.layers import SMALL_NORMAL, Conv, dense
from psjax.networks.norms import Layout
from psjax.ops import boxes as box_ops
from psjax.ops import nms
from psjax.runtime.placement import per_image


class AnchorPredictions(NamedTuple):
    anchors: jax.Array  # [H, W, A, 4]
    logits: jax.Array  # [N, H, W, A]
    offsets: jax.Array  # [N, H, W, A, 4]
    valid: jax.Array  # [N, H, W, A], false on padding


class RegionProposalNetwork(nn.Module):
    """Scores and shifts every anchor. Inference keeps `proposals` of the best `candidates`."""

    anchor_sizes: tuple[float, ...]
    anchor_ratios: tuple[float, ...]
    candidates: int = 6000
    proposals: int = 300
    nms_iou: float = 0.7
    min_side: float = 1e-3

    @nn.compact
    def __call__(self, features: jax.Array, stride: int, layout: Layout) -> AnchorPredictions:
        """For maps [N, H, W, C] of this stride, and the layout of their images."""
        _, height, width, channels = features.shape
        anchors = box_ops.anchors(height, width, stride, self.anchor_sizes, self.anchor_ratios)
        hidden = Conv(channels, 3, kernel_init=SMALL_NORMAL, name="conv")(features)
        hidden = nn.relu(hidden + self.param("bias", nn.initializers.zeros, (channels,)))
        logits = dense(anchors.shape[2], "logits", init=SMALL_NORMAL)(hidden)
        offsets = dense(4 * anchors.shape[2], "offsets", init=SMALL_NORMAL)(hidden)
        valid = jnp.broadcast_to(layout.strided(stride).inside(height, width), logits.shape)
        return AnchorPredictions(anchors, logits, offsets.reshape(*logits.shape, 4), valid)

    @nn.nowrap
    def select(
        self, predictions: AnchorPredictions, sizes: jax.Array, candidates: int, keep: int
    ) -> tuple[jax.Array, jax.Array]:
        """The best `keep` of each image's top `candidates` after NMS: boxes [N, P, 4] and valid [N, P]."""
        predictions = jax.lax.stop_gradient(predictions)
        anchors = predictions.anchors.reshape(-1, 4)

        def of_image(logits: jax.Array, offsets: jax.Array, size: jax.Array) -> tuple[jax.Array, jax.Array]:
            scores, best = jax.lax.top_k(logits.ravel(), min(candidates, len(anchors)))
            boxes = box_ops.clip(box_ops.decode(offsets.reshape(-1, 4)[best], anchors[best]), size)
            scores = jnp.where((box_ops.sides(boxes) >= self.min_side).all(-1), scores, -jnp.inf)
            kept, valid = nms(boxes, scores, self.nms_iou, keep)
            return boxes[kept], valid

        logits = jnp.where(predictions.valid, predictions.logits, -jnp.inf)
        return per_image(of_image, logits, predictions.offsets, sizes)
