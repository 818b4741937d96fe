"""The report of a search."""

from collections.abc import Sequence
from typing import NamedTuple

from input_pipeline.media.times import clock
from psjax.index.coverage import omissions
from psjax.index.footage import rows_along
from psjax.index.sightings import Sighting, sightings_at
from psjax.matching.opened_index import Index
from psjax.matching.queries import Query
from psjax.matching.ranking import Hit, verdict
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
    along = {sighting: rows_along(index, sighting, _CROPS_ALONG) for sighting in found + like + unlike}
    best_rows = [_row_of(index, sighting, hit.frame) for sighting, hit in zip(found, hits, strict=True)]
    shots = shots_of(index, [*best_rows, *(row for rows in along.values() for row in rows)], set(best_rows))

    def given(sightings: list[int]) -> list[_Card]:
        shown = sightings_at(index, table.surest_rows[sightings])
        return [_Card(seen, strip(shots, along[number])) for number, seen in zip(sightings, shown, strict=True)]

    labels = {hit.id: _Label(str(rank), "weak" if hit.stands_out is False else "") for rank, hit in enumerate(hits, 1)}
    labels |= {table.id_of(sighting): _Label("✓", "given") for sighting in like}
    views = [view for query in queries for view in query.views]
    searched = {camera for query in queries for camera in query.cameras} if queries else None
    return render(
        "search.html",
        verdict=verdict(hits),
        notes=[*(line for query in queries for line in _filters(index, query)), *omissions(index.store)],
        query_pictures=[*pictures, *(query_picture(view.name, view.image, view.box) for view in views)],
        embeddings=sum(len(query.embeddings) for query in queries),
        like=given(like),
        unlike=given(unlike),
        cameras=timelines(index, found + like, searched, labelled=True),
        labels=labels,
        hits=[
            _Card(hit, strip(shots, along[sighting]), shots.get(row))
            for hit, sighting, row in zip(hits, found, best_rows, strict=True)
        ],
    )


def _row_of(index: Index, sighting: int, frame: int | None) -> int:
    rows = index.sightings.members(sighting)
    return int(rows[(index.sightings.rows["frame"][rows] == frame).argmax()])


def _filters(index: Index, query: Query) -> list[str]:
    lines = []
    if len(query.cameras) < len(index.cameras):
        names = ", ".join(index.camera_names[camera] for camera in query.cameras)
        lines.append(f"Cameras searched: {names or 'none'}.")
    if query.start is not None or query.end is not None:
        end = "the end" if query.end is None else clock(query.end)
        lines.append(f"Times searched: {clock(query.start or 0)} to {end}.")
    return lines
