"""The ways in which RoI stages follow each other: one head, SeqNet's two, and COAT's three."""

from psjax.networks.backbones.interface import Backbone
from psjax.networks.search import heads
from psjax.networks.search.stage import RoiStage
from psjax.networks.search.transformer import PatchTransformer

_LAST_NMS_IOU = 0.5


def cascade(name: str, describer: RoiStage, backbone: Backbone) -> tuple[RoiStage, ...]:
    """The stages that end in `describer`. Those of a cascade begin with Faster R-CNN's own head."""
    if name == "single":
        return (describer,)
    finder = RoiStage(describer.roi_size, heads.LinearConfidence(), heads.LinearRegressor())
    if name == "seqnet":
        return finder, describer.clone(body=backbone.clone(), nms_iou=_LAST_NMS_IOU)
    assert describer.embedder is not None
    # Copies, since Flax gives one set of variables to a module that stands in two places.
    parts = describer.confidence.clone(), describer.regressor.clone(), describer.embedder.clone()
    return (
        finder.clone(body=PatchTransformer(embeds=False)),
        RoiStage(describer.roi_size, *parts, body=PatchTransformer(embeds=True)),
        describer.clone(body=PatchTransformer(embeds=True), nms_iou=_LAST_NMS_IOU),
    )
