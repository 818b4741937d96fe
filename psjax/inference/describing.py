"""What an index holds."""

import dataclasses

import numpy as np

from psjax.index.coverage import omissions
from psjax.index.header import require_header
from psjax.matching.opened_index import IndexLike, as_index


@dataclasses.dataclass
class CameraSummary:
    name: str
    path: str
    detections: int
    sightings: int
    videos: int = 0
    stills: int = 0
    seconds: float = 0.0  # of video


@dataclasses.dataclass(frozen=True)
class IndexDescription:
    format_version: int
    embedding_size: int
    bytes: int  # with its model
    detections: int
    sightings: int
    cameras: list[CameraSummary]
    missing: list[str]  # files that have moved, changed or gone
    omissions: list[str]  # lines on footage that it was given and does not hold


def describe(index: IndexLike) -> IndexDescription:
    index = as_index(index)
    header = require_header(index.folder)
    sources = index.store.sources()
    counts = index.sightings.counts
    detections = np.bincount(index.camera_of_sighting, counts, len(index.cameras))
    sightings = np.bincount(index.camera_of_sighting, minlength=len(index.cameras))
    cameras = [
        CameraSummary(index.camera_names[number], str(path), int(detections[number]), int(sightings[number]))
        for number, path in enumerate(index.cameras)
    ]
    for source in sources:
        camera = cameras[index.camera_of_source[source.id]]
        if source.is_video:
            camera.videos += 1
            camera.seconds = round(camera.seconds + index.store.length(source), 3)
        elif source.is_begun:
            camera.stills += 1
    return IndexDescription(
        format_version=header["format_version"],
        embedding_size=header["embedding_size"],
        bytes=sum(file.stat().st_size for file in index.folder.rglob("*") if file.is_file()),
        detections=int(counts.sum()),
        sightings=len(counts),
        cameras=cameras,
        missing=[str(source.path) for source in sources if not source.is_at_hand],
        omissions=omissions(index.store),
    )
