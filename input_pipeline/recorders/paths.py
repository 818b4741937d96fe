"""Reading one path by itself: its date and time, and what is left of it without them."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from input_pipeline.media.files import IMAGE_SUFFIXES
from input_pipeline.recorders import words
from input_pipeline.recorders.stamps import MONTH_NAME, TIME_FIELDS, Fields, Stamp, find_stamp

_MONTH = r"(?:0[1-9]|1[0-2])"
_DAY = r"(?:0[1-9]|[12]\d|3[01])"
# Dates that are spread over several folders, each with the one folder that stands for them.
_SPREAD_DATES = [
    (re.compile(r"/(?:year|month|day|date|dt|hour|minute)=(?=\d)"), "/"),
    (re.compile(rf"/(20\d\d)/({MONTH_NAME})/([0-3]?\d)(?=/)"), r"/\3-\2-\1"),
    (re.compile(rf"/20\d\d/{MONTH_NAME}(?=/)"), ""),
    (re.compile(r"/(\d\d-\d\d)(?=/\1-\d\d/)"), ""),  # a month with a short year, above its days
    (re.compile(rf"/(20\d\d)[-_/]?({_MONTH})/({_DAY})(?=/)"), r"/\1-\2-\3"),
    (re.compile(r"/(20\d\d)/(1[0-2]|[1-9])/([12]\d|3[01]|[1-9])(?=/)"), r"/\1-\2-\3"),
    (re.compile(rf"/(\d\d)/({_MONTH})/({_DAY})/(\d\d)/(\d\d)/(\d\d)/$"), r"/20\1-\2-\3_\4-\5-\6/"),
    (re.compile(rf"/20\d\d[-_/]?{_MONTH}(?=/)"), ""),  # a month
    (re.compile(r"/(20\d\d)(?=/\1)"), ""),  # a year, above its days
    (re.compile(r"(?<=/\d{8})/\d\d(?=/\d{8})"), ""),  # an hour, above a folder that tells it again
]
_WEEKDAY_FOLDER = re.compile(r"/(mon|tues|wednes|thurs|fri|satur|sun)day(?=/|$)", re.IGNORECASE)
_HOUR_FOLDER = re.compile(r"([01]\d|2[0-3])(?:[hH]|[-_.:hH]?([0-5]\d))")  # 14h, 14-00 or 1400
_BLUE_IRIS_FILE = re.compile(r"[^.]+\.\d{8}_\d{6}.*")
_BLUE_IRIS_STORE = re.compile(r"/(New|Stored|Alerts|Aux ?\d+)$")  # between which it moves a file as that ages
_FORMAT_FOLDERS = ("dav", "jpg", "mp4")
_EVENT_FOLDER = re.compile(r"(?<=\d)/\d+$")
_EVENT_FILE = re.compile(r"\d+-(video|capture|analyse)\b.*|snapshot(-\w+)?|alarm|objdetect")
_END_OF_TIME = re.compile(r"(?P<before>\D*|.*[_ ])([0-5]\d)[-_.mM]([0-5]\d)[sS]?(?P<after>\D.*)?|([0-5]\d)(?:\[.*)?")
_IN_UTC = re.compile(r".*/(\d{4}-\d\d-\d\d/\d\d/[^/]+/\d\d\.\d\d\.\w+|PXL_[^/]+)")  # Frigate; Pixel phones
_LENS = re.compile(r"_\d{3,}([FRI])$")  # a dash camera's counter, then front, rear or inside


class Folder(NamedTuple):
    path: Path  # without its dates, times and counters
    fields: Fields
    is_dated: bool  # whether its own name was taken out whole


class Reading(NamedTuple):
    """What a file's path says."""

    folder: Folder
    name: str  # what is left of the file's name, without its ending; often nothing
    fields: Fields
    has_stamp: bool  # whether the file's own name has a date or a time

    @property
    def camera(self) -> Path:
        return _inside(self.folder.path, self.name)


def read_path(file: Path) -> Reading:
    parent = file.parent.as_posix()
    name = file.stem
    if _BLUE_IRIS_FILE.fullmatch(name):
        parent = _BLUE_IRIS_STORE.sub("", parent)
    folder = read_folder(parent)
    if _EVENT_FILE.fullmatch(name) and _EVENT_FOLDER.search(parent):
        if "second" not in folder.fields:
            folder = read_folder(_EVENT_FOLDER.sub("", parent))
        return Reading(folder._replace(is_dated=True), "", folder.fields, has_stamp=False)

    name = _without_short_date(name, folder.fields)
    stamp = find_stamp(name, date_is_known="day" in folder.fields)
    if stamp is None:
        return _read_short_name(parent, name) or Reading(folder, words.without_counters(name), folder.fields, False)
    parent = _WEEKDAY_FOLDER.sub("", parent)  # above plain names it stays, as the user's own name for a camera
    folder = read_folder(parent)
    if "minute" in stamp.fields and "day" in folder.fields:
        folder = read_folder(parent, hour_of_file=stamp.fields["hour"])
    fields = _merged(folder.fields, stamp.fields)
    if _IN_UTC.fullmatch(file.as_posix()):
        fields["offset"] = 0
    is_video = file.suffix.lower() not in IMAGE_SUFFIXES
    left = words.around(words.without_event_number(name, stamp), keeps_numbers=is_video)
    if "hour" not in folder.fields and (lens := _LENS.search(stamp.after)):
        left = lens[1]
    return Reading(folder, left, fields, has_stamp=True)


def _without_short_date(name: str, date: Fields) -> str:
    """Below the folder 20240301, the name A240301_235950 repeats that date before its time."""
    if "day" not in date:
        return name
    short_date = f"{date['year'] % 100:02}{date['month']:02}{date['day']:02}"
    return re.sub(rf"(?<!\d){short_date}(?=[-_T]\d{{6}}(?!\d))", "", name, count=1)


def _read_short_name(parent: str, name: str) -> Reading | None:
    """A name such as 59.50 or 59, which ends the time that its folders begin."""
    match = _END_OF_TIME.fullmatch(name)
    if match is None:
        return None
    folder = read_folder(parent, file_ends_time=True)
    numbers = [int(number) for number in match.group(2, 3, 5) if number]
    missing = [field for field in TIME_FIELDS if field not in folder.fields]
    if len(numbers) == 1 and len(missing) not in (1, 2):
        return None
    if "day" not in folder.fields and (match["before"] or match["after"]):
        return None
    fields = folder.fields | dict(zip(missing, numbers, strict=False))
    if _IN_UTC.fullmatch(f"{parent}/{name}.ending"):
        fields["offset"] = 0
    stamp = Stamp(match["before"] or "", {}, match["after"] or "")
    return Reading(folder, words.around(stamp), fields, has_stamp=True)


@functools.lru_cache(maxsize=4096)
def read_folder(folder: str, hour_of_file: int | None = None, file_ends_time: bool = False) -> Folder:
    """Below a date, a folder of two digits is an hour, minute or second, or else a channel. A file in it may tell.

    Args:
        hour_of_file: the hour in the file's name, if it has a whole time.
        file_ends_time: whether the file's name has only the end of a time.
    """
    text = f"{folder}/"
    for pattern, replacement in _SPREAD_DATES:
        text = pattern.sub(replacement, text)
    path = Path("/")
    fields: Fields = {}
    previous = ""
    is_dated = False
    for part in filter(None, text.split("/")):
        missing = [field for field in TIME_FIELDS if field not in fields]
        may_be_time = "day" in fields and bool(missing) and re.fullmatch(r"[0-5]\d", part) is not None
        if may_be_time and missing[0] == "hour" and previous not in _FORMAT_FOLDERS:
            follows_date = is_dated and hour_of_file is None
            may_be_time = int(part) < 24 and (follows_date or file_ends_time or int(part) == hour_of_file)
        left = ""
        if may_be_time:
            fields[missing[0]] = int(part)
        elif "day" in fields and "hour" not in fields and (time := _hour_of(part, hour_of_file)):
            fields |= time
        elif stamp := _folder_stamp(part, "day" in fields):
            fields = _merged(fields, stamp.fields)
            left = words.around(stamp)
        elif not words.is_counted_folder(part) and not ("day" in fields and part in _FORMAT_FOLDERS):
            path /= part
            left = part
            if "minute" in fields or "epoch" in fields:  # of an export or a backup, not of the files far below
                fields = {name: fields[name] for name in ("year", "month", "day", "may_swap") if name in fields}
        path = _inside(path, left)
        is_dated = not left
        previous = part
    return Folder(path, fields, is_dated)


def _hour_of(part: str, hour_of_file: int | None) -> Fields:
    """Of a folder below a date. A bare 1400 or 14-00 could be a channel, so the file's hour must agree with it."""
    match = _HOUR_FOLDER.fullmatch(part)
    if match is None or not ("h" in part.lower() or int(match[1]) == hour_of_file):
        return {}
    return {"hour": int(match[1])} | ({"minute": int(match[2])} if match[2] else {})


_folder_stamp = functools.lru_cache(maxsize=4096)(find_stamp)


@functools.lru_cache(maxsize=4096)
def _inside(folder: Path, name: str) -> Path:
    """A name that only repeats its folder's adds nothing."""
    return folder if name.casefold() in ("", folder.name.casefold()) else folder / name


def _merged(outer: Fields, inner: Fields) -> Fields:
    """A name's own date or time outranks that of its folders."""
    if "day" in inner or "epoch" in inner:
        return dict(inner)
    return {name: value for name, value in outer.items() if name != "epoch"} | inner
