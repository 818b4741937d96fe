"""The pictures of a report, as addresses that hold them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.media.drawing import shrunk, with_boxes
from input_pipeline.media.images import cut_out
from psjax.index import footage
from psjax.index.reader import IndexReader
from psjax.index.sightings import Sighting, sightings_at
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


def shots_of(index: IndexReader, rows: Iterable[int], with_scene: Collection[int] = ()) -> dict[int, Shot]:
    """By row, for the rows whose file is at hand. Each file is read once."""

    def shot(row: int, image: np.ndarray) -> Shot:
        box = index.sightings.rows["box"][row]
        crop = cut_out(image, box)
        scene = _scene(image, box) if row in with_scene and crop.shape != image.shape else None
        (seen,) = sightings_at(index, np.array([row]))
        return Shot(seen, data_address(shrunk(crop, *_CROP_SIZE)), scene)

    return footage.pictures(index, rows, shot)


def strip(shots: dict[int, Shot], rows: Sequence[int]) -> list[Shot]:
    return [shots[row] for row in rows if row in shots]


def _scene(image: np.ndarray, box: np.ndarray) -> str:
    scene = shrunk(image, *_SCENE_SIZE)
    return data_address(with_boxes(scene, box * len(scene) / len(image), thickness=3))
