"""A picture of the person to search for: reading it, deciding who is meant, and embedding them."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.common.boxes import area, box_text
from input_pipeline.common.errors import InputError
from input_pipeline.media.images import as_rgb
from input_pipeline.media.light import COLOUR, light_of
from input_pipeline.media.moments import picture_of
from input_pipeline.media.times import clock
from psjax.index.backdrops import camera_showing
from psjax.index.catalogue import Source
from psjax.index.footage import turned
from psjax.matching.opened_index import Index
from psjax.models.numbering import Found, people_in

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
class EmbeddedView:
    """A view that has been read and embedded."""

    name: str
    image: np.ndarray
    box: np.ndarray | None
    embedding: np.ndarray  # corrected
    camera: int | None  # of the index's, if it is known


def embed_view(index: Index, view: View) -> EmbeddedView:
    if sum((view.box is not None, view.person is not None, view.crop)) > 1:
        raise InputError("Say who is meant in one way for each query: by --box, by --person or by --crop.")
    name, image, source = _read(index, view)
    box = view.box
    if view.person is not None:
        box = _numbered_box(name, people_in(index.scene_model, image), view.person)
    elif box is None and not view.crop:
        may_be_crop = view.at is None and not _holds_several_people(index, source)
        box = _only_person(index, name, image, may_be_crop)
    camera = int(index.camera_of_source[source.id]) if source else None
    return embed_picture(index, name, image, box, camera)


def embed_picture(index: Index, name: str, image: np.ndarray, box: Any, camera: int | None = None) -> EmbeddedView:
    """Without a box the image is a crop. Without a camera, a scene may be known by its view."""
    from psjax.models.model import checked_boxes  # which imports JAX

    if box is None:
        raw = index.model_at(camera).embed(image)[0]
        return EmbeddedView(name, image, None, index.corrected.embeddings(raw, camera, COLOUR), camera)
    boxes = checked_boxes(box, image)
    if len(boxes) != 1:
        raise InputError(f"{name}: a query has one box, not {len(boxes)}. Give each as a view of its own.")
    if camera is None and (camera := camera_showing(image, index.backdrops)) is not None:
        log.info("%s shows the view of %s, and is embedded as from there.", name, index.camera_names[camera])
    raw = index.model_at(camera).embed(image, boxes)[0]
    return EmbeddedView(name, image, boxes[0], index.corrected.embeddings(raw, camera, light_of(image)), camera)


def is_surely_a_crop(image: np.ndarray) -> bool:
    height, width, _ = image.shape
    return width < min(height, _NARROWEST_SCENE)


def _read(index: Index, view: View) -> tuple[str, np.ndarray, Source | None]:
    """The view's name for messages, its pixels, and its file if the index holds that."""
    if not isinstance(view.source, str | os.PathLike):
        if view.at is not None:
            raise InputError(f"An array is one picture, so it has no time {view.at}. Leave out `at`.")
        return "The picture", as_rgb(np.asarray(view.source)), None
    path = Path(view.source).expanduser()
    seconds, image = picture_of(path, view.at)
    name = os.fspath(view.source)
    if seconds is not None:
        name += f" at {clock(seconds)}"
    source = index.catalogue.sources_by_path().get(path.resolve())
    if source and source.rotation:
        log.warning(
            "%s is turned by %d degrees, as in the index. Boxes and numbers refer to that.", name, source.rotation
        )
        image = turned(image, source.rotation)
    return name, image, source


def _holds_several_people(index: Index, source: Source | None) -> bool:
    return source is not None and source.sightings > 1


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
        _warn_of_crop(name)
        return None
    people = people_in(index.scene_model, image)
    is_filled = any(area(np.array(person.box)) > _FILLING * height * width for person in people)
    is_empty_and_tall = not people and height >= _UPRIGHT * width
    if may_be_crop and (is_filled or is_empty_and_tall):
        _warn_of_crop(name)
        return None
    if len(people) != 1:
        or_crop = " If it is one person's crop, add --crop." if may_be_crop else ""
        raise InputError(f"{name}: say who is meant. {_choices(people)}{or_crop}")
    box = people[0].box
    log.warning("%s is taken for a scene, and the one person found in it is searched for: %s.", name, box_text(box))
    return box


def _warn_of_crop(name: str) -> None:
    log.warning("%s is taken for one person's crop. If it is a scene, add --box or --person.", name)


def _choices(people: list[Found]) -> str:
    if not people:
        return "Nobody is found there, so give --box X1,Y1,X2,Y2."
    numbers = "1" if len(people) == 1 else f"1 to {len(people)}, from left to right,"
    return f"Give --person {numbers} as `psjax detect --draw` shows, or --box X1,Y1,X2,Y2."
