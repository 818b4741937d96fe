"""Where psjax keeps what it can make again, and small files there.

An entry is a checksum and its content. It is written under a name of its own and renamed, so writers need no lock, and
one that a crash has damaged counts as absent.
"""

import contextlib
import functools
import hashlib
import os
import stat
import uuid
import warnings
from collections.abc import Iterable
from pathlib import Path

_CHECKSUM_BYTES = 8
_PRIVATE = 0o700
_ORIGINS = "origins"


def cache_folder(name: str) -> Path:
    """A folder of the cache, created if it can be. It may hold pictures of people, so only its owner can open it.

    A folder that already exists under PSJAX_CACHE keeps its permissions, so a team can choose to share one.
    """
    root = _root()
    with contextlib.suppress(OSError):  # whoever writes there reports it
        root.mkdir(_PRIVATE, parents=True, exist_ok=True)
        if not os.environ.get("PSJAX_CACHE") and stat.S_IMODE(root.stat().st_mode) != _PRIVATE:
            root.chmod(_PRIVATE)
        (root / name).mkdir(_PRIVATE, exist_ok=True)
    return root / name


def program_folder(name: str) -> Path | None:
    """A folder of the cache for code that will be run. None if this user cannot write to it, or if another can."""
    folder = cache_folder(name).resolve()
    if not os.access(folder, os.W_OK):
        _warn_once(f"{_root()}: cannot be written", "a writable folder")
        return None
    if exposed := _writable_by_others(folder):
        _warn_once(f"{exposed}: other users can write here, which is not safe for programs", "a folder of your own")
        return None
    return folder


def _writable_by_others(folder: Path) -> Path | None:
    """The first folder, from the top down to this one, in which another user could replace what psjax keeps."""
    for each in (*reversed(folder.parents), folder):
        status = each.stat()
        if status.st_uid not in (0, os.getuid()):
            return each
        if not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):  # nobody else gets further
            return None
        is_like_tmp = status.st_mode & stat.S_ISVTX and each != folder  # others may add entries, but not replace one
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not is_like_tmp:
            return each
    return None


def _root() -> Path:
    return Path(os.environ.get("PSJAX_CACHE") or "~/.cache/psjax").expanduser()


def read_entry(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    return checked_content(entry)


def with_checksum(content: bytes) -> bytes:
    return _checksum(content) + content


def checked_content(entry: bytes) -> bytes | None:
    """What was given to `with_checksum`, or None if it has been damaged."""
    content = entry[_CHECKSUM_BYTES:]
    return content if entry[:_CHECKSUM_BYTES] == _checksum(content) else None


def write_entry(path: Path, content: bytes) -> None:
    """A cache that cannot be written costs only time."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(with_checksum(content))
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        warn_unwritable(str(error.strerror))


def warn_unwritable(cause: str) -> None:
    _warn_once(f"{_root()}: cannot be written ({cause})", "a writable folder with free space")


def note_origins(folder: Path, files: Iterable[Path]) -> None:
    """Notes which files a folder of the cache holds copies of, so that `psjax forget` can tell whether it must go."""
    (folder / _ORIGINS).write_bytes(b"\0".join(sorted(os.fsencode(file.resolve()) for file in set(files))))


def origins_of(folder: Path) -> set[Path] | None:
    """What `note_origins` was given, or None if it was not called."""
    if not (folder / _ORIGINS).is_file():
        return None
    return {Path(os.fsdecode(name)) for name in (folder / _ORIGINS).read_bytes().split(b"\0")}


@functools.cache
def _warn_once(fault: str, better_place: str) -> None:
    warnings.warn(
        f"{fault}, so this work will be done again next time. Set PSJAX_CACHE to {better_place}.", stacklevel=1
    )


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_CHECKSUM_BYTES]
