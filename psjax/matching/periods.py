"""The times to search: on the clock, or from each video's start.

A time with a date is on the clock, and plain seconds are within each video. One such as 14:00:20 could be either. It is
taken in the sense that fits the footage, and refused if both do.

Axes: F files, W windows.
"""

import dataclasses
import logging
import math
from datetime import date, datetime, time, timedelta, tzinfo

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import counted
from input_pipeline.media.times import TypedTime, clock, clock_time, read_time
from psjax.index.header import FORMAT_VERSION
from psjax.index.reader import IndexReader

Time = str | float | None
Window = tuple[float, float]

_ROUNDING = 5e-4  # seconds: stored times are whole milliseconds
_DAY = timedelta(days=1)

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Period:
    is_on_clock: bool
    windows: tuple[Window, ...]  # in seconds since the epoch, or else from a video's start
    text: str  # for the user

    def touches(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Which spans lie in it, at least in part. NaN does not."""
        result = np.zeros(len(starts), bool)
        for first, last in self.windows:
            result |= (ends >= first - _ROUNDING) & (starts <= last + _ROUNDING)
        return result


def period_of(index: IndexReader, cameras: list[int], start: Time, end: Time) -> Period | None:
    """What a user means by these times, for the footage of these cameras. None for all times."""
    if start is None and end is None:
        return None
    first, last = (None if typed is None else read_time(typed, index.zone) for typed in (start, end))
    given = [typed for typed in (first, last) if typed]
    _, starts, lengths = index.file_spans[np.isin(index.file_spans[:, 0], cameras)].T
    has_clock = ~np.isnan(starts)
    footage = np.column_stack([starts, starts + np.nan_to_num(lengths)])[has_clock]

    if any(typed.clock is not None for typed in given):
        period = _dated(first, last, index.zone)
    elif any(typed.of_day is None for typed in given):
        period = _in_videos(first, last)
    else:
        period = _by_fit(first, last, footage, np.nanmax(lengths, initial=0), index.zone)
    if any(opens > closes for opens, closes in period.windows):
        raise InputError(f"The time to search from, {start}, is after the time to search to, {end}. Swap them.")
    if period.is_on_clock and len(starts) and not has_clock.any():
        is_older = index.header.format_version < FORMAT_VERSION
        fix = "`psjax upgrade` reads their clocks. Or give" if is_older else "Give"
        raise InputError(
            f"The searched files have no clock, and the longest lasts {clock(np.nanmax(lengths, initial=0))}. {fix} "
            "times from each video's start, as in 0:07."
        )
    if period.is_on_clock and not has_clock.all():
        log.warning("Left out: %s without a clock.", counted(int((~has_clock).sum()), "file"))
    if period.is_on_clock and len(footage) and not period.touches(*footage.T).any():
        spans = (clock_time(seconds, index.zone) for seconds in (footage.min(), footage.max()))
        log.warning("No footage was indexed for that time. There is some from %s to %s.", *spans)
    return period


def _in_videos(first: TypedTime | None, last: TypedTime | None) -> Period:
    opens = first.in_video if first and first.in_video else 0.0
    closes = last.in_video if last and last.in_video is not None else math.inf
    return Period(False, ((opens, closes),), f"{clock(opens)} to {clock(closes) if last else 'the end'}")


def _dated(first: TypedTime | None, last: TypedTime | None, zone: tzinfo) -> Period:
    """At least one has a date. If the other has none, it is the nearest such time of day."""
    if any(typed and typed.clock is None and typed.of_day is None for typed in (first, last)):
        raise InputError("One time has a date, and the other counts from a video's start. Give both in the same way.")
    opens = first.clock if first and first.clock is not None else -math.inf
    closes = last.clock if last and last.clock is not None else math.inf
    if last and last.is_date:
        closes = _on(_day_of(closes, zone) + _DAY, 0, zone) - 4 * _ROUNDING
    if last and last.of_day is not None:
        day = _day_of(opens, zone)
        closes = min(at for at in _moments([day, day + _DAY], last.of_day, zone) if at >= opens)
    if first and first.of_day is not None:
        day = _day_of(closes, zone)
        opens = max(at for at in _moments([day - _DAY, day], first.of_day, zone) if at <= closes)
    return _on_clock(opens, closes, zone)


def _on_clock(opens: float, closes: float, zone: tzinfo) -> Period:
    start = clock_time(opens, zone) if math.isfinite(opens) else "the start"
    end = clock_time(closes, zone) if math.isfinite(closes) else "the end"
    return Period(True, ((opens, closes),), f"{start} to {end}")


def _by_fit(
    first: TypedTime | None, last: TypedTime | None, footage: np.ndarray, longest: float, zone: tzinfo
) -> Period:
    """For times that could be of the day or in a video. `footage` [F, 2] has the spans of the files with a clock."""
    in_videos = _in_videos(first, last)
    earliest = first or last
    assert earliest is not None
    fits_a_video = (earliest.in_video or 0) <= longest
    if not len(footage):
        is_like_a_clock = (earliest.in_video or 0) >= 3600
        return Period(True, (), "") if is_like_a_clock and not fits_a_video else in_videos

    opens, closes = earliest.of_day or 0, (last or earliest).of_day or 0
    every_day = _every_day(opens, closes, footage, zone)
    fitting = [window for window in every_day if Period(True, (window,), "").touches(*footage.T).any()]
    if fits_a_video and not fitting:
        log.info("The times are counted from each video's start. Add a date for times on the clock.")
        return in_videos
    example = clock_time((fitting or every_day)[-1][0], zone)
    if fits_a_video:
        raise InputError(
            f"The time could be on the clock, or count from each video's start. For the clock add its date, as in "
            f"'{example}'. For the other give seconds, as in {earliest.in_video:g}."
        )
    if first and last:
        text = f"{_time_of_day(opens):%H:%M:%S} to {_time_of_day(closes):%H:%M:%S}, on any day"
        return Period(True, tuple(fitting), text)

    days = {_day_of(footage.min(), zone), _day_of(footage.max(), zone)}
    moments = [moment for moment, _ in fitting] or _moments(sorted(days), opens, zone)
    if len(moments) > 1:
        raise InputError(f"The footage has that time on several days. Add its date, as in '{example}'.")
    return _on_clock(moments[0], math.inf, zone) if first else _on_clock(-math.inf, moments[0], zone)


def _every_day(opens: float, closes: float, footage: np.ndarray, zone: tzinfo) -> list[Window]:
    """From one time of day to the next time that the clock shows the other. An hour that repeats has two windows."""
    hours = np.unique(footage // 3600) * 3600
    days = {_day_of(hour, zone) + shift * _DAY for hour in hours.tolist() for shift in (-1, 0, 1)}
    windows = set()
    for day in days:
        last_day = day if opens <= closes else day + _DAY
        windows |= {(_on(day, opens, zone, fold), _on(last_day, closes, zone, fold)) for fold in (0, 1)}
    return sorted(window for window in windows if window[0] <= window[1])


def _moments(days: list[date], of_day: float, zone: tzinfo) -> list[float]:
    return sorted({_on(day, of_day, zone, fold) for day in days for fold in (0, 1)})


def _on(day: date, of_day: float, zone: tzinfo, fold: int = 0) -> float:
    return datetime.combine(day, _time_of_day(of_day), zone).replace(fold=fold).timestamp()


def _time_of_day(seconds: float) -> time:
    return (datetime.min + timedelta(seconds=seconds)).time()


def _day_of(seconds: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(seconds, zone).date()
