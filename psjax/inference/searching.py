"""Searching an index."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.arrays import unit_rows
from input_pipeline.errors import InputError
from input_pipeline.media.times import as_seconds
from psjax.evaluation.ranking import best_rows
from psjax.inference.coverage import omissions
from psjax.inference.index_store import PathLike
from psjax.inference.opened_index import Index, IndexLike, as_index
from psjax.inference.places import Sighting, described
from psjax.inference.queries import Look, Query, View, look_at

if TYPE_CHECKING:
    from psjax.models.model import ImageLike

__all__ = ["Hit", "Hits", "Index", "View", "search", "verdict"]

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Hit(Sighting):
    """A sighting, shown by its frame that is most like the query."""

    similarity: float  # the cosine between the query and the track's mean, times its mean detection score
    frame_similarity: float  # the same of that one frame
    stands_out: bool | None  # above what strangers reach; None if the index cannot tell


class Hits(list[Hit]):
    """The best first, with the query that found them."""

    def __init__(self, hits: Iterable[Hit], query: Query) -> None:
        super().__init__(hits)
        self.query = query


def verdict(hits: Sequence[Hit]) -> str:
    """A sentence on whether the person seems to be there."""
    if not hits:
        return "No sighting is left to rank: the index has nobody else in those cameras and times."
    if hits[0].stands_out is None:
        return "The index has too few people seen together to tell whether a hit stands out."
    if not (count := sum(bool(hit.stands_out) for hit in hits)):
        return "Nothing stands out: different people here look as much alike. This person may not be in the footage."
    subject = "1 hit stands" if count == 1 else f"{'All ' * (count == len(hits))}{count} hits stand"
    return f"{subject} out: different people here seldom look as much alike."


def search(
    index: IndexLike,
    image: "ImageLike | None" = None,
    box: Any = None,
    top: int = 10,
    *,
    at: str | float | None = None,
    person: int | None = None,
    crop: bool = False,
    views: Sequence[View | Look] = (),
    embeddings: Any = None,
    like: Sequence[str] = (),
    unlike: Sequence[str] = (),
    cameras: Sequence[PathLike] = (),
    start: str | float | None = None,
    end: str | float | None = None,
    other_cameras: bool = False,
) -> Hits:
    """The sightings that are most like one person. It logs a warning for footage that the index was given and lacks.

    Args:
        image, box, at, person, crop: one `View` of the person.
        views: more of them.
        embeddings: [E] or [K, E], from the index's model.
        like: ids of sightings that are the person. They, and whoever was seen beside them, are not among the hits.
        unlike: ids of sightings that are not. Those that are more like them than like the query sink.
        cameras, start, end: search only there and then. Times count from each video's start, and leave out stills.
        other_cameras: leave out the cameras that the views come from, or without views that of the first `like`.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    if image is not None:
        views = [View(image, box, at, person, crop), *views]
    elif box is not None or at is not None or person is not None or crop:
        raise InputError("A box, a time or a person's number needs an image or a video. Give one as the query.")
    index = as_index(index)
    liked, unliked = (list(dict.fromkeys(map(index.sightings.with_id, _listed(ids)))) for ids in (like, unlike))
    if both := set(liked) & set(unliked):
        raise InputError(f"{index.sightings.id_of(min(both))} is given as both like and unlike. Choose one.")
    first, last = (None if time is None else as_seconds(time) for time in (start, end))
    if first is not None and last is not None and first > last:
        raise InputError(f"The time to search from, {start}, is after the time to search to, {end}. Swap them.")
    searched = sorted({index.camera_named(name) for name in _listed(cameras)}) or list(range(len(index.cameras)))
    vectors = _checked_embeddings(embeddings, index.sightings.embeddings.shape[1])
    if not (len(views) or len(vectors) or liked):
        raise InputError("Say whom to search for: give a --query, or a sighting's id as --like.")
    looks = [view if isinstance(view, Look) else look_at(index, view) for view in views]
    if other_cameras:
        searched = sorted(set(searched) - _own_cameras(index, looks, liked))
    for line in omissions(index.store):
        log.warning("%s", line)
    return _best_hits(index, Query(looks, vectors, liked, unliked, searched, first, last), top)


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _checked_embeddings(embeddings: Any, size: int) -> np.ndarray:
    vectors = np.zeros((0, size), np.float32) if embeddings is None else np.atleast_2d(np.asarray(embeddings, "f4"))
    if vectors.shape[1:] != (size,) or not np.isfinite(vectors).all() or not vectors.any(1).all():
        raise InputError(
            f"Embeddings must be finite, not zero, and [{size}] or [K, {size}]; got shape {vectors.shape}. Make them "
            "with the index's own model."
        )
    return unit_rows(vectors)


def _own_cameras(index: Index, looks: Sequence[Look], liked: Sequence[int]) -> set[int]:
    own = {look.camera for look in looks if look.camera is not None}
    if not (own := own if looks else set(index.camera_of_sighting[list(liked[:1])].tolist())):
        raise InputError("The query comes from none of the index's cameras that is known. Name the cameras to search.")
    return own


def _best_hits(index: Index, query: Query, top: int) -> Hits:
    sightings = index.sightings
    parts = np.vstack([*(look.embedding for look in query.looks), query.embeddings, sightings.looks[query.like]])
    wanted = unit_rows(parts.sum(0))
    cosines = sightings.looks @ wanted
    if query.unlike:
        cosines -= np.maximum((sightings.looks @ sightings.looks[query.unlike].T).max(1) - cosines, 0)
    similarity = np.where(_allowed(index, query), cosines * sightings.factors, -np.inf)
    best = best_rows(similarity, top)[:top].tolist()
    rows, peaks = [], []
    for sighting in best:
        members = sightings.members(sighting)
        within = _overlap(sightings.rows["seconds"][members], sightings.rows["seconds"][members], query)
        members = members[within] if within.any() else members
        each = sightings.embeddings[members] @ wanted * sightings.row_factors(sightings.rows["score"][members])
        rows.append(members[each.argmax()])
        peaks.append(round(float(each.max()), 4))
    is_one_view = len(parts) == 1 and sightings.counts[query.like].sum() <= 1
    bar = index.bars.one_view if is_one_view else index.bars.many_views
    own = {*(look.camera for look in query.looks), *index.camera_of_sighting[query.like].tolist()}
    hits = []
    for sighting, seen, peak in zip(best, described(index, np.array(rows, int)), peaks, strict=True):
        score, in_own = float(similarity[sighting]), index.camera_of_sighting[sighting] in own
        stands_out = None if bar is None else score > (bar.own_camera if in_own else bar.elsewhere)
        hits.append(Hit(**vars(seen), similarity=round(score, 4), frame_similarity=peak, stands_out=stands_out))
    return Hits(hits, query)


def _allowed(index: Index, query: Query) -> np.ndarray:
    sightings = index.sightings
    allowed = np.isin(index.camera_of_sighting, query.cameras) & _overlap(sightings.starts, sightings.ends, query)
    allowed[query.like + query.unlike] = False
    allowed[sightings.side_by_side[np.array(query.like, int)].indices] = False
    return allowed


def _overlap(starts: np.ndarray, ends: np.ndarray, query: Query) -> np.ndarray:
    """Which spans touch the query's times. NaN touches none."""
    result = np.ones(len(starts), bool)
    if query.start is not None:
        result &= ends >= np.float32(query.start)
    if query.end is not None:
        result &= starts <= np.float32(query.end)
    return result
