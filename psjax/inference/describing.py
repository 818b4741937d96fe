"""What an index holds."""

import contextlib
import dataclasses
from collections import Counter
from pathlib import Path

import numpy as np

from input_pipeline.media.times import iso_time, zone_name
from psjax.index.header import FORMAT_VERSION
from psjax.index.writer import unlisted_files
from psjax.matching.opened_index import Index, IndexLike, as_index


@dataclasses.dataclass(frozen=True)
class CameraSummary:
    name: str
    path: str
    detections: int
    sightings: int
    videos: int
    stills: int
    seconds: float  # of video
    start_time: str | None  # of its footage that has a clock, in ISO 8601
    end_time: str | None
    clocks: dict[str, int]  # how many files have their start from "path", "container" or "exif", or have "none"
    offset: float
    rotation: int
    zones: list[list[float]]


@dataclasses.dataclass(frozen=True)
class IndexDescription:
    format_version: int
    embedding_size: int
    bytes: int  # with its model
    model_bytes: int
    detections: int
    sightings: int
    time_zone: str
    cameras: list[CameraSummary]
    missing: list[str]  # files that have moved, changed or gone
    omissions: list[str]  # lines on footage that it was given and does not hold
    leftovers: int  # files of observations that it no longer lists, as a command was stopped or is still at work


def describe(index: IndexLike) -> IndexDescription:
    index = as_index(index)
    counts = index.sightings.counts
    detections = np.bincount(index.camera_of_sighting, counts, len(index.cameras))
    sightings = np.bincount(index.camera_of_sighting, minlength=len(index.cameras))
    is_current = index.header.format_version == FORMAT_VERSION
    return IndexDescription(
        format_version=index.header.format_version,
        embedding_size=index.header.embedding_size,
        bytes=_bytes_in(index.folder),
        model_bytes=_bytes_in(index.folder / "model"),
        detections=int(counts.sum()),
        sightings=len(counts),
        time_zone=zone_name(index.catalogue.settings.time_zone),
        cameras=[_camera(index, i, int(detections[i]), int(sightings[i])) for i in range(len(index.cameras))],
        missing=[str(source.path) for source in index.catalogue.sources.values() if not source.is_at_hand],
        omissions=index.omissions,
        leftovers=len(unlisted_files(index.folder, index.catalogue)) if is_current else 0,
    )


def _camera(index: Index, number: int, detections: int, sightings: int) -> CameraSummary:
    sources = index.sources_of_camera[number]
    videos = [source for source in sources if source.is_video]
    spans = [(start, start + each.length) for each in sources if (start := index.catalogue.start_of(each)) is not None]
    settings = index.catalogue.camera(index.cameras[number])
    return CameraSummary(
        name=index.camera_names[number],
        path=str(index.cameras[number]),
        detections=detections,
        sightings=sightings,
        videos=len(videos),
        stills=len(sources) - len(videos),
        seconds=round(sum(video.length for video in videos), 3),
        start_time=iso_time(min(start for start, _ in spans), index.zone) if spans else None,
        end_time=iso_time(max(end for _, end in spans), index.zone) if spans else None,
        clocks=dict(Counter(source.origin or "none" for source in sources)),
        offset=settings.offset,
        rotation=settings.rotation,
        zones=list(map(list, settings.zones)),
    )


def _bytes_in(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(OSError):  # a writer has just removed it
            total += file.stat().st_size if file.is_file() else 0
    return total
