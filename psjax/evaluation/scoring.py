"""Scoring any dataset."""

import dataclasses
import logging

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.galleries import scorable
from input_pipeline.records import CropSet, ReadOptions, SceneSet
from psjax.evaluation.crops import score_crops
from psjax.evaluation.predictions import Predictions
from psjax.evaluation.scenes import score_scenes

_WITH_CAMERAS = ("prw", "coco")

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Choices in scoring. The defaults are what the field reports."""

    gallery_size: int | None = None
    cross_camera: bool = False
    cleaned_gallery: bool = False
    rerank: bool = False
    cbgm: bool = False

    def read(self, dataset: Dataset) -> SceneSet | CropSet:
        """The test split. A choice that does not apply to the dataset is refused, not passed over."""
        for chosen, applies, option, scope in (
            (self.gallery_size is not None, dataset.kind == "cuhk_sysu", "--gallery-size", "cuhk_sysu"),
            (self.cross_camera, dataset.kind in _WITH_CAMERAS, "--cross-camera", "prw and coco"),
            (self.cleaned_gallery, dataset.has_scenes, "--cleaned-gallery", "scenes"),
            (self.rerank, not dataset.has_scenes, "--rerank", "crops"),
            (self.cbgm, dataset.has_scenes, "--cbgm", "scenes"),
        ):
            if chosen and not applies:
                raise InputError(f"{option} is for {scope}, not for {dataset}. Leave it out.")
        options = ReadOptions() if self.gallery_size is None else ReadOptions(gallery_size=self.gallery_size)
        records = dataset.read_for_use("test", options)
        if self.cross_camera and not can_cross_cameras(dataset, records):
            raise InputError(
                f"{dataset} has no query whose person is seen by another camera. Give each image its camera, or leave "
                "out --cross-camera."
            )
        for note in records.notes:
            log.info("%s: %s.", dataset, note)
        return records

    def score(self, predictions: Predictions, records: SceneSet | CropSet) -> dict[str, float]:
        """The percentages and, if the set has queries, how many of them were scored and how many skipped."""
        if isinstance(records, SceneSet):
            metrics = score_scenes(predictions, records, self.cross_camera, self.cleaned_gallery, self.cbgm)
        else:
            metrics = score_crops(predictions, records, self.rerank)
        if records.queries:
            scored = sum(scorable(records, self.cross_camera))
            metrics |= {"scored_queries": scored, "skipped_queries": len(records.queries) - scored}
        return metrics


def can_cross_cameras(dataset: Dataset, records: SceneSet | CropSet) -> bool:
    return dataset.kind in _WITH_CAMERAS and any(scorable(records, cross_camera=True))


def format_metrics(metrics: dict[str, float]) -> str:
    parts = [f"{name} {value:.1f}" for name, value in metrics.items() if not name.endswith("_queries")]
    if (skipped := metrics.get("skipped_queries")) is not None:
        reason = ": no match in their gallery" if skipped else ""
        parts.append(f"({skipped:,.0f} of {skipped + metrics['scored_queries']:,.0f} queries skipped{reason})")
    return "  ".join(parts)
