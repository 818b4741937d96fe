"""One writer of an index at a time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from input_pipeline.errors import InputError


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {folder}. Wait for it to end.") from error
    with lock:
        yield
