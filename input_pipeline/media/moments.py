"""One picture that a user names: an image, or a moment of a video."""

from pathlib import Path

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.times import as_seconds
from input_pipeline.media.video import Video


def is_video_file(path: Path) -> bool:
    """False for an image. Anything but a file is an error."""
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'not found'}. Name one image or video.")
    return is_video(path)


def picture_of(path: Path, at: str | float | None) -> tuple[float | None, np.ndarray]:
    """An image, or the frame of a video that is nearest to a time. The frame comes with its own time."""
    if not is_video_file(path):
        if at is not None:
            raise InputError(f"{path} is an image, so it has no time {at}. Leave out --at.")
        return None, read_image(path)
    video = Video(path)
    if at is None:
        raise InputError(f"{path} is a video. Choose a moment of it, as with --at 0:07.")
    return video.at(as_seconds(at))
