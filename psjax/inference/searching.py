"""Searching an index."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.boxes import iou
from input_pipeline.errors import InputError
from psjax.evaluation.ranking import best_rows
from psjax.inference.coverage import omissions
from psjax.inference.index_store import STILL, IndexStore, Source, require_header

if TYPE_CHECKING:
    from psjax.models.model import ImageLike

# A sighting continues into a later or earlier frame through a detection that looks the same, or that is in the
# same place and looks alike.
_SAME_COSINE, _ALIKE_COSINE, _SAME_PLACE_IOU = 0.8, 0.4, 0.3
_MAX_GAP_SECONDS = 1.0  # or two indexed frames, if that is longer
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
    detections: int = 1  # how many were folded into this hit


def search(index: str | os.PathLike[str], image: "ImageLike", box: Any = None, top: int = 10) -> list[Hit]:
    """The best hits for the person in `box` of a scene, or for a tight crop if there is no box.

    It logs a warning for footage that was given to the index and is not in it.
    """
    from psjax.models.loading import load
    from psjax.models.model import as_image, checked_boxes

    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    folder, image = Path(index).expanduser(), as_image(image)
    boxes = None if box is None else checked_boxes(box, image)
    require_header(folder)
    query = load(folder / "model").embed(image, boxes)[0]
    with IndexStore(folder) as store:
        for line in omissions(store):
            log.warning("%s", line)
        return best_hits(store, query, top)


def best_hits(store: IndexStore, query: np.ndarray, top: int) -> list[Hit]:
    """The best hits for a unit vector."""
    rows, embeddings = store.arrays()
    similarity = (embeddings @ query.astype(np.float32)) * rows["score"]
    for source in store.dead_sources():
        similarity[_rows_of(source, rows)] = -np.inf
    hits: list[Hit] = []
    while len(hits) < top and len(candidates := best_rows(similarity, top * _CANDIDATES_PER_HIT)):
        for row in candidates.tolist():
            if len(hits) < top and similarity[row] > -np.inf:
                source = store.source(int(rows["source"][row]))
                members = [row] if rows["frame"][row] == STILL else _sighting(row, source, store, similarity)
                hits.append(_hit(source, rows[members], float(similarity[row])))
                similarity[members] = -np.inf
    return hits


def _rows_of(source: Source, rows: np.ndarray) -> np.ndarray:
    first = source.first_row or 0
    return first + np.flatnonzero(rows["source"][first : source.end_row or 0] == source.id)


def stretch_rows(store: IndexStore, source: Source, frame: int) -> np.ndarray:
    """A video's rows that no gap in the recording separates from `frame`."""
    rows = store.arrays()[0]
    own = _rows_of(source, rows)
    frames = rows["frame"][own]
    starts = store.stretches(source.id) or _guessed_stretches(frames, rows["seconds"][own])
    return own[np.searchsorted(starts, frames, "right") == np.searchsorted(starts, frame, "right")]


def _guessed_stretches(frames: np.ndarray, seconds: np.ndarray) -> list[int]:
    """For a video that was indexed without them: a gap is where the rows' times outrun their usual pace."""
    counts, steps = np.diff(frames), np.diff(seconds)
    paces = np.sort(steps[counts > 0] / counts[counts > 0])
    pace = min(paces[(len(paces) - 1) // 2], _MAX_GAP_SECONDS) if len(paces) else 0
    return frames[1:][steps - counts * pace > _MAX_GAP_SECONDS].tolist()


def _sighting(seed: int, source: Source, store: IndexStore, similarity: np.ndarray) -> list[int]:
    """Follows a person from row `seed` both ways in time, through the rows that no better hit has taken."""
    rows, embeddings = store.arrays()
    own = stretch_rows(store, source, rows["frame"][seed])
    frames = rows["frame"][own]
    starts = np.flatnonzero(np.diff(frames, prepend=STILL))  # of each frame that has detections
    bounds, numbers, times = (
        [*starts.tolist(), len(own)],
        frames[starts].tolist(),
        rows["seconds"][own[starts]].tolist(),
    )
    first, members = numbers.index(rows["frame"][seed]), [seed]
    for places in (range(first + 1, len(numbers)), range(first - 1, -1, -1)):
        last, seen = seed, first
        for place in places:
            seconds, distance = abs(times[place] - times[seen]), abs(numbers[place] - numbers[seen])
            if seconds > _MAX_GAP_SECONDS and distance > 2 * source.stride:
                break
            here = own[bounds[place] : bounds[place + 1]]
            looks = embeddings[here]
            cosines = np.maximum(looks @ embeddings[last], looks @ embeddings[seed])
            pairs = zip(here.tolist(), cosines.tolist(), strict=True)
            alike = {row: cosine for row, cosine in pairs if cosine >= _ALIKE_COSINE and similarity[row] > -np.inf}
            if (following := _continuation(alike, rows["box"], last)) is not None:
                last, seen = following, place
                members.append(last)
    return members


def _continuation(alike: dict[int, float], boxes: np.ndarray, last: int) -> int | None:
    """Of a frame's rows that look alike, with their cosines, the one that continues row `last`, if any."""
    if len(alike) <= 1 and min(alike.values(), default=1) >= _SAME_COSINE:  # the usual case needs no geometry
        return next(iter(alike), None)
    merits = {
        row: cosine + overlap / 4
        for (row, cosine), overlap in zip(alike.items(), iou(boxes[list(alike)], boxes[last]).tolist(), strict=True)
        if cosine >= _SAME_COSINE or overlap >= _SAME_PLACE_IOU
    }
    return max(merits, key=merits.__getitem__, default=None)


def _hit(source: Source, members: np.ndarray, similarity: float) -> Hit:
    best = members[0]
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
