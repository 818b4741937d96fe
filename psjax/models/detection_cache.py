"""What a detector found in each frame, on disk, so that no frame goes through it twice.

An entry is one file: a checksum, then float32 rows of x1, y1, x2, y2 and the score. It is written under a name of its
own and renamed, so writers need no lock, and one that a crash has damaged counts as absent.
"""

import contextlib
import hashlib
import uuid
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from input_pipeline.cache import cache_folder

_ROW = np.dtype(("<f4", 5))
_CHECKSUM_BYTES = 8


class DetectionCache:
    """The entries of the detector with this fingerprint."""

    def __init__(self, fingerprint: str) -> None:
        self.folder = cache_folder() / "detections" / fingerprint[:32]
        self._has_warned = False

    def rows(self, image: np.ndarray, find: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`find(image)`, [N, 5], which is called only for pixels that have no entry."""
        digest = hashlib.sha256(str(image.shape).encode())
        digest.update(np.ascontiguousarray(image).data)
        key = digest.hexdigest()
        path = self.folder / key[:2] / key[2:32]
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


def _read(path: Path) -> np.ndarray | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    content = entry[_CHECKSUM_BYTES:]
    return np.frombuffer(content, _ROW) if entry[:_CHECKSUM_BYTES] == _checksum(content) else None


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_CHECKSUM_BYTES]
