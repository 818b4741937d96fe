"""What a detector found in each frame, on disk, so that no recent frame goes through it twice.

The cache is one SQLite file. An entry holds float32 rows of x1, y1, x2, y2 and the score. Once the file is full, each
new entry takes the place of the oldest ones. Every call has a connection of its own, so threads share nothing.
"""

import contextlib
import hashlib
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from input_pipeline.common.cache import cache_folder, checked_content, warn_unwritable, with_checksum
from input_pipeline.common.errors import InputError

MAX_BYTES = 256 * 2**20

_ROW = np.dtype(("<f4", 5))
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (frame TEXT, detector TEXT, content BLOB, UNIQUE (frame, detector));
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_WAIT_SECONDS = 10  # for another process that is writing


class DetectionCache:
    """The entries of the detector with this fingerprint."""

    def __init__(self, fingerprint: str) -> None:
        self._detector = fingerprint[:32]
        self._file = _cache_file()

    def rows(self, image: np.ndarray, find: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`find(image)`, [N, 5], which is called only for pixels that have no entry."""
        key = frame_key(image)
        content = self._read(key)
        if content is None:
            content = find(image).astype(_ROW.base).tobytes()
            self._write(key, content)
        return np.frombuffer(content, _ROW)

    def _read(self, key: str) -> bytes | None:
        with contextlib.suppress(sqlite3.Error, OSError), _opened(self._file) as cache:
            query = "SELECT content FROM entries WHERE frame = ? AND detector = ?"
            for (entry,) in cache.execute(query, (key, self._detector)):
                return checked_content(entry)
        return None

    def _write(self, key: str, content: bytes) -> None:
        """A cache that cannot be written costs only time."""
        try:
            with _opened(self._file) as cache:
                cache.execute("REPLACE INTO entries VALUES (?, ?, ?)", (key, self._detector, with_checksum(content)))
                _drop_oldest(cache)
        except (sqlite3.Error, OSError) as error:
            warn_unwritable(str(error))


def frame_key(image: np.ndarray) -> str:
    digest = hashlib.sha256(str(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:32]


def remove_entries(keys: Iterable[str]) -> int:
    """Those of every detector; returns how many there were. With no cache, the keys are not asked for."""
    file = _cache_file()
    if not file.exists():
        return 0
    try:
        with _opened(file) as cache:
            return cache.executemany("DELETE FROM entries WHERE frame = ?", ((key,) for key in keys)).rowcount
    except sqlite3.Error as error:
        if not file.exists():  # it was damaged
            return 0
        raise InputError(f"{file} cannot be changed ({error}). Delete it, and run the same command again.") from error


def _cache_file() -> Path:
    """Also removes the folders in which psjax 0.7 and earlier kept a file for each frame."""
    folder = cache_folder("detections")
    for older in folder.glob("[0-9a-f]" * 32 + "/"):
        shutil.rmtree(older, ignore_errors=True)
    return folder / "entries.sqlite"


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    """Commits at the end. A damaged file is removed, so that the next call starts a new one."""
    try:
        with contextlib.closing(sqlite3.connect(file, timeout=_WAIT_SECONDS)) as cache:
            cache.executescript(_SCHEMA)
            yield cache
            cache.commit()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
            file.unlink(missing_ok=True)
        raise


def _drop_oldest(cache: sqlite3.Connection) -> None:
    while _used_bytes(cache) > MAX_BYTES:
        if not cache.execute("DELETE FROM entries WHERE rowid = (SELECT min(rowid) FROM entries)").rowcount:
            return


def _used_bytes(cache: sqlite3.Connection) -> int:
    def setting(name: str) -> int:
        return cache.execute(f"PRAGMA {name}").fetchone()[0]

    return (setting("page_count") - setting("freelist_count")) * setting("page_size")
