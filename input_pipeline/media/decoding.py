"""Decoding a video past any damage: which pictures there are, when each is shown, and which were lost."""

import collections
import heapq
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from input_pipeline.media import demuxing
from input_pipeline.media.damage import Damage
from input_pipeline.media.demuxing import KeyFrame, Packet, Timing

_MAX_DELAY = 128  # packets that may overtake a picture in the decoder
_REMEMBERED = 16  # packets, among which one looks for an earlier picture of its period
_HOLE_REACH = 4  # packets: reordering spreads a hole's gap over its neighbours
_GAP_SECONDS, _GAP_FRAMES = 1.0, 2.5  # a longer step than both is a gap in the recording

Period = Callable[[float], int]  # from a picture's seconds


class Picture(NamedTuple):
    """A decoded frame that is not yet converted."""

    frame: Any  # None if it was passed over
    stream: Any
    seconds: float
    after_gap: bool
    key_packet: Packet | None  # if decoding can start here


def pictures(path: Path, timing: Timing, damage: Damage, period_of: Period | None = None) -> Iterator[Picture]:
    """Every picture that can be decoded, in the order shown.

    Args:
        period_of: if given, only the first picture of each period is wanted. Any other may come without its frame.
    """
    decoder = _Decoder(timing, damage, period_of if timing.in_display_order else None)
    with demuxing.opened(path) as stream:
        stream.codec_context.thread_type = "AUTO"
        yield from decoder.decode(stream, decoder.noted(demuxing.packets(stream, timing, damage)))
    # While threads are drained, PyAV hides a fault and drops the pictures behind it. One thread does neither.
    if (start := decoder.start_of_missing_tail()) is not None:
        with demuxing.opened(path) as stream:
            stream.codec_context.thread_count = 1
            again = itertools.islice(demuxing.packets(stream, timing, Damage()), start, None)
            yield from decoder.decode(stream, again, only_awaited=True)
    decoder.give_up_before(decoder.sent)


def pictures_from(path: Path, timing: Timing, key: KeyFrame) -> Iterator[Picture]:
    """The pictures from a key frame on, by seeking; none if that does not lead to it. Their times mean nothing."""
    decoder = _Decoder(timing, Damage())
    with demuxing.opened(path) as stream:
        stream.codec_context.thread_count = 1
        demuxing.seek(stream, key)
        read = demuxing.packets(stream, timing, Damage())
        place = key.position, key.timestamp  # packets may share a position
        found = itertools.dropwhile(lambda pair: (pair[1].position or 0, pair[1].timestamp) < place, read)
        for count, picture in enumerate(decoder.decode(stream, decoder.noted(found))):
            start = picture.key_packet
            if not count and not (start and (start.position, start.timestamp) == place):
                return
            yield picture


class _Decoder:
    """Matches pictures with their packets, by giving each packet its serial number for a timestamp."""

    def __init__(self, timing: Timing, damage: Damage, period_of: Period | None = None) -> None:
        self.sent = 0
        self._period_of = period_of
        self._last_seconds: collections.deque[float] = collections.deque(maxlen=_REMEMBERED)  # of the last packets
        self._unwanted: dict[int, Packet] = {}  # of the awaited
        self._is_progressive = False  # else a picture may take two packets
        self._timing, self._damage = timing, damage
        self._awaited: dict[int, Packet] = {}
        self._free_times: list[tuple[float, int]] = []  # a heap of (seconds, serial)
        self._serial, self._seconds = -1, -timing.interval  # of the last picture
        self._faulty = False  # since the last picture, or in it

    def noted(self, packets: Iterator[tuple[Any, Packet]]) -> Iterator[tuple[Any, Packet]]:
        for data, packet in packets:
            self.sent = packet.serial + 1
            if not data.is_discard:  # what a cut without re-encoding keeps only as a reference
                self._awaited[packet.serial] = packet
                if not self._timing.in_display_order:
                    heapq.heappush(self._free_times, (packet.seconds, packet.serial))
            yield data, packet

    def decode(
        self, stream: Any, packets: Iterator[tuple[Any, Packet]], only_awaited: bool = False
    ) -> Iterator[Picture]:
        import av

        for data, packet in itertools.chain(packets, [(None, None)]):
            if data is not None and packet is not None:
                data.pts = data.dts = packet.serial
                if self._period_of and not only_awaited:
                    stream.codec_context.skip_frame = "NONREF" if self._note_if_unwanted(packet) else "DEFAULT"
            try:
                frames = stream.decode(data)
            except av.FFmpegError:
                self._damage.fault_at(packet.serial if packet else self.sent)
                self._faulty, frames = True, []
            for frame in frames:
                late = frame.pts in self._awaited and (
                    self._awaited[frame.pts].seconds > self._seconds or not self._timing.in_display_order
                )
                if late or not only_awaited:
                    if self._unwanted and frame.pts in self._awaited:
                        yield from self._passed_over_before(self._awaited[frame.pts], stream)
                    yield self._picture(frame, stream)

    def _note_if_unwanted(self, packet: Packet) -> bool:
        """Whether the decoder may pass over it, if no other picture refers to it.

        That is a B-frame with an earlier picture in its period. After any damage all is decoded, to find the rest.
        """
        assert self._period_of
        if packet.key_serial == packet.serial or packet.restarts:
            self._last_seconds.clear()
        period = self._period_of(packet.seconds)
        follows = any(before < packet.seconds and self._period_of(before) == period for before in self._last_seconds)
        is_b_frame = packet.seconds < max(self._last_seconds, default=0)
        is_sound = self._is_progressive and self._damage.last_fault < 0 and packet.serial in self._awaited
        self._last_seconds.append(packet.seconds)
        if follows and is_b_frame and is_sound:
            self._unwanted[packet.serial] = packet
        return packet.serial in self._unwanted

    def _passed_over_before(self, shown: Packet, stream: Any) -> Iterator[Picture]:
        """They keep their places, so that every frame has the number that a whole pass gives it."""
        self._unwanted.pop(shown.serial, None)
        earlier = [packet for packet in self._unwanted.values() if packet.seconds < shown.seconds]
        for packet in sorted(earlier, key=lambda packet: packet.seconds):
            del self._unwanted[packet.serial]
            self._awaited.pop(packet.serial, None)
            self._serial, self._seconds = packet.serial, packet.seconds
            yield Picture(None, stream, packet.seconds, False, None)

    def start_of_missing_tail(self) -> int | None:
        """The key packet from which to decode again, if any of the last packets gave no picture."""
        tail = (packet for packet in self._awaited.values() if packet.serial >= self.sent - _MAX_DELAY)
        return next((max(packet.key_serial, 0) for packet in tail), None)

    def give_up_before(self, serial: int) -> None:
        """Earlier packets will give no picture now. A recording may start between key frames; that is no loss."""
        for overdue in list(itertools.takewhile(lambda awaited: awaited < serial, self._awaited)):
            packet = self._awaited.pop(overdue)
            if 0 <= packet.key_serial <= self._damage.last_fault:
                self._damage.add(packet.seconds, packet.seconds + self._timing.interval)

    def _picture(self, frame: Any, stream: Any) -> Picture:
        from av.video.frame import PictureType

        damage, interval = self._damage, self._timing.interval
        packet = self._awaited.pop(frame.pts, None)
        serial, seconds = (packet.serial, packet.seconds) if packet else (self._serial, self._seconds + interval)
        self._is_progressive = not frame.interlaced_frame
        is_key = frame.key_frame and frame.pict_type == PictureType.I
        if not self._timing.in_display_order:
            seconds = self._next_free_time(serial - (0 if is_key else stream.codec_context.reorder_depth), seconds)
        started = packet is not None and packet.key_serial >= 0
        if corrupt := frame.is_corrupt and started:
            damage.fault_at(serial)
            damage.add(seconds, seconds + interval)
        step = seconds - self._seconds
        if step > 1.5 * interval and self._follows_hole(serial, stream):
            damage.fault_at(serial)
            damage.add(self._seconds + interval, seconds)
        self.give_up_before(serial if is_key else serial - _MAX_DELAY)
        after_gap = step > max(_GAP_SECONDS, _GAP_FRAMES * interval) or bool(packet and packet.restarts)
        self._serial, self._seconds, self._faulty = serial, seconds, corrupt
        return Picture(frame, stream, max(seconds, 0.0), after_gap, packet if is_key and not corrupt else None)

    def _next_free_time(self, earliest_serial: int, otherwise: float) -> float:
        """The earliest time that no picture has taken, apart from those of packets that were lost."""
        while self._free_times:
            seconds, serial = heapq.heappop(self._free_times)
            if serial >= earliest_serial:
                return seconds
        return otherwise

    def _follows_hole(self, serial: int, stream: Any) -> bool:
        """Whether packets are missing between the last picture's and this one, rather than never recorded."""
        if demuxing.format_of(stream) in ("mov", "avi"):  # an index lists every packet, so each loss has its own time
            return False
        if self._serial < 0:
            return self._timing.lost_start
        first, last = sorted((self._serial, serial))
        return self._faulty or not self._damage.holes.isdisjoint(range(first - _HOLE_REACH, last + _HOLE_REACH + 1))
