"""Searching an index."""

import dataclasses
import functools
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.errors import InputError
from psjax.evaluation.ranking import best_rows
from psjax.inference.coverage import omissions
from psjax.inference.index_store import STILL, IndexStore, Source, require_header
from psjax.inference.sightings import rows_of, tracks_of

if TYPE_CHECKING:
    from psjax.models.model import ImageLike

_CANDIDATES_PER_HIT = 50

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Hit:
    """A person in a still, or the best frame of a sighting in a video. Times and frames are None for a still."""

    source: str
    frame: int | None  # from 0
    seconds: float | None
    box: list[float]
    similarity: float  # the cosine to the query, times the detection's score
    start_seconds: float | None = None
    end_seconds: float | None = None
    detections: int = 1  # in the sighting


def search(index: str | os.PathLike[str], image: "ImageLike", box: Any = None, top: int = 10) -> list[Hit]:
    """The best hits for the person in `box` of a scene, or for a tight crop if there is no box.

    It logs a warning for footage that was given to the index and is not in it.
    """
    from psjax.inference.index_cameras import query_statistics
    from psjax.models.loading import load
    from psjax.models.model import as_image, checked_boxes

    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    folder, image = Path(index).expanduser(), as_image(image)
    boxes = None if box is None else checked_boxes(box, image)
    require_header(folder)
    model = load(folder / "model")
    with IndexStore(folder) as store:
        query = model.with_statistics(query_statistics(store, None if box is None else image)).embed(image, boxes)[0]
        for line in omissions(store):
            log.warning("%s", line)
        return best_hits(store, query, top)


def best_hits(store: IndexStore, query: np.ndarray, top: int) -> list[Hit]:
    """The best hits for a unit vector."""
    rows, embeddings = store.arrays()
    similarity = (embeddings @ query.astype(np.float32)) * rows["score"]
    for source in store.dead_sources():
        similarity[rows_of(source, rows)] = -np.inf
    hits: list[Hit] = []
    followed = functools.cache(lambda source: (rows_of(source, rows), tracks_of(store, source)))
    while len(hits) < top and len(candidates := best_rows(similarity, top * _CANDIDATES_PER_HIT)):
        for row in candidates.tolist():
            if len(hits) < top and similarity[row] > -np.inf:
                source = store.source(int(rows["source"][row]))
                members = np.array([row]) if rows["frame"][row] == STILL else _sighting(row, *followed(source))
                hits.append(_hit(source, rows[row], rows[members], float(similarity[row])))
                similarity[members] = -np.inf
    return hits


def _sighting(row: int, own: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    return own[tracks == tracks[np.searchsorted(own, row)]]


def _hit(source: Source, best: np.ndarray, members: np.ndarray, similarity: float) -> Hit:
    box, path, similarity = (
        [round(value, 1) for value in best["box"].tolist()],
        str(source.path),
        round(similarity, 4),
    )
    if best["frame"] == STILL:
        return Hit(path, None, None, box, similarity)
    seconds, start, end = (
        round(float(t), 3) for t in (best["seconds"], members["seconds"].min(), members["seconds"].max())
    )
    return Hit(path, int(best["frame"]), seconds, box, similarity, start, end, len(members))
