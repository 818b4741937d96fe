"""Whose correction an export holds. It cannot correct for each camera, as an index does, so it is given one's."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import natural_key
from input_pipeline.media.footage_files import find_footage, is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from psjax.clustering.corrections import PRIOR_PEOPLE
from psjax.models.cameras import measure_shots
from psjax.models.following import Shot
from psjax.models.model import Model
from psjax.models.ready import for_scenes

OF_NO_CAMERA = (
    "The embeddings are raw, corrected for no one camera, whereas psjax search corrects them for each camera. "
    "For the embeddings that a search compares, export once for each camera with --camera."
)

log = logging.getLogger(__name__)


def camera_files(camera: Path) -> list[Path]:
    """All footage under this path."""
    found = find_footage(camera)
    if not found.files:
        raise InputError(f"{camera}: no images or videos there. Give --camera one camera's video or folder.")
    for message in found.unreadable.values():
        log.warning("%s", message)
    return sorted((file.resolve() for file in found.files), key=lambda file: natural_key(str(file)))


def at_camera(model: Model, camera: Path, files: Sequence[Path]) -> tuple[Model, str]:
    """The model with this camera's correction, and a sentence that says so. To a re-ID run, stills are crops."""
    if not model.per_camera:
        raise InputError("This run treats every camera alike. Leave out --camera.")
    if not model.finds_people:
        files = [file for file in files if is_video(file) == is_video(files[0])]
    reader = for_scenes(model) if is_video(files[0]) else model
    statistics, people = measure_shots(reader, _shots(files))
    if people < PRIOR_PEOPLE:
        raise InputError(
            f"{camera} shows about {people} people, and a camera's correction needs {PRIOR_PEOPLE}. "
            "Give more of its footage, or leave out --camera."
        )
    note = (
        f"The embeddings are corrected for the camera {camera.resolve().name}, measured on about {people} people. "
        "Use it for that camera alone. Its embeddings compare with those of this run's exports for other cameras."
    )
    return model.with_statistics(statistics), note


def _shots(files: Sequence[Path]) -> Iterator[Shot]:
    for file in files:
        try:
            if is_video(file):
                yield from (Shot(frame.image, frame.seconds, file) for frame in Video(file).sampled())
            else:
                yield Shot(read_image(file))
        except InputError as error:
            log.warning("%s", error)
