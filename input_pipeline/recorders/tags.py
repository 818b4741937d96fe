"""The time that a file holds inside it: a video container's, or a photo's EXIF."""

import contextlib
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from input_pipeline.common.errors import InputError
from input_pipeline.media.demuxing import opened
from input_pipeline.media.images import is_image

_FIRST_YEAR = 2002  # a clock that was never set says 1904, 1970, 2000 or 2001
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time")
_HEIF_SUFFIXES = (".heic", ".heif", ".hif")


class ContainerTags(NamedTuple):
    created: datetime | None
    duration: float  # seconds; 0 if it is not stated


def container_tags(video: Path) -> ContainerTags:
    """A video that cannot be opened has none. It is named when its turn to be read comes."""
    try:
        with opened(video) as stream:
            tags = {name.lower(): value for name, value in (stream.metadata | stream.container.metadata).items()}
            duration = (stream.container.duration or 0) / 1e6
            is_local = stream.container.format.name == "avi"
    except InputError:
        return ContainerTags(None, 0)
    created = next(filter(None, (_parsed(tags.get(name, "")) for name in _TIME_TAGS)), None)
    if created and created.tzinfo is None and not is_local:
        created = created.replace(tzinfo=UTC)
    return ContainerTags(created, duration)


def exif_time(still: Path) -> datetime | None:
    """When the photo was taken. It has a zone only if the camera wrote its offset."""
    if still.suffix.lower() in _HEIF_SUFFIXES and not is_image(still):  # which loads HEIC's plugin
        return None
    damage = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, Image.DecompressionBombError)
    with contextlib.suppress(*damage), Image.open(still) as image:
        if image.format == "PNG" and "exif" not in image.info:  # to look further, Pillow would decode it
            return None
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        time = str(tags.get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 ").replace(":", "-", 2)
        offset = str(tags.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0 :")
        return _parsed(time + offset) or _parsed(time)
    return None


def _parsed(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    has_time_of_day = ":" in text
    return time if has_time_of_day and time.year >= _FIRST_YEAR else None
