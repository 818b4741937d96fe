"""Writing files so that an interruption leaves the old content or the new, never a part."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import filelock

from input_pipeline.common.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, activity: str = "writing", fix: str = "Wait for it to end") -> Iterator[None]:
    """Makes this process the folder's one writer. The system releases the lock however the process ends."""
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is {activity} {folder}. {fix}.") from error
    with lock:
        yield


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")


def check_format_version(document: Any, newest: int, path: Path) -> None:
    version = document.get("format_version") if isinstance(document, dict) else None
    if version not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {version}, and this psjax reads up to version {newest}. "
            "Upgrade psjax, or check that psjax wrote it."
        )
