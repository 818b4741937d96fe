"""Reading videos frame by frame."""

import os
from collections.abc import Container, Iterator
from pathlib import Path

import cv2
import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.images import MAX_PIXELS

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # faults are raised below, with the file's name

_COUNT_TOLERANCE = 0.02  # some containers only estimate their frame count


class Video:
    """A video file. Frames are counted from 0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        capture = self._open()
        self.frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # as declared; 0 if unknown
        self.height = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.width = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        capture.release()
        if self.height * self.width > MAX_PIXELS:
            raise InputError(f"{path}: frames have more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")

    def _open(self) -> cv2.VideoCapture:
        # An absolute path, so that FFmpeg never takes a file's name for a protocol.
        capture = cv2.VideoCapture(os.fsencode(self.path.absolute()), cv2.CAP_FFMPEG)  # type: ignore[call-overload]
        if not capture.isOpened():
            raise InputError(f"{self.path}: missing, cut short or not a video. Replace or remove it.")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # upright, as a phone shows it
        return capture

    def count_frames(self) -> int:
        """The true number of frames, found by decoding them all."""
        return sum(1 for _ in self._decode((), None))

    def frames(self, wanted: Container[int], last: int | None = None) -> Iterator[tuple[int, float, np.ndarray]]:
        """Yields (frame, seconds, image) for the wanted frames, up to `last` or the end.

        Raises InputError after the last whole frame if the video ends early.
        """
        return (frame for frame in self._decode(wanted, last) if frame is not None)

    def _decode(self, wanted: Container[int], last: int | None) -> Iterator[tuple[int, float, np.ndarray] | None]:
        capture, count, seconds = self._open(), 0, 0.0
        rate = capture.get(cv2.CAP_PROP_FPS)
        try:
            while (last is None or count <= last) and capture.grab():
                seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if count in wanted:
                    decoded, image = capture.retrieve()
                    if not decoded:
                        break
                    yield count, seconds, cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
                else:
                    yield None
                count += 1
        finally:
            capture.release()
        if last is None:
            # With a variable frame rate the count is off, but the last frame's time is not.
            reached = max(count, seconds * rate + 1) if count else 0
            expected, short = (self.frame_count, reached < max(self.frame_count * (1 - _COUNT_TOLERANCE) - 1, 1))
        else:
            expected, short = last + 1, count <= last
        if short:
            raise InputError(f"{self.path}: ends after {count} of {expected} frames. Copy it again or remove it.")
