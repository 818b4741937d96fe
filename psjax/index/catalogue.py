"""INDEX/catalogue.sqlite: everything that an index knows of its files and cameras, apart from their observations.

It is read whole into plain objects, so a reader holds no connection, and threads can share it.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.media import footage_files
from psjax.index.header import damaged

SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE cameras (path BLOB PRIMARY KEY, name TEXT, offset REAL, rotation INTEGER, zones TEXT, statistics BLOB);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, path BLOB, camera BLOB, version TEXT, stride INTEGER, rotation INTEGER, given_boxes TEXT,
    stored_pixels INTEGER, digest BLOB, start REAL, origin TEXT, is_begun INTEGER, complete INTEGER,
    next_frame INTEGER, length REAL, interval REAL, detections INTEGER, sightings INTEGER);
CREATE TABLE problems (path BLOB PRIMARY KEY, message BLOB);
"""

# What `stride` holds for an image. A one-step model reads every image as a scene, and stores AS_CROP.
AS_SCENE, AS_CROP = 0, 1


@dataclasses.dataclass(frozen=True, slots=True)
class Source:
    """A file of footage: how it is read, when it starts, and how far indexing has come."""

    id: int  # never given to another file
    path: Path
    camera: Path
    version: str  # size and modification time
    stride: int  # of a video, 0 if sampled by time; of an image, AS_SCENE or AS_CROP
    rotation: int = 0  # degrees clockwise by which its frames were turned. Boxes refer to the turned frames
    given_boxes: str = ""  # the digest of the file that its boxes came from, if not from the detector
    stored_pixels: bool = False  # psjax 0.2 and earlier read video through OpenCV, and boxes are in its pixels
    digest: bytes | None = None  # of its content, by which it is known again
    start: float | None = None  # seconds since the epoch, without the camera's offset
    origin: str | None = None  # of `start`: "path", "container" or "exif"; empty for none; None if not yet sought
    is_begun: bool = False  # whether any frame of it is indexed
    complete: bool = False
    next_frame: int = 0  # after the last indexed frame of a video; 0 for an image
    length: float = 0.0  # the time of a video's last indexed frame
    interval: float = 0.0  # the seconds between its last two indexed frames
    detections: int = 0
    sightings: int = 0

    @property
    def is_video(self) -> bool:
        """Whether it is a video of which any frame is indexed."""
        return self.next_frame > 0

    @property
    def is_crop(self) -> bool:
        """Whether a model that embeds crops takes it for one."""
        return self.stride == AS_CROP and not self.is_video and not footage_files.is_video(self.path)

    @property
    def is_at_hand(self) -> bool:
        """Whether the file is still there as it was indexed."""
        try:
            return file_version(self.path) == self.version
        except OSError:
            return False


@dataclasses.dataclass(frozen=True)
class Camera:
    """What a user has said of a camera."""

    name: str = ""  # in place of the end of its path
    offset: float = 0.0  # seconds that are added to its clock
    rotation: int = 0  # degrees clockwise
    zones: tuple[tuple[float, ...], ...] = ()  # boxes. A sighting that stays within one is left out
    statistics: bytes | None = None  # only from an index of format 1 or 2; see older/statistics.py


_PLAIN_CAMERA = Camera()


@dataclasses.dataclass
class Settings:
    last_source: int = 0  # the highest id that was ever given
    time_zone: str | None = None  # None for that of the machine
    pattern: str | None = None  # the last that `psjax index` was given
    forgotten_until: float | None = None  # the latest start that `forget --before` has removed
    pooled_statistics: bytes | None = None  # only from an index of format 1 or 2


@dataclasses.dataclass
class Catalogue:
    sources: dict[int, Source] = dataclasses.field(default_factory=dict)  # by id, in order
    cameras: dict[Path, Camera] = dataclasses.field(default_factory=dict)  # only those of which anything is known
    problems: dict[Path, str] = dataclasses.field(default_factory=dict)  # a message for what was not wholly read
    settings: Settings = dataclasses.field(default_factory=Settings)

    def camera(self, path: Path) -> Camera:
        return self.cameras.get(path, _PLAIN_CAMERA)

    def sources_by_path(self) -> dict[Path, Source]:
        return {source.path: source for source in self.sources.values()}

    def sources_by_camera(self) -> dict[Path, list[Source]]:
        result = defaultdict(list)
        for source in self.sources.values():
            result[source.camera].append(source)
        return dict(result)

    def cameras_of_files(self) -> dict[Path, Path]:
        return {source.path: source.camera for source in self.sources.values()}

    def start_of(self, source: Source) -> float | None:
        """When a file starts, with its camera's offset."""
        return None if source.start is None else source.start + self.camera(source.camera).offset


def file_version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def connect(folder: Path) -> sqlite3.Connection:
    return sqlite3.connect(folder / "catalogue.sqlite", timeout=60)


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection that sees one state of the catalogue."""
    file = folder / "catalogue.sqlite"
    if not file.is_file():
        raise damaged(file)
    try:
        with contextlib.closing(connect(folder)) as connection:
            connection.execute("BEGIN")
            yield connection
    except sqlite3.DatabaseError as error:
        raise damaged(file) from error


def read_catalogue(folder: Path) -> Catalogue:
    with reading(folder) as connection:
        settings, cameras, sources, problems = (
            connection.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()
            for table in ("settings", "cameras", "sources", "problems")
        )
    camera_path = functools.cache(as_path)
    return Catalogue(
        {id_: Source(id_, as_path(path), camera_path(camera), *rest) for id_, path, camera, *rest in sources},
        {
            as_path(path): Camera(name, offset, rotation, tuple(map(tuple, json.loads(zones))), statistics)
            for path, name, offset, rotation, zones, statistics in cameras
        },
        {as_path(path): os.fsdecode(message) for path, message in problems},
        Settings(**dict(settings)),
    )


def holds_source(folder: Path, source: int) -> bool:
    """Whether the catalogue lists it now."""
    with reading(folder) as connection:
        return bool(connection.execute("SELECT 1 FROM sources WHERE id = ?", (source,)).fetchone())


def change_marks(folder: Path) -> tuple[bytes, bytes]:
    """Two numbers in SQLite's file header: one is new after any change, and one after those to heed at once."""
    start = b""
    with contextlib.suppress(OSError), (folder / "catalogue.sqlite").open("rb") as file:
        start = file.read(100)
    return start[24:28], start[60:64]


def as_path(stored: bytes) -> Path:
    return Path(os.fsdecode(stored))
