"""The pictures of a report, as addresses that hold them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.media.drawing import shrunk, with_boxes
from input_pipeline.media.images import cut_out
from psjax.index import footage
from psjax.index.reader import IndexReader
from psjax.index.sighting_table import Detection
from psjax.matching.sightings import Sighting, sightings_at
from psjax.reports.rendering import data_address

_SCENE_SIZE = (300, 900)
_CROP_SIZE = (208, 208)


class QueryPicture(NamedTuple):
    name: str
    box: Any  # None for a crop
    crop: str
    scene: str | None


class Shot(NamedTuple):
    """One detection."""

    seen: Sighting
    crop: str
    scene: str | None  # only where it was asked for, and is more than the crop


def query_picture(name: str, image: np.ndarray, box: Any) -> QueryPicture:
    if box is None:
        return QueryPicture(name, None, data_address(shrunk(image, *_SCENE_SIZE)), None)
    crop = cut_out(image, np.asarray(box))
    return QueryPicture(name, box, data_address(shrunk(crop, *_SCENE_SIZE)), _scene(image, np.asarray(box)))


def shots_of(
    index: IndexReader, detections: Iterable[Detection], with_scene: Collection[Detection] = ()
) -> dict[Detection, Shot]:
    """For those whose file is at hand. Each file is read once."""

    def shot(detection: Detection, image: np.ndarray) -> Shot:
        box = np.array(detection.box)
        crop = cut_out(image, box)
        scene = _scene(image, box) if detection in with_scene and crop.shape != image.shape else None
        (seen,) = sightings_at(index, [detection])
        return Shot(seen, data_address(shrunk(crop, *_CROP_SIZE)), scene)

    return footage.pictures(index, detections, shot)


def strip(shots: dict[Detection, Shot], detections: Sequence[Detection]) -> list[Shot]:
    return [shots[detection] for detection in detections if detection in shots]


def _scene(image: np.ndarray, box: np.ndarray) -> str:
    scene = shrunk(image, *_SCENE_SIZE)
    return data_address(with_boxes(scene, box * len(scene) / len(image), thickness=3))
