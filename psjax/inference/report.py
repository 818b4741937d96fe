"""A search's result, or an index's people, as one self-contained HTML page."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.boxes import box_text
from input_pipeline.media.drawing import shrunk, with_boxes
from input_pipeline.media.images import cut_out, read_image
from input_pipeline.media.times import clock
from psjax.inference.coverage import omissions
from psjax.inference.footage import pictures, rows_along
from psjax.inference.index_store import PathLike
from psjax.inference.opened_index import Index, IndexLike, as_index
from psjax.inference.pages import escaped, image_tag, paragraph, section, write_page
from psjax.inference.people import Person, telling_sightings
from psjax.inference.places import Lane, Timeline, described, timelines
from psjax.inference.presenting import counted, span
from psjax.inference.queries import Query
from psjax.inference.searching import Hit, Hits, verdict
from psjax.runs.outputs import REPORT, check_output

SEARCH_TITLE = "Person search"

_ALONG, _OF_A_PERSON = 6, 10  # crops
_SCENE_SIZE, _CROP_SIZE = (300, 900), (208, 208)
_CAUTION = "A match is a likeness of clothes and build, never proof of identity."
_MISSING = "<p>No picture: the file has moved or changed since it was indexed.</p>"


def write_report(path: PathLike, index: IndexLike, query: PathLike | None, box: Any, hits: Sequence[Hit]) -> None:
    """Writes the page for the hits that `search` found in `index`.

    Its own result knows its query. For any other list of hits, `query` is the image file, with its box or None.
    """
    check_output(file := Path(path).expanduser(), REPORT)
    shown = [] if query is None or isinstance(hits, Hits) else [_view(os.fspath(query), read_image(Path(query)), box)]
    write_page(file, SEARCH_TITLE, search_parts(as_index(index), hits, shown))


def search_parts(index: Index, hits: Sequence[Hit], shown: Iterable[str] = ()) -> Iterator[str]:
    query = hits.query if isinstance(hits, Hits) else None
    found = [index.sightings.with_id(hit.id) for hit in hits]
    like, unlike = (query.like, query.unlike) if query else ([], [])
    along = {sighting: rows_along(index, sighting, _ALONG) for sighting in found + like + unlike}
    best = [_row_of(index, sighting, hit.frame) for sighting, hit in zip(found, hits, strict=True)]
    cut = pictures(
        index, [*best, *(row for rows in along.values() for row in rows)], functools.partial(_cut, index, set(best))
    )
    yield f'<p class="verdict">{escaped(verdict(hits))}</p>\n'
    yield from map(paragraph, [_CAUTION, *(_filters(index, query) if query else []), *omissions(index.store)])
    yield from shown
    if query:
        yield from (_view(look.name, look.image, look.box) for look in query.looks)
        if len(query.embeddings):
            yield section("Query", "", {"Given as": counted(len(query.embeddings), "embedding")})
    for title, sightings in (("This person", like), ("Someone else", unlike)):
        for sighting, seen in zip(sightings, described(index, index.sightings.surest_rows[sightings]), strict=True):
            facts = {"Camera": seen.camera, "Seen": span(seen.start_seconds, seen.end_seconds), "Id": seen.id}
            yield section(title, _strip(index, along[sighting], cut), facts, seen.id)
    marks = {hit.id: (str(rank), "weak" if hit.stands_out is False else "") for rank, hit in enumerate(hits, 1)}
    marks |= {index.sightings.id_of(sighting): ("✓", "given") for sighting in like}
    if hits:
        yield "<h2>Where and when</h2>\n" + _timelines(
            timelines(index, found + like, query.cameras if query else None, labelled=True), marks
        )
    for rank, (hit, sighting, row) in enumerate(zip(hits, found, best, strict=True), 1):
        standing = {None: "", True: ", stands out", False: ", does not stand out"}[hit.stands_out]
        facts = {"Similarity": f"{hit.similarity:.3f}{standing}", "Camera": hit.camera}
        if hit.seconds is not None:
            facts["Seen"] = f"{span(hit.start_seconds, hit.end_seconds)}, {counted(hit.detections, 'detection')}"
            facts["Best at"] = f"{clock(hit.seconds)} (frame {hit.frame})"
        facts |= {"Box": box_text(hit.box), "Id": hit.id, "Source": hit.source}
        shots = cut[row][1] + _strip(index, along[sighting], cut) if row in cut else _MISSING
        yield section(f"Hit {rank}", shots, facts, hit.id)


def write_people_report(path: PathLike, index: IndexLike, people: Sequence[Person]) -> None:
    """Writes the page for some or all of what `people` found in `index`."""
    check_output(file := Path(path).expanduser(), REPORT)
    index = as_index(index)
    sightings = index.sightings
    rows = [
        [int(sightings.surest_rows[sightings.with_id(each.id)]) for each in telling_sightings(person, _OF_A_PERSON)]
        for person in people
    ]
    cut = pictures(index, (row for own in rows for row in own), functools.partial(_cut, index, set()))
    total = counted(index.person_of_sighting.max(initial=0), "likely person", "likely people")
    lines = [f"{len(people):,} of {total}, the most seen first. One person may have several rows.", _CAUTION]
    parts = list(map(paragraph, lines + omissions(index.store)))
    for person, own in zip(people, rows, strict=True):
        lanes = _timelines(timelines(index, [sightings.with_id(each.id) for each in person.sightings], ()), {})
        facts = {"Detections": f"{person.detections:,}", "Sightings": f"{len(person.sightings):,}"}
        facts["Longest"] = telling_sightings(person, 1)[0].id
        parts.append(section(f"Person {person.id}", _strip(index, own, cut, cameras=True), facts, below=lanes))
    write_page(file, "People", parts)


def _row_of(index: Index, sighting: int, frame: int | None) -> int:
    members = index.sightings.members(sighting)
    return int(members[(index.sightings.rows["frame"][members] == frame).argmax()])


def _filters(index: Index, query: Query) -> Iterator[str]:
    if len(query.cameras) < len(index.cameras):
        yield f"Cameras searched: {', '.join(index.camera_names[camera] for camera in query.cameras) or 'none'}."
    if query.start is not None or query.end is not None:
        yield f"Times searched: {clock(query.start or 0)} to {'the end' if query.end is None else clock(query.end)}."


def _view(name: str, image: np.ndarray, box: Any) -> str:
    crop = image if box is None else cut_out(image, np.asarray(box))
    scene = "" if box is None else _scene(image, np.asarray(box))
    facts = {"Source": name, "Box": "none: taken for one person's crop" if box is None else box_text(box)}
    return section("Query", scene + image_tag(shrunk(crop, *_SCENE_SIZE), "crop"), facts)


def _scene(image: np.ndarray, box: np.ndarray) -> str:
    scene = shrunk(image, *_SCENE_SIZE)
    return image_tag(with_boxes(scene, box * len(scene) / len(image), thickness=3), "scene")


def _cut(index: Index, with_scene: set[int], row: int, image: np.ndarray) -> tuple[str, str]:
    """The tags of a row's crop and, if it is wanted and is more than that, of its scene."""
    crop = cut_out(image, box := index.sightings.rows["box"][row])
    wanted = row in with_scene and crop.shape != image.shape
    return image_tag(shrunk(crop, *_CROP_SIZE), "person"), _scene(image, box) if wanted else ""


def _strip(index: Index, rows: list[int], cut: Mapping[int, tuple[str, str]], cameras: bool = False) -> str:
    rows, figures = [row for row in rows if row in cut], []
    for row, seen in zip(rows, described(index, np.array(rows, int)), strict=True):
        caption = f"{escaped(seen.camera[-18:])}<br>" * cameras + span(seen.seconds, seen.seconds)
        figures.append(f"<figure>{cut[row][0]}<figcaption>{caption}</figcaption></figure>")
    return f'<div class="strip">{"".join(figures)}</div>' if rows else _MISSING


def _timelines(cameras: Sequence[Timeline], marks: Mapping[str, tuple[str, str]]) -> str:
    """`marks` has the label and class of each sighting that has a section to link to."""
    rows = [_lane(timeline.camera, lane, marks) for timeline in cameras for lane in timeline.lanes]
    empty = [timeline.camera for timeline in cameras if not timeline.lanes]
    return f'<div class="timelines">{"".join(rows)}</div>\n' + paragraph(f"None in {', '.join(empty)}.") * bool(empty)


def _lane(camera: str, lane: Lane, marks: Mapping[str, tuple[str, str]]) -> str:
    name = f"<span>{escaped('/'.join(filter(None, (camera, lane.file))))}</span>"
    if lane.length is None:
        links = "".join(f' <a href="#{mark.id}">{marks[mark.id][0]}</a>' for mark in lane.marks if mark.id in marks)
        return f"{name}<span>{counted(len(lane.marks), 'sighting')} in stills{links}</span><span></span>"
    bars, scale = [], 100 / max(lane.length, 1e-3)
    for mark in lane.marks:
        label, kind = marks.get(mark.id, ("", ""))
        place = f"--from:{mark.start * scale:.2f}%;--long:{(mark.end - mark.start) * scale:.2f}%;--row:{mark.row}"
        link = f' href="#{mark.id}"' * bool(label)
        bars.append(f'<a class="{kind}" style="{place}" title="{span(mark.start, mark.end)}"{link}>{label}</a>')
    rows = 1 + max(mark.row for mark in lane.marks)
    return (
        f'{name}<span class="lane" style="--rows:{rows}">{"".join(bars)}</span><small>{clock(lane.length, 0)}</small>'
    )
