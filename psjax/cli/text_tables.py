"""What the commands print about an index."""

from collections.abc import Sequence
from datetime import datetime

from input_pipeline.common.boxes import box_text
from input_pipeline.common.text import counted, printable
from input_pipeline.media.times import clock, span
from psjax.index.header import FORMAT_VERSION
from psjax.inference.describing import CameraSummary, IndexDescription
from psjax.inference.searching import Hit
from psjax.matching.grouping import Person
from psjax.matching.sightings import Sighting, clock_span, when_seen, when_shown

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
        times = when_seen(hit), when_shown(hit)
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
    rows: list[Sequence[str]] = [("camera", "videos", "length", "stills", "sightings", "detections", "clock", "path")]
    settings = []
    for each in index.cameras:
        counts = (f"{count:,}" for count in (each.stills, each.sightings, each.detections))
        rows.append((each.name, f"{each.videos:,}", clock(each.seconds, 0), *counts, _clock_of(each), each.path))
        if text := camera_settings(each.offset, each.rotation, each.zones):
            settings.append(printable(f"{each.name}: {text}."))
    lines = [
        f"{counted(index.detections, 'detection')} in {counted(index.sightings, 'sighting')}, from "
        f"{counted(len(index.cameras), 'camera')}. Embeddings of {index.embedding_size:,}; "
        f"{(index.bytes - index.model_bytes) / 1e6:,.1f} MB, and {index.model_bytes / 1e6:,.0f} MB of model; "
        f"format {index.format_version}.",
        table(rows),
        *settings,
    ]
    if any(each.start_time for each in index.cameras):
        lines.append(f"Times are in {index.time_zone}.")
    if index.format_version < FORMAT_VERSION:
        lines.append("`psjax upgrade` makes it smaller, and reads its files' clocks.")
    if index.leftovers:
        lines.append(
            f"The embeddings of {counted(index.leftovers, 'file')} that it no longer lists are still on the disk. A "
            "command is at work or was stopped: run that again, or `psjax upgrade`."
        )
    return "\n".join([*lines, *missing_files(index.missing), *map(printable, index.omissions)])


def camera_settings(offset: float, rotation: int, zones: Sequence[Sequence[float]]) -> str:
    """It is empty for a camera that has none."""
    parts = []
    if offset:
        parts.append(f"{offset:+.12g} s on its clock")
    if rotation:
        parts.append(f"turned by {rotation} degrees")
    if zones:
        parts.append(f"ignoring {' and '.join(map(box_text, zones))}")
    return "; ".join(parts)


def _clock_of(camera: CameraSummary) -> str:
    """Its span, and where that comes from."""
    if not camera.start_time or not camera.end_time:
        return "none"
    origins = [f"{name} for {count:,}" if len(camera.clocks) > 1 else name for name, count in camera.clocks.items()]
    return f"{clock_span(camera.start_time, camera.end_time)} ({', '.join(origins)})"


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
    clock_times = [time for each in sightings for time in (each.start_time, each.end_time) if time]
    if len(clock_times) == 2 * len(sightings):
        return clock_span(min(clock_times, key=datetime.fromisoformat), max(clock_times, key=datetime.fromisoformat))
    files = {sighting.source for sighting in sightings}
    if len(files) > 1:
        return f"in {len(files):,} files"
    times = [time for each in sightings for time in (each.start_seconds, each.end_seconds) if time is not None]
    return span(min(times, default=None), max(times, default=None))
