"""Scoring a run's test sets, during training and after it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from input_pipeline.datasets import Dataset
from input_pipeline.media.images import write_image
from input_pipeline.records import CropSet, SceneSet
from psjax.evaluation.pictures import match_sheet
from psjax.evaluation.running import predict
from psjax.evaluation.scoring import Protocol, can_cross_cameras, format_metrics
from psjax.models.model import Model

Metrics = dict[str, dict[str, float]]  # dataset -> metric -> value

log = logging.getLogger(__name__)


def score(
    model: Model,
    tests: Mapping[str, SceneSet | CropSet],
    writer: Any,
    step: int,
    when: str,
    pictures: Path | None = None,
) -> Metrics:
    """Into the log and TensorBoard, and with a picture of matches for each set in the folder `pictures`."""
    metrics = {}
    for number, (name, records) in enumerate(tests.items(), 1):
        predictions = predict(model, records, model.branch_of(name))
        metrics[name] = Protocol().score(predictions, records)
        if can_cross_cameras(Dataset.parse(name), records):
            across = Protocol(cross_camera=True).score(predictions, records)
            metrics[name] |= {f"cross_camera_{metric}": across[metric] for metric in ("mAP", "top1")}
        log.info("%s %s: %s", when, name, format_metrics(metrics[name]))
        writer.write_scalars(step, {f"{name}/{metric}": value for metric, value in metrics[name].items()})
        if pictures and (picture := match_sheet(predictions, records)) is not None:
            file = pictures / ("matches.png" if number == 1 else f"matches_{number}.png")
            write_image(file, picture)
            log.info("Queries with their top matches: %s", file)
    return metrics
