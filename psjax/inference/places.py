"""Where and when sightings were: one by one, and on a timeline for each camera."""

import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from input_pipeline.media.files import natural_key
from psjax.inference.index_catalogue import Source
from psjax.inference.index_store import STILL
from psjax.inference.opened_index import Index

_LABEL_SHARE = 0.06  # of a lane


@dataclasses.dataclass(frozen=True)
class Sighting:
    """A track of a video, or a person in a still, with one of its detections. Times and frames are None for a still."""

    id: str
    camera: str
    source: str
    frame: int | None  # from 0
    seconds: float | None
    box: list[float]
    start_seconds: float | None
    end_seconds: float | None
    detections: int


@dataclasses.dataclass(frozen=True)
class Mark:
    id: str
    start: float
    end: float
    row: int = 0  # from 0, so that marks which need room for a label do not hide each other


@dataclasses.dataclass(frozen=True)
class Lane:
    """One video, or all of a camera's stills, whose `length` is None."""

    file: str  # its path below the camera's; empty for stills and for a video that is a camera by itself
    length: float | None
    marks: list[Mark]


@dataclasses.dataclass(frozen=True)
class Timeline:
    camera: str
    lanes: list[Lane]  # none if it has none of the sightings


def described(index: Index, rows: np.ndarray) -> list[Sighting]:
    """The sighting of each row, shown by that row."""
    sightings = index.sightings
    own, shown = sightings.of_row[rows], sightings.rows[rows]
    times = np.stack([shown["seconds"], sightings.starts[own], sightings.ends[own]], 1).astype(float).round(3).tolist()
    columns = own.tolist(), shown["frame"].tolist(), shown["box"].astype(float).round(1).tolist(), times
    result = []
    for sighting, frame, box, (seconds, start, end) in zip(*columns, strict=True):
        if frame == STILL:
            frame = seconds = start = end = None
        camera = index.camera_names[index.camera_of_sighting[sighting]]
        path, count = str(index.source(int(sightings.sources[sighting])).path), int(sightings.counts[sighting])
        result.append(Sighting(sightings.id_of(sighting), camera, path, frame, seconds, box, start, end, count))
    return result


def name_in_camera(index: Index, source: Source) -> str:
    camera = index.cameras[index.camera_of_source[source.id]]
    if source.path == camera:
        return ""
    return source.path.relative_to(camera).as_posix() if source.path.is_relative_to(camera) else source.path.name


def _in_rows(marks: list[Mark], length: float) -> list[Mark]:
    ends: list[float] = []
    result, least = [], _LABEL_SHARE * length
    for mark in sorted(marks, key=lambda mark: mark.start):
        start = min(mark.start, length - least)
        row = next((row for row, end in enumerate(ends) if end <= start), len(ends))
        ends[row : row + 1] = [max(mark.end, start + least)]
        result.append(dataclasses.replace(mark, row=row))
    return result


def timelines(
    index: Index, chosen: Iterable[int], cameras: Iterable[int] | None = None, labelled: bool = False
) -> list[Timeline]:
    """For the cameras of the chosen sightings, and for `cameras`, which by default are all."""
    sightings = index.sightings
    lanes: dict[int, list[Lane]] = {
        camera: [] for camera in (range(len(index.cameras)) if cameras is None else cameras)
    }
    stills: dict[int, list[Mark]] = {}
    for number, group in itertools.groupby(sorted(chosen), lambda sighting: int(sightings.sources[sighting])):
        source, camera = index.source(number), int(index.camera_of_source[number])
        spans = ((each, *np.nan_to_num([sightings.starts[each], sightings.ends[each]]).tolist()) for each in group)
        marks = [Mark(sightings.id_of(each), round(start, 3), round(end, 3)) for each, start, end in spans]
        if source.next_frame:
            length = index.store.length(source)
            lane = Lane(name_in_camera(index, source), length, _in_rows(marks, length) if labelled else marks)
            lanes.setdefault(camera, []).append(lane)
        else:
            stills.setdefault(camera, []).extend(marks)
    for camera, marks in stills.items():
        lanes.setdefault(camera, []).append(Lane("", None, marks))
    return [
        Timeline(index.camera_names[camera], sorted(own, key=lambda lane: natural_key(lane.file)))
        for camera, own in sorted(lanes.items())
    ]
