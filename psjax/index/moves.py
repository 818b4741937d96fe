"""Knowing an indexed file again at another place."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.common.parallel import progress
from psjax.index.catalogue import Source, file_version
from psjax.index.store import IndexStore


def store_missing_digests(store: IndexStore) -> None:
    for source in progress(store.sources_without_digest(), "Noting files", unit="file"):
        with contextlib.suppress(OSError):
            if not source.is_at_hand:
                continue
            digest = _digest(source.path)
            if source.is_at_hand:  # else it is still growing
                store.set_digest(source.id, digest)


def follow_moves(store: IndexStore, cameras: Mapping[Path, Path], by_name: bool = False) -> int:
    """Points the index at those of the files that it holds under another path, and returns how many there are.

    A copy takes its original's place too, unless both are among the files.

    Args:
        cameras: each file's camera.
        by_name: whether name and size are enough for a file that has no digest. Otherwise size and time must agree.
    """
    sources = store.sources()
    known = {source.path for source in sources}
    candidates_by_size = defaultdict(list)
    for source in sources:
        stays = source.path in cameras and source.is_at_hand
        if source.is_begun and not stays:
            candidates_by_size[_size_in(source.version)].append(source)
    if not candidates_by_size:
        return 0
    old_cameras = store.sources_by_camera()
    new_camera_of = {}
    for file, camera in cameras.items():
        if file in known:
            continue
        with contextlib.suppress(OSError):  # it is named when its turn to be indexed comes
            version = file_version(file)
            candidates = candidates_by_size[_size_in(version)]
            if candidates and (moved := _same_file(store, file, version, candidates, by_name)):
                candidates.remove(moved)
                store.move_source(moved, file, version)
                new_camera_of[moved.id] = camera
    _move_cameras(store, old_cameras, new_camera_of)
    return len(new_camera_of)


def _move_cameras(store: IndexStore, old: Mapping[Path, list[Source]], new_camera_of: Mapping[int, Path]) -> None:
    """A camera follows its files if all that are left went to one place, which is no other camera."""
    taken = set(old)
    for camera, sources in old.items():
        places = {new_camera_of[source.id] for source in sources if source.id in new_camera_of}
        if len(places) != 1 or places & taken:
            continue
        some_stayed = any(source.id not in new_camera_of and source.is_at_hand for source in sources)
        if not some_stayed:
            taken |= places
            store.move_camera(camera, places.pop())


def _size_in(version: str) -> str:
    return version.split()[0]


def _same_file(store: IndexStore, file: Path, version: str, candidates: list[Source], by_name: bool) -> Source | None:
    """The candidate that is this file. One of format 1 whose file is gone has no digest, and must have no double."""
    digest = _digest(file)
    same, unknown = [], []
    for source in candidates:
        known = store.digest(source.id) or (source.is_at_hand and _digest(source.path))
        if known == digest:
            same.append(source)
        elif not known:
            unknown.append(source)
    if same:
        return min(same, key=lambda source: (source.is_at_hand, source.path.name != file.name))
    of_same_time = [source for source in unknown if source.version == version]
    if len(of_same_time) == 1:
        return of_same_time[0]
    if not of_same_time and not by_name:
        return None
    namesakes = [source for source in of_same_time or unknown if source.path.name == file.name]
    return namesakes[0] if len(namesakes) == 1 else None


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
