"""What the names of a crop's file and folders say of its person and camera."""

import re

from input_pipeline.records import UNKNOWN_CAMERA

JUNK_PERSON = "-1"
JUNK = "junk crops (person -1)"

_PERSON_FIRST = re.compile(r"(-1|00-1|\d{1,5})(?:_c(?:am)?|c(?=\d+t\d))(\d{1,4})(?![0-9a-e])", re.IGNORECASE)
_CAMERA = re.compile(r"(?<![a-z0-9])(?:camera[ _-]?|cam[ _-]?|c)(\d{1,4})(?![0-9])(?![a-f])", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CAMERA_FOLDER = re.compile(
    r"(?:c|ch|channel|view)[ _-]?\d{1,4}|cam(?:era)?(?:\d.*|[a-z]|[ _-].+)|.+[ _-]cam(?:era)?[ _-]?\d*", re.IGNORECASE
)


def person_in_name(name: str) -> str | None:
    """Of a name like Market-1501's 0002_c1s1_000451_03.jpg, or MARS's 0002C1T0001F001.jpg."""
    match = _PERSON_FIRST.match(name)
    return match[1].replace("00-1", JUNK_PERSON) if match else None


def camera_in_name(name: str) -> int:
    """Of a file's name, which may have folders before it."""
    if match := _PERSON_FIRST.match(name.rpartition("/")[2]):
        return int(match[2])
    match = _CAMERA.search(_UUID.sub("", name))
    return int(match[1]) if match else UNKNOWN_CAMERA


def is_camera_folder(name: str) -> bool:
    return _CAMERA_FOLDER.fullmatch(name) is not None


def camera_key(folder: str) -> str:
    """Cam01, c1 and camera_1 are one camera."""
    return re.sub(r"^(?:c|cam|camera)[ _-]?0*(\d+)$", r"cam\1", folder.lower())


def camera_numbers(folders: set[str]) -> dict[str, int]:
    """The number in each camera folder's name; unless each has its own, their places in alphabetical order from 1."""
    numbers = {name: int(match[0]) for name in folders if (match := re.search(r"(?<!\d)\d{1,4}(?!\d)", name))}
    if len(set(numbers.values())) == len(folders):
        return numbers
    return {name: number for number, name in enumerate(sorted(folders), 1)}
