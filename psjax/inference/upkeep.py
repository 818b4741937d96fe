"""Changing an index without adding to it: its files' places, what it keeps, its cameras, its format and its model."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import find_files
from input_pipeline.media.times import read_time, zone_name
from psjax.index.catalogue import Camera
from psjax.index.folder import changing, claimed, writer_of
from psjax.index.forgetting import Forgotten, forget_files
from psjax.index.header import PathLike, require_header
from psjax.index.moves import file_versions, follow_moves, store_missing_digests
from psjax.index.reader import camera_number, names_of_cameras
from psjax.index.starts import set_clock, store_missing_starts

_LARGEST_OFFSET = 100 * 366 * 24 * 3600  # seconds


def upgrade(index: PathLike, model: PathLike | None = None, time_zone: str | None = None) -> None:
    """Stores an index in the newest format, with its files' clocks. Every id stays.

    Args:
        model: a run to move to. That needs the footage, and nothing else does.
        time_zone: of the times in paths, in place of the one that the index has.
    """
    folder = Path(index).expanduser()
    if time_zone:
        zone_name(time_zone)
    with changing(folder) as writer:
        set_clock(writer, time_zone)
        store_missing_starts(writer)
        store_missing_digests(writer)
    if model is not None:
        from psjax.index.adding.new_model import move_to_model  # which imports JAX

        with claimed(folder), writer_of(folder) as writer:
            move_to_model(writer, os.fspath(model))


def relocate(index: PathLike, places: Sequence[PathLike]) -> tuple[int, list[str]]:
    """Finds indexed files again among images, videos and folders. Returns how many moved, and those still missing."""
    roots = [Path(place).expanduser() for place in places]
    with changing(Path(index).expanduser()) as writer:
        catalogue = writer.catalogue
        _, cameras = find_files(roots, catalogue.settings.pattern, catalogue.cameras_of_files())
        moved = follow_moves(writer, cameras, file_versions(cameras), by_name=True)
        store_missing_starts(writer)
        store_missing_digests(writer)
        return moved, [str(source.path) for source in catalogue.sources.values() if not source.is_at_hand]


def forget(
    index: PathLike, sources: Sequence[PathLike] = (), *, before: str | None = None, missing: bool = False
) -> Forgotten:
    """Removes files from the index and from the cache. The footage itself is neither read nor touched.

    Args:
        sources: only these files, and those under these folders.
        before: only files that end before this date, or date and time.
        missing: only files that no longer exist.
    """
    if not sources and before is None and not missing:
        raise InputError("Say what to forget: name a file or a folder, or give --before DATE or --missing.")
    folder = Path(index).expanduser()
    require_header(folder)
    roots = [Path(source).expanduser().resolve() for source in sources]
    with changing(folder) as writer:
        store_missing_starts(writer)
        seconds = None
        if before is not None:
            seconds = read_time(before, zone_name(writer.catalogue.settings.time_zone)).clock
            if seconds is None:
                raise InputError(f"--before needs a date, as in 2024-03-01 or '2024-03-01 18:00', not {before}.")
        return forget_files(writer, roots, seconds, missing)


def set_camera(
    index: PathLike,
    camera: PathLike,
    *,
    name: str | None = None,
    offset: float | None = None,
    rotation: int | None = None,
    zones: Sequence[Sequence[float]] | None = None,
) -> Camera:
    """Stores what is given of a camera, and returns all its settings.

    Args:
        name: in place of the end of its path; "" for that again.
        offset: seconds that are added to its clock.
        rotation: degrees clockwise. The next `build_index` reads its files again.
        zones: boxes, in place of any earlier ones. Whoever stays within one is left out of every result.
    """
    if offset is not None and not abs(offset) < _LARGEST_OFFSET:
        raise InputError(f"An offset is a number of seconds within a hundred years, not {offset}.")
    if rotation is not None and rotation % 90:
        raise InputError(f"A rotation is 0, 90, 180 or 270 degrees, not {rotation}.")
    for zone in zones or ():
        if len(zone) != 4 or not all(map(math.isfinite, zone)) or zone[0] >= zone[2] or zone[1] >= zone[3]:
            raise InputError(f"A zone is X1,Y1,X2,Y2 with X1 < X2 and Y1 < Y2, not {','.join(map(str, zone))}.")
    with changing(Path(index).expanduser()) as writer:
        names = names_of_cameras(writer.catalogue)
        path = list(names)[camera_number(camera, list(names), list(names.values()))]
        if name and not name.isprintable():
            raise InputError(f"A camera's name must be printable text, not {name!r}.")
        if any(name == taken for other, taken in names.items() if other != path):
            raise InputError(f"Another camera is named {name}. Choose another name.")
        settings = writer.catalogue.camera(path)
        settings = dataclasses.replace(
            settings,
            name=settings.name if name is None else name,
            offset=settings.offset if offset is None else float(offset),
            rotation=settings.rotation if rotation is None else rotation % 360,
            zones=settings.zones if zones is None else tuple(tuple(map(float, zone)) for zone in zones),
        )
        writer.put_camera(path, settings)
        store_missing_starts(writer)
        writer.alert_readers()
    return settings
