"""What a search asks: views of a person, sightings to be like or unlike, and where and when to look."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.boxes import area, box_text
from input_pipeline.errors import InputError
from input_pipeline.media.images import as_rgb
from input_pipeline.media.times import clock
from psjax.inference.detecting import Found, people_in, picture_of
from psjax.inference.index_catalogue import Source
from psjax.inference.opened_index import Index

if TYPE_CHECKING:
    from psjax.models.model import ImageLike

_NARROWEST_SCENE = 200  # pixels: an upright picture that is narrower is a crop
_FILLING = 0.5  # of a picture: someone whose box takes more is all that it shows
_UPRIGHT = 1.9  # height over width: beyond a phone's upright frame

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """A picture of the person: an image, or a video with `at`. At most one of `box`, `person` and `crop` says who."""

    source: "ImageLike"
    box: Any = None
    at: str | float | None = None
    person: int | None = None  # the number that `detect` gives
    crop: bool = False  # the whole picture is the person


@dataclasses.dataclass(frozen=True, eq=False)
class Look:
    """A view that has been read and embedded."""

    name: str
    image: np.ndarray
    box: np.ndarray | None
    embedding: np.ndarray
    camera: int | None  # of the index's, if it is known


@dataclasses.dataclass(frozen=True, eq=False)
class Query:
    """A search's arguments, checked, with sightings and cameras by their numbers."""

    looks: list[Look]
    embeddings: np.ndarray  # [K, E]
    like: list[int]
    unlike: list[int]
    cameras: list[int]  # those that are searched
    start: float | None
    end: float | None


def look_at(index: Index, view: View) -> Look:
    if (view.box is not None) + (view.person is not None) + view.crop > 1:
        raise InputError("Say who is meant in one way for each query: by --box, by --person or by --crop.")
    if isinstance(view.source, str | os.PathLike):
        path = Path(view.source).expanduser()
        seconds, image = picture_of(path, view.at)
        name = os.fspath(view.source) + ("" if seconds is None else f" at {clock(seconds)}")
        source = index.store.find(path.resolve())
    elif view.at is None:
        name, seconds, image, source = "The picture", None, as_rgb(np.asarray(view.source)), None
    else:
        raise InputError(f"An array is one picture, so it has no time {view.at}. Leave out `at`.")
    box = view.box
    if view.person is not None:
        box = _numbered_box(name, people_in(index.finder, image), view.person)
    elif box is None and not view.crop:
        box = _only_person(index, name, image, may_be_crop=seconds is None and not _is_scene(index, source))
    return embedded(index, name, image, box, int(index.camera_of_source[source.id]) if source else None)


def embedded(index: Index, name: str, image: np.ndarray, box: Any, camera: int | None = None) -> Look:
    """Without a box the image is a crop. Without a camera, a scene may be known by its view."""
    from psjax.inference.index_cameras import camera_showing
    from psjax.models.model import checked_boxes

    boxes = None if box is None else checked_boxes(box, image)
    if boxes is not None and len(boxes) != 1:
        raise InputError(f"{name}: a query has one box, not {len(boxes)}. Give each as a view of its own.")
    if camera is None and boxes is not None and (shown := camera_showing(index.store, image)) in index.cameras:
        camera = index.cameras.index(shown)
        log.info("%s shows the view of %s, and is embedded as from there.", name, index.camera_names[camera])
    embedding = index.model_at(camera).embed(image, boxes)[0]
    return Look(name, image, None if boxes is None else boxes[0], embedding, camera)


def is_surely_a_crop(image: np.ndarray) -> bool:
    height, width, _ = image.shape
    return width < min(height, _NARROWEST_SCENE)


def _is_scene(index: Index, source: Source | None) -> bool:
    """Whether the index holds several people of this file."""
    return source is not None and int(np.count_nonzero(index.sightings.sources == source.id)) > 1


def _numbered_box(name: str, people: list[Found], number: int) -> list[float]:
    if not 1 <= number <= len(people):
        raise InputError(f"{name} has no person {number}. {_choices(people)}")
    return people[number - 1].box


def _only_person(index: Index, name: str, image: np.ndarray, may_be_crop: bool) -> list[float] | None:
    """The box of a scene's one person, or None for a crop. What could be read in two ways is refused, or said."""
    height, width, _ = image.shape
    if may_be_crop and is_surely_a_crop(image):
        return None
    if may_be_crop and not index.model.finds_people:
        if height <= width:
            raise InputError(f"{name} is not upright, so it may be a scene. Add --box or --person, or else --crop.")
        log.warning("%s is taken for one person's crop. If it is a scene, add --box or --person.", name)
        return None
    people = people_in(index.finder, image)
    filled = any(area(np.array(each.box)) > _FILLING * height * width for each in people)
    if may_be_crop and (filled or (not people and height >= _UPRIGHT * width)):
        log.warning("%s is taken for one person's crop. If it is a scene, add --box or --person.", name)
        return None
    if len(people) != 1:
        or_crop = " If it is one person's crop, add --crop." * may_be_crop
        raise InputError(f"{name}: say who is meant. {_choices(people)}{or_crop}")
    box = people[0].box
    log.warning("%s is taken for a scene, and the one person found in it is searched for: %s.", name, box_text(box))
    return box


def _choices(people: list[Found]) -> str:
    if not people:
        return "Nobody is found there, so give --box X1,Y1,X2,Y2."
    numbers = "1" if len(people) == 1 else f"1 to {len(people)}, from left to right,"
    return f"Give --person {numbers} as `psjax detect --draw` shows, or --box X1,Y1,X2,Y2."
