"""The one rule for every output: psjax replaces only what it wrote.

A file that psjax writes for a user carries a stamp near its start or its end. A folder is psjax's if it holds the
header that psjax writes there first.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.common.writing import locked, replacing

_STAMP_WITHIN = 1024  # bytes
_DRAFT = ".partial-"


class FileKind(NamedTuple):
    """What a command writes, and the endings that its name may have. Any will do if there are none."""

    name: str
    suffixes: tuple[str, ...] = ()

    @property
    def stamp(self) -> str:
        return f"{self.name} written by psjax"


PICTURE = FileKind("picture", (".png", ".jpg", ".jpeg"))
REPORT = FileKind("report", (".html", ".htm"))
VIDEO = FileKind("video", (".mp4",))
PREDICTIONS = FileKind("predictions", (".npz",))
EXPORT = FileKind("export")
EXPORT_MANUAL = FileKind("description of an export", (".json",))


def check_output(path: Path, kind: FileKind) -> None:
    """Refuses a name that would mislead, or that anything but such a file of psjax's has. Call it before long work."""
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        raise InputError(f"{path}: name a file that ends in {' or '.join(kind.suffixes)}.")
    if os.path.lexists(path) and not (path.is_file() and _is_stamped(path, kind)):
        raise InputError(
            f"{path} exists and is no {kind.stamp}, so it is left alone. Choose another name, or remove it."
        )
    path.parent.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def output_file(path: Path, kind: FileKind) -> Iterator[IO[bytes]]:
    """A checked file that appears whole. Write `kind.stamp` within its first or last kilobyte."""
    check_output(path, kind)
    with replacing(path) as file:
        yield file


@contextlib.contextmanager
def new_folder(folder: Path, option: str) -> Iterator[Path]:
    """A draft whose files appear in `folder` once all are whole. Users correct them, so none is ever replaced.

    The draft of a process that was killed is removed, so that the same command can start again.
    """
    if os.path.lexists(folder) and (not folder.is_dir() or not all(map(_is_draft, folder.iterdir()))):
        raise InputError(f"{folder} is not empty, so it is left alone. Choose a new or empty folder for {option}.")
    folder.mkdir(parents=True, exist_ok=True)
    for abandoned in list(folder.iterdir()):
        with locked(abandoned):
            shutil.rmtree(abandoned)
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder) as draft, locked(Path(draft)):
        files = Path(draft, "files")
        files.mkdir()
        yield files
        for entry in list(files.iterdir()):
            entry.rename(folder / entry.name)


def _is_draft(path: Path) -> bool:
    return path.name.startswith(_DRAFT) and path.is_dir() and not path.is_symlink()


def check_folder(folder: Path, header: str, fields: Sequence[str], contents: Sequence[str], option: str) -> None:
    """Refuses a folder in which writing could replace someone else's files.

    Args:
        header: the JSON file that psjax writes there before anything else, and that makes the folder its own.
        fields: those that tell it from a stranger's file of that name, beside `format_version`.
        contents: glob patterns of everything else that psjax writes there.
        option: the one that names the folder, for the message.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose another {option}.")
    with contextlib.suppress(InputError):
        document = read_json(folder / header)
        if isinstance(document, dict) and document.keys() >= {"format_version", *fields}:
            return
    if foreign := sorted(path for pattern in (header, *contents) for path in folder.glob(pattern)):
        raise InputError(
            f"{foreign[0]} exists and psjax did not write it, so it is left alone. Choose another {option}."
        )


def _is_stamped(path: Path, kind: FileKind) -> bool:
    with path.open("rb") as file:
        start = file.read(_STAMP_WITHIN)
        file.seek(max(path.stat().st_size - _STAMP_WITHIN, 0))
        return kind.stamp.encode() in start + file.read()
