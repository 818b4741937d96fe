"""The report of a search."""

from collections.abc import Sequence
from typing import NamedTuple

from psjax.index.footage import detections_along
from psjax.index.sighting_table import Detection, detections_in
from psjax.matching.opened_index import Index
from psjax.matching.queries import Query
from psjax.matching.ranking import Hit, verdict
from psjax.matching.sightings import Sighting, sightings_at
from psjax.reports.pictures import QueryPicture, Shot, query_picture, shots_of, strip
from psjax.reports.rendering import render
from psjax.reports.timelines import timelines

_CROPS_ALONG = 6  # of a sighting


class _Card(NamedTuple):
    seen: Sighting
    along: list[Shot]
    best: Shot | None = None


class _Label(NamedTuple):
    """Of a mark on a timeline."""

    text: str
    kind: str  # its class in timelines.css


def search_page(
    index: Index, hits: Sequence[Hit], queries: Sequence[Query], pictures: Sequence[QueryPicture] = ()
) -> bytes:
    """The hits may be of several searches. `pictures` are shown before those of the queries."""
    table = index.sightings
    found = [table.with_id(hit.id) for hit in hits]
    like = [sighting for query in queries for sighting in query.like]
    unlike = [sighting for query in queries for sighting in query.unlike]
    along = {sighting: detections_along(index, sighting, _CROPS_ALONG) for sighting in found + like + unlike}
    best = [_detection_at(index, sighting, hit.frame) for sighting, hit in zip(found, hits, strict=True)]
    shots = shots_of(index, [*best, *(detection for own in along.values() for detection in own)], set(best))

    def given(sightings: list[int]) -> list[_Card]:
        shown = sightings_at(index, map(table.surest, sightings))
        return [_Card(seen, strip(shots, along[number])) for number, seen in zip(sightings, shown, strict=True)]

    labels = {hit.id: _Label(str(rank), "weak" if hit.stands_out is False else "") for rank, hit in enumerate(hits, 1)}
    labels |= {table.id_of(sighting): _Label("✓", "given") for sighting in like}
    views = [view for query in queries for view in query.views]
    searched = {camera for query in queries for camera in query.cameras} if queries else None
    return render(
        "search.html",
        verdict=verdict(hits),
        notes=[*(line for query in queries for line in _filters(index, query)), *index.omissions],
        query_pictures=[*pictures, *(query_picture(view.name, view.image, view.box) for view in views)],
        embeddings=sum(len(query.embeddings) for query in queries),
        like=given(like),
        unlike=given(unlike),
        cameras=timelines(index, found + like, searched, labelled=True),
        labels=labels,
        hits=[
            _Card(hit, strip(shots, along[sighting]), shots.get(detection))
            for hit, sighting, detection in zip(hits, found, best, strict=True)
        ],
    )


def _detection_at(index: Index, sighting: int, frame: int | None) -> Detection:
    rows = index.rows_of(sighting)
    return detections_in(rows[[(rows["frame"] == frame).argmax()]], sighting)[0]


def _filters(index: Index, query: Query) -> list[str]:
    lines = []
    if len(query.cameras) < len(index.cameras):
        names = ", ".join(index.camera_names[camera] for camera in query.cameras)
        lines.append(f"Cameras searched: {names or 'none'}.")
    if query.period:
        lines.append(f"Times searched: {query.period.text}.")
    return lines
