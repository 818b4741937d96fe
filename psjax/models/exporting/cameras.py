"""Whose norm statistics an export holds. It cannot measure a camera, as indexing does, so it is given one's."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import natural_key
from input_pipeline.media.footage_files import find_footage, is_video
from psjax.models.cameras import MIN_PEOPLE, telling_images
from psjax.models.model import Model
from psjax.models.ready import for_scenes

OF_NO_CAMERA = (
    "The norm statistics are the run's stored ones, of no one camera, whereas psjax index measures each camera. "
    "For the embeddings that an index has, export once for each camera with --camera."
)

log = logging.getLogger(__name__)


def camera_files(camera: Path) -> list[Path]:
    """All footage under this path, in the order in which an index measures it."""
    found = find_footage(camera)
    if not found.files:
        raise InputError(f"{camera}: no images or videos there. Give --camera one camera's video or folder.")
    for message in found.unreadable.values():
        log.warning("%s", message)
    return sorted((file.resolve() for file in found.files), key=lambda file: natural_key(str(file)))


def at_camera(model: Model, camera: Path, files: Sequence[Path]) -> tuple[Model, str]:
    """The model with this camera's statistics, and a sentence that says so. To a re-ID run, stills are crops."""
    if not model.per_camera:
        raise InputError("This run uses the same statistics for every camera. Leave out --camera.")
    if not model.finds_people:
        files = [file for file in files if is_video(file) == is_video(files[0])]
    reader = for_scenes(model) if is_video(files[0]) else model
    statistics, people = reader.measure(_images(files))
    if people < MIN_PEOPLE:
        raise InputError(
            f"{camera} shows about {people} people, and a camera's statistics need {MIN_PEOPLE}. "
            "Give more of its footage, or leave out --camera."
        )
    note = (
        f"The norm statistics are those of the camera {camera.resolve().name}, measured on about {people} people. "
        "Use it for that camera alone. Its embeddings compare with those of this run's exports for other cameras."
    )
    return model.with_statistics(statistics), note


def _images(files: Sequence[Path]) -> Iterator[np.ndarray]:
    for file in files:
        try:
            yield from telling_images(file)
        except InputError as error:
            log.warning("%s", error)
