"""Running a model over a test split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.parallel import progress
from input_pipeline.media.light import light_of
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.records import Crop, CropSet, SceneSet
from psjax.clustering.corrections import corrected_by_group, corrections_from
from psjax.evaluation.predictions import WEIGHTING, Predictions
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.runtime.devices import across_processes

Groups = list[tuple[Any, int]]  # each embedding's camera and light


def predict(model: Model, records: SceneSet | CropSet, branch: int = 0) -> Predictions:
    """The content of a predictions file. `branch` is the norm branch to use.

    For a `per_camera` model, each camera's correction comes from the gallery's embeddings, without their labels.
    """
    if isinstance(records, SceneSet):
        predictions, of_gallery, of_queries = _predict_scenes(for_scenes(model), records, branch)
    else:
        predictions, of_gallery, of_queries = _predict_crops(model.for_crops(), records, branch)
    if model.per_camera and not branch:
        corrections = corrections_from(predictions["gallery_features"], of_gallery, model.parts)
        for name, groups in (("gallery_features", of_gallery), ("query_features", of_queries)):
            predictions[name] = corrected_by_group(predictions[name], groups, corrections)
    return predictions


def _predict_scenes(model: Model, records: SceneSet, branch: int) -> tuple[Predictions, Groups, Groups]:
    scenes = records.scenes
    queries_in = defaultdict(list)
    for number, query in enumerate(records.queries):
        queries_in[query.scene].append(number)

    def detect(indices: Sequence[int]) -> Predictions:
        lights: list[int] = []
        images = _noting_lights(scene_images([scenes[i] for i in indices]), lights)
        found = list(progress(model.detect_all(images, branch=branch), "Detecting", len(indices)))
        return {
            "lights": np.array(lights),
            "rows": np.repeat(np.array(indices, np.int32), [len(each) for each in found]),
            "gallery_boxes": np.concatenate([each.boxes for each in found]),
            "gallery_scores": np.concatenate([each.scores for each in found]),
            "gallery_features": np.concatenate([each.embeddings for each in found]),
        }

    def embed(indices: Sequence[int]) -> Predictions:
        images = progress(scene_images([scenes[i] for i in indices]), "Embedding queries", len(indices))
        features = []
        for index, image in zip(indices, images, strict=True):
            boxes, _ = clip_boxes(np.array([records.queries[n].box for n in queries_in[index]]), *image.shape[:2])
            features.append(model.embed(image, boxes, branch))
        return {"features": np.concatenate(features)}

    predictions = across_processes(detect, range(len(scenes)))
    groups = [(scene.sequence, light) for scene, light in zip(scenes, predictions.pop("lights").tolist(), strict=True)]
    rows = predictions.pop("rows")
    predictions["gallery_images"] = np.array([scene.name for scene in scenes])[rows]
    if not model.score_weighting:
        predictions[WEIGHTING] = np.array(False)
    predictions["query_features"] = np.zeros((len(records.queries), model.embedding_size), np.float32)
    if shown := sorted(queries_in):
        numbers = [number for index in shown for number in queries_in[index]]
        predictions["query_features"][numbers] = across_processes(embed, shown)["features"]
    return predictions, [groups[row] for row in rows], [groups[query.scene] for query in records.queries]


def _predict_crops(model: Any, records: CropSet, branch: int) -> tuple[Predictions, Groups, Groups]:
    """A crop is too small to tell the light by: a grey coat would make it night."""

    def embed(crops: Sequence[Crop]) -> Predictions:
        return {"features": model.embed(progress(crop_images(crops), "Embedding", len(crops)), branch=branch)}

    predictions = {}
    for part, crops in (("gallery", records.crops), ("query", records.queries)):
        predictions[f"{part}_images"] = np.array([crop.name for crop in crops])
        predictions[f"{part}_features"] = across_processes(embed, crops)["features"]
    return predictions, [(crop.camera, 0) for crop in records.crops], [(crop.camera, 0) for crop in records.queries]


def _noting_lights(images: Iterable[np.ndarray], lights: list[int]) -> Iterator[np.ndarray]:
    for image in images:
        lights.append(light_of(image))
        yield image
