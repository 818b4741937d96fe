"""Times in a video and times on the clock, as text and back. A clock time is in seconds since the epoch."""

import contextlib
import difflib
import os
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from input_pipeline.common.errors import InputError

Zone = str | tzinfo  # a name such as "Europe/Berlin", or the zone itself

_DATE_AND_TIME = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T_ ]\s*(\d\d?)(:\d\d[\d:.,]*) ?(Z|UTC|[-+][\d:]+)?)?")
_COMPACT = re.compile(r"\d{8}T\d{4,6}(\.\d+)?(Z|[-+][\d:]+)?")


class TypedTime(NamedTuple):
    """A time that a user typed, in each sense that it can have. "14:00:20" has the last two."""

    clock: float | None = None  # if it has a date
    in_video: float | None = None  # seconds from a video's start
    of_day: float | None = None  # seconds from midnight, if it could be a clock time without its date
    is_date: bool = False  # it has no time, so `clock` is the start of that day


def clock(seconds: float, decimals: int = 1) -> str:
    """m:ss.s, or h:mm:ss.s."""
    minutes, rest = divmod(round(seconds * 10**decimals), 60 * 10**decimals)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else f"{minutes}"
    return f"{start}:{rest / 10**decimals:0{3 + decimals if decimals else 2}.{decimals}f}"


def span(start: float | None, end: float | None) -> str:
    """From one time to another. An image has no times."""
    if start is None or end is None:
        return "still"
    return clock(start) if start == end else f"{clock(start)}-{clock(end)}"


def as_seconds(time: str | float) -> float:
    """From a number of seconds, or from what `clock` writes."""
    text = time.strip() if isinstance(time, str) else f"{time:.6f}"
    if not re.fullmatch(r"[0-9]{1,9}(:[0-5][0-9]){0,2}(\.[0-9]+)?", text):
        raise InputError(f"{time!r} is not a time. Give seconds from the video's start, m:ss or h:mm:ss, as in 0:07.5.")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def read_time(time: str | float, zone: Zone) -> TypedTime:
    """From a date with or without a time, or from what `as_seconds` takes. A time without an offset is in `zone`."""
    text = time.strip().upper() if isinstance(time, str) else ""
    try:
        if typed := _DATE_AND_TIME.fullmatch(text):
            year, month, day, hour, rest, offset = typed.groups("")
            text = f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest or ':00'}{offset.replace('UTC', 'Z')}"
            if not hour:
                midnight = datetime.fromisoformat(text).replace(tzinfo=as_zone(zone))
                return TypedTime(clock=midnight.timestamp(), is_date=True)
        if typed or _COMPACT.fullmatch(text):
            return TypedTime(clock=_since_epoch(datetime.fromisoformat(text), as_zone(zone)))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{time!r} is not a time ({error}). Write it as in '2024-03-01 23:59:50'.") from error
    try:
        seconds = as_seconds(time)
    except InputError:
        raise InputError(
            f"{time!r} is not a time. Give a date and time, as in '2024-03-01 23:59:50', or a time from the video's "
            "start: seconds, m:ss or h:mm:ss, as in 0:07.5."
        ) from None
    return TypedTime(in_video=seconds, of_day=_time_of_day(text, seconds))


def _time_of_day(text: str, seconds: float) -> float | None:
    """On a clock, 14:00 is hours and minutes."""
    if re.fullmatch(r"\d\d?:\d\d", text):
        seconds *= 60
    elif text.count(":") != 2:
        return None
    return seconds if seconds < 24 * 3600 else None


def _since_epoch(time: datetime, zone: tzinfo) -> float:
    if time.tzinfo:
        return time.timestamp()
    first, second = (time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.timestamp() < second.timestamp():
        raise InputError(
            f"{time} occurs twice in {zone}, as the clocks go back. Add its offset: '{first}' for the first, or "
            f"'{second}' for the second."
        )
    if first.timestamp() > second.timestamp():
        raise InputError(f"{time} does not occur in {zone}, as the clocks go forward. Give a time before or after.")
    return first.timestamp()


def clock_time(seconds: float, zone: Zone, decimals: int = 0) -> str:
    """As in 2024-03-01 23:59:50, which `read_time` takes back. A time that occurs twice has its offset."""
    time = datetime.fromtimestamp(round(seconds, decimals), as_zone(zone))
    text = f"{time:%Y-%m-%d %H:%M:%S}"
    if decimals:
        text += f".{time:%f}"[: 1 + decimals]
    if time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset():
        text += time.isoformat()[-len("+00:00") :]
    return text


def iso_time(seconds: float, zone: Zone) -> str:
    """As in 2024-03-01T23:59:50.000+01:00."""
    return datetime.fromtimestamp(round(seconds, 3), as_zone(zone)).isoformat(timespec="milliseconds")


def as_zone(zone: Zone) -> tzinfo:
    """From a name in the tz database, or from a fixed offset such as +01:00."""
    if isinstance(zone, tzinfo):
        return zone
    if zone.upper() == "UTC":
        return UTC
    with contextlib.suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        if re.fullmatch(r"[-+]\d\d:\d\d", zone):
            return datetime.strptime(zone, "%z").tzinfo or UTC
        return zoneinfo.ZoneInfo(zone)
    names = sorted(zoneinfo.available_timezones())
    nearest = [name for name in names if name.lower().endswith(f"/{zone.lower()}")]
    nearest += difflib.get_close_matches(zone.title(), names, 1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "Give a name such as Europe/Berlin, or UTC."
    raise InputError(f"{zone!r} is not a time zone. {hint}")


def zone_name(name: str | None = None) -> str:
    """The name, checked, or else that of this machine's zone. A zone without a name gives its present offset."""
    if name:
        as_zone(name)
        return name
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if Path(setting).is_absolute():
        setting = Path(setting).resolve().as_posix().rpartition("zoneinfo/")[2]
    with contextlib.suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        return zoneinfo.ZoneInfo(setting).key
    now = datetime.now().astimezone()
    return "UTC" if now.utcoffset() == timedelta(0) else now.isoformat()[-len("+00:00") :]
