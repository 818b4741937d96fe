"""Finding the files of a folder, without the litter of operating systems and archivers."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from input_pipeline.media.images import is_image

_IMAGE_KINDS = "avif bmp dib heic heif hif j2k jfif jp2 jpe jpeg jpg mpo pbm pcx pgm png pnm ppm qoi tga tif tiff webp"
_VIDEO_KINDS = (
    "264 265 3g2 3gp asf avc avi dav divx dv f4v flv gif h264 h265 hevc ivf m1v m2t m2ts m2v m4v mjpeg mjpg mkv mov "
    "mp4 mpeg mpg mts mxf nut ogv qt rm rmvb ts vob webm wmv wtv y4m"
)
IMAGE_SUFFIXES = frozenset(f".{kind}" for kind in _IMAGE_KINDS.split())
VIDEO_SUFFIXES = frozenset(f".{kind}" for kind in _VIDEO_KINDS.split())
# Thumbnails, deleted files and snapshots, of a NAS or a desktop. Hidden ones, such as .@__thumb, need no entry.
_LITTER = re.compile(
    r"__MACOSX|@(eaDir|Recycle|Recently-Snapshot|Transcode|__thumb|tmp|sharebin|SSRECMETA)|#(recycle|snapshot)"
    r"|\$RECYCLE\.BIN|RECYCLER|System Volume Information|lost\+found|Network Trash Folder|~snapshot",
    re.IGNORECASE,
)


def is_video(path: Path) -> bool:
    """By the file's ending, or by its content if that says nothing."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or (suffix not in IMAGE_SUFFIXES and not is_image(path))


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def children(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without hidden ones or litter; none if it is no folder."""
    entries = folder.iterdir() if folder.is_dir() else ()
    visible = (entry for entry in entries if not entry.name.startswith(".") and not _LITTER.fullmatch(entry.name))
    return sorted(visible, key=lambda entry: natural_key(entry.name))


def files_in(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files directly in `folder` with one of the suffixes, in any case."""
    return [entry for entry in children(folder) if entry.suffix.lower() in suffixes]


def files_under(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Iterator[Path]:
    """The same at any depth."""
    return (entry for entry in walk(folder) if entry.suffix.lower() in suffixes)


def walk(folder: Path, unreadable: dict[Path, OSError] | None = None) -> Iterator[Path]:
    """Everything but folders, at any depth. Links to folders are followed, each folder once.

    Args:
        unreadable: gets the folders and links that cannot be followed. Without it, such a folder is an error.
    """
    visited = set()

    def visit(entry: Path) -> Iterator[Path]:
        try:
            if unreadable is not None:
                entry.stat()  # is_dir hides a dangling link, and a loop of links
            if not entry.is_dir():
                yield entry
            elif entry.resolve() not in visited:
                visited.add(entry.resolve())
                for child in children(entry):
                    yield from visit(child)
        except OSError as error:
            if unreadable is None:
                raise
            unreadable[entry] = error

    return visit(folder) if folder.is_dir() else iter(())
