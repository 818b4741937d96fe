"""The pictures behind an index's detections. They come from the footage, and only while it is what was indexed."""

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from psjax.index.catalogue import Source
from psjax.index.observations import STILL, Observations
from psjax.index.reader import IndexReader
from psjax.index.sighting_table import Detection, detections_in

T = TypeVar("T")


def turned(image: np.ndarray, degrees: int) -> np.ndarray:
    """Clockwise."""
    return np.ascontiguousarray(np.rot90(image, -degrees // 90)) if degrees else image


def check_at_hand(index: IndexReader, source: Source) -> None:
    if not source.is_at_hand:
        raise InputError(
            f"{source.path} has moved or changed since it was indexed. If it has moved, run: psjax relocate "
            f"{shlex.quote(str(index.folder))} NEW_PLACE. If it has changed, index it again."
        )


def frame_at(index: IndexReader, source: Source, seconds: float) -> tuple[float, np.ndarray]:
    """The time and image of a video's frame that is nearest to a time."""
    check_at_hand(index, source)
    seconds, image = Video(source.path, source.stored_pixels).at(seconds)
    return seconds, turned(image, source.rotation)


def frames_of(index: IndexReader, source: Source, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Frames that have detections, with their numbers, in any order."""
    check_at_hand(index, source)
    return read_frames(source, index.observations(source), numbers)


def read_frames(
    source: Source, observations: Observations | None, numbers: Iterable[int]
) -> Iterator[tuple[int, np.ndarray]]:
    """The same without an open index. The observations say where to seek."""
    if not source.is_video:
        yield STILL, turned(read_image(source.path), source.rotation)
        return
    keys = {number: observations.key_frame(number) if observations else None for number in numbers}
    for number, image in Video(source.path, source.stored_pixels).frames_at(keys):
        yield number, turned(image, source.rotation)


def pictures(
    index: IndexReader, detections: Iterable[Detection], take: Callable[[Detection, np.ndarray], T]
) -> dict[Detection, T]:
    """`take(detection, frame)` for each one whose file is at hand, reading each file once."""
    places: dict[Source, dict[int, list[Detection]]] = defaultdict(lambda: defaultdict(list))
    for detection in set(detections):
        places[index.source_of_sighting(detection.sighting)][detection.frame].append(detection)
    result: dict[Detection, T] = {}
    for source, frames in places.items():
        with contextlib.suppress(InputError, OSError):
            for number, image in frames_of(index, source, frames):
                result |= {detection: take(detection, image) for detection in frames[number]}
    return result


def detections_along(index: IndexReader, sighting: int, count: int) -> list[Detection]:
    """The surest of each of `count` equal parts, so that a change of person shows."""
    rows = index.rows_of(sighting)
    return detections_in(rows[surest_of_parts(rows, count)], sighting)


def surest_of_parts(rows: np.ndarray, count: int) -> list[int]:
    """Places among ROWs: that of the best score in each of up to `count` equal parts."""
    parts = np.array_split(np.arange(len(rows)), min(count, len(rows)))
    return [int(part[rows["score"][part].argmax()]) for part in parts]
