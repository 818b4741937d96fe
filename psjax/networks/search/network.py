"""The person search network: Faster R-CNN on ResNet with an embedding, and the first paper's modules.

Axes: N images, H x W x C trunk maps, R RoIs per image, E embedding features.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.resnet import TRUNK_STRIDE, ResNet
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, scale_and_shift
from psjax.networks.search import heads
from psjax.networks.search.domain_invariance import AttentionEncoder, DomainEncoder, domain_guided_norm, roi_moments
from psjax.networks.search.rpn import AnchorPredictions, RegionProposalNetwork, select_proposals
from psjax.ops import boxes as box_ops
from psjax.ops import global_max_pool, nms, roi_align, stored, unit_vectors

HEAD_BOX_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
CENTRE = "embedding_centre"  # an optional collection, for inference only: its `mean` is taken off every embedding

_DETECTION_NMS_IOU = 0.4
_MIN_DETECTION_SIDE = 0.01


class RoiOutputs(NamedTuple):
    """The head's results, each with leading axes [N, R]. A module that is switched off gives None."""

    logits: jax.Array  # [..., 2]: background, person
    offsets: jax.Array  # [..., 4]
    embeddings: jax.Array  # [..., E], unit vectors
    fused: jax.Array | None  # the same after MDIF
    fidelity: jax.Array | None
    domain_features: jax.Array | None  # [..., E], unit vectors

    @property
    def confidence(self) -> jax.Array:
        """Alpha, the probability of a person."""
        return nn.softmax(self.logits)[..., 1]

    @property
    def final_embeddings(self) -> jax.Array:
        return self.embeddings if self.fused is None else self.fused


class PaddedDetections(NamedTuple):
    """Leading axes [N, R], best first."""

    boxes: jax.Array
    scores: jax.Array
    embeddings: jax.Array
    fidelity: jax.Array  # 1 where the network has no estimator
    valid: jax.Array


class SearchNetwork(nn.Module):
    """Finds people and describes them. `defaults.py` explains the fields that configs set.

    Attributes:
        attention: split RoI features into identity and domain parts.
        domain_norm: none, instance or guided; the last two need `attention`.
        domain_encoder: describe each RoI's domain; needs `attention`.
        fusion: MDIF over the embeddings, if any.
    """

    backbone: ResNet
    anchor_sizes: tuple[float, ...]
    anchor_ratios: tuple[float, ...]
    roi_size: tuple[int, int]
    embedding_size: int
    confidence: str
    small_scales: bool
    test_candidates: int
    test_proposals: int
    fidelity_estimator: bool
    attention: bool
    domain_norm: str
    domain_encoder: bool
    fusion: Fusion | None = None

    def setup(self) -> None:
        norm = self.backbone.norm.plain()
        self.rpn = RegionProposalNetwork(self.anchor_sizes, self.anchor_ratios)
        self.id_attention, self.domain_attention = AttentionEncoder(norm), AttentionEncoder(norm)
        self.embedder = heads.Projection(self.embedding_size, norm, self.small_scales)
        self.regressor = heads.Projection(4, norm, self.small_scales)
        self.branch_confidence = heads.BranchConfidence(self.embedding_size, norm, self.small_scales)
        self.norm_confidence = heads.NormAwareConfidence(norm)
        self.estimator = heads.FidelityEstimator(norm)
        self.domain_describer = DomainEncoder(self.embedding_size, norm)

    def features(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 [N, height, width, 3] -> [N, H, W, C]. In every method, `layout.extents` are the image sizes."""
        return self.backbone.trunk(images, layout)

    def score_anchors(self, features: jax.Array, layout: Layout) -> AnchorPredictions:
        return self.rpn(features, layout.strided(TRUNK_STRIDE))

    def describe(self, features: jax.Array, rois: jax.Array, valid: jax.Array, layout: Layout) -> RoiOutputs:
        """Runs the head on boxes [N, R, 4]. Those that are not `valid` [N, R] touch no statistic."""

        def align(image_features: jax.Array, boxes: jax.Array, extent: jax.Array | None) -> jax.Array:
            return roi_align(image_features, boxes, self.roi_size, 1 / TRUNK_STRIDE, extent=extent)

        x = jax.vmap(align)(features, rois, layout.strided(TRUNK_STRIDE).extents)
        layout = layout.of_vectors(valid.ravel())
        x, domain_features = self._separate_domain(stored(x.reshape(-1, *x.shape[2:])), layout)
        x = stored(x)
        pooled = [global_max_pool(part).astype(jnp.float32) for part in (x, self.backbone.res5(x, layout))]
        projected = self.embedder(pooled, layout)
        embeddings = unit_vectors(projected)
        by_norm = self.confidence == "norm"
        outputs = RoiOutputs(
            logits=self.norm_confidence(projected, layout) if by_norm else self.branch_confidence(pooled, layout),
            offsets=self.regressor(pooled[1:], layout),
            embeddings=embeddings,
            fused=None if self.fusion is None else unit_vectors(self.fusion(embeddings, layout)),
            fidelity=self.estimator(pooled[0], layout) if self.fidelity_estimator else None,
            domain_features=domain_features,
        )
        return jax.tree.map(lambda output: output.reshape(*valid.shape, *output.shape[1:]), outputs)

    def embed(self, features: jax.Array, boxes: jax.Array, layout: Layout) -> jax.Array:
        """The unit vectors [N, R, E] of given boxes, for inference."""
        return self._centred(self.describe(features, boxes, jnp.ones(boxes.shape[:2], bool), layout))

    def _centred(self, outputs: RoiOutputs) -> jax.Array:
        if not self.has_variable(CENTRE, "mean"):
            return outputs.final_embeddings
        return unit_vectors(outputs.final_embeddings - self.get_variable(CENTRE, "mean"))

    def _separate_domain(self, x: jax.Array, layout: Layout) -> tuple[jax.Array, jax.Array | None]:
        """RoI maps -> their identity part, and their domain features."""
        if not self.attention:
            return x, None
        moments = roi_moments(x)
        id_mask, domain_mask = (self.id_attention(moments[0], layout), self.domain_attention(moments[0], layout))
        if self.domain_norm == "none":
            x = scale_and_shift(x, id_mask, jnp.zeros_like(id_mask))
        else:
            x = domain_guided_norm(x, moments, id_mask, domain_mask if self.domain_norm == "guided" else id_mask)
        return x, self.domain_describer(domain_mask * moments[0], layout) if self.domain_encoder else None

    def __call__(self, images: jax.Array, layout: Layout) -> PaddedDetections:
        """Detects people at any score. A detection's embedding is that of its proposal, before regression."""
        assert layout.extents is not None
        features = self.features(images, layout)
        rois, valid = select_proposals(
            self.score_anchors(features, layout), layout.extents, self.test_candidates, self.test_proposals
        )
        outputs = self.describe(features, rois, valid, layout)
        boxes = jax.vmap(box_ops.clip)(box_ops.decode(outputs.offsets, rois, HEAD_BOX_WEIGHTS), layout.extents)
        valid &= (box_ops.sides(boxes) >= _MIN_DETECTION_SIDE).all(-1)
        kept, valid = jax.vmap(lambda b, s: nms(b, s, _DETECTION_NMS_IOU, self.test_proposals))(
            boxes, jnp.where(valid, outputs.confidence, -jnp.inf)
        )
        fidelity = jnp.ones(valid.shape) if outputs.fidelity is None else outputs.fidelity
        fields = (boxes, outputs.confidence, self._centred(outputs), fidelity)
        boxes, scores, embeddings, fidelity = (jax.vmap(lambda f, k: f[k])(field, kept) for field in fields)
        return PaddedDetections(boxes, scores, embeddings, fidelity, valid)
