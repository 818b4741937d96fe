"""A sighting as users see it: where and when someone was."""

import dataclasses

import numpy as np

from psjax.index.catalogue import STILL
from psjax.index.reader import IndexReader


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


def sightings_at(index: IndexReader, rows: np.ndarray) -> list[Sighting]:
    """The sighting of each row, shown by that row's detection."""
    table = index.sightings
    numbers = table.of_row[rows]
    detections = table.rows[rows]
    frames = detections["frame"].tolist()
    boxes = detections["box"].astype(float).round(1).tolist()
    times = np.column_stack([detections["seconds"], table.starts[numbers], table.ends[numbers]])
    result = []
    for number, frame, box, own_times in zip(
        numbers.tolist(), frames, boxes, times.astype(float).round(3), strict=True
    ):
        is_still = frame == STILL
        seconds, start, end = (None, None, None) if is_still else own_times.tolist()
        source = index.source_of_sighting(number)
        sighting = Sighting(
            id=table.id_of(number),
            camera=index.camera_name_of(source),
            source=str(source.path),
            frame=None if is_still else frame,
            seconds=seconds,
            box=box,
            start_seconds=start,
            end_seconds=end,
            detections=int(table.counts[number]),
        )
        result.append(sighting)
    return result
