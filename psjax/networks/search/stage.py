"""One RoI stage: pool boxes from the trunk's map, then score, move and describe them.

Axes: N images, H x W x C trunk maps, R RoIs per image, E embedding features.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.interface import Backbone
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout
from psjax.networks.search.domain_invariance import DomainSeparation
from psjax.networks.search.heads import FidelityEstimator, Projection, StandardisedProjection
from psjax.networks.search.transformer import PatchTransformer
from psjax.ops import boxes as box_ops
from psjax.ops import global_max_pool, nms, roi_align, unit_vectors
from psjax.runtime.barrier import barrier
from psjax.runtime.placement import per_image


class RoiOutputs(NamedTuple):
    """A stage's results, each with leading axes [N, R]. A part that the stage lacks gives None."""

    logits: jax.Array  # [..., 2]: background, person
    offsets: jax.Array  # [..., 4]
    embeddings: jax.Array | None  # [..., E], unit vectors
    fused: jax.Array | None  # the same after MDIF
    fidelity: jax.Array | None
    domain_features: jax.Array | None  # [..., E], unit vectors

    @property
    def confidence(self) -> jax.Array:
        """Alpha, the probability of a person."""
        return nn.softmax(self.logits)[..., 1]

    @property
    def final_embeddings(self) -> jax.Array:
        assert self.embeddings is not None
        return self.embeddings if self.fused is None else self.fused


class RoiStage(nn.Module):
    """A head made of parts. Each RoI is max-pooled before and after the body, and the parts read those two vectors.

    Attributes:
        confidence: (the pooled vectors, the embedding before its scaling to length 1, layout) -> logits [R, 2].
        regressor: gives the box offsets.
        embedder: None for a stage that only finds people.
        separation: domain-invariant learning, on the RoI maps.
        estimator: of fidelity.
        fusion: MDIF over the embeddings.
        body: a transformer, or a backbone whose head is the stage's own; None uses the network's backbone.
        box_weights: the scale of the offsets.
        nms_iou, min_side: at inference, which of the moved boxes are kept.
    """

    roi_size: tuple[int, int]
    confidence: nn.Module
    regressor: nn.Module
    embedder: Projection | StandardisedProjection | None = None
    separation: DomainSeparation | None = None
    estimator: FidelityEstimator | None = None
    fusion: Fusion | None = None
    body: Backbone | PatchTransformer | None = None
    sampling_ratio: int = 2
    box_weights: box_ops.Weights = (10.0, 10.0, 5.0, 5.0)
    nms_iou: float = 0.4
    min_side: float = 0.01

    def __call__(
        self, backbone: Backbone, features: jax.Array, rois: jax.Array, valid: jax.Array, layout: Layout
    ) -> RoiOutputs:
        """Runs on boxes [N, R, 4]. Those that are not `valid` [N, R] touch no statistic."""
        align: Callable[..., jax.Array] = jax.vmap(
            lambda image, boxes, extent: roi_align(
                image, boxes, self.roi_size, 1 / backbone.stride, self.sampling_ratio, extent=extent
            )
        )
        x = align(features, rois, backbone.padded(layout).strided(backbone.stride).extents)
        x = barrier(x.reshape(-1, *x.shape[2:]))
        layout = layout.of_vectors(valid.ravel())
        domain_features = None
        if self.separation is not None:
            x, domain_features = self.separation(x, layout)
            x = barrier(x)
        body = self.body or backbone
        maps = (x, body.head(x, layout)) if isinstance(body, Backbone) else body(x, layout)
        pooled = [global_max_pool(part).astype(jnp.float32) for part in maps]
        projected = None if self.embedder is None else self.embedder(pooled, layout)
        embeddings = None if projected is None else unit_vectors(projected)
        outputs = RoiOutputs(
            logits=self.confidence(pooled, projected, layout),
            offsets=self.regressor(pooled[1:], layout),
            embeddings=embeddings,
            fused=None if self.fusion is None or embeddings is None else unit_vectors(self.fusion(embeddings, layout)),
            fidelity=None if self.estimator is None else self.estimator(pooled[0], layout),
            domain_features=domain_features,
        )
        return jax.tree.map(lambda output: output.reshape(*valid.shape, *output.shape[1:]), outputs)

    @nn.nowrap
    def moved(self, outputs: RoiOutputs, rois: jax.Array, sizes: jax.Array) -> jax.Array:
        """The RoIs [N, R, 4] after regression, within their images."""
        return jax.vmap(box_ops.clip)(box_ops.decode(outputs.offsets, rois, self.box_weights), sizes)

    @nn.nowrap
    def survivors(self, boxes: jax.Array, scores: jax.Array, valid: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The indices [N, R] that NMS keeps, best first, and which of those are valid."""
        scores = jnp.where(valid & (box_ops.sides(boxes) >= self.min_side).all(-1), scores, -jnp.inf)
        return per_image(lambda b, s: nms(b, s, self.nms_iou, len(s)), boxes, scores)
