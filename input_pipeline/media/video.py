"""Reading videos: by frame number, by time, or one frame by seeking."""

import functools
import itertools
import math
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media import decoding, demuxing
from input_pipeline.media.damage import Damage
from input_pipeline.media.demuxing import KeyFrame
from input_pipeline.media.images import MAX_PIXELS
from input_pipeline.media.times import clock

FRAMES_PER_SECOND = 3  # that adapting and indexing take, unless they are given a stride
_TIME_ROUNDING = 0.001  # seconds: Matroska's unit
_REORDERING = 2  # seconds by which a packet may come before one that is shown earlier


class Frame(NamedTuple):
    number: int  # of the frames that can be decoded, from 0
    seconds: float  # from the video's start
    image: np.ndarray  # as a player shows it: upright, and with square pixels


class Video:
    """A file's first video stream. Damage costs only its own frames, and `problem` names it after a pass.

    Attributes:
        damage: what the latest pass has found so far.
        key_frame: the last one that it has passed, from which `frames_at` can seek.
        stretch: the first frame after the last gap that it has passed, or 0.
    """

    def __init__(self, path: Path, stored_pixels: bool = False) -> None:
        """With `stored_pixels`, every image has the first frame's stored size and is never mirrored, as in OpenCV."""
        self.path, self._stored_pixels = path, stored_pixels
        self.damage, self.stretch = Damage(), 0
        self.key_frame: KeyFrame | None = None
        with demuxing.opened(path) as stream:
            self._first_size = stream.codec_context.width, stream.codec_context.height
            self._check_size(*self._first_size)
            self._aspects = {self._first_size: stream.sample_aspect_ratio}
            self._unread_streams = [other.index for other in demuxing.video_streams(stream.container)[1:]]
            self._timing = demuxing.measure_timing(stream)

    @functools.cached_property
    def frame_count(self) -> int:
        """Without decoding: exact for an intact MP4 or MOV, a guess for others, and 0 if unknown."""
        with demuxing.opened(self.path) as stream:
            if demuxing.format_of(stream) == "mov":
                return sum(not entry.is_discard for entry in stream.index_entries)
            return max(round((stream.container.duration or 0) / 1e6 / self._timing.interval), 0)

    @functools.cached_property
    def size(self) -> tuple[int, int]:
        """The first frame's height and width."""
        height, width, _ = next(self.frames([0])).image.shape
        return height, width

    def frames(self, wanted: Container[int], last: int | None = None) -> Iterator[Frame]:
        """The wanted frames in order, up to the end, or up to `last`, which must exist."""
        for number, picture in self._pass():
            if number in wanted:
                yield Frame(number, picture.seconds, self._image(picture))
            if number == last:
                return
        if last is not None:
            raise InputError(f"{self.path}: ends after {number + 1} of {last + 1} frames. Copy it again or remove it.")

    def sampled(self, stride: int = 0, first: int = 0) -> Iterator[Frame]:
        """Every n-th frame or, with a stride of 0, the first of each 1 / FRAMES_PER_SECOND seconds that has any.

        The choice depends only on the file, so going on with `first` after the last frame seen gives the same frames.
        """
        return (Frame(n, picture.seconds, self._image(picture)) for n, picture in self._sample(stride) if n >= first)

    def sampled_times(self, stride: int = 0) -> Iterator[tuple[int, float]]:
        """The numbers and times of those frames."""
        return ((number, picture.seconds) for number, picture in self._sample(stride))

    def expected_samples(self, stride: int = 0, first: int = 0) -> int:
        """A guess without decoding, for a progress bar."""
        step = stride or max(1 / (FRAMES_PER_SECOND * self._timing.interval), 1)
        return math.ceil(max(self.frame_count - first, 0) / step)

    def _sample(self, stride: int) -> Iterator[tuple[int, decoding.Picture]]:
        previous = None
        for number, picture in self._pass(None if stride else _period_of):
            if picture.frame is None:
                continue
            period = number // stride if stride else _period_of(picture.seconds)
            if period != previous:
                yield number, picture
            previous = period

    def frames_at(self, wanted: Mapping[int, KeyFrame | None]) -> Iterator[tuple[int, np.ndarray]]:
        """Each wanted frame's number and image, by seeking to the `key_frame` that an earlier pass gave with it.

        Those without one, or to which seeking does not lead, come last, from one pass over the file.
        """
        left = set(wanted)
        for key in sorted(set(filter(None, wanted.values()))):
            numbers = {number for number in wanted if wanted[number] == key}
            sought = enumerate(decoding.pictures_from(self.path, self._timing, key), key.number)
            for number, picture in itertools.islice(sought, max(numbers) + 1 - key.number):
                if number in numbers:
                    left.remove(number)
                    yield number, self._image(picture)
        if left:
            yield from ((frame.number, frame.image) for frame in self.frames(left, max(left)))

    def at(self, seconds: float) -> tuple[float, np.ndarray]:
        """The time and image of the frame that is nearest to a time: by seeking, or else by one pass."""
        if self._timing.in_display_order and (sought := self._sought(seconds)):
            return sought
        best = None
        for _, picture in self._pass():
            if best is None or abs(picture.seconds - seconds) < abs(best.seconds - seconds):
                best = picture
            if picture.seconds >= seconds:
                return best.seconds, self._image(best)
        assert best is not None
        self._check_reached(seconds, best.seconds)
        return best.seconds, self._image(best)

    def _sought(self, seconds: float) -> tuple[float, np.ndarray] | None:
        key, times = None, list[float]()
        with demuxing.opened(self.path) as stream:
            for _, packet in demuxing.packets(stream, self._timing, Damage()):
                if packet.key_serial == packet.serial and 0 < packet.seconds <= seconds:
                    key, times = packet, []
                times.append(packet.seconds)
                if packet.seconds > seconds + _REORDERING:
                    break
        if key is None or key.position is None:
            return None
        self._check_reached(seconds, max(times))
        wanted, shift = min(times, key=lambda time: (abs(time - seconds), time)), None
        for picture in decoding.pictures_from(self.path, self._timing, KeyFrame(0, key.timestamp, key.position)):
            shift = key.seconds - picture.seconds if shift is None else shift
            if (late := picture.seconds + shift - wanted) > -_TIME_ROUNDING:
                return (wanted, self._image(picture)) if late < _TIME_ROUNDING else None
        return None

    def _check_reached(self, seconds: float, last: float) -> None:
        if seconds > last + self._timing.interval + 0.1:  # `clock` rounds
            raise InputError(f"{self.path}: ends at {clock(last)}, before {clock(seconds)}. Choose an earlier time.")

    def problem(self) -> str | None:
        """A message on what the latest pass could not read, if there was any such thing."""
        parts = []
        if self.damage.spans():
            parts.append(f"damaged or missing at {self.damage}; the rest is used. Copy it again if you can.")
        if self._unread_streams:
            parts.append(
                f"only its first video stream is read, not stream {', '.join(map(str, self._unread_streams))}. Copy "
                f"each to a file of its own, as with: ffmpeg -i FILE -map 0:{self._unread_streams[0]} -c copy NEW.mkv"
            )
        return f"{self.path}: {' Also, '.join(parts)}" if parts else None

    def _pass(self, period_of: decoding.Period | None = None) -> Iterator[tuple[int, decoding.Picture]]:
        self.damage, self.key_frame, self.stretch, number = Damage(), None, 0, -1
        for number, picture in enumerate(decoding.pictures(self.path, self._timing, self.damage, period_of)):
            if (packet := picture.key_packet) and packet.position is not None:
                self.key_frame = KeyFrame(number, packet.timestamp, packet.position)
            if picture.after_gap:
                self.stretch = number
            if picture.frame is not None:
                self._note_aspect(picture)
            yield number, picture
        if number < 0:
            raise InputError(f"{self.path}: none of its frames can be decoded. Replace or remove it.")

    def _note_aspect(self, picture: decoding.Picture) -> float:
        """A pixel's width over its height. The decoder runs ahead, so it is asked when a size first appears."""
        size = picture.frame.width, picture.frame.height
        return float(self._aspects.setdefault(size, picture.stream.codec_context.sample_aspect_ratio) or 1)

    @functools.cached_property
    def _converter(self) -> Any:
        from av.video.reformatter import VideoReformatter

        return VideoReformatter()

    def _image(self, picture: decoding.Picture) -> np.ndarray:
        frame = picture.frame
        shown_size = max(round(frame.width * self._note_aspect(picture)), 1), frame.height
        width, height = self._first_size if self._stored_pixels else shown_size
        self._check_size(width, height)
        image = self._converter.reformat(frame, width, height, "rgb24", interpolation="BICUBIC").to_ndarray()
        if frame.rotation:
            image = np.rot90(image, round(frame.rotation / 90)) if self._stored_pixels else _upright(image, frame)
        return np.ascontiguousarray(image)

    def _check_size(self, width: int, height: int) -> None:
        if height * width > MAX_PIXELS:
            raise InputError(f"{self.path}: frames have more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def _period_of(seconds: float) -> int:
    return math.floor((seconds + _TIME_ROUNDING) * FRAMES_PER_SECOND)


def _upright(image: np.ndarray, frame: Any) -> np.ndarray:
    """Turns and mirrors as the frame's display matrix says: x' = ax + cy, y' = bx + dy."""
    from av.sidedata.sidedata import SideDataContainer

    # Not frame.side_data, whose reference cycle would keep the frame's pixels until the next garbage collection.
    matrix = SideDataContainer(frame)["DISPLAYMATRIX"]  # type: ignore[call-arg]
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    image, across, down = (image.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (image, a, d)
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
