"""A sighting as users see it: where and when someone was."""

import dataclasses
from collections.abc import Iterable

from input_pipeline.media.times import clock, span
from psjax.index.observations import STILL
from psjax.index.reader import IndexReader
from psjax.index.sighting_table import Detection


@dataclasses.dataclass(frozen=True)
class Sighting:
    """Someone's track in one video, or a person in a still, with one of its detections.

    Frames and seconds are None for a still, and clock times for a file without a clock.
    """

    id: str
    camera: str
    source: str
    frame: int | None  # from 0
    seconds: float | None
    box: list[float]
    start_seconds: float | None
    end_seconds: float | None
    detections: int
    time: str | None = dataclasses.field(default=None, kw_only=True)  # of that detection, in ISO 8601
    start_time: str | None = dataclasses.field(default=None, kw_only=True)
    end_time: str | None = dataclasses.field(default=None, kw_only=True)


def sightings_at(index: IndexReader, detections: Iterable[Detection]) -> list[Sighting]:
    """The sighting of each detection, shown by that detection."""
    table = index.sightings
    result = []
    for detection in detections:
        number = detection.sighting
        source = index.source_of_sighting(number)
        is_still = detection.frame == STILL
        start = 0.0 if is_still else round(float(table.starts[number]), 3)
        end = 0.0 if is_still else round(float(table.ends[number]), 3)
        sighting = Sighting(
            id=table.id_of(number),
            camera=index.camera_name_of(source),
            source=str(source.path),
            frame=None if is_still else detection.frame,
            seconds=None if is_still else detection.seconds,
            box=list(detection.box),
            start_seconds=None if is_still else start,
            end_seconds=None if is_still else end,
            detections=int(table.counts[number]),
            time=index.time_of(source, detection.seconds),
            start_time=index.time_of(source, start),
            end_time=index.time_of(source, end),
        )
        result.append(sighting)
    return result


def when_seen(seen: Sighting) -> str:
    """Its span for a reader: on the clock if there is one."""
    if seen.start_time and seen.end_time:
        return clock_span(seen.start_time, seen.end_time)
    return span(seen.start_seconds, seen.end_seconds)


def when_shown(seen: Sighting) -> str:
    """The time of the detection that it is shown by."""
    if seen.time:
        return seen.time[len("2024-03-01T") : len("2024-03-01T23:59:50.0")]
    return "still" if seen.seconds is None else clock(seen.seconds)


def clock_span(start: str, end: str) -> str:
    """From two times in ISO 8601, as in 2024-03-01 23:59:50 to 23:59:58. Offsets are shown only if they differ."""
    (first_day, first), (last_day, last) = (time.partition(".")[0].split("T") for time in (start, end))
    if start[-6:] != end[-6:]:
        first, last = first + start[-6:], last + end[-6:]
    if first_day != last_day:
        return f"{first_day} {first} to {last_day} {last}"
    return f"{first_day} {first}" if first == last else f"{first_day} {first} to {last}"
