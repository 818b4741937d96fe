"""Sightings on a timeline for each camera. The reports and the page both draw these."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from input_pipeline.media.files import natural_key
from psjax.index.reader import IndexReader

_LABEL_SHARE = 0.06  # of a lane, the least that a mark with a label takes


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


def timelines(
    index: IndexReader, chosen: Iterable[int], cameras: Iterable[int] | None = None, labelled: bool = False
) -> list[Timeline]:
    """For the cameras of the chosen sightings, and for `cameras`, which by default are all."""
    lanes: dict[int, list[Lane]] = defaultdict(list)
    stills: dict[int, list[Mark]] = defaultdict(list)
    for source, sightings in itertools.groupby(sorted(chosen), index.source_of_sighting):
        camera = int(index.camera_of_source[source.id])
        marks = [_mark(index, sighting) for sighting in sightings]
        if source.is_video:
            length = index.store.length(source)
            lanes[camera].append(
                Lane(index.name_in_camera(source), length, _in_rows(marks, length) if labelled else marks)
            )
        else:
            stills[camera] += marks
    for camera, marks in stills.items():
        lanes[camera].append(Lane("", None, marks))
    if cameras is None:
        cameras = range(len(index.cameras))
    return [
        Timeline(index.camera_names[camera], sorted(lanes[camera], key=lambda lane: natural_key(lane.file)))
        for camera in sorted({*cameras, *lanes})
    ]


def _mark(index: IndexReader, sighting: int) -> Mark:
    start, end = np.nan_to_num([index.sightings.starts[sighting], index.sightings.ends[sighting]]).tolist()
    return Mark(index.sightings.id_of(sighting), round(start, 3), round(end, 3))


def _in_rows(marks: list[Mark], length: float) -> list[Mark]:
    """Puts each mark into the first row in which it has room."""
    shortest = _LABEL_SHARE * length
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
