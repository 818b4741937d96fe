"""Finding the files of a folder, without the litter of operating systems and archivers."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"})
VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"})


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def children(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without hidden ones; none if it is no folder."""
    entries = folder.iterdir() if folder.is_dir() else ()
    visible = (entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX")
    return sorted(visible, key=lambda entry: natural_key(entry.name))


def files_in(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files directly in `folder` with one of the suffixes, in any case."""
    return [entry for entry in children(folder) if entry.suffix.lower() in suffixes]


def files_under(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Iterator[Path]:
    """The same at any depth. Links to folders are followed, each folder once."""
    visited = set()

    def walk(current: Path) -> Iterator[Path]:
        visited.add(current.resolve())
        for entry in children(current):
            if not entry.is_dir():
                if entry.suffix.lower() in suffixes:
                    yield entry
            elif entry.resolve() not in visited:
                yield from walk(entry)

    return walk(folder)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
