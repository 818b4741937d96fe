"""What a detector found in each frame, on disk, so that no frame goes through it twice.

An entry is one file: a checksum, then float32 rows of x1, y1, x2, y2 and the score. It is written under a name of its
own and renamed, so writers need no lock, and one that a crash has damaged counts as absent.
"""

import contextlib
import hashlib
import uuid
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from input_pipeline.cache import cache_folder
from input_pipeline.errors import InputError

_ROW = np.dtype(("<f4", 5))
_CHECKSUM_BYTES = 8


class DetectionCache:
    """The entries of the detector with this fingerprint."""

    def __init__(self, fingerprint: str) -> None:
        self.folder = _root() / fingerprint[:32]
        self._has_warned = False

    def rows(self, image: np.ndarray, find: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`find(image)`, [N, 5], which is called only for pixels that have no entry."""
        path = _entry(self.folder, frame_key(image))
        if (rows := _read(path)) is None:
            rows = find(image).astype(_ROW.base)
            self._write(path, rows.tobytes())
        return rows

    def _write(self, path: Path, content: bytes) -> None:
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(_checksum(content) + content)
            partial.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"{self.folder}: cannot be written ({error.strerror}), so these frames will be detected again "
                    "next time. Set PSJAX_CACHE to a writable folder with free space.",
                    stacklevel=1,
                )


def frame_key(image: np.ndarray) -> str:
    digest = hashlib.sha256(str(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:32]


def remove_entries(keys: Iterable[str]) -> int:
    """Those of every detector; returns how many there were. With an empty cache, the keys are not asked for."""
    folders, count = list(_root().glob("*/")), 0
    for key in keys if folders else ():
        for folder in folders:
            with contextlib.suppress(FileNotFoundError):
                _entry(folder, key).unlink()
                count += 1
    return count


def _root() -> Path:
    return cache_folder() / "detections"


def _entry(folder: Path, key: str) -> Path:
    if not key.isalnum():  # an index, which may be someone else's, lists keys
        raise InputError(f"{key!r} is no key of the detection cache. The index is damaged: make it again.")
    return folder / key[:2] / key[2:]


def _read(path: Path) -> np.ndarray | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    content = entry[_CHECKSUM_BYTES:]
    return np.frombuffer(content, _ROW) if entry[:_CHECKSUM_BYTES] == _checksum(content) else None


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_CHECKSUM_BYTES]
