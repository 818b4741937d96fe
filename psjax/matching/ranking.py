"""Ranking an index's tracks for a query.

With q the unit sum of the query's embeddings, and a the unit mean embedding of a track:

    cosine     = a . q - max(0, max over the rejected sightings r of a . r - a . q)
    similarity = cosine * the track's mean detection score

In a large index, only the tracks whose sketches come nearest to q are ranked so.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from input_pipeline.common.arrays import unit_rows
from input_pipeline.media.files import natural_key
from input_pipeline.media.times import iso_time
from psjax.index.sighting_table import Detection, detections_in
from psjax.matching.opened_index import Index
from psjax.matching.queries import Query
from psjax.matching.sightings import Sighting, sightings_at

_SHORTLIST = 2048  # tracks, at least


@dataclasses.dataclass(frozen=True)
class Hit(Sighting):
    """A track, shown by its sighting and its stored view that are most like the query.

    `start_time` and `end_time` are those of the whole track, which may go through several files.
    """

    # The query is no field, so that JSON and comparisons leave it out. Any list of hits can still be reported with it.
    __slots__ = ("_query",)

    similarity: float  # the cosine between the query and the track's mean, times its mean detection score
    frame_similarity: float  # the same of that one view
    stands_out: bool | None  # above what strangers reach; None if the index cannot tell
    track: list[str] = dataclasses.field(default_factory=list, kw_only=True)  # the ids of its sightings, in order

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
    parts = np.vstack([*(view.embedding for view in query.views), query.embeddings, index.appearances.of(query.like)])
    wanted = unit_rows(parts.sum(0))
    is_allowed = _allowed(index, query)
    candidates = _shortlist(index, np.flatnonzero(is_allowed), wanted, max(_SHORTLIST, 8 * top))
    appearances = index.appearances.of(candidates)
    cosines = appearances @ wanted
    if query.unlike:
        to_rejected = (appearances @ index.appearances.of(query.unlike).T).max(1)
        cosines -= np.maximum(to_rejected - cosines, 0)
    similarities = cosines * index.factors[candidates]

    is_one_view = len(parts) == 1 and table.counts[query.like].sum() <= 1
    threshold = index.thresholds.one_view if is_one_view else index.thresholds.many_views
    own_cameras = {view.camera for view in query.views}.union(index.camera_of_sighting[query.like].tolist())
    hits = []
    for place in np.argsort(-similarities, kind="stable")[:top]:
        similarity = float(similarities[place])
        stands_out = None
        if threshold is not None:
            is_own_camera = index.camera_of_sighting[candidates[place]] in own_cameras
            stands_out = similarity > (threshold.own_camera if is_own_camera else threshold.elsewhere)
        track = index.in_tracks_of([candidates[place]])
        detection, frame_similarity = _best_view(index, track[is_allowed[track]], wanted, query)
        fields = vars(sightings_at(index, [detection])[0]) | _whole_track(index, track)
        fields |= {"similarity": round(similarity, 4), "frame_similarity": round(frame_similarity, 4)}
        hits.append(Hit(**fields, stands_out=stands_out))
    return Hits(hits, query)


def _shortlist(index: Index, allowed: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
    """One sighting of each allowed track. If they are many, of the `count` whose sketches are most like the query."""
    last_of_track = np.full(index.track_of_sighting.max(initial=-1) + 1, -1)
    last_of_track[index.track_of_sighting[allowed]] = allowed
    candidates = last_of_track[last_of_track >= 0]
    if len(candidates) <= count:
        return candidates
    cosines = index.appearances.sketches @ index.appearances.sketch_of(wanted)
    rough = cosines[last_of_track >= 0] * index.factors[candidates]
    return np.sort(candidates[np.argpartition(-rough, count)[:count]])


def _whole_track(index: Index, sightings: np.ndarray) -> dict[str, Any]:
    """The fields of a hit that come from all its track's sightings."""
    table = index.sightings
    starts = table.start_times[sightings]
    if np.isnan(starts).any():
        names = [natural_key(str(index.source_of_sighting(each).path)) for each in sightings]
        return {"track": [table.id_of(each) for _, each in sorted(zip(names, sightings.tolist(), strict=True))]}
    return {
        "track": [table.id_of(each) for each in sightings[np.argsort(starts)]],
        "start_time": iso_time(starts.min(), index.zone),
        "end_time": iso_time(table.end_times[sightings].max(), index.zone),
    }


def _best_view(index: Index, sightings: np.ndarray, wanted: np.ndarray, query: Query) -> tuple[Detection, float]:
    """The view that is most like the query, in the sighting that is, and that view's similarity.

    It is within the query's times. If no stored view is, the nearest detection within them is shown in its place.
    """
    sighting = int(sightings[(index.corrected.means(sightings) @ wanted).argmax()])
    detections, compact = index.views_of(sighting)
    factors = index.sightings.factors_of(np.array([detection.score for detection in detections]))
    similarities = index.corrected.views(compact, sighting) @ wanted * factors
    is_in_time = _in_period(index, sighting, np.array([detection.seconds for detection in detections]), query)
    best = int(np.where(is_in_time | ~is_in_time.any(), similarities, -np.inf).argmax())
    shown = detections[best]
    if not is_in_time.any():
        rows = index.rows_of(sighting)
        rows = rows[_in_period(index, sighting, rows["seconds"], query)]
        if len(rows):
            (shown,) = detections_in(rows[[np.abs(rows["seconds"] - shown.seconds).argmin()]], sighting)
    return shown, float(similarities[best])


def _in_period(index: Index, sighting: int, seconds: np.ndarray, query: Query) -> np.ndarray:
    """Which moments of a sighting's file are searched."""
    if query.period is None:
        return np.ones(len(seconds), bool)
    if query.period.is_on_clock:
        seconds = seconds + (index.catalogue.start_of(index.source_of_sighting(sighting)) or 0)
    return query.period.touches(seconds, seconds)


def _allowed(index: Index, query: Query) -> np.ndarray:
    """[S], the sightings that may be hits. Whoever was seen beside the person is someone else."""
    table = index.sightings
    is_searched = np.isin(np.arange(len(index.cameras)), query.cameras)
    allowed = is_searched[index.camera_of_sighting]
    if query.period and query.period.is_on_clock:
        allowed &= query.period.touches(table.start_times, table.end_times)
    elif query.period:
        allowed &= query.period.touches(table.starts, table.ends)
    beside = table.side_by_side[index.in_tracks_of(query.like)].indices.tolist()
    allowed[index.in_tracks_of([*query.like, *query.unlike, *beside])] = False
    return allowed
