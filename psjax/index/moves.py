"""Knowing an indexed file again by its content: at another place, or with another modification time."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from input_pipeline.common.parallel import progress
from psjax.index.catalogue import Camera, Source, file_digest, file_version
from psjax.index.writer import IndexWriter


def store_missing_digests(writer: IndexWriter) -> None:
    """An index of format 1 has none."""
    without = [source for source in writer.catalogue.sources.values() if source.is_begun and not source.digest]
    for source in progress(without, "Noting files", unit="file"):
        if digest := digest_as_indexed(source):
            writer.put_source(source, digest=digest)


def digest_as_indexed(source: Source) -> bytes | None:
    """The stored digest, or else the file's, if that has not changed and is not still growing."""
    if source.digest or not source.is_at_hand:
        return source.digest
    with contextlib.suppress(OSError):
        digest = file_digest(source.path)
        if source.is_at_hand:
            return digest
    return None


def file_versions(files: Iterable[Path]) -> dict[Path, str]:
    """Of those that can be reached. Any other is named when its turn to be indexed comes."""
    versions = {}
    for file in files:
        with contextlib.suppress(OSError):
            versions[file] = file_version(file)
    return versions


def follow_moves(
    writer: IndexWriter, cameras: Mapping[Path, Path], versions: Mapping[Path, str], by_name: bool = False
) -> int:
    """Points the index at those of the files that it holds under another path or time. Returns how many have moved.

    A copy takes its original's place too, unless both are among the files, or it lies in a camera that the index has.
    Only a file that is not as the index knows it, and has the size of one that is not among the files, is read.

    Args:
        cameras, versions: of each file.
        by_name: whether name and size are enough for a file that has no digest. Otherwise size and time must agree.
    """
    versions = {file: version for file, version in versions.items() if file in cameras}
    candidates_by_size = defaultdict(list)
    for source in writer.catalogue.sources.values():
        if versions.get(source.path) == source.version:
            del versions[source.path]
        elif source.is_begun:
            candidates_by_size[_size_in(source.version)].append(source)

    known = writer.catalogue.sources_by_path()
    known_cameras = {source.camera for source in known.values()}
    found: dict[Path, Source] = {}
    for file in sorted(versions, key=lambda file: file not in known):  # a touched file comes before any copy of it
        candidates = candidates_by_size.get(_size_in(versions[file]))
        same = None
        with contextlib.suppress(OSError):
            same = _same_file(file, versions[file], candidates, by_name) if candidates else None
        if candidates and same and not (same.is_at_hand and cameras[file] in known_cameras):
            candidates.remove(same)
            found[file] = same

    moved = {file: source for file, source in found.items() if source.path != file}
    problems = {file: writer.catalogue.problems.get(source.path, "") for file, source in moved.items()}
    found_ids = {source.id for source in found.values()}
    writer.remove_sources([known[file] for file in moved if file in known and known[file].id not in found_ids])
    for source in moved.values():
        writer.set_problem(source.path, None)
    for file, source in found.items():
        writer.put_source(source, path=file, version=versions[file])
    for file, source in moved.items():
        writer.set_problem(file, problems[file].replace(os.fspath(source.path), os.fspath(file)))
        writer.put_source(writer.catalogue.sources[source.id], origin=None)  # its new path may tell its start
    _move_cameras(writer, {source.id: cameras[file] for file, source in moved.items()})
    return len(moved)


def _move_cameras(writer: IndexWriter, new_camera_of: Mapping[int, Path]) -> None:
    """A camera follows its files if all that are left went to one place, which is no other camera."""
    old = writer.catalogue.sources_by_camera() if new_camera_of else {}
    taken = set(old)
    for camera, sources in old.items():
        places = {new_camera_of[source.id] for source in sources if source.id in new_camera_of}
        if len(places) != 1 or places & taken:
            continue
        if any(source.id not in new_camera_of and source.is_at_hand for source in sources):
            continue
        place = places.pop()
        taken.add(place)
        writer.put_camera(place, writer.catalogue.camera(camera))
        writer.put_camera(camera, Camera())
        for source in sources:
            writer.put_source(source, camera=place)


def _size_in(version: str) -> str:
    return version.partition(" ")[0]


def _same_file(file: Path, version: str, candidates: list[Source], by_name: bool) -> Source | None:
    """The candidate that is this file. One of format 1 whose file is gone has no digest, and must have no double."""
    digest = file_digest(file)
    same, unknown = [], []
    for source in candidates:
        known = digest_as_indexed(source)
        if known == digest:
            same.append(source)
        elif not known:
            unknown.append(source)
    if same:
        return min(same, key=lambda source: (source.path != file, source.is_at_hand, source.path.name != file.name))
    of_same_time = [source for source in unknown if source.version == version]
    if len(of_same_time) == 1:
        return of_same_time[0]
    if not of_same_time and not by_name:
        return None
    namesakes = [source for source in of_same_time or unknown if source.path.name == file.name]
    return namesakes[0] if len(namesakes) == 1 else None
