"""INDEX/catalogue.sqlite: everything that an index knows of its files and cameras, apart from their detections.

Format 1 may lack any table but `state` and `sources`. A reader does without, or works out what they would hold; the
first writer stamps it as format 2, so that no older psjax leaves the newer tables stale.
"""

import contextlib
import dataclasses
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media import footage_files
from input_pipeline.media.demuxing import KeyFrame

STILL = -1  # the frame of an image

_SCHEMA = """
CREATE TABLE IF NOT EXISTS state (generation INTEGER, rows INTEGER);
INSERT INTO state SELECT 0, 0 WHERE NOT EXISTS (SELECT * FROM state);
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, version TEXT, stride INTEGER, next_frame INTEGER DEFAULT 0,
    complete INTEGER DEFAULT 0, first_row INTEGER, end_row INTEGER, dead INTEGER DEFAULT 0);
CREATE INDEX IF NOT EXISTS by_path ON sources (path);
CREATE INDEX IF NOT EXISTS by_death ON sources (dead) WHERE dead;
CREATE TABLE IF NOT EXISTS problems (path BLOB PRIMARY KEY, message BLOB);
CREATE TABLE IF NOT EXISTS stretches (source INTEGER, frame INTEGER, PRIMARY KEY (source, frame)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS key_frames (
    source INTEGER, frame INTEGER, timestamp INTEGER, position INTEGER, PRIMARY KEY (source, frame)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tracks (source INTEGER PRIMARY KEY, tracks BLOB);
CREATE TABLE IF NOT EXISTS file_cameras (path BLOB PRIMARY KEY, camera BLOB);
CREATE TABLE IF NOT EXISTS cameras (camera BLOB PRIMARY KEY, record BLOB);
CREATE TABLE IF NOT EXISTS digests (source INTEGER PRIMARY KEY, digest BLOB);
CREATE TABLE IF NOT EXISTS lengths (source INTEGER PRIMARY KEY, seconds REAL);
CREATE TABLE IF NOT EXISTS cached_frames (source INTEGER, key TEXT, PRIMARY KEY (source, key)) WITHOUT ROWID;
"""
_BY_SOURCE = ("stretches", "key_frames", "tracks", "digests", "lengths", "cached_frames")

# What the column `stride` holds for an image. A one-step model reads every image as a scene, and stores AS_CROP.
AS_SCENE, AS_CROP = 0, 1


@dataclasses.dataclass(frozen=True)
class Source:
    """An indexed file. Its rows lie between `first_row` and `end_row`, in frame order."""

    id: int
    path: Path
    version: str  # size and modification time
    stride: int  # of a video, 0 if sampled by time; of an image, AS_SCENE or AS_CROP
    next_frame: int  # after the last indexed frame of a video; 0 for an image
    complete: bool
    first_row: int | None
    end_row: int | None

    @property
    def is_begun(self) -> bool:
        """Whether any frame of it is indexed."""
        return self.first_row is not None

    @property
    def is_video(self) -> bool:
        """Whether it is a video of which any frame is indexed."""
        return self.next_frame > 0

    @property
    def is_crop(self) -> bool:
        """Whether a model that embeds crops takes it for one."""
        return self.stride == AS_CROP and not footage_files.is_video(self.path)

    @property
    def is_at_hand(self) -> bool:
        """Whether the file is still there as it was indexed."""
        try:
            return file_version(self.path) == self.version
        except OSError:
            return False


def file_version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def create_catalogue(folder: Path) -> None:
    with contextlib.closing(_connect(folder)) as catalogue:
        catalogue.executescript(_SCHEMA)


def _connect(folder: Path) -> sqlite3.Connection:
    return sqlite3.connect(folder / "catalogue.sqlite", timeout=60)


class Catalogue:
    """The part of `IndexStore` that is SQL. It reads a copy in memory until its first change."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writing = False
        self._catalogue = sqlite3.connect(":memory:", check_same_thread=False)  # the page's threads share a reader

    def _copy_catalogue(self) -> tuple[int, int]:
        """Returns the arrays' generation and their number of rows."""
        try:
            with contextlib.closing(_connect(self.folder)) as file:
                file.backup(self._catalogue)
            state = self._catalogue.execute("SELECT * FROM state").fetchone()
            self._catalogue.executescript(_SCHEMA)  # an older index lacks some tables
        except sqlite3.DatabaseError as error:
            raise self._damaged("catalogue.sqlite") from error
        return state

    def _note_frame(self, source: int, frame: int, seconds: float, rows: range) -> None:
        """That a file's next frame has these rows. An image is complete with its one frame."""
        self._writable().execute(
            "UPDATE sources SET next_frame = ?, complete = ?, "
            "first_row = coalesce(first_row, ?), end_row = ? WHERE id = ?",
            (frame + 1, frame == STILL, rows.start, rows.stop, source),
        )
        if frame != STILL:
            self._catalogue.execute("REPLACE INTO lengths VALUES (?, ?)", (source, float(seconds)))

    def _stored_length(self, source: int) -> float | None:
        found = self._catalogue.execute("SELECT seconds FROM lengths WHERE source = ?", (source,)).fetchone()
        return found and found[0]

    def _commit_state(self, generation: int, rows: int) -> None:
        self._writable().execute("UPDATE state SET generation = ?, rows = ?", (generation, rows))
        self._catalogue.commit()

    def _delete_dead(self, new_places: list[int]) -> None:
        """`new_places` has each row's number once the dead rows are gone, and then the new number of rows."""
        for table in _BY_SOURCE:
            self._catalogue.execute(f"DELETE FROM {table} WHERE source IN (SELECT id FROM sources WHERE dead)")
        self._catalogue.execute("DELETE FROM sources WHERE dead")
        spans = [
            (new_places[source.first_row or 0], new_places[source.end_row or 0], source.id)
            for source in self._sources("first_row IS NOT NULL")
        ]
        self._catalogue.executemany("UPDATE sources SET first_row = ?, end_row = ? WHERE id = ?", spans)

    def _forget_files(self, paths: Iterable[Path]) -> None:
        """Marks the files as dead, and deletes the cameras that have no other file."""
        for path in paths:
            self.mark_dead(path)
            self._catalogue.execute("DELETE FROM file_cameras WHERE path = ?", (os.fsencode(path),))
        self._writable().execute("DELETE FROM cameras WHERE camera NOT IN (SELECT camera FROM file_cameras)")

    def _wipe_free_pages(self) -> None:
        """SQLite keeps what was deleted there."""
        self._catalogue.execute("VACUUM")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._catalogue.close()

    def source(self, source_id: int) -> Source:
        if abs(source_id) < 2**31 and (found := self._sources("id = ?", source_id)):
            return found[0]
        raise InputError(f"{self.folder} has no file number {source_id}.")

    def sources(self) -> list[Source]:
        return self._sources("NOT dead")

    def videos(self) -> list[Source]:
        """Those of which any frame is indexed."""
        return self._sources("next_frame > 0 AND NOT dead")

    def sources_without_digest(self) -> list[Source]:
        return self._sources("NOT dead AND id NOT IN (SELECT source FROM digests)")

    def digest(self, source: int) -> bytes | None:
        """Of the file's content, by which it is known again elsewhere."""
        found = self._catalogue.execute("SELECT digest FROM digests WHERE source = ?", (source,)).fetchone()
        return found and found[0]

    def set_digest(self, source: int, digest: bytes) -> None:
        self._writable().execute("REPLACE INTO digests VALUES (?, ?)", (source, digest))

    def cached_frames(self, source: int) -> list[str]:
        """The detection cache's keys of the frames of this file, and of its earlier versions."""
        return [key for (key,) in self._catalogue.execute("SELECT key FROM cached_frames WHERE source = ?", (source,))]

    def note_cached_frame(self, source: int, key: str) -> None:
        self._writable().execute("INSERT OR IGNORE INTO cached_frames VALUES (?, ?)", (source, key))

    def find(self, path: Path) -> Source | None:
        return next(iter(self._sources("path = ? AND NOT dead", os.fsencode(path))), None)

    def dead_sources(self) -> list[Source]:
        return self._sources("dead")

    def unfinished_sources(self) -> list[Source]:
        return self._sources("NOT complete AND NOT dead")

    def finished_videos(self) -> list[Source]:
        return self._sources("complete AND next_frame > 0 AND NOT dead")

    def problems(self) -> dict[Path, str]:
        """What could not be read, or not all of it, with the message."""
        found = self._catalogue.execute("SELECT path, message FROM problems ORDER BY path")
        return {Path(os.fsdecode(path)): os.fsdecode(message) for path, message in found}

    def stretches(self, source: int) -> list[int]:
        """The first frame of each unbroken stretch of a video. None are known if psjax 0.2 or older indexed it."""
        found = self._catalogue.execute("SELECT frame FROM stretches WHERE source = ? ORDER BY frame", (source,))
        return [frame for (frame,) in found]

    def key_frame(self, source: int, frame: int) -> KeyFrame | None:
        """Where to seek for a frame that has detections."""
        found = self._catalogue.execute(
            "SELECT frame, timestamp, position FROM key_frames WHERE source = ? AND frame <= ? ORDER BY frame DESC",
            (source, frame),
        ).fetchone()
        return found and KeyFrame(*found)

    def tracks(self, source: int) -> np.ndarray | None:
        """Of a finished video's rows, if they have been followed."""
        found = self._catalogue.execute("SELECT tracks FROM tracks WHERE source = ?", (source,)).fetchone()
        return found and np.frombuffer(found[0], "<i4")

    def set_tracks(self, source: int, tracks: np.ndarray) -> None:
        self._writable().execute("REPLACE INTO tracks VALUES (?, ?)", (source, tracks.astype("<i4").tobytes()))

    def set_camera(self, file: Path, camera: Path) -> None:
        """A file keeps the camera that it was first given."""
        self._writable().execute(
            "INSERT OR IGNORE INTO file_cameras VALUES (?, ?)", tuple(map(os.fsencode, (file, camera)))
        )

    def source_cameras(self) -> dict[int, bytes]:
        """Each file's camera, as the bytes of its path. Where none was noted, a video itself or a still's folder."""
        found = self._catalogue.execute(
            "SELECT id, path, camera, next_frame FROM sources LEFT JOIN file_cameras USING (path) WHERE NOT dead"
        )
        separator = os.fsencode(os.sep)
        cameras = {}
        for number, path, camera, next_frame in found:
            is_video = next_frame > 0
            cameras[number] = camera or (path if is_video else path.rpartition(separator)[0])
        return cameras

    def sources_by_camera(self) -> dict[Path, list[Source]]:
        cameras = dict(self._catalogue.execute("SELECT path, camera FROM file_cameras"))
        result = defaultdict(list)
        for source in self._sources("NOT dead AND path IN (SELECT path FROM file_cameras)"):
            result[Path(os.fsdecode(cameras[os.fsencode(source.path)]))].append(source)
        return dict(result)

    def camera_records(self) -> dict[Path, bytes]:
        return {Path(os.fsdecode(name)): record for name, record in self._catalogue.execute("SELECT * FROM cameras")}

    def set_camera_record(self, camera: Path, record: bytes) -> None:
        self._writable().execute("REPLACE INTO cameras VALUES (?, ?)", (os.fsencode(camera), record))

    def move_camera(self, old: Path, new: Path) -> None:
        for table in ("file_cameras", "cameras"):
            self._writable().execute(
                f"UPDATE {table} SET camera = ? WHERE camera = ?", (os.fsencode(new), os.fsencode(old))
            )

    def move_source(self, source: Source, path: Path, version: str) -> None:
        old, new = os.fsencode(source.path), os.fsencode(path)
        problem = self.problems().get(source.path, "")
        self._writable().execute("UPDATE sources SET path = ?, version = ? WHERE id = ?", (new, version, source.id))
        self._writable().execute("UPDATE OR REPLACE file_cameras SET path = ? WHERE path = ?", (new, old))
        self.set_problem(source.path, None)
        self.set_problem(path, problem.replace(str(source.path), str(path)))

    def note_place(self, source: int, stretch: int, key: KeyFrame | None) -> None:
        """The stretch of a video's frame, and the key frame before it."""
        self._writable().execute("INSERT OR IGNORE INTO stretches VALUES (?, ?)", (source, stretch))
        if key:
            self._writable().execute("INSERT OR IGNORE INTO key_frames VALUES (?, ?, ?, ?)", (source, *key))

    def set_problem(self, path: Path, message: str | None) -> None:
        self._writable().execute("DELETE FROM problems WHERE path = ?", (os.fsencode(path),))
        if message:
            self._writable().execute("INSERT INTO problems VALUES (?, ?)", (os.fsencode(path), os.fsencode(message)))

    def mark_dead(self, path: Path) -> None:
        self._writable().execute("UPDATE sources SET dead = 1 WHERE path = ?", (os.fsencode(path),))
        self.set_problem(path, None)

    def begin_source(self, path: Path, version: str, stride: int) -> Source:
        """A new entry for the file, in place of any earlier one."""
        self.mark_dead(path)
        cursor = self._writable().execute(
            "INSERT INTO sources (path, version, stride) VALUES (?, ?, ?)", (os.fsencode(path), version, stride)
        )
        self._catalogue.execute(
            "UPDATE OR IGNORE cached_frames SET source = ? WHERE source IN (SELECT id FROM sources WHERE path = ?)",
            (cursor.lastrowid, os.fsencode(path)),
        )
        return self.source(cursor.lastrowid or 0)

    def finish(self, source: int) -> None:
        self._writable().execute("UPDATE sources SET complete = 1 WHERE id = ?", (source,))

    def _writable(self) -> sqlite3.Connection:
        """The first change, by the one process that holds the lock, moves from the copy to the file."""
        if not self._writing:
            self._catalogue.close()
            self._catalogue, self._writing = _connect(self.folder), True
            self._catalogue.executescript(_SCHEMA)
        return self._catalogue

    def _sources(self, condition: str, *values: Any) -> list[Source]:
        columns = ", ".join(field.name for field in dataclasses.fields(Source))
        found = self._catalogue.execute(f"SELECT {columns} FROM sources WHERE {condition}", values)
        return [Source(number, Path(os.fsdecode(path)), *rest) for number, path, *rest in found]

    def _damaged(self, file: str) -> InputError:
        return InputError(
            f"{self.folder / file} is damaged or cut short. Restore it from a copy, or index into a new folder."
        )
