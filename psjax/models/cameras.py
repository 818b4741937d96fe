"""Cameras as domains: one set of weights, and for each camera the statistics of its own footage."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from input_pipeline.media.footage_files import is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from psjax.models.model import Model
from psjax.models.statistics import Measurement, pooled
from psjax.networks.conversion import Variables

MIN_PEOPLE = 8  # with fewer, a camera's statistics would describe those people, and taking them off would hide them
MEASURED_SCENES = 48  # of a camera that has stills
_FIRST_FRAMES, _THEN_EVERY = 16, 6

Camera = TypeVar("Camera", bound=Hashable)
T = TypeVar("T")


def telling_frames(frames: Iterable[T]) -> Iterator[T]:
    """Of a video's sampled frames, those to measure: the first, for a short clip, and then a few seconds apart."""
    iterator = iter(frames)
    return itertools.chain(itertools.islice(iterator, _FIRST_FRAMES), itertools.islice(iterator, 0, None, _THEN_EVERY))


def telling_images(file: Path, stride: int = 0) -> Iterator[np.ndarray]:
    """A still, or those frames of a video."""
    if is_video(file):
        yield from (frame.image for frame in telling_frames(Video(file).sampled(stride)))
    else:
        yield read_image(file)


def pooled_statistics(measurements: Iterable[Measurement]) -> Variables:
    """For a picture from nowhere known. With too few people in all there are none, and a model keeps its own."""
    total = pooled(measurements)
    return total.statistics if total.people >= MIN_PEOPLE else {}


def statistics_to_use(measurements: Mapping[Camera, Measurement]) -> dict[Camera, Variables]:
    """Each camera's own, or the pooled ones if it has shown too few people."""
    shared = pooled_statistics(measurements.values())
    return {camera: own.statistics if own.people >= MIN_PEOPLE else shared for camera, own in measurements.items()}


def camera_statistics(model: Model, images: Mapping[Camera, Iterable[np.ndarray]]) -> dict[Camera, Variables]:
    """What to give `model.with_statistics` for each camera. The images are read only if the model is `per_camera`."""
    if not model.per_camera:
        return {camera: {} for camera in images}
    return statistics_to_use({camera: model.measure(own) for camera, own in images.items()})
