"""The person search network: a backbone, an RPN, and RoI stages that each refine the boxes of the one before.

Axes: N images, H x W x C trunk maps, R RoIs per image, E embedding features. In every method, `layout.extents` are
the image sizes.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.resnet import ResNet
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout
from psjax.networks.search.rpn import AnchorPredictions, RegionProposalNetwork
from psjax.networks.search.stage import RoiOutputs, RoiStage


class Rois(NamedTuple):
    """Sampled boxes, each with leading axes [N, R]. An RoI is a person, background, or padding."""

    boxes: jax.Array
    person: jax.Array
    background: jax.Array
    matched: jax.Array  # the slot of a person's true box

    @property
    def valid(self) -> jax.Array:
        return self.person | self.background


class PaddedDetections(NamedTuple):
    """Leading axes [N, R], best first."""

    boxes: jax.Array
    scores: jax.Array
    embeddings: jax.Array
    fidelity: jax.Array  # 1 where the network has no estimator
    valid: jax.Array


class SearchNetwork(nn.Module):
    """Finds people and describes them. The last stage gives the scores and embeddings."""

    backbone: ResNet
    rpn: RegionProposalNetwork
    stages: tuple[RoiStage, ...]

    @property
    def embedding_size(self) -> int:
        assert self.stages[-1].embedder is not None
        return self.stages[-1].embedder.features

    @nn.nowrap
    def with_fusion(self, fusion: Fusion | None) -> "SearchNetwork":
        return self.clone(stages=(*self.stages[:-1], self.stages[-1].clone(fusion=fusion)))

    def features(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 [N, height, width, 3] -> [N, H, W, C]."""
        return self.backbone.trunk(images, layout)

    def score_anchors(self, features: jax.Array, layout: Layout) -> AnchorPredictions:
        return self.rpn(features, self.backbone.stride, layout)

    def describe(self, features: jax.Array, boxes: jax.Array, layout: Layout) -> RoiOutputs:
        """The last stage on given boxes [N, R, 4]."""
        return self.stages[-1](self.backbone, features, boxes, jnp.ones(boxes.shape[:2], bool), layout)

    def training_pass(
        self,
        images: jax.Array,
        layout: Layout,
        candidates: int,
        proposals: int,
        sample: Callable[[int, jax.Array, jax.Array], Rois],
    ) -> tuple[AnchorPredictions, list[tuple[Rois, RoiOutputs]]]:
        """What the losses read: the RPN's predictions, and each stage's RoIs with its outputs.

        Args:
            candidates, proposals: the RPN's boxes before and after NMS.
            sample: (a stage's number, boxes [N, P, 4], valid [N, P]) -> the RoIs that it learns from.
        """
        assert layout.extents is not None
        features = self.features(images, layout)
        anchors, results = self.score_anchors(features, layout), []
        boxes, valid = self.rpn.select(anchors, layout.extents, candidates, proposals)
        for number, stage in enumerate(self.stages):
            rois = sample(number, boxes, valid)
            outputs = stage(self.backbone, features, rois.boxes, rois.valid, layout)
            results.append((rois, outputs))
            boxes, valid = jax.lax.stop_gradient(stage.moved(outputs, rois.boxes, layout.extents)), rois.valid
        return anchors, results

    def __call__(self, images: jax.Array, layout: Layout) -> PaddedDetections:
        """Detects people at any score. A detection's embedding is that of its box before the last regression."""
        assert layout.extents is not None
        features, take = self.features(images, layout), jax.vmap(lambda values, kept: values[kept])
        anchors = self.score_anchors(features, layout)
        boxes, valid = self.rpn.select(anchors, layout.extents, self.rpn.candidates, self.rpn.proposals)
        for stage in self.stages:
            outputs = stage(self.backbone, features, boxes, valid, layout)
            boxes = stage.moved(outputs, boxes, layout.extents)
            kept, valid = stage.survivors(boxes, outputs.confidence, valid)
            boxes = take(boxes, kept)
        fidelity = jnp.ones(valid.shape) if outputs.fidelity is None else take(outputs.fidelity, kept)
        return PaddedDetections(
            boxes, take(outputs.confidence, kept), take(outputs.final_embeddings, kept), fidelity, valid
        )
