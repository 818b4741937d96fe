"""What a detector found in each frame, on disk, so that no frame goes through it twice.

An entry holds float32 rows of x1, y1, x2, y2 and the score.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from input_pipeline.common.cache import cache_folder, read_entry, write_entry
from input_pipeline.common.errors import InputError

_ROW = np.dtype(("<f4", 5))


class DetectionCache:
    """The entries of the detector with this fingerprint."""

    def __init__(self, fingerprint: str) -> None:
        self.folder = _root() / fingerprint[:32]

    def rows(self, image: np.ndarray, find: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`find(image)`, [N, 5], which is called only for pixels that have no entry."""
        path = _entry(self.folder, frame_key(image))
        content = read_entry(path)
        if content is None:
            content = find(image).astype(_ROW.base).tobytes()
            write_entry(path, content)
        return np.frombuffer(content, _ROW)


def frame_key(image: np.ndarray) -> str:
    digest = hashlib.sha256(str(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:32]


def remove_entries(keys: Iterable[str]) -> int:
    """Those of every detector; returns how many there were. With an empty cache, the keys are not asked for."""
    folders = list(_root().glob("*/"))
    if not folders:
        return 0
    count = 0
    for key in keys:
        for folder in folders:
            with contextlib.suppress(FileNotFoundError):
                _entry(folder, key).unlink()
                count += 1
    return count


def _root() -> Path:
    return cache_folder("detections")


def _entry(folder: Path, key: str) -> Path:
    if not key.isalnum():  # an index, which may be someone else's, lists keys
        raise InputError(f"{key!r} is no key of the detection cache. The index is damaged: make it again.")
    return folder / key[:2] / key[2:]
