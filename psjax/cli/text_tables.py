"""What the commands print about an index."""

from collections.abc import Sequence

from input_pipeline.common.boxes import box_text
from input_pipeline.common.text import counted, printable
from input_pipeline.media.times import clock, span
from psjax.index.header import FORMAT_VERSION
from psjax.index.sightings import Sighting
from psjax.inference.describing import IndexDescription
from psjax.inference.searching import Hit
from psjax.matching.grouping import Person

_NAMED_CAMERAS = 4
_NAMED_FILES = 10


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns. The last is not padded."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in rows)


def hits_table(hits: Sequence[Hit]) -> str:
    """A star marks those that stand out."""
    rows = [("#", "similarity", "id", "camera", "seen", "best at", "box", "source")]
    for rank, hit in enumerate(hits, 1):
        similarity = f"{hit.similarity:.3f} *" if hit.stands_out else f"{hit.similarity:.3f}"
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
        if len(person.cameras) > _NAMED_CAMERAS:
            places.append(f"and {len(person.cameras) - _NAMED_CAMERAS} more")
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
    lines = [heading, *(f"  {printable(path)}" for path in paths[:_NAMED_FILES])]
    if len(paths) > _NAMED_FILES:
        lines.append("  ...")
    return lines


def _when(sightings: Sequence[Sighting]) -> str:
    """From first to last, if they share a clock."""
    files = {sighting.source for sighting in sightings}
    if len(files) > 1:
        return f"in {len(files):,} files"
    times = [time for each in sightings for time in (each.start_seconds, each.end_seconds) if time is not None]
    return span(min(times, default=None), max(times, default=None))
