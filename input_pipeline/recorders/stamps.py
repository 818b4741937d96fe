"""Finding the date and the time in the name of one file or folder."""

import re
from typing import NamedTuple

# Any of: year, month, day, hour, minute, second, microsecond; offset, in minutes east of UTC; epoch, in microseconds;
# and may_swap, if the day could be the month.
Fields = dict[str, int]
TIME_FIELDS = ("hour", "minute", "second")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_DAY = r"(?P<day>0[1-9]|[12]\d|3[01])"
_HOUR = r"(?P<hour>[01]\d|2[0-3])"
_MINUTE = r"(?P<minute>[0-5]\d)"
_SECOND = r"(?P<second>[0-5]\d)"

_DATES = [
    # 2024-03-01, 20240301 or 2024Y03M01D. A digit may stand before it only if a whole time follows, as in
    # Cam120240301-235950.
    re.compile(rf"(?:(?<!\d)|(?=\d{{8}}[-_]?\d{{6}}\b)){_YEAR}[-_.Y年]?{_MONTH}[-_.M月]?{_DAY}(?:[D日](?=\d|$))?"),
    re.compile(rf"(?<!\d){_YEAR}([-.])(?P<month>1[0-2]|0?[1-9])\2(?P<day>[12]\d|3[01]|0?[1-9])(?!\d)"),
    re.compile(rf"(?<!\d)(?P<day>[0-3]?\d)(?P<mark>[-_.])(?P<month>[0-3]?\d)(?P=mark){_YEAR}(?!\d)"),
    re.compile(rf"(?<!\d)(?P<day>[0-3]?\d)[-_ ]?(?P<month>{MONTH_NAME})[-_ ]?{_YEAR}(?!\d)"),
    re.compile(rf"(?<![A-Za-z])(?P<month>{MONTH_NAME})[-_ ]?(?P<day>[0-3]?\d)(?:[-_ ]|, ){_YEAR}(?!\d)"),
    re.compile(rf"(?<!\d){_YEAR}[-_ ]?(?P<month>{MONTH_NAME})[-_ ]?(?P<day>[0-3]?\d)(?!\d)"),
]
_SHORT_DATE = re.compile(rf"(?<!\d)(?P<year>[123]\d){_MONTH}{_DAY}(?=[-_T]\d{{6}}(?!\d))")
_EPOCH = re.compile(r"(?<![^\W_])(?P<seconds>1[2-9]\d{8})(?:\.?(?P<fraction>\d{3}|\d{6}|\d{9}))?(?![^\W_])")

_FRACTION = r"(?:(?:[.,]|(?<=-\d\d)-(?=\d{6})|(?<=\d{6}))(?P<fraction>\d{6}|\d{3}))?"
_GAP = r"(?:[-_.,T ]{0,3}| at )"
_FULL_TIME = rf"{_HOUR}(?P<mark>[-_.:]?){_MINUTE}(?P=mark){_SECOND}{_FRACTION}(?!\d)"
_LOOSE_TIME = rf"(?P<hour>[01]?\d|2[0-3])[-.:hH时]{_MINUTE}[-.:mM分]{_SECOND}(?!\d)(?:[sS秒](?![a-z]))?"
_TIMES_AFTER_DATE = [
    re.compile(_GAP + _FULL_TIME),
    re.compile(_GAP + _LOOSE_TIME),
    re.compile(rf"{_GAP}{_HOUR}[-_.:hH]?{_MINUTE}(?!\d)"),
    re.compile(rf"[-_T ]?{_HOUR}[hH]?$"),
]
_NOT_IN_A_NUMBER = r"(?<!\d)(?<!\d\.)(?!(?<=[A-Za-z])\d{6})"  # such as an IP address, or the serial number AB123456
_TIMES = [re.compile(rf"{_NOT_IN_A_NUMBER}{time}(?!\.\d)") for time in (_FULL_TIME, _LOOSE_TIME)]
_HALF_DAY = re.compile(r"\s?([ap])m(?![a-z])", re.IGNORECASE)
_OFFSET = re.compile(
    r"(?:Z|[ _]?(?P<word>UTC|GMT))?(?P<sign>[-+])(?P<hours>1[0-4]|0?\d)(?:[:.]?(?P<minutes>00|30|45))?(?![-.:]?\d)"
)
# 24-03-01 before a time. Any of its numbers could be the year.
_UNORDERED_DATE = re.compile(r"(?<!\d)\d\d([-.])[0-3]\d\1\d\d[_ T](?=\d\d)")
_MAC_ADDRESS = re.compile(r"(?i)(?<![^\W_])(?=[-:\d]{0,16}[a-f])[0-9a-f]{2}(?:[-:][0-9a-f]{2}){5}(?![^\W_])")
_UTC = re.compile(r"(?:Z|[-_ ]?(?:UTC|GMT))(?![A-Za-z])")


class Stamp(NamedTuple):
    """A name, cut at its first date or time."""

    before: str
    fields: Fields
    after: str


def find_stamp(name: str, date_is_known: bool = False) -> Stamp | None:
    """Six digits in a row are a time only if a date stands before them, in the name or in a folder above it."""
    name = _MAC_ADDRESS.sub(lambda address: re.sub("[-:]", "", address[0]).upper(), name)
    for pattern in _DATES if date_is_known else [*_DATES, _SHORT_DATE]:
        if (date := pattern.search(name)) and (stamp := _from_date(name, date)):
            return stamp
    if epoch := _EPOCH.search(name):
        microseconds = int(epoch["seconds"]) * 10**6 + _microseconds(epoch["fraction"])
        return Stamp(name[: epoch.start()], {"epoch": microseconds}, name[epoch.end() :])
    if (date := _UNORDERED_DATE.search(name)) and (time := _first_time(name[date.end() :])):
        return Stamp(name[: date.start()] + time.string[: time.start()], *_read_time(time))
    time = _first_time(name)
    if time and (date_is_known or not time[0].isdigit()):
        return Stamp(name[: time.start()], *_read_time(time))
    return None


def _first_time(text: str) -> re.Match[str] | None:
    return _TIMES[0].search(text) or _TIMES[1].search(text)


def _from_date(name: str, date: re.Match[str]) -> Stamp | None:
    """None if the date is only the start of a longer number."""
    before = name[: date.start()]
    rest = name[date.end() :]
    time = next(filter(None, (pattern.match(rest) for pattern in _TIMES_AFTER_DATE)), None)
    if time is None and rest[:1].isdigit():
        return None
    fields = _read_date(date, has_half_day=bool(time and _HALF_DAY.match(rest, time.end())))
    if time := time or _first_time(rest):
        time_fields, after = _read_time(time)
        return Stamp(before + rest[: time.start()], fields | time_fields, after)
    if time := _first_time(before):
        return Stamp(before[: time.start()], fields | _read_time(time)[0], before[time.end() :] + rest)
    return Stamp(before, fields, rest)


def _read_date(date: re.Match[str], has_half_day: bool) -> Fields:
    """Before a year, the day comes first with dots, and the month comes first with AM or PM."""
    year = int(date["year"]) + (2000 if len(date["year"]) == 2 else 0)
    month = int(date["month"]) if date["month"].isdigit() else _MONTHS.index(date["month"][:3].lower()) + 1
    day = int(date["day"])
    may_swap = date.groupdict().get("mark") in ("-", "_") and day <= 12 and day != month
    if month > 12 or (may_swap and has_half_day):
        return {"year": year, "month": day, "day": month}
    return {"year": year, "month": month, "day": day} | ({"may_swap": 1} if may_swap else {})


def _read_time(time: re.Match[str]) -> tuple[Fields, str]:
    """The time with any AM, PM or offset that follows it, and the text after those."""
    found = time.groupdict()
    fields = {name: int(found[name]) for name in TIME_FIELDS if name in found}
    fields["microsecond"] = _microseconds(found.get("fraction"))
    after = time.string[time.end() :]
    if half := _HALF_DAY.match(after):
        fields["hour"] = fields["hour"] % 12 + (12 if half[1] in "pP" else 0)
        after = after[half.end() :]
    if (offset := _OFFSET.match(after)) and _is_offset(offset, time):
        minutes = 60 * int(offset["hours"]) + int(offset["minutes"] or 0)
        fields["offset"] = -minutes if offset["sign"] == "-" else minutes
        after = after[offset.end() :]
    elif utc := _UTC.match(after):
        fields["offset"] = 0
        after = after[utc.end() :]
    return fields, after


def _is_offset(offset: re.Match[str], time: re.Match[str]) -> bool:
    """After a bare minus sign, a number is more often a counter, or the time at which the file ends."""
    if offset["word"] or offset["sign"] == "+":
        return True
    is_written_out = time[0].startswith("T") or bool(time.groupdict().get("mark"))
    return is_written_out and offset["minutes"] is not None and int(offset["hours"]) > 0


def _microseconds(fraction: str | None) -> int:
    return int((fraction or "").ljust(6, "0")[:6])
