"""Scoring any dataset."""

import dataclasses

from input_pipeline.datasets import Dataset
from input_pipeline.errors import InputError
from input_pipeline.records import CropSet, ReadOptions, SceneSet
from psjax.evaluation.crops import score_crops
from psjax.evaluation.predictions import Predictions
from psjax.evaluation.scenes import score_scenes


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Choices in scoring. The defaults are what the field reports."""

    gallery_size: int | None = None
    cross_camera: bool = False
    cleaned_gallery: bool = False
    rerank: bool = False

    def read(self, dataset: Dataset) -> SceneSet | CropSet:
        """The test split. A choice that does not apply to the dataset is refused, not passed over."""
        for chosen, applies, option, scope in (
            (self.gallery_size is not None, dataset.kind == "cuhk_sysu", "--gallery-size", "cuhk_sysu"),
            (self.cross_camera, dataset.kind in ("prw", "coco"), "--cross-camera", "prw and coco"),
            (self.cleaned_gallery, dataset.has_scenes, "--cleaned-gallery", "scenes"),
            (self.rerank, not dataset.has_scenes, "--rerank", "crops"),
        ):
            if chosen and not applies:
                raise InputError(f"{option} is for {scope}, not for {dataset}. Leave it out.")
        options = ReadOptions() if self.gallery_size is None else ReadOptions(gallery_size=self.gallery_size)
        return dataset.read_for_use("test", options)

    def score(self, predictions: Predictions, records: SceneSet | CropSet) -> dict[str, float]:
        if isinstance(records, SceneSet):
            return score_scenes(predictions, records, self.cross_camera, self.cleaned_gallery)
        return score_crops(predictions, records, self.rerank)


def format_metrics(metrics: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.1f}" for name, value in metrics.items())
