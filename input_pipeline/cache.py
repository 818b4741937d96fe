"""Where psjax keeps what it can make again, and small files there.

An entry is a checksum and its content. It is written under a name of its own and renamed, so writers need no lock, and
one that a crash has damaged counts as absent.
"""

import contextlib
import functools
import hashlib
import os
import uuid
import warnings
from pathlib import Path

_CHECKSUM_BYTES = 8


def cache_folder() -> Path:
    return Path(os.environ.get("PSJAX_CACHE") or "~/.cache/psjax").expanduser()


def read_entry(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    content = entry[_CHECKSUM_BYTES:]
    return content if entry[:_CHECKSUM_BYTES] == _checksum(content) else None


def write_entry(path: Path, content: bytes) -> None:
    """A cache that cannot be written costs only time."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_checksum(content) + content)
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        _warn_once(cache_folder(), error.strerror)


@functools.cache
def _warn_once(folder: Path, cause: str) -> None:
    warnings.warn(
        f"{folder}: cannot be written ({cause}), so this work will be done again next time. Set PSJAX_CACHE to a "
        "writable folder with free space.",
        stacklevel=1,
    )


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_CHECKSUM_BYTES]
