"""Files as one stream of the frames to index, with a mark at each file's end."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import ordered_map
from input_pipeline.media.demuxing import KeyFrame
from input_pipeline.media.footage_files import is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.stillness import Stillness
from input_pipeline.media.video import Video
from psjax.index.catalogue import STILL, Source


class Frame(NamedTuple):
    source: Source
    number: int
    seconds: float
    image: np.ndarray
    stretch: int = 0
    key_frame: KeyFrame | None = None
    is_unchanged: bool = False  # from the frame before, whose people it then has


class End(NamedTuple):
    source: Source
    problem: str | None = None
    finished: bool = True  # nothing more can be had from this version of the file


def frames_left(source: Source) -> int:
    try:
        return Video(source.path).expected_samples(source.stride, source.next_frame) if is_video(source.path) else 1
    except InputError:  # reported when its turn comes
        return 0


def decoded(work: Sequence[Source]) -> Iterator[Frame | End]:
    def still(source: Source) -> list[Frame | End]:
        try:
            image = read_image(source.path)
        except InputError as error:
            return [End(source, str(error), finished=False)]
        return [Frame(source, STILL, 0, image), End(source)]

    def video(source: Source) -> Iterator[Frame | End]:
        try:
            reader = Video(source.path)
            stillness = Stillness()
            for number, seconds, image in reader.sampled(source.stride, source.next_frame):
                is_unchanged = stillness.is_unchanged(image, seconds)
                yield Frame(source, number, seconds, image, reader.stretch, reader.key_frame, is_unchanged)
            yield End(source, reader.problem())
        except InputError as error:
            yield End(source, str(error), finished=False)

    for are_videos, group in itertools.groupby(work, lambda source: is_video(source.path)):
        sources = list(group)
        for events in map(video, sources) if are_videos else ordered_map(still, sources):
            yield from events


def take_frames(events: Iterator[Frame | End], count: int) -> list[Frame | End]:
    """The events up to and including the next `count` frames."""
    chunk = []
    for event in events:
        chunk.append(event)
        if isinstance(event, Frame):
            count -= 1
        if count == 0:
            break
    return chunk
