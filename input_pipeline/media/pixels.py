"""The pixels of records, wherever they are stored."""

import itertools
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import ordered_map, prefetched
from input_pipeline.media.images import read_image
from input_pipeline.media.times import clock
from input_pipeline.media.video import Video
from input_pipeline.records import Crop, Scene


def scene_images(scenes: Sequence[Scene]) -> Iterator[np.ndarray]:
    """Each scene's image in order, decoded ahead. Consecutive frames of a video take one pass over it."""
    for video, group in itertools.groupby(scenes, lambda scene: None if scene.frame is None else scene.path):
        if video is None:
            yield from ordered_map(read_image, [scene.path for scene in group])
        else:
            yield from prefetched(_video_images(Video(video), list(group)))


def _video_images(video: Video, scenes: Sequence[Scene]) -> Iterator[np.ndarray]:
    """Labels count the frames that were recorded, so after a lost one they would fall on the wrong pictures."""
    wanted = {scene.frame for scene in scenes if scene.frame is not None}
    labelled = any(len(scene.boxes) for scene in scenes)
    for frame in video.frames(wanted, max(wanted)):
        if labelled and video.damage.last_fault >= 0:
            raise InputError(
                f"{video.path}: damaged near {clock(frame.seconds)}, so its labels no longer fit. Copy it again."
            )
        yield frame.image


def crop_images(crops: Sequence[Crop]) -> Iterator[np.ndarray]:
    """Each crop's image in order."""
    for archive, group in itertools.groupby(crops, lambda crop: None if crop.member is None else crop.path):
        if archive is None:
            yield from (read_image(crop.path) for crop in group)
        else:
            with h5py.File(archive, "r") as file:
                yield from (np.ascontiguousarray(file[crop.member][()].T) for crop in group)
