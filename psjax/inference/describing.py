"""What an index holds."""

import dataclasses

import numpy as np

from psjax.inference.coverage import omissions
from psjax.inference.index_header import require_header
from psjax.inference.opened_index import IndexLike, as_index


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
    counts, header, sources = index.sightings.counts, require_header(index.folder), index.store.sources()
    totals = (
        np.bincount(index.camera_of_sighting, each, len(index.cameras)).astype(int).tolist() for each in (counts, None)
    )
    cameras = [
        CameraSummary(*fields) for fields in zip(index.camera_names, map(str, index.cameras), *totals, strict=True)
    ]
    for source in (source for source in sources if source.first_row is not None):
        camera = cameras[index.camera_of_source[source.id]]
        if source.next_frame:
            camera.videos, camera.seconds = camera.videos + 1, round(camera.seconds + index.store.length(source), 3)
        else:
            camera.stills += 1
    return IndexDescription(
        header["format_version"],
        header["embedding_size"],
        sum(file.stat().st_size for file in index.folder.rglob("*") if file.is_file()),
        int(counts.sum()),
        len(counts),
        cameras,
        [str(source.path) for source in sources if not source.is_at_hand],
        omissions(index.store),
    )
