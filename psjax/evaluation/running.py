"""Running a model over a test split."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.boxes import clip_boxes
from input_pipeline.errors import InputError
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.parallel import progress
from input_pipeline.records import Crop, CropSet, SceneSet
from psjax.evaluation.predictions import Predictions
from psjax.models.model import Model
from psjax.ops.devices import across_processes


def predict(model: Model, records: SceneSet | CropSet, branch: int = 0) -> Predictions:
    """The content of a predictions file. `branch` is the norm branch to use."""
    if isinstance(records, SceneSet) != model.finds_people:
        raise InputError(
            "A search run is scored on scenes and a re-ID run on crops. Choose a dataset of the run's kind."
        )
    return (
        _predict_scenes(model, records, branch)
        if isinstance(records, SceneSet)
        else _predict_crops(model, records, branch)
    )


def _predict_scenes(model: Model, records: SceneSet, branch: int) -> Predictions:
    queries_in = defaultdict(list)
    for number, query in enumerate(records.queries):
        queries_in[query.scene].append(number)

    def detect(indices: Sequence[int]) -> Predictions:
        images = scene_images([records.scenes[i] for i in indices])
        found = list(progress(model.detect_all(images, branch=branch), "Detecting", len(indices)))
        return {
            "scenes": np.repeat(np.array(indices, np.int32), [len(each) for each in found]),
            "gallery_boxes": np.concatenate([each.boxes for each in found]),
            "gallery_scores": np.concatenate([each.scores for each in found]),
            "gallery_features": np.concatenate([each.embeddings for each in found]),
        }

    def embed(indices: Sequence[int]) -> Predictions:
        images = progress(scene_images([records.scenes[i] for i in indices]), "Embedding queries", len(indices))
        features = [np.zeros((0, model.embedding_size), np.float32)]
        for index, image in zip(indices, images, strict=True):
            boxes, _ = clip_boxes(np.array([records.queries[n].box for n in queries_in[index]]), *image.shape[:2])
            features.append(model.embed(image, boxes, branch))
        return {"features": np.concatenate(features)}

    predictions = across_processes(detect, range(len(records.scenes)))
    predictions["gallery_images"] = np.array([scene.name for scene in records.scenes])[predictions.pop("scenes")]
    order = [number for scene in sorted(queries_in) for number in queries_in[scene]]
    return predictions | {"query_features": across_processes(embed, sorted(queries_in))["features"][np.argsort(order)]}


def _predict_crops(model: Any, records: CropSet, branch: int) -> Predictions:
    def embed(crops: Sequence[Crop]) -> Predictions:
        return {"features": model.embed(progress(crop_images(crops), "Embedding", len(crops)), branch=branch)}

    predictions = {}
    for part, crops in (("gallery", records.crops), ("query", records.queries)):
        predictions[f"{part}_images"] = np.array([crop.name for crop in crops])
        predictions[f"{part}_features"] = across_processes(embed, crops)["features"]
    return predictions
