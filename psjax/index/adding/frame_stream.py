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
from input_pipeline.media.video import Video
from psjax.index.adding.jobs import Job
from psjax.index.catalogue import file_digest
from psjax.index.footage import turned
from psjax.index.observations import STILL

_NOBODY = np.zeros((0, 5), np.float32)


class Frame(NamedTuple):
    job: Job
    digest: bytes  # of its file
    number: int
    seconds: float
    image: np.ndarray
    is_after_gap: bool = False
    key_frame: KeyFrame | None = None
    people: tuple[np.ndarray, np.ndarray] | None = None  # boxes [N, 4] and scores [N], if they are given


class End(NamedTuple):
    job: Job
    problem: str | None = None
    is_complete: bool = True  # nothing more can be had from this version of the file


def frames_left(job: Job) -> int:
    """A guess, for a progress bar."""
    source = job.source
    try:
        return Video(source.path).expected_samples(source.stride, source.next_frame) if is_video(source.path) else 1
    except InputError:  # reported when its turn comes
        return 0


def decoded(jobs: Sequence[Job]) -> Iterator[Frame | End]:
    """A video that was interrupted starts with its last indexed frame, so that its tracks can go on."""
    for are_videos, group in itertools.groupby(jobs, lambda job: is_video(job.source.path)):
        own = list(group)
        for events in map(_events, own) if are_videos else ordered_map(lambda job: list(_events(job)), own):
            yield from events


def _events(job: Job) -> Iterator[Frame | End]:
    path = job.source.path
    try:
        digest = file_digest(path)
        if is_video(path):
            yield from _video_events(job, digest)
        else:
            yield Frame(job, digest, STILL, 0, turned(read_image(path), job.source.rotation))
            yield End(job)
    except InputError as error:
        yield End(job, str(error), is_complete=False)
    except OSError as error:
        yield End(job, f"{path}: {error.strerror}. Replace or remove it.", is_complete=False)


def _video_events(job: Job, digest: bytes) -> Iterator[Frame | End]:
    source = job.source
    video = Video(source.path)
    given = None
    if job.box_file:
        from input_pipeline.readers.given_boxes import read_boxes  # slow to import

        given = read_boxes(job.box_file)
    stretch = None
    for number, seconds, image in video.sampled(source.stride, max(source.next_frame - 1, 0)):
        people = None if given is None else _turned_people(given.get(number, _NOBODY), image, source.rotation)
        is_after_gap = stretch is not None and video.stretch != stretch
        stretch = video.stretch
        yield Frame(job, digest, number, seconds, turned(image, source.rotation), is_after_gap, video.key_frame, people)
    yield End(job, video.problem())


def _turned_people(people: np.ndarray, image: np.ndarray, rotation: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and scores of rows [N, 5], once the image that they refer to has been turned."""
    height, width, _ = image.shape
    boxes = people[:, :4]
    for _ in range(rotation // 90):
        x1, y1, x2, y2 = boxes.T
        boxes = np.column_stack([height - y2, x1, height - y1, x2])
        height, width = width, height
    return boxes, people[:, 4]
