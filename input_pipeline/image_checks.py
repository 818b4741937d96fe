"""Checking that a set's images decode, once: the cache remembers each file that did, until the file changes."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL

from input_pipeline.common.cache import cache_folder, read_entry, write_entry
from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import ordered_map, progress
from input_pipeline.media.images import read_image
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.records import Crop, Scene

_VERSION = 1  # raise it when a file that decoded may no longer, or to another size
_NAMED = 5  # faults in a message
_STATUS, _SIZE = slice(0, 3), slice(3, 5)  # a row's columns


def decoded_sizes(items: Sequence[Scene] | Sequence[Crop]) -> np.ndarray:
    """Each image's height and width, [N, 2]. Missing and unreadable images are an error that counts them all."""
    rows = np.zeros((len(items), 5), np.int64)
    rows[:, _STATUS] = _statuses([item.path for item in items])
    places = [(str(item.path.absolute()), item.place_in_file) for item in items]
    file = cache_folder("checked") / hashlib.sha256(ascii((_VERSION, PIL.__version__, places)).encode()).hexdigest()
    if content := read_entry(file):
        known = np.frombuffer(content, np.int64).reshape(rows.shape)
        unchanged = (known[:, _STATUS] == rows[:, _STATUS]).all(1)
        rows[unchanged] = known[unchanged]
    if not (unchecked := np.flatnonzero(~rows[:, _SIZE].all(1)).tolist()):
        return rows[:, _SIZE]
    faults = []
    try:
        for row, result in progress(_decode({row: items[row] for row in unchecked}), "Checking images", len(unchecked)):
            if isinstance(result, InputError):
                faults.append(str(result))
            else:
                rows[row, _SIZE] = result
    finally:
        write_entry(file, rows.tobytes())
    if faults:
        raise InputError("\n  ".join([f"{len(faults):,} of {len(items):,} images cannot be read:", *faults[:_NAMED]]))
    return rows[:, _SIZE]


def _statuses(paths: list[Path]) -> np.ndarray:
    """Each file's size and times, [N, 3]. The time of change is one that no program can set back."""
    statuses = {path: path.stat() for path in dict.fromkeys(paths) if path.is_file()}
    if missing := [path for path in paths if path not in statuses]:
        extent = f"{len(missing):,} of the {len(paths):,} images do not exist"
        raise InputError(
            f"{missing[0]}: no such image; {extent if statuses else f'none of the {len(paths):,} images exists'}. "
            "Put the images where the labels name them, or correct the names."
        )
    return np.array([(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(statuses.__getitem__, paths)]).reshape(
        -1, 3
    )


def _decode(items: dict[int, Any]) -> Iterator[tuple[int, tuple[int, ...] | InputError]]:
    """Each row with its image's size or fault. A fault in a video or an archive ends the check."""

    def size_or_fault(row: int) -> tuple[int, tuple[int, ...] | InputError]:
        try:
            return row, read_image(items[row].path).shape[:2]
        except InputError as error:
            return row, error

    packed: dict[int, Any] = {row: item for row, item in items.items() if item.place_in_file is not None}
    yield from ordered_map(size_or_fault, (row for row in items if row not in packed))
    records = list(packed.values())
    images = scene_images(records) if records and isinstance(records[0], Scene) else crop_images(records)
    yield from zip(packed, (image.shape[:2] for image in images), strict=True)
