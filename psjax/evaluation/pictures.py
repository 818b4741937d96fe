"""A picture of queries with their top matches."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.media import drawing
from input_pipeline.media.images import cut_out
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.records import CropSet, SceneSet
from psjax.evaluation import crops, scenes
from psjax.evaluation.predictions import Predictions
from psjax.evaluation.ranking import best_rows


def match_sheet(
    predictions: Predictions,
    records: SceneSet | CropSet,
    queries: int = 6,
    top: int = 5,
    failures: bool = False,
    cameras: bool = False,
) -> np.ndarray | None:
    """Each row is a query in grey, then its matches: blue if right, red if wrong. None if there is no row.

    The queries are evenly spaced through the set; with `failures`, through those whose best match is wrong.
    With `cameras`, each crop has its camera's number in yellow.
    """
    rankings: Iterator[Any]
    if isinstance(records, SceneSet):
        gallery = scenes.gallery_of(predictions, records)
        rankings = scenes.rankings(gallery, predictions["query_features"], records)
        sequences = sorted({scene.sequence for scene in records.scenes})
    else:
        rankings = crops.rankings(predictions, records)

    def of_scene(scene: int, box: np.ndarray) -> np.ndarray:
        assert isinstance(records, SceneSet)
        return cut_out(next(scene_images([records.scenes[scene]])), box)

    results: list[tuple[Any, np.ndarray, np.ndarray]] = []
    for ranking in rankings:
        best = best_rows(ranking.similarity, top)[:top]
        right = np.isin(best, ranking.positives)
        if not (failures and right[:1].any()):
            results.append((ranking.query, best, right))
    rows = []
    for query, best, right in spread(results, queries):
        if isinstance(records, SceneSet):
            images = [of_scene(query.scene, query.box), *(of_scene(gallery.scenes[i], gallery.boxes[i]) for i in best)]
            seen_by = [sequences.index(records.scenes[i].sequence) + 1 for i in (query.scene, *gallery.scenes[best])]
        else:
            shown = [query, *(records.crops[i] for i in best)]
            images, seen_by = list(crop_images(shown)), [crop.camera for crop in shown]
        frames = [drawing.GREY, *(drawing.BLUE if is_right else drawing.RED for is_right in right)]
        rows.append([drawing.tile(image, frame=frame) for image, frame in zip(images, frames, strict=True)])
        if cameras:
            for tile, camera in zip(rows[-1], seen_by, strict=True):
                _write_in_corner(tile, str(camera))
    return drawing.sheet(rows, columns=min(len(rows), 2)) if rows else None


def _write_in_corner(tile: np.ndarray, text: str) -> None:
    """Yellow, with a black outline."""
    for colour, thickness in (((0, 0, 0), 3), ((255, 230, 0), 1)):
        cv2.putText(tile, text, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness)
