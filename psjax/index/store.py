"""An index on disk.

    index.json          the format version, the embeddings' size and the model's dtype
    model/              a copy of the model that made it, as a run
    catalogue.sqlite    the source files, their digests, what could not be read, where videos can be sought, their
                        tracks and lengths, their entries in the detection cache, the cameras, and the row count
    rows.G.bin          one ROW per detection
    embeddings.G.bin    one little-endian float32 vector per detection

Rows are appended and then committed, so an interruption loses only what came after the last commit. Rows of a
changed file are dead until `compact` writes generation G + 1 without them. A reader works on a copy of the
catalogue and on mapped arrays, so a writer and it never disturb each other.
"""

import contextlib
import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.writing import replacing
from psjax.index.catalogue import Catalogue, Source, create_catalogue
from psjax.index.header import finish_index, require_header

ROW = np.dtype([("source", "<i4"), ("frame", "<i4"), ("seconds", "<f4"), ("score", "<f4"), ("box", "<f4", 4)])

PathLike = str | os.PathLike[str]

_COPY_ROWS = 65536
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def create_index(folder: Path, embedding_size: int, dtype: str = "float32") -> None:
    """Makes an empty index."""
    create_catalogue(folder)
    finish_index(folder, embedding_size, dtype)


@contextlib.contextmanager
def explaining_failed_writes(folder: Path) -> Iterator[None]:
    """Turns a full disk, which SQLite may also report as an I/O error, into a sentence."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_ROOM:
            raise
        raise InputError(
            f"Could not write {folder} ({getattr(error, 'strerror', error)}). What was indexed is intact: make sure "
            "that the disk has space and can be written, and run the same command again."
        ) from error


class IndexStore(Catalogue):
    """An index as it was when opened. Use it in a `with`; leaving that drops what is not committed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._types = {"rows": ROW, "embeddings": np.dtype(("<f4", require_header(folder)["embedding_size"]))}
        self._pending: dict[str, list[bytes]] = {name: [] for name in self._types}
        self._generation = -1
        self._mapped: tuple[np.ndarray, np.ndarray] | None = None
        while self._mapped is None:
            tried = self._generation
            self._generation, self.size = self._copy_catalogue()
            self._committed = self.size
            try:
                self.arrays()
            except InputError:
                if self._generation == tried:  # else a compaction may just have replaced the arrays
                    raise

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The committed rows [N] and embeddings [N, E], mapped and not read."""
        self._mapped = self._mapped or (self._map("rows"), self._map("embeddings"))
        return self._mapped

    def _map(self, name: str) -> np.ndarray:
        if not self._committed:
            return np.zeros(0, self._types[name])
        try:
            return np.asarray(np.memmap(self._file(name), self._types[name], "r", shape=self._committed))
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged(self._file(name).name) from error

    def length(self, source: Source) -> float:
        """The time of a video's last indexed frame; in format 1, of the last that has anyone."""
        if (stored := self._stored_length(source.id)) is not None:
            return stored
        rows = self.arrays()[0][source.first_row or 0 : source.end_row or 0]
        return float(rows["seconds"][rows["source"] == source.id].max(initial=0))

    def append(
        self, source: int, frame: int, seconds: float, boxes: np.ndarray, scores: np.ndarray, embeddings: np.ndarray
    ) -> None:
        """One frame's detections, which may be none."""
        rows = np.zeros(len(boxes), ROW)
        rows["source"] = source
        rows["frame"] = frame
        rows["seconds"] = seconds
        rows["score"] = scores
        rows["box"] = boxes
        self._pending["rows"].append(rows.tobytes())
        self._pending["embeddings"].append(embeddings.astype("<f4").tobytes())
        self._note_frame(source, frame, seconds, range(self.size, self.size + len(rows)))
        self.size += len(rows)

    def commit(self) -> None:
        for name, dtype in self._types.items():
            with self._file(name).open("ab") as file:
                file.truncate(self._committed * dtype.itemsize)  # what an interrupted commit left
                file.writelines(self._pending[name])
                file.flush()
                os.fsync(file.fileno())
            self._pending[name].clear()
        self._commit_state(self._generation, self.size)
        self._committed = self.size
        self._mapped = None

    def compact(self) -> None:
        """Commits, then rewrites the arrays without dead rows if there are any."""
        self.commit()
        if dead := [source.id for source in self.dead_sources()]:
            self._write_next_generation(alive=~np.isin(self.arrays()[0]["source"], dead))
        for name in self._types:
            for old in set(self.folder.glob(f"{name}.*.bin")) - {self._file(name)}:
                old.unlink()

    def erase(self, paths: Iterable[Path]) -> None:
        """Removes the files, and the cameras that have no other, from every byte of the index."""
        self._forget_files(paths)
        self.compact()
        self._wipe_free_pages()

    def _write_next_generation(self, alive: np.ndarray) -> None:
        """With only the rows [N] that are `alive`."""
        arrays = self.arrays()
        self._generation += 1
        for name, array in zip(self._types, arrays, strict=True):
            with replacing(self._file(name)) as file:
                for start in range(0, len(array), _COPY_ROWS):
                    block = slice(start, start + _COPY_ROWS)
                    file.write(array[block][alive[block]].tobytes())
        new_places = [0, *np.cumsum(alive).tolist()]
        self._delete_dead(new_places)
        self.size = self._committed = new_places[-1]
        self.commit()

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.{self._generation}.bin"
