"""Sightings on a timeline, with one row for each camera. The reports and the page both draw these.

Cameras with a clock share one axis, from the first of the sightings to the last. Any other has its videos end to end.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from input_pipeline.media.times import clock, iso_time, span
from psjax.matching.opened_index import Index
from psjax.matching.sightings import clock_span

_LABEL_SHARE = 0.06  # of a lane, the least that a mark with a label takes


@dataclasses.dataclass(frozen=True)
class Mark:
    id: str
    start: float  # seconds from its lane's start
    end: float
    when: str = ""  # for the user
    row: int = 0  # from 0, so that marks which need room for a label do not hide each other


@dataclasses.dataclass(frozen=True)
class Lane:
    length: float  # seconds
    label: str  # its length, if it is not on the clock
    marks: list[Mark]


@dataclasses.dataclass(frozen=True)
class Timeline:
    camera: str
    lane: Lane | None  # None if none of the sightings has a place on it
    stills: list[Mark]  # those that have no time


@dataclasses.dataclass(frozen=True)
class Timelines:
    cameras: list[Timeline]
    span: str  # of the axis on the clock; empty if there is none


def timelines(
    index: Index, chosen: Iterable[int], cameras: Iterable[int] | None = None, labelled: bool = False
) -> Timelines:
    """For the cameras of the chosen sightings, and for `cameras`, which by default are all.

    A `labelled` mark stands for its sighting's whole track.
    """
    table = index.sightings
    by_camera = defaultdict(list)
    for sighting in sorted(set(chosen)):
        by_camera[int(index.camera_of_sighting[sighting])].append(sighting)
    starts, ends = table.start_times, table.end_times
    parts = {each: index.in_tracks_of([each]) if labelled else [each] for own in by_camera.values() for each in own}
    on_clock = {camera for camera, own in by_camera.items() if _are_on_clock(index, own)}
    timed = [each for camera in on_clock for each in by_camera[camera] if not np.isnan(starts[each])]
    opens = min((float(starts[parts[each]].min()) for each in timed), default=0)
    closes = max((float(ends[parts[each]].max()) for each in timed), default=0)

    def timeline(camera: int) -> Timeline:
        offsets, length = ({}, closes - opens) if camera in on_clock else _end_to_end(index, camera)
        marks, stills = [], []
        for sighting in by_camera.get(camera, []):
            own = parts[sighting]
            if camera in on_clock:
                start, end = float(starts[own].min()), float(ends[own].max())
            else:
                before = np.array([offsets.get(source, 0) for source in table.sources[own].tolist()])
                start, end = float((before + table.starts[own]).min()), float((before + table.ends[own]).max())
            if np.isnan(start):
                stills.append(Mark(table.id_of(sighting), 0, 0))
                continue
            origin = opens if camera in on_clock else 0
            place = round(start - origin, 3), round(end - origin, 3)
            when = _on_clock(index, start, end) if camera in on_clock else _in_its_file(index, sighting)
            marks.append(Mark(table.id_of(sighting), *place, when))
        label = "" if camera in on_clock else clock(length, 0)
        lane = Lane(length, label, _in_rows(marks, length) if labelled else marks) if marks else None
        return Timeline(index.camera_names[camera], lane, stills)

    shown = {*by_camera, *(range(len(index.cameras)) if cameras is None else cameras)}
    return Timelines(list(map(timeline, sorted(shown))), _on_clock(index, opens, closes) if timed else "")


def _are_on_clock(index: Index, sightings: list[int]) -> bool:
    """Whether any has a clock, and none is in a video without one."""
    has_clock = ~np.isnan(index.sightings.start_times[sightings])
    is_still = np.isnan(index.sightings.starts[sightings])
    return bool(has_clock.any() and (has_clock | is_still).all())


def _end_to_end(index: Index, camera: int) -> tuple[dict[int, float], float]:
    """Where each of a camera's videos starts, by its id, and where the last ends."""
    offsets = {}
    length = 0.0
    for source in index.sources_of_camera[camera]:
        offsets[source.id] = length
        length += source.length
    return offsets, round(length, 3)


def _on_clock(index: Index, start: float, end: float) -> str:
    return clock_span(iso_time(start, index.zone), iso_time(end, index.zone))


def _in_its_file(index: Index, sighting: int) -> str:
    file = index.name_in_camera(index.source_of_sighting(sighting))
    return f"{file} {span(float(index.sightings.starts[sighting]), float(index.sightings.ends[sighting]))}".strip()


def _in_rows(marks: list[Mark], length: float) -> list[Mark]:
    """Puts each mark into the first row in which it has room."""
    shortest = _LABEL_SHARE * (length or 1)
    row_ends: list[float] = []
    result = []
    for mark in sorted(marks, key=lambda mark: mark.start):
        start = min(mark.start, length - shortest)
        row = next((row for row, end in enumerate(row_ends) if end <= start), len(row_ends))
        if row == len(row_ends):
            row_ends.append(0)
        row_ends[row] = max(mark.end, start + shortest)
        result.append(dataclasses.replace(mark, row=row))
    return result
