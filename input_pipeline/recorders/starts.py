"""When each file starts: from its path, or else from its container or EXIF."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import NamedTuple

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.common.text import counted, printable
from input_pipeline.media.files import is_video, natural_key
from input_pipeline.media.times import Zone, as_zone, clock_time
from input_pipeline.recorders.names import camera_names
from input_pipeline.recorders.paths import read_path
from input_pipeline.recorders.patterns import Pattern
from input_pipeline.recorders.stamps import TIME_FIELDS
from input_pipeline.recorders.tags import container_tags, exif_time

_NEAR = 20 * 60  # seconds between a start and a time that confirms it
_MOST_LINES = 40


class Start(NamedTuple):
    seconds: float  # since the epoch
    origin: str  # "path", "container" or "exif"


def starts_of(
    cameras: Mapping[Path, Path],
    zone: Zone,
    pattern: str | None = None,
    known: Mapping[Path, Start | None] | None = None,
) -> dict[Path, Start]:
    """The starts of those files that have a clock.

    Args:
        cameras: each file's camera.
        zone: of the times that do not state their own.
        known: starts that were found before, and None for files that had no clock. These files are not read again.
    """
    known = known or {}
    zone = as_zone(zone)
    template = Pattern(pattern) if pattern else None
    by_camera: dict[Path, dict[Path, datetime]] = defaultdict(dict)
    for file, camera in cameras.items():
        if file not in known and (time := _time_in_path(file, template)):
            by_camera[camera][file] = time

    starts = {file: start for file in cameras if (start := known.get(file))}
    for times in by_camera.values():
        if not _are_counters(times):
            seconds = _without_later_parts(_in_zone(times, zone))
            starts |= {file: Start(value, "path") for file, value in seconds.items()}
    unnamed = [file for file in cameras if file not in starts and file not in known]
    for file in progress(unnamed, "Reading clocks", unit="file", delay=1):
        origin = "container" if is_video(file) else "exif"
        if time := container_tags(file).created if origin == "container" else exif_time(file):
            starts[file] = Start(_in_zone({file: time}, zone)[file], origin)
    return starts


def describe_cameras(cameras: Mapping[Path, Path], starts: Mapping[Path, Start], zone: Zone) -> list[str]:
    """A line for each camera: its name, its files, and the starts of the first and the last."""
    files = defaultdict(list)
    for file, camera in cameras.items():
        files[camera].append(file)
    names = {camera: printable(name) for camera, name in camera_names(files).items()}
    shown = sorted(files, key=lambda camera: natural_key(names[camera]))[:_MOST_LINES]
    width = max((len(names[camera]) for camera in shown), default=0)
    lines = [f"{names[camera]:{width}}  {_summary(files[camera], starts, zone)}" for camera in shown]
    if len(files) > len(shown):
        lines.append(f"and {counted(len(files) - len(shown), 'more camera')}")
    return lines


def _summary(files: list[Path], starts: Mapping[Path, Start], zone: Zone) -> str:
    seconds = [starts[file].seconds for file in files if file in starts]
    text = counted(len(files), "file")
    if not seconds:
        return f"{text}, no clock"
    text += f", {clock_time(min(seconds), zone)}"
    if max(seconds) > min(seconds):
        text += f" to {clock_time(max(seconds), zone)}"
    if len(seconds) < len(files):
        text += f", {len(files) - len(seconds):,} without a clock"
    return text


def _time_in_path(file: Path, pattern: Pattern | None) -> datetime | None:
    """It has a zone only if the path tells one."""
    fields = read_path(file).fields
    if pattern:
        fields = pattern.corrected(file, fields)
    if "epoch" in fields:
        return datetime.fromtimestamp(fields["epoch"] / 1e6, UTC)
    if not fields.keys() >= {"year", "month", "day", "hour", "minute"} or fields["year"] == 1970:
        return None
    if fields.get("may_swap"):
        raise _unknown_order(file)
    hour, minute, second, microsecond = (fields.get(name, 0) for name in (*TIME_FIELDS, "microsecond"))
    own_zone = timezone(timedelta(minutes=fields["offset"])) if "offset" in fields else None
    try:
        return datetime(fields["year"], fields["month"], fields["day"], hour, minute, second, microsecond, own_zone)
    except ValueError:  # such as 30 February
        return None


def _unknown_order(file: Path) -> InputError:
    date = list(re.finditer(r"\d\d?([-_])\d\d?\1\d{4}(?!\d)", file.as_posix()))[-1]
    mark = date[1]
    rest = "*/**" if "/" in date.string[date.end() :] else "*"
    return InputError(
        f"{file}: {date[0]} may start with the day or with the month.\n"
        f"If the day, add --pattern '*{{day}}{mark}{{month}}{mark}{{year}}{rest}'\n"
        f"If the month, add --pattern '*{{month}}{mark}{{day}}{mark}{{year}}{rest}'"
    )


def _are_counters(times: Mapping[Path, datetime]) -> bool:
    """After a date, 0001 and 0002 look like times. They are not if the camera has no file after one o'clock."""
    if any(time.hour for time in times.values()):
        return False
    numbers = {match[1] for file in times if (match := re.search(r"(?<!\d)0{3,5}([12])$", file.stem))}
    return len(numbers) == 2


def _without_later_parts(seconds: Mapping[Path, float]) -> dict[Path, float]:
    """Where the parts of a recording all bear its start, that is the start of only the first."""
    recordings = defaultdict(list)
    for file, start in seconds.items():
        recordings[start].append(file)
    later = set()
    for files in recordings.values():
        parts = defaultdict(list)
        for file in filter(is_video, files if len(files) > 1 else []):
            parts[re.sub(r"(?<!\d)\d{1,5}$", "", file.stem), file.parent, file.suffix].append(file)
        for videos in parts.values():
            later.update(sorted(videos, key=lambda file: natural_key(file.name))[1:])
    return {file: start for file, start in seconds.items() if file not in later}


def _in_zone(times: Mapping[Path, datetime], zone: tzinfo) -> dict[Path, float]:
    """One camera's times as seconds since the epoch.

    A time in the hour that summer time skips is from a clock that has not been put forward yet.
    A time in the hour that repeats is the earlier one, unless the file or the order of the names says otherwise.
    """
    seconds = {}
    twice = {}
    for file, time in times.items():
        local = time if time.tzinfo else time.replace(tzinfo=zone)
        seconds[file] = local.timestamp()
        if (later := local.replace(fold=1).timestamp()) > seconds[file]:
            twice[file] = later
    previous = 0.0
    went_back = False
    for file in sorted(twice, key=lambda file: natural_key(file.as_posix())):
        earlier = seconds[file]
        is_same_night = abs(earlier - previous) < 3600
        went_back = is_same_night and (went_back or earlier < previous)
        previous = earlier
        choices = (earlier, twice[file])
        confirmed = [choice for clue in _clues(file) for choice in choices if abs(choice - clue) < _NEAR]
        seconds[file] = confirmed[0] if confirmed else choices[went_back]
    return seconds


def _clues(file: Path) -> list[float]:
    """Other signs of when a file started, the best first."""
    clues = []
    duration = 0.0
    if is_video(file):
        created, duration = container_tags(file)
        if created and created.tzinfo:
            clues.append(created.timestamp())
    with contextlib.suppress(OSError):
        clues.append(file.stat().st_mtime - duration)
    return clues
