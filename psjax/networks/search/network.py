"""The person search network: a backbone, an RPN, and RoI stages that each refine the boxes of the one before.

Axes: N images, H x W x C trunk maps, R RoIs per image, E embedding features. In every method, `layout.extents` are
the image sizes.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.interface import Backbone
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout
from psjax.networks.search.rpn import AnchorPredictions, RegionProposalNetwork
from psjax.networks.search.stage import RoiOutputs, RoiStage

CASCADES = ("single", "seqnet", "coat")  # by their number of stages


class Rois(NamedTuple):
    """Sampled boxes, each with leading axes [N, R]. An RoI is a person, background, or padding."""

    boxes: jax.Array
    person: jax.Array
    background: jax.Array
    matched: jax.Array  # the slot of a person's true box
    classes: jax.Array | None = None  # equal for RoIs of one identity, and for all backgrounds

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
    """Finds people and describes them.

    The first stage gives the scores. The embedding joins those of all stages that have one, each taken on the boxes
    that enter the last.

    Attributes:
        score_weighting: a search multiplies each detection's cosine by its score.
    """

    backbone: Backbone
    rpn: RegionProposalNetwork
    stages: tuple[RoiStage, ...]
    score_weighting: bool = True

    suits_cpu_bfloat16: ClassVar[bool] = False  # its small boxes magnify rounding

    @property
    def embedding_size(self) -> int:
        return sum(stage.embedder.features for stage in self.stages if stage.embedder is not None)

    @property
    def cascade(self) -> str:
        return CASCADES[len(self.stages) - 1]

    @nn.nowrap
    def with_fusion(self, fusion: Fusion | None) -> "SearchNetwork":
        return self.clone(stages=(*self.stages[:-1], self.stages[-1].clone(fusion=fusion)))

    def features(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 [N, height, width, 3] -> [N, H, W, C]."""
        return self.backbone.trunk(images, layout)

    def score_anchors(self, features: jax.Array, layout: Layout) -> AnchorPredictions:
        return self.rpn(features, self.backbone.stride, self.backbone.padded(layout))

    def describe(self, features: jax.Array, boxes: jax.Array, layout: Layout) -> RoiOutputs:
        """The last stage on given boxes [N, R, 4]."""
        return self.stages[-1](self.backbone, features, boxes, jnp.ones(boxes.shape[:2], bool), layout)

    def embed(self, features: jax.Array, boxes: jax.Array, layout: Layout) -> jax.Array:
        """Unit vectors [N, R, E] of given boxes [N, R, 4]."""
        return self._joined(self.describe(features, boxes, layout), features, boxes, layout)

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
            key = None if layout.key is None else jax.random.fold_in(layout.key, number)
            own = dataclasses.replace(layout, key=key, classes=None if rois.classes is None else rois.classes.ravel())
            outputs = stage(self.backbone, features, rois.boxes, rois.valid, own)
            results.append((rois, outputs))
            boxes, valid = jax.lax.stop_gradient(stage.moved(outputs, rois.boxes, layout.extents)), rois.valid
        return anchors, results

    def __call__(self, images: jax.Array, layout: Layout) -> PaddedDetections:
        """Detects people at any score. A detection's embedding is that of its box before the last regression."""
        return self.refine(*self.find(images, layout), layout)

    def find(self, images: jax.Array, layout: Layout) -> tuple[jax.Array, PaddedDetections]:
        """The trunk's maps, and the first stage's detections."""
        assert layout.extents is not None
        features = self.features(images, layout)
        anchors = self.score_anchors(features, layout)
        boxes, valid = self.rpn.select(anchors, layout.extents, self.rpn.candidates, self.rpn.proposals)
        return features, self._detect(self.stages[0], features, boxes, valid, None, layout)

    def refine(self, features: jax.Array, found: PaddedDetections, layout: Layout) -> PaddedDetections:
        """The later stages. No detection changes a better one, so `found` may be cut short."""
        for stage in self.stages[1:]:
            found = self._detect(stage, features, found.boxes, found.valid, found.scores, layout)
        return found

    @nn.nowrap
    def _detect(
        self,
        stage: RoiStage,
        features: jax.Array,
        rois: jax.Array,
        valid: jax.Array,
        scores: jax.Array | None,
        layout: Layout,
    ) -> PaddedDetections:
        """One stage and its NMS. Before the last stage, embeddings have no features."""
        assert layout.extents is not None
        outputs, take = stage(self.backbone, features, rois, valid, layout), jax.vmap(lambda values, kept: values[kept])
        boxes, scores = stage.moved(outputs, rois, layout.extents), outputs.confidence if scores is None else scores
        embeddings = self._joined(outputs, features, rois, layout) if stage is self.stages[-1] else rois[..., :0]
        kept, valid = stage.survivors(boxes, scores, valid)
        fidelity = jnp.ones(valid.shape) if outputs.fidelity is None else take(outputs.fidelity, kept)
        return PaddedDetections(take(boxes, kept), take(scores, kept), take(embeddings, kept), fidelity, valid)

    @nn.nowrap
    def _joined(self, last: RoiOutputs, features: jax.Array, boxes: jax.Array, layout: Layout) -> jax.Array:
        """The last stage's embeddings, after those that the earlier ones give for the same boxes."""
        everyone, earlier = jnp.ones(boxes.shape[:2], bool), (s for s in self.stages[:-1] if s.embedder is not None)
        outputs = [*(stage(self.backbone, features, boxes, everyone, layout) for stage in earlier), last]
        return joined_embeddings([each.final_embeddings for each in outputs])


def joined_embeddings(parts: Sequence[jax.Array]) -> jax.Array:
    """Unit vectors [..., e] of several stages, as one."""
    return jnp.concatenate(parts, -1) / len(parts) ** 0.5
