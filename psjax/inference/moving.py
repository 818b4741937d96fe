"""Knowing an indexed file again at another place."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.parallel import progress
from psjax.inference.index_catalogue import Source, file_version
from psjax.inference.index_store import IndexStore


def store_missing_digests(store: IndexStore) -> None:
    for source in progress(store.sources_without_digest(), "Noting files", unit="file"):
        with contextlib.suppress(OSError):
            if source.is_at_hand and (digest := _digest(source.path)) and source.is_at_hand:  # it may still be growing
                store.set_digest(source.id, digest)


def follow_moves(store: IndexStore, cameras: Mapping[Path, Path], by_name: bool = False) -> int:
    """Points the index at those of the files that it holds under another path, and returns how many there are.

    A copy takes its original's place too, unless both are among the files.

    Args:
        cameras: each file's camera.
        by_name: whether name and size are enough for a file that has no digest. Otherwise size and time must agree.
    """
    sources = store.sources()
    by_size, known = defaultdict(list), {source.path for source in sources}
    for source in sources:
        if source.first_row is not None and not (source.path in cameras and source.is_at_hand):
            by_size[source.version.split()[0]].append(source)
    old_cameras, moves = store.sources_by_camera(), {}
    for file in (file for file in cameras if file not in known) if by_size else ():
        with contextlib.suppress(OSError):  # it is named when its turn to be indexed comes
            version = file_version(file)
            rivals = by_size[version.split()[0]]
            if rivals and (moved := _same_file(store, file, version, rivals, by_name)):
                rivals.remove(moved)
                store.move_source(moved, file, version)
                moves[moved.id] = cameras[file]
    taken = set(old_cameras)
    for camera, own in old_cameras.items():
        places = {moves[source.id] for source in own if source.id in moves}
        stayed = any(source.id not in moves and source.is_at_hand for source in own) if places else True
        if len(places) == 1 and not stayed and not places & taken:
            taken |= places
            store.move_camera(camera, places.pop())
    return len(moves)


def _same_file(store: IndexStore, file: Path, version: str, rivals: list[Source], by_name: bool) -> Source | None:
    """Of the sources of the file's size. One of format 1 whose file is gone has no digest, and must have no double."""
    digest, unknown, same = _digest(file), [], []
    for source in rivals:
        known = store.digest(source.id) or (source.is_at_hand and _digest(source.path))
        if known == digest:
            same.append(source)
        elif not known:
            unknown.append(source)
    if same:
        return min(same, key=lambda source: (source.is_at_hand, source.path.name != file.name))
    timed = [source for source in unknown if source.version == version]
    named = [source for source in timed or (unknown if by_name else []) if source.path.name == file.name]
    return next((found[0] for found in (timed, named) if len(found) == 1), None)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
