"""Results as text for people."""

from collections.abc import Sequence

from input_pipeline.boxes import box_text
from input_pipeline.media.times import clock
from input_pipeline.text import printable
from psjax.inference.describing import IndexDescription
from psjax.inference.index_header import FORMAT_VERSION
from psjax.inference.people import Person
from psjax.inference.places import Sighting
from psjax.inference.searching import Hit

_NAMED_CAMERAS, _NAMED_FILES = 4, 10


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def span(start: float | None, end: float | None) -> str:
    if start is None or end is None:
        return "still"
    return clock(start) if start == end else f"{clock(start)}-{clock(end)}"


def table(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in rows)


def hits_table(hits: Sequence[Hit]) -> str:
    """A star marks those that stand out."""
    rows = [("#", "similarity", "id", "camera", "seen", "best at", "box", "source")]
    for rank, hit in enumerate(hits, 1):
        similarity = f"{hit.similarity:.3f}{' *' * bool(hit.stands_out)}"
        times = span(hit.start_seconds, hit.end_seconds), span(hit.seconds, hit.seconds)
        rows.append((str(rank), similarity, hit.id, hit.camera, *times, box_text(hit.box), hit.source))
    return table(rows)


def people_table(people: Sequence[Person]) -> str:
    rows = [("person", "detections", "sightings", "longest", "where and when")]
    for person in people:
        longest = max(person.sightings, key=lambda sighting: sighting.detections)
        places = [
            f"{camera} {_when([each for each in person.sightings if each.camera == camera])}"
            for camera in person.cameras[:_NAMED_CAMERAS]
        ]
        places += [f"and {len(person.cameras) - _NAMED_CAMERAS} more"] * (len(person.cameras) > _NAMED_CAMERAS)
        rows.append(
            (str(person.id), f"{person.detections:,}", f"{len(person.sightings):,}", longest.id, ", ".join(places))
        )
    return table(rows)


def description_text(index: IndexDescription) -> str:
    rows: list[Sequence[str]] = [("camera", "videos", "length", "stills", "sightings", "detections", "path")]
    for each in index.cameras:
        counts = (f"{count:,}" for count in (each.stills, each.sightings, each.detections))
        rows.append((each.name, f"{each.videos:,}", clock(each.seconds, 0), *counts, each.path))
    lines = [
        f"{counted(index.detections, 'detection')} in {counted(index.sightings, 'sighting')}, from "
        f"{counted(len(index.cameras), 'camera')}. Embeddings of {index.embedding_size:,}; {index.bytes / 1e6:,.0f} MB "
        f"with the model; format {index.format_version}.",
        table(rows),
    ]
    if index.format_version < FORMAT_VERSION:
        lines.append("`psjax upgrade` stores its tracks, and what is needed to know its files again after a move.")
    return "\n".join([*lines, *missing_files(index.missing), *map(printable, index.omissions)])


def missing_files(paths: Sequence[str]) -> list[str]:
    if not paths:
        return []
    heading = (
        f"{counted(len(paths), 'file has', 'files have')} moved, changed or gone. See `psjax relocate` and `forget`."
    )
    return [
        heading,
        *(f"  {printable(path)}" for path in paths[:_NAMED_FILES]),
        *["  ..."] * (len(paths) > _NAMED_FILES),
    ]


def _when(sightings: Sequence[Sighting]) -> str:
    """From first to last, if they share a clock."""
    if len(files := {sighting.source for sighting in sightings}) > 1:
        return f"in {len(files):,} files"
    times = [time for each in sightings for time in (each.start_seconds, each.end_seconds) if time is not None]
    return span(min(times, default=None), max(times, default=None))
