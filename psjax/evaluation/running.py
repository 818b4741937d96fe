"""Running a model over a test split, one camera at a time."""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.parallel import progress
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.records import Crop, CropSet, SceneSet
from psjax.evaluation.predictions import WEIGHTING, Predictions
from psjax.models.cameras import MEASURED_SCENES, camera_statistics
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.models.reid import MEASURED_CROPS
from psjax.networks.conversion import Variables
from psjax.runtime.devices import across_processes


def predict(model: Model, records: SceneSet | CropSet, branch: int = 0) -> Predictions:
    """The content of a predictions file. `branch` is the norm branch to use.

    A `per_camera` model first measures each camera on the gallery's images, without their labels.
    """
    if isinstance(records, SceneSet):
        return _predict_scenes(for_scenes(model), records, branch)
    return _predict_crops(model.for_crops(), records, branch)


def _predict_scenes(model: Model, records: SceneSet, branch: int) -> Predictions:
    cameras, queries_in = [scene.sequence for scene in records.scenes], defaultdict(list)
    for number, query in enumerate(records.queries):
        queries_in[query.scene].append(number)

    def images(indices: Sequence[int]) -> Iterator[np.ndarray]:
        return scene_images([records.scenes[i] for i in indices])

    def detect(model: Model, indices: Sequence[int]) -> Predictions:
        found = list(progress(model.detect_all(images(indices), branch=branch), "Detecting", len(indices)))
        return {
            "rows": np.repeat(np.array(indices, np.int32), [len(each) for each in found]),
            "gallery_boxes": np.concatenate([each.boxes for each in found]),
            "gallery_scores": np.concatenate([each.scores for each in found]),
            "gallery_features": np.concatenate([each.embeddings for each in found]),
        }

    def embed(model: Model, indices: Sequence[int]) -> Predictions:
        features = []
        for index, image in zip(indices, progress(images(indices), "Embedding queries", len(indices)), strict=True):
            boxes, _ = clip_boxes(np.array([records.queries[n].box for n in queries_in[index]]), *image.shape[:2])
            features.append(model.embed(image, boxes, branch))
        return {
            "rows": np.array([n for i in indices for n in queries_in[i]], np.int32),
            "all": np.concatenate(features),
        }

    statistics = _statistics(model, cameras, lambda own: images(spread(own, MEASURED_SCENES)), branch)
    predictions = _by_camera(model, statistics, dict(enumerate(cameras)), detect)
    predictions["gallery_images"] = np.array([scene.name for scene in records.scenes])[predictions.pop("rows")]
    if not model.score_weighting:
        predictions[WEIGHTING] = np.array(False)
    queries = _by_camera(model, statistics, {i: cameras[i] for i in sorted(queries_in)}, embed)
    return predictions | {"query_features": queries.get("all", np.zeros((0, model.embedding_size), np.float32))}


def _predict_crops(model: Any, records: CropSet, branch: int) -> Predictions:
    def embed(crops: Sequence[Crop], model: Any, indices: Sequence[int]) -> Predictions:
        images = progress(crop_images([crops[i] for i in indices]), "Embedding", len(indices))
        return {"rows": np.array(indices, np.int32), "all": model.embed(images, branch=branch)}

    def sample(own: Sequence[int]) -> Iterator[np.ndarray]:
        return crop_images([records.crops[i] for i in spread(own, MEASURED_CROPS)])

    cameras, predictions = [crop.camera for crop in records.crops], {}
    statistics = _statistics(model, cameras, sample, branch, [query.camera for query in records.queries])
    for part, crops in (("gallery", records.crops), ("query", records.queries)):
        predictions[f"{part}_images"] = np.array([crop.name for crop in crops])
        places = {i: crop.camera for i, crop in enumerate(crops)}
        predictions[f"{part}_features"] = _by_camera(model, statistics, places, functools.partial(embed, crops))["all"]
    return predictions


def _statistics(
    model: Model,
    cameras: Sequence[Hashable],
    sample: Callable[[Sequence[int]], Iterator[np.ndarray]],
    branch: int,
    others: Sequence[Hashable] = (),
) -> dict[Hashable, Variables]:
    """Of the gallery's cameras and the `others`; none if the model is to use its own, or a source's, throughout."""
    if branch or not model.per_camera:
        return {}
    members: dict[Hashable, list[int]] = {camera: [] for camera in (*cameras, *others)}
    for index, camera in enumerate(cameras):
        members[camera].append(index)
    return camera_statistics(model, {camera: sample(own) for camera, own in members.items()})


def _by_camera(
    model: Model,
    statistics: dict[Hashable, Variables],
    cameras: dict[int, Any],
    work: Callable[[Any, Sequence[int]], Predictions],
) -> Predictions:
    """`work(model, images)` with each image's camera's model, in the order of the `rows` that it gives."""
    groups = defaultdict(list)
    for index, camera in cameras.items():
        groups[camera if statistics else None].append(index)
    parts = [
        across_processes(functools.partial(work, model.with_statistics(statistics.get(camera, {}))), indices)
        for camera, indices in groups.items()
    ]
    if not parts:
        return {}
    if len(parts) == 1 and (np.diff(parts[0]["rows"]) >= 0).all():
        return parts[0]
    order = np.argsort(np.concatenate([part["rows"] for part in parts]), kind="stable")
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
