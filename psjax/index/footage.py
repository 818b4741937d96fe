"""The pictures behind an index's rows. They come from the footage, and only while it is what was indexed."""

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from psjax.index.catalogue import STILL, Source
from psjax.index.reader import IndexReader

T = TypeVar("T")


def check_at_hand(index: IndexReader, source: Source) -> None:
    if not source.is_at_hand:
        raise InputError(
            f"{source.path} has moved or changed since it was indexed. If it has moved, run: psjax relocate "
            f"{shlex.quote(str(index.folder))} NEW_PLACE. If it has changed, index it again."
        )


def video_of(index: IndexReader, source: Source) -> Video:
    """A video without stretches was indexed through OpenCV: its boxes are in stored pixels, with no key frames."""
    check_at_hand(index, source)
    return Video(source.path, stored_pixels=not index.store.stretches(source.id))


def frames_of(index: IndexReader, source: Source, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Frames that have detections, with their numbers, in any order."""
    if source.is_video:
        return video_of(index, source).frames_at({n: index.store.key_frame(source.id, n) for n in numbers})
    check_at_hand(index, source)
    return iter([(STILL, read_image(source.path))])


def pictures(index: IndexReader, rows: Iterable[int], take: Callable[[int, np.ndarray], T]) -> dict[int, T]:
    """`take(row, frame)` for each row whose file is at hand, reading each file once."""
    places: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in set(rows):
        places[int(index.sightings.rows["source"][row])][int(index.sightings.rows["frame"][row])].append(row)
    result: dict[int, T] = {}
    for source, frames in places.items():
        with contextlib.suppress(InputError, OSError):
            for number, image in frames_of(index, index.source(source), frames):
                result |= {row: take(row, image) for row in frames[number]}
    return result


def rows_along(index: IndexReader, sighting: int, count: int) -> list[int]:
    """The surest detection of each of `count` equal parts, so that a change of person shows."""
    members = index.sightings.members(sighting)
    parts = np.array_split(members, min(count, len(members)))
    return [int(part[index.sightings.rows["score"][part].argmax()]) for part in parts]
