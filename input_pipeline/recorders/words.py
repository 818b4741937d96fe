"""Which words and numbers of a name tell a camera, and which only tell its files apart."""

import re

from input_pipeline.recorders.stamps import Stamp, find_stamp

SEPARATORS = "-_.,~ "

# A number after one of these words is a camera's.
_CAMERA_WORDS = "c cam camera ch channel ipc monitor seq view"
# A number after one of these is a counter.
_COUNTED_WORDS = "chunk clip datadir day event hour night part rec recording seg segment take week"
# These say what kind of file it is, or why it was recorded.
_KIND_WORDS = (
    "alarm alert am analyse capture continuous copy detection dst file frame hiv image img manual motion mov movie mp "
    "mdalarm out output photo pic picture pm pxl record schedule screenshot snap snapshot timing vid video"
)
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun"
_FILLERS = frozenset(f"{_COUNTED_WORDS} {_KIND_WORDS} {_WEEKDAYS}".split())

_CAMERA = rf"(?<![a-z])(?:{_CAMERA_WORDS.replace(' ', '|')})[-_ ]?\d{{1,4}}(?!\d)"
_NUMBERED_CAMERA = re.compile(_CAMERA, re.IGNORECASE)
_COUNTED = rf"(?<![a-z])(?:{_COUNTED_WORDS.replace(' ', '|')})[-_ ]?\d+"
_COUNTER = re.compile(rf"({_CAMERA})|(?:{_COUNTED}|(?<!\d)0\d\d+|(?<![^\W_])\d{{5,}})(?![^\W_])", re.IGNORECASE)
_COUNTED_FOLDER = re.compile(
    rf"(?i:{_COUNTED})|20\d\d-?W[0-5]\d|\d\d([-.])[0-3]\d\1\d\d"  # day3, a week, or a date with a short year
    r"|DCIM|Mp4Record|[1-9]\d\d(?:GOPRO|MEDIA|APPLE|CANON|MSDCF|ANDRO|_PANA)"
)
_CARD_NAME = re.compile(r"(?!CAM|CH)(?=.{8}$)[A-Z_]{2,4}\d{4,6}|C\d{4}")  # on a memory card: GX010123, MVI_0042
_EVENT_NUMBER = re.compile(rf"(?:^|(?<=^\d-)|({_CAMERA}[-_]))\d\d+-$", re.IGNORECASE)
_MINUTE_AND_SECOND = re.compile(r"\d\dM\d\dS")
_BRACKETS = re.compile(r"\[[^]]*\]|\(\d+\)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ID_AFTER_EPOCH = re.compile(r"-[a-z0-9]{6}(-clean)?")  # of an event in Frigate
_WORD = re.compile(rf"{_CAMERA}|\d{{1,3}}(?:\.\d{{1,3}}){{3}}|[^\W_]+", re.IGNORECASE)  # an IP address is one word


def is_filler(text: str) -> bool:
    """Whether the text has no word or number that could be a camera's name."""
    return all(word in _FILLERS for word in re.findall(r"[^\W_]+", text.lower()))


def names_a_camera(text: str) -> bool:
    """Whether it holds something like cam1 or ch_02."""
    return _NUMBERED_CAMERA.search(text) is not None


def ends_in_camera_number(text: str) -> bool:
    return any(match.end() == len(text) for match in _NUMBERED_CAMERA.finditer(text))


def is_counted_folder(name: str) -> bool:
    """Such as day3, or a folder that a device makes on its memory card."""
    return _COUNTED_FOLDER.fullmatch(name) is not None


def without_counters(name: str) -> str:
    """A name that has no date, less its counters. It is empty if those leave nothing of a camera."""
    numbered = re.fullmatch(r"(\D*)(\d{3,})", name)
    if _CARD_NAME.fullmatch(name) or (numbered and is_filler(numbered[1]) and (numbered[1] or len(name) > 3)):
        return ""
    left = _COUNTER.sub(r"\1", name)
    if left == name:
        return name
    return "" if is_filler(left) else left.strip(SEPARATORS)


def around(stamp: Stamp, keeps_numbers: bool = True) -> str:
    """What the text before and after a stamp says of a camera.

    Args:
        keeps_numbers: whether a short number after the stamp may be a camera's, where nothing else names one.
    """
    before = _MINUTE_AND_SECOND.sub("", stamp.before)
    before = _COUNTER.sub(_counter_before_stamp, before).removesuffix("DST").strip(SEPARATORS)
    before = _without_fillers_at_end(before)
    after = _BRACKETS.sub(" ", stamp.after)
    after = _UUID.sub(" ", after)
    if before and "epoch" in stamp.fields and _ID_AFTER_EPOCH.fullmatch(after):
        after = ""
    while end := find_stamp(after, date_is_known=True):
        after = f"{end.before} {end.after}"
    may_be_number = keeps_numbers and not before and "minute" in stamp.fields
    words = [word for word in _WORD.findall(after) if _is_name(word, may_be_number)]
    return "_".join(filter(None, [before, *words]))


def without_event_number(name: str, stamp: Stamp) -> Stamp:
    """In 07-20240301235950 and 1-07-20240301235950, the 07 counts events."""
    if not re.match(r"\d{14}(?!\d)", name[len(stamp.before) :]):
        return stamp
    return stamp._replace(before=_EVENT_NUMBER.sub(r"\1", stamp.before))


def _counter_before_stamp(match: re.Match[str]) -> str:
    """Before a stamp, three digits are a channel, and digits after letters are part of a serial number."""
    is_in_word = match.string[: match.start()][-1:].isalpha()
    is_name = match[0].isdigit() and (is_in_word or len(match[0]) == 3 or not match[0].startswith("0"))
    return match[0] if match[1] or is_name else ""


def _without_fillers_at_end(text: str) -> str:
    """Both gate_motion and gate_continuous are gate."""
    while (last := re.search(r"(?<![^\W_])[A-Za-z]+$", text)) and last[0].lower() in _FILLERS:
        text = text[: last.start()].rstrip(SEPARATORS)
    return text


def _is_name(word: str, may_be_number: bool) -> bool:
    """Of a word after a stamp, where recorders put sizes, flags and random ids."""
    if word.isdigit():
        return may_be_number and len(word) <= 2
    if _NUMBERED_CAMERA.fullmatch(word):
        return True
    is_address = "." in word or re.fullmatch(r"[0-9A-F]{12}", word)
    if is_address:
        return True
    is_random = re.fullmatch(r"[0-9A-F]{4,}|[0-9a-f]{6,}", word) and word.lower() != "facade"
    plain = re.fullmatch(r"([^\W\d]+)(?:\d{0,2}|(?<=\D{4})[1-9]\d\d)", word)  # such as gate, B12 or room101
    return plain is not None and not is_random and not is_filler(plain[1])
