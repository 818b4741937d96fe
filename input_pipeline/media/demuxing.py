"""A video file's packets, with times that can be trusted. PyAV is imported only once a file is opened."""

import contextlib
import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media.damage import Damage

_OPTIONS = {
    "protocol_whitelist": "none",  # so a playlist can open no other file and no URL
    "fflags": "+sortdts",  # an AVI is read by its index, which alone keeps the times right after a hole
}
_PROBED_PACKETS = 64
_MAX_FAILED_READS = 1000  # in a row
_MAX_FRAMING_BYTES = 128  # between two packets of Matroska or FLV
_INDEX_BYTES, _INDEX_SHARE = 1024, 0.01  # what may follow the last fragment of an MP4
_END_TOLERANCE = 0.25  # seconds
_SYNC_BYTE, _MAX_CHECKED_BYTES = 0x47, 2**22  # of a transport stream


class KeyFrame(NamedTuple):
    """A frame at which decoding can start, and where its packet is."""

    number: int
    timestamp: int  # in the stream's own units
    position: int  # bytes


@dataclasses.dataclass(frozen=True)
class Timing:
    """How a stream tells the time."""

    origin: float  # the timestamp of its start, in seconds
    interval: float  # the usual seconds from one frame to the next
    in_display_order: bool  # whether a packet's time is its own picture's; with B-frames in AVI it is not
    lost_start: bool  # its index begins before its first readable packet


@dataclasses.dataclass(frozen=True)
class Packet:
    """What is remembered of a packet until its picture comes out of the decoder."""

    serial: int
    key_serial: int  # of the last key packet, or -1
    seconds: float
    restarts: bool  # the file's clock went back here, as where recordings were joined
    timestamp: int
    position: int | None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's first video stream."""
    import av

    if not path.is_file():
        raise InputError(f"{path}: no such video. Check the path, or restore the file.")
    # Before 19, PyAV refuses a tag that is not UTF-8 unless told otherwise. Python 3.11 gets no later release.
    any_tags: Any = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        with path.open("rb") as file, av.open(file, container_options=_OPTIONS, **any_tags) as container:
            if not (streams := video_streams(container)):
                raise InputError(f"{path}: holds no video, only sound or other data. Replace or remove it.")
            if streams[0].codec_context is None:
                raise InputError(f"{path}: FFmpeg has no decoder for its video. Export it as H.264.")
            yield streams[0]
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cut short or not a video ({error.strerror}). Replace or remove it.") from error


def video_streams(container: Any) -> list[Any]:
    """Those that are footage: not cover art, thumbnails or chapter pictures."""
    from av.stream import Disposition

    pictures = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & pictures]
    return [stream for stream in streams if stream.frames != 1] or streams


def format_of(stream: Any) -> str:
    """FFmpeg's name: mov for MP4 too, and matroska for WebM."""
    return stream.container.format.name.partition(",")[0]


def measure_timing(stream: Any) -> Timing:
    """From the first packets, since the rates in headers are often wrong. It moves the file's position."""
    first = list(itertools.islice(filter(lambda p: p and p.stream is stream, _read(stream)), _PROBED_PACKETS))
    stamps = [stamp for packet in first if (stamp := _shown_at(packet)) is not None]
    steps = [later - earlier for earlier, later in itertools.pairwise(sorted(set(stamps)))]
    interval = statistics.median_low(steps) * stream.time_base if steps else 1 / (stream.guessed_rate or 25)
    origin = min(stamps, default=0) if stream.start_time is None or _lacks_pts(stream) else stream.start_time
    listed = origin
    if format_of(stream) == "matroska" and origin > 0:
        stream.container.seek(origin, stream=stream)  # which loads the index
        listed = min([origin, *(entry.timestamp for entry in stream.index_entries[:1])])
    in_display_order = stamps != sorted(stamps) or not stream.codec_context.has_b_frames
    return Timing(float(listed * stream.time_base), float(interval), in_display_order, listed < origin)


def seek(stream: Any, key: KeyFrame) -> None:
    """Moves to the key frame's packet, or shortly before it."""
    if _is_byte_stream(stream):
        stream.container.seek(key.position, unsupported_byte_offset=True)
    else:
        stream.container.seek(key.timestamp, stream=stream)


def packets(stream: Any, timing: Timing, damage: Damage) -> Iterator[tuple[Any, Packet]]:
    """The stream's packets in the file's order. Holes between them, and a missing end, go into `damage`."""
    unit, can_restart = float(stream.time_base), _is_byte_stream(stream)
    key_serial, shift, due, end = -1, -timing.origin, 0.0, 0.0
    flagged: Packet | None = None
    extent = _Extent(stream, timing)
    previous_dts = None
    for serial, (data, following) in enumerate(itertools.pairwise(itertools.chain(extent.own(damage), [None]))):
        assert data is not None
        stamp, dts, next_dts = _shown_at(data), data.dts, following.dts if following else None
        restarts = False
        if can_restart and dts is not None and previous_dts is not None:
            if next_dts is not None and previous_dts < next_dts and not previous_dts <= dts <= next_dts:
                stamp, dts = None, previous_dts  # one garbled timestamp must not move all that follow
            elif restarts := dts < previous_dts:
                shift = end - (dts if stamp is None else stamp) * unit
        previous_dts = previous_dts if dts is None else dts
        seconds = due if stamp is None else stamp * unit + shift
        due = seconds + (data.duration * unit if data.duration and stamp is None else timing.interval)
        end = max(end, due)
        key_serial = serial if data.is_keyframe else key_serial
        packet = Packet(serial, key_serial, seconds, restarts, _seek_timestamp(data), data.pos)
        # A transport stream also flags the seam between two whole recordings, where a key packet follows.
        if flagged and data.is_keyframe and can_restart:
            flagged = None
        elif flagged and (serial >= flagged.serial + 2 or following is None):
            damage.add(flagged.seconds, flagged.seconds + timing.interval)
            damage.holes.add(serial)
            damage.fault_at(serial)
            flagged = None
        if data.is_corrupt and key_serial >= 0:
            flagged = flagged or packet
        if serial in damage.holes and format_of(stream) == "avi":  # which counts frames, so that no gap will show
            damage.add(seconds - timing.interval, seconds)
            damage.fault_at(serial)
        yield data, packet
    if flagged:
        damage.add(flagged.seconds, flagged.seconds + timing.interval)
    if (stated := extent.unreached_end()) is not None:
        damage.add(end, max(stated - timing.origin, end + timing.interval))


class _Extent:
    """Follows how far all of a file's streams have come, in bytes and in time."""

    def __init__(self, stream: Any, timing: Timing) -> None:
        self._stream, self._timing, self._format = stream, timing, format_of(stream)
        self._dense = self._format in ("matroska", "flv")  # nothing but brief headers lies between their packets
        self._last_listed = max((entry.pos for entry in stream.index_entries[-1:]), default=-1)
        self._last_read, self._last_dts, self._next_byte, self._seconds = -1, 0, 0, 0.0
        self._failed = self._cut = False  # at the last read

    def own(self, damage: Damage) -> Iterator[Any]:
        """The video's packets, with the holes between them noted."""
        serial = 0
        for data in _read(self._stream):
            self._failed = data is None
            if data is None or self._passed_over_bytes(data):
                damage.holes.add(serial)
            if data is None:
                continue
            laced = self._dense and (data.pos or 0) < self._next_byte  # several packets in one block
            self._next_byte = max(self._next_byte, (self._next_byte if laced else data.pos or 0) + data.size)
            self._cut = data.is_corrupt
            if data.pts is not None and (self._dense or data.stream is self._stream):
                self._seconds = max(self._seconds, (data.pts + (data.duration or 0)) * float(data.time_base))
            if data.stream is self._stream:
                self._last_read, self._last_dts, serial = max(self._last_read, data.pos or 0), data.dts or 0, serial + 1
                yield data

    def _passed_over_bytes(self, data: Any) -> bool:
        """FFmpeg skips what it cannot parse without a word, so that a hole looks like a pause in the recording."""
        position = data.pos or 0
        if self._format == "mpegts" and data.stream is self._stream and 0 <= self._last_read < position:
            paused = ((data.dts or 0) - self._last_dts) * float(data.time_base) > 1.5 * self._timing.interval
            return paused and _loses_sync(self._stream.container.name, self._last_read, position)
        if self._format == "avi" and self._last_read > self._last_listed and position > self._next_byte + 16:
            name = np.fromfile(self._stream.container.name, np.uint8, 4, offset=self._next_byte + self._next_byte % 2)
            return not name.tobytes().isalnum()  # else padding, an index or an empty frame
        return self._dense and 0 < self._next_byte < position - _MAX_FRAMING_BYTES

    def unreached_end(self) -> float | None:
        """The timestamp, in seconds, at which the file says that it ends, if its packets stopped before that."""
        stream, stated = self._stream, 0.0
        if self._format == "mov":
            unread, size = stream.container.size - self._next_byte, stream.container.size
            if unread > _INDEX_BYTES + _INDEX_SHARE * size and _is_fragmented(stream):
                return math.inf  # FFmpeg finds no fragment behind a broken one
            stated = self._timing.origin + float((stream.duration or 0) * stream.time_base)
            return stated if self._last_read < self._last_listed else None
        if self._format == "avi":  # an intact one may end in empty frames, which its index leaves out
            whole = 0 <= self._last_read - self._last_listed <= 8 and len(stream.index_entries) > _PROBED_PACKETS
            stated = 0 if whole and not self._cut else float(stream.frames * stream.time_base)
        elif self._dense and stream.duration is None:  # else the file's is a guess from the bit rate
            stated = (stream.container.duration or 0) / 1e6
        short = stated > self._seconds + (0 if self._cut else max(_END_TOLERANCE, 2 * self._timing.interval))
        return stated if short else math.inf if self._failed else None


def _read(stream: Any) -> Iterator[Any]:
    """The packets of all streams, with None where reading failed."""
    import av

    failures = 0
    while failures < _MAX_FAILED_READS:
        try:
            for data in stream.container.demux():
                if data.size:  # an empty one would end decoding
                    failures = 0
                    yield data
            return
        except av.FFmpegError:
            failures += 1
            yield None


def _shown_at(data: Any) -> int | None:
    return data.dts if _lacks_pts(data.stream) else data.pts


def _seek_timestamp(data: Any) -> int:
    """What the format's index goes by. A byte stream is sought by position, and may have no timestamps."""
    if _is_byte_stream(data.stream):
        return 0
    return (data.pts if format_of(data.stream) == "matroska" or data.dts is None else data.dts) or 0


def _loses_sync(path: str, start: int, end: int) -> bool:
    """Whether the bytes between two packets of a transport stream are anything but whole cells, of any usual size."""
    data = np.fromfile(path, np.uint8, min(end - start, _MAX_CHECKED_BYTES), offset=start)
    return not any((data[first::size] == _SYNC_BYTE).all() for first, size in ((0, 188), (0, 192), (4, 192), (0, 204)))


def _is_fragmented(stream: Any) -> bool:
    """Such an MP4 lists only its first frames in its header, or none, and announces the others with this box."""
    header = np.fromfile(stream.container.name, np.uint8, 2**16).tobytes()
    return stream.frames < len(stream.index_entries) and b"mvex" in header


def _lacks_pts(stream: Any) -> bool:
    """Whether FFmpeg only guesses when a packet is shown."""
    return format_of(stream) in ("avi", "asf")


def _is_byte_stream(stream: Any) -> bool:
    """Whether the file can be cut and joined anywhere, so that only positions are sure to rise."""
    from av.format import Flags

    return format_of(stream) in ("mpegts", "mpeg") or bool(stream.container.format.flags & Flags.no_timestamps.value)
