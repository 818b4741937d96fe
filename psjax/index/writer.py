"""Changing an index, for the one process that holds its lock.

The catalogue decides what the index holds. Observations are on the disk before it lists them, and are deleted after it
has let them go. So a kill leaves at most files that it does not list, which `sweep` removes.
"""

import contextlib
import dataclasses
import errno
import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from input_pipeline.common.errors import InputError
from input_pipeline.common.writing import replacing
from psjax.index.catalogue import SCHEMA, Camera, Catalogue, Source, connect, read_catalogue
from psjax.index.header import Header, write_header
from psjax.index.observations import Observations, file_of, stored_files, write_observations

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SOURCE_FIELDS = [field.name for field in dataclasses.fields(Source)]


def create_index(folder: Path, header: Header) -> None:
    """Makes an empty index."""
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob("catalogue.sqlite*"):
        leftover.unlink()
    with contextlib.closing(connect(folder)) as connection:
        connection.executescript(f"BEGIN; {SCHEMA} COMMIT;")
    write_header(folder, header)


@contextlib.contextmanager
def explaining_failed_writes(folder: Path) -> Iterator[None]:
    """Turns a full disk, which SQLite may also report as an I/O error, into a sentence."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if isinstance(error, OSError) and error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"Could not write {folder} ({getattr(error, 'strerror', error)}). What was indexed is intact: make sure "
            "that the disk has space and can be written, and run the same command again."
        ) from error


def unlisted_files(folder: Path, catalogue: Catalogue) -> list[Path]:
    """Observations that the catalogue has let go, or that were never whole."""
    listed = {number for number, source in catalogue.sources.items() if source.sightings}
    return [file for source, file in stored_files(folder) if source not in listed]


class IndexWriter:
    """Use it in a `with`; leaving that drops what is not committed.

    Attributes:
        catalogue: with every change so far. Change it only through the methods.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.catalogue = read_catalogue(folder)
        self._unsynced: list[Path] = []
        self._connection = connect(folder)
        self._connection.execute("PRAGMA secure_delete = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def commit(self) -> None:
        for path in self._unsynced:
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        self._unsynced.clear()
        self._connection.commit()

    def add_source(self, path: Path, camera: Path, version: str, stride: int, **fields: Any) -> Source:
        """Lists a file under a new id."""
        self.change_settings(last_source=self.catalogue.settings.last_source + 1)
        return self.put_source(Source(self.catalogue.settings.last_source, path, camera, version, stride, **fields))

    def put_source(self, source: Source, **changes: Any) -> Source:
        source = dataclasses.replace(source, **changes)
        self._replace("sources", *(getattr(source, name) for name in _SOURCE_FIELDS))
        self.catalogue.sources[source.id] = source
        return source

    def put_observations(self, source: Source, observations: Observations | None) -> Source:
        """Stores a source with all that has been seen in it so far, which is None for nobody."""
        if observations is None:
            return self.put_source(source)
        path = file_of(self.folder, source.id)
        if path.exists():
            with replacing(path) as file:
                write_observations(file, observations)
        else:  # nothing reads it before the next commit, and many small files reach the disk faster together
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                write_observations(file, observations)
            self._unsynced.append(path)
        return self.put_source(source, detections=len(observations.rows), sightings=len(observations.sightings))

    def remove_sources(self, sources: Iterable[Source]) -> None:
        """Commit and `sweep` afterwards."""
        for source in sources:
            self._connection.execute("DELETE FROM sources WHERE id = ?", (source.id,))
            del self.catalogue.sources[source.id]
            self.set_problem(source.path, None)

    def put_camera(self, path: Path, camera: Camera) -> None:
        self._connection.execute("DELETE FROM cameras WHERE path = ?", (os.fsencode(path),))
        self.catalogue.cameras.pop(path, None)
        if camera != Camera():
            zones = json.dumps(camera.zones)
            self._replace("cameras", path, camera.name, camera.offset, camera.rotation, zones, camera.statistics)
            self.catalogue.cameras[path] = camera

    def set_problem(self, path: Path, message: str | None) -> None:
        if message:
            self._replace("problems", path, os.fsencode(message))
            self.catalogue.problems[path] = message
        elif self.catalogue.problems.pop(path, None):
            self._connection.execute("DELETE FROM problems WHERE path = ?", (os.fsencode(path),))

    def change_settings(self, **changes: Any) -> None:
        self.catalogue.settings = dataclasses.replace(self.catalogue.settings, **changes)
        for name, value in changes.items():
            self._replace("settings", name, value)

    def take_over(self, catalogue: Catalogue) -> None:
        """Takes another catalogue's settings, cameras and problems in place of its own."""
        self.change_settings(**vars(catalogue.settings))
        for path in {*self.catalogue.cameras, *catalogue.cameras}:
            self.put_camera(path, catalogue.camera(path))
        for path in {*self.catalogue.problems, *catalogue.problems}:
            self.set_problem(path, catalogue.problems.get(path))

    def alert_readers(self) -> None:
        """Makes an open page read the index again before its next answer. Other changes may wait."""
        self._connection.execute(f"PRAGMA user_version = {secrets.randbits(31)}")

    def sweep(self) -> int:
        """Deletes the observations that the committed catalogue does not list, and returns their number."""
        files = unlisted_files(self.folder, self.catalogue)
        for file in files:
            file.unlink()
        for folder in {file.parent for file in files}:
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()
        return len(files)

    def shrink_catalogue(self) -> None:
        """Writes it anew if the disk has room. Deleted entries have been overwritten in any case."""
        with contextlib.suppress(sqlite3.OperationalError):
            self._connection.execute("VACUUM")

    def _replace(self, table: str, *values: Any) -> None:
        stored = [os.fsencode(value) if isinstance(value, Path) else value for value in values]
        self._connection.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", stored)
