"""An index on disk.

    index.json          the format version and the embeddings' size
    model/              a copy of the model that made it, as a run
    catalogue.sqlite    the source files, and how many rows are committed
    rows.G.bin          one ROW per detection
    embeddings.G.bin    one little-endian float32 vector per detection

Rows are appended and then committed, so an interruption loses only what came after the last commit. Rows of a
changed file are dead until `compact` writes generation G + 1 without them.
"""

import dataclasses
import os
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.text import read_json
from psjax.runs.writing import check_format_version, write_json

FORMAT_VERSION = 1
STILL = -1  # the frame of an image
ROW = np.dtype([("source", "<i4"), ("frame", "<i4"), ("seconds", "<f4"), ("score", "<f4"), ("box", "<f4", 4)])

_COPY_ROWS = 65536
_SCHEMA = """
CREATE TABLE IF NOT EXISTS state (generation INTEGER, rows INTEGER);
INSERT INTO state SELECT 0, 0 WHERE NOT EXISTS (SELECT * FROM state);
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, version TEXT, stride INTEGER, next_frame INTEGER DEFAULT 0,
    complete INTEGER DEFAULT 0, first_row INTEGER, end_row INTEGER, dead INTEGER DEFAULT 0);
CREATE INDEX IF NOT EXISTS by_path ON sources (path);
CREATE INDEX IF NOT EXISTS by_death ON sources (dead) WHERE dead;
"""


@dataclasses.dataclass(frozen=True)
class Source:
    """An indexed file. Its rows lie between `first_row` and `end_row`, in frame order."""

    id: int
    path: Path
    version: str  # size and modification time
    stride: int
    next_frame: int
    complete: bool
    first_row: int | None
    end_row: int | None


def file_version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def create_index(folder: Path, embedding_size: int) -> None:
    """Makes an empty index. index.json comes last: it marks the folder as whole."""
    catalogue = sqlite3.connect(folder / "catalogue.sqlite")
    catalogue.executescript(_SCHEMA)
    catalogue.close()
    header = {"format_version": FORMAT_VERSION, "embedding_size": embedding_size}
    write_json(folder / "index.json", header)


class IndexStore:
    """An open index. Use it in a `with`; leaving that drops what is not committed."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "index.json").is_file():
            raise InputError(f"{folder} is not an index. Make one with: psjax index RUN SOURCE --out {folder}")
        header = read_json(folder / "index.json")
        check_format_version(header, FORMAT_VERSION, folder / "index.json")
        self.folder = folder
        self._types = {"rows": ROW, "embeddings": np.dtype(("<f4", header["embedding_size"]))}
        self._pending: dict[str, list[bytes]] = {name: [] for name in self._types}
        try:
            self._catalogue = sqlite3.connect(folder / "catalogue.sqlite", timeout=60)
            self._generation, self.size = self._catalogue.execute("SELECT * FROM state").fetchone()
        except sqlite3.DatabaseError as error:
            raise self._damaged("catalogue.sqlite") from error
        self._committed = self.size
        self._mapped: tuple[np.ndarray, np.ndarray] | None = None
        for name, dtype in self._types.items():
            if self.size and not (
                self._file(name).is_file() and self._file(name).stat().st_size >= self.size * dtype.itemsize
            ):
                raise self._damaged(self._file(name).name)

    def __enter__(self) -> "IndexStore":
        return self

    def __exit__(self, *exception: object) -> None:
        self._catalogue.close()

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The committed rows [N] and embeddings [N, E], mapped and not read."""
        self._mapped = self._mapped or (self._map("rows"), self._map("embeddings"))
        return self._mapped

    def _map(self, name: str) -> np.ndarray:
        if not self._committed:
            return np.zeros(0, self._types[name])
        return np.asarray(np.memmap(self._file(name), self._types[name], "r", shape=self._committed))

    def source(self, source_id: int) -> Source:
        return self._sources("id = ?", source_id)[0]

    def find(self, path: Path) -> Source | None:
        return next(iter(self._sources("path = ? AND NOT dead", os.fsencode(path))), None)

    def dead_sources(self) -> list[Source]:
        return self._sources("dead")

    def begin_source(self, path: Path, version: str, stride: int) -> Source:
        """A new entry for the file, in place of any earlier one."""
        name = os.fsencode(path)
        self._catalogue.execute("UPDATE sources SET dead = 1 WHERE path = ?", (name,))
        cursor = self._catalogue.execute(
            "INSERT INTO sources (path, version, stride) VALUES (?, ?, ?)", (name, version, stride)
        )
        return self.source(cursor.lastrowid or 0)

    def append(
        self, source: int, frame: int, seconds: float, boxes: np.ndarray, scores: np.ndarray, embeddings: np.ndarray
    ) -> None:
        """One frame's detections, which may be none."""
        rows = np.zeros(len(boxes), ROW)
        rows["source"], rows["frame"], rows["seconds"], rows["score"], rows["box"] = (
            source,
            frame,
            seconds,
            scores,
            boxes,
        )
        self._pending["rows"].append(rows.tobytes())
        self._pending["embeddings"].append(embeddings.astype("<f4").tobytes())
        self._catalogue.execute(
            "UPDATE sources SET next_frame = ?, complete = ?, "
            "first_row = coalesce(first_row, ?), end_row = ? WHERE id = ?",
            (frame + 1, frame == STILL, self.size, self.size + len(rows), source),
        )
        self.size += len(rows)

    def finish(self, source: int) -> None:
        self._catalogue.execute("UPDATE sources SET complete = 1 WHERE id = ?", (source,))

    def commit(self) -> None:
        for name, dtype in self._types.items():
            with self._file(name).open("ab") as file:
                file.truncate(self._committed * dtype.itemsize)  # what an interrupted commit left
                file.writelines(self._pending[name])
                file.flush()
                os.fsync(file.fileno())
            self._pending[name].clear()
        self._catalogue.execute("UPDATE state SET generation = ?, rows = ?", (self._generation, self.size))
        self._catalogue.commit()
        self._committed, self._mapped = self.size, None

    def compact(self) -> None:
        """Commits, then rewrites the arrays without dead rows if there are any."""
        self.commit()
        if dead := [source.id for source in self.dead_sources()]:
            rows, embeddings = self.arrays()
            alive = ~np.isin(rows["source"], dead)
            self._generation += 1
            for name, array in zip(self._types, (rows, embeddings), strict=True):
                with self._file(name).open("wb") as file:
                    for start in range(0, len(array), _COPY_ROWS):
                        file.write(array[start : start + _COPY_ROWS][alive[start : start + _COPY_ROWS]].tobytes())
            moved = np.concatenate([[0], np.cumsum(alive)]).tolist()
            self._catalogue.execute("DELETE FROM sources WHERE dead")
            spans = [
                (moved[s.first_row or 0], moved[s.end_row or 0], s.id) for s in self._sources("first_row IS NOT NULL")
            ]
            self._catalogue.executemany("UPDATE sources SET first_row = ?, end_row = ? WHERE id = ?", spans)
            self.size = self._committed = moved[-1]
            self.commit()
        for name in self._types:
            for old in set(self.folder.glob(f"{name}.*.bin")) - {self._file(name)}:
                old.unlink()

    def _sources(self, condition: str, *values: Any) -> list[Source]:
        columns = ", ".join(field.name for field in dataclasses.fields(Source))
        found = self._catalogue.execute(f"SELECT {columns} FROM sources WHERE {condition}", values)
        return [Source(number, Path(os.fsdecode(path)), *rest) for number, path, *rest in found]

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.{self._generation}.bin"

    def _damaged(self, file: str) -> InputError:
        return InputError(
            f"{self.folder / file} is damaged or cut short. Restore it from a copy, or index into a new folder."
        )
