"""Ranking an index's sightings for a query.

With q the unit sum of the query's embeddings, and a the unit mean embedding of a sighting:

    cosine     = a . q - max(0, max over the rejected sightings r of a . r - a . q)
    similarity = cosine * the sighting's mean detection score
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from input_pipeline.common.arrays import unit_rows
from psjax.evaluation.ranking import best_rows
from psjax.index.sightings import Sighting, sightings_at
from psjax.matching.opened_index import Index
from psjax.matching.queries import Query


@dataclasses.dataclass(frozen=True)
class Hit(Sighting):
    """A sighting, shown by its frame that is most like the query."""

    # The query is no field, so that JSON and comparisons leave it out. Any list of hits can still be reported with it.
    __slots__ = ("_query",)

    similarity: float  # the cosine between the query and the track's mean, times its mean detection score
    frame_similarity: float  # the same of that one frame
    stands_out: bool | None  # above what strangers reach; None if the index cannot tell

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class Hits(list[Hit]):
    """The best first, with the query that found them."""

    def __init__(self, hits: Iterable[Hit], query: Query) -> None:
        super().__init__(hits)
        self.query = query
        for hit in self:
            object.__setattr__(hit, "_query", query)


def queries_of(hits: Sequence[Hit]) -> list[Query]:
    """The searches that found these hits. A hit that was made by hand has none."""
    if isinstance(hits, Hits):
        return [hits.query]
    return list(dict.fromkeys(query for hit in hits if (query := getattr(hit, "_query", None))))


def verdict(hits: Sequence[Hit]) -> str:
    """A sentence on whether the person seems to be there."""
    if not hits:
        return "No sighting is left to rank: the index has nobody else in those cameras and times."
    if hits[0].stands_out is None:
        return "The index has too few people seen together to tell whether a hit stands out."
    count = sum(bool(hit.stands_out) for hit in hits)
    if count == 0:
        return "Nothing stands out: different people here look as much alike. This person may not be in the footage."
    if count == 1:
        subject = "1 hit stands"
    elif count == len(hits):
        subject = f"All {count} hits stand"
    else:
        subject = f"{count} hits stand"
    return f"{subject} out: different people here seldom look as much alike."


def best_hits(index: Index, query: Query, top: int) -> Hits:
    table = index.sightings
    parts = np.vstack([*(view.embedding for view in query.views), query.embeddings, table.appearances[query.like]])
    wanted = unit_rows(parts.sum(0))
    cosines = table.appearances @ wanted
    if query.unlike:
        to_rejected = (table.appearances @ table.appearances[query.unlike].T).max(1)
        cosines -= np.maximum(to_rejected - cosines, 0)
    similarity = np.where(_allowed(index, query), cosines * table.factors, -np.inf)
    best = best_rows(similarity, top)[:top].tolist()

    frames = [_best_frame(index, sighting, wanted, query) for sighting in best]
    shown = sightings_at(index, np.array([row for row, _ in frames], int))
    is_one_view = len(parts) == 1 and table.counts[query.like].sum() <= 1
    threshold = index.thresholds.one_view if is_one_view else index.thresholds.many_views
    own_cameras = {view.camera for view in query.views}.union(index.camera_of_sighting[query.like].tolist())
    hits = []
    for sighting, seen, (_, frame_similarity) in zip(best, shown, frames, strict=True):
        score = float(similarity[sighting])
        stands_out = None
        if threshold is not None:
            is_own_camera = index.camera_of_sighting[sighting] in own_cameras
            stands_out = score > (threshold.own_camera if is_own_camera else threshold.elsewhere)
        hits.append(
            Hit(
                **vars(seen),
                similarity=round(score, 4),
                frame_similarity=round(frame_similarity, 4),
                stands_out=stands_out,
            )
        )
    return Hits(hits, query)


def _best_frame(index: Index, sighting: int, wanted: np.ndarray, query: Query) -> tuple[int, float]:
    """The row that is most like the query, within its times if any is, and that row's similarity."""
    table = index.sightings
    rows = table.members(sighting)
    seconds = table.rows["seconds"][rows]
    in_time = _overlaps(seconds, seconds, query)
    if in_time.any():
        rows = rows[in_time]
    similarities = table.embeddings[rows] @ wanted * table.row_factors(table.rows["score"][rows])
    return int(rows[similarities.argmax()]), float(similarities.max())


def _allowed(index: Index, query: Query) -> np.ndarray:
    """[S], the sightings that may be hits. Whoever was seen beside the person is someone else."""
    table = index.sightings
    allowed = np.isin(index.camera_of_sighting, query.cameras) & _overlaps(table.starts, table.ends, query)
    allowed[query.like + query.unlike] = False
    allowed[table.side_by_side[np.array(query.like, int)].indices] = False
    return allowed


def _overlaps(starts: np.ndarray, ends: np.ndarray, query: Query) -> np.ndarray:
    """Which spans touch the query's times. NaN touches none."""
    result = np.ones(len(starts), bool)
    if query.start is not None:
        result &= ends >= np.float32(query.start)
    if query.end is not None:
        result &= starts <= np.float32(query.end)
    return result
