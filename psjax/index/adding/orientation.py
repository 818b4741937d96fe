"""Noticing a camera that is mounted sideways or upside down, in which a detector misses most people."""

import contextlib
import itertools
import logging
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

import jax
import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from psjax.index.catalogue import Source
from psjax.index.footage import read_frames, turned
from psjax.index.header import require_header
from psjax.index.observations import Observations, file_of, read_observations
from psjax.index.reader import names_of_cameras
from psjax.index.writer import IndexWriter
from psjax.models.model import SCORE_THRESHOLD, Model
from psjax.models.two_step import TwoStepModel

_MOST_CAMERAS = 32  # that are tried in one run
_FRAMES = 3  # of a camera, that are tried in each direction
_UPRIGHT = 1.3  # height over width
_SURE = 0.85  # a score
_LEAST_GAIN = 1.5  # a factor, and also the least sum of scores

log = logging.getLogger(__name__)


def warn_of_turned_cameras(model: Model, writer: IndexWriter, known_cameras: Collection[Path]) -> None:
    """Tries a few frames of each other camera in every direction, unless its people are upright and surely found."""
    if not model.finds_people:
        return
    size = require_header(writer.folder).embedding_size
    by_camera = writer.catalogue.sources_by_camera()
    for camera in itertools.islice((camera for camera in by_camera if camera not in known_cameras), _MOST_CAMERAS):
        source = max(by_camera[camera], key=lambda source: source.detections)
        if not source.is_begun or source.given_boxes or (model.embeds_crops and source.is_crop):
            continue
        seen = read_observations(file_of(writer.folder, source.id), size) if source.sightings else None
        if seen and _are_upright(seen.rows):
            continue
        with contextlib.suppress(InputError, OSError):
            if degrees := _better_rotation(model, _frames(source, seen)):
                _warn(writer, source, degrees)


def _warn(writer: IndexWriter, source: Source, degrees: int) -> None:
    name = names_of_cameras(writer.catalogue)[source.camera]
    rotation = (source.rotation + degrees) % 360
    log.warning(
        "%s seems to be mounted %s, so most people are missed. Run this, and then index it again: %s",
        name,
        "upside down" if degrees == 180 else "sideways",
        shlex.join(["psjax", "camera", str(writer.folder), name, "--rotate", str(rotation)]),
    )


def _are_upright(rows: np.ndarray) -> bool:
    widths, heights = (rows["box"][:, 2:] - rows["box"][:, :2]).T
    return bool(np.median(heights - _UPRIGHT * widths) > 0 and np.median(rows["score"]) > _SURE)


def _frames(source: Source, seen: Observations | None) -> list[np.ndarray]:
    """Some in which anyone was found, or else some that are evenly spread."""
    if seen:
        numbers = spread(np.unique(seen.rows["frame"]).tolist(), _FRAMES)
        return [image for _, image in read_frames(source, seen, numbers)]
    if not is_video(source.path):
        return [turned(read_image(source.path), source.rotation)]
    times = np.linspace(0, source.length, _FRAMES + 2)[1:-1].tolist()
    return [turned(Video(source.path).at(seconds)[1], source.rotation) for seconds in times]


def _better_rotation(model: Model, images: Sequence[np.ndarray]) -> int:
    """Degrees clockwise, or 0 if no turn finds clearly more upright people."""
    found = {}
    for degrees in (0, 90, 180, 270):
        found[degrees] = sum(_upright_people(model, turned(image, degrees)) for image in images)
    best = max(found, key=lambda degrees: found[degrees])
    return best if found[best] >= _LEAST_GAIN * max(found[0], 1) else 0


def _upright_people(model: Model, image: np.ndarray) -> float:
    """The sum of their scores. Nothing goes into the detection cache, where `forget` would not find it."""
    if isinstance(model, TwoStepModel):
        people = model.detector.find(image, jax.local_devices()[0])
        boxes, scores = people[:, :4], people[:, 4]
    else:
        detections = model.detect(image)
        boxes, scores = detections.boxes, detections.scores
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    return float(scores[(scores >= SCORE_THRESHOLD) & (heights > _UPRIGHT * widths)].sum())
