"""Removing files from an index, with what the cache holds of them. No footage is read."""

import dataclasses
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.batches.stored import LABELS_FILE
from input_pipeline.common.cache import cache_folder, origins_of
from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import find_footage
from input_pipeline.records import UNLABELLED
from psjax.index.catalogue import Camera, Source
from psjax.index.folder import discard_draft
from psjax.index.observations import file_of, read_cached_frames
from psjax.index.writer import IndexWriter
from psjax.models.detectors.cache import remove_entries


@dataclasses.dataclass(frozen=True)
class Forgotten:
    files: list[str]
    detections: int
    cached_frames: int
    prepared_sets: int
    without_clock: int = 0  # files that were kept, as their time is not known
    across_the_time: int = 0  # files that were kept, as they start before the time and end after it


def forget_files(writer: IndexWriter, roots: Sequence[Path], before: float | None, missing: bool) -> Forgotten:
    """Removes the files that are under any of the roots, end before a time, and are gone. Each test is optional."""
    catalogue = writer.catalogue
    had_leftovers = writer.sweep() > 0  # of a `forget` that was stopped, whose roots are no longer listed
    paths = {source.path for source in catalogue.sources.values()}.union(catalogue.problems)
    if roots:
        paths = _listed_under(roots, paths, must_be_listed=not had_leftovers and before is None and not missing)
    if missing:
        paths = _gone(paths, may_be_all=bool(roots))
    sources = [source for source in catalogue.sources.values() if source.path in paths]
    if before is None:
        return _forget(writer, sources, paths)

    starts = {source: start for source in sources if (start := catalogue.start_of(source)) is not None}
    ended = [source for source, start in starts.items() if start + source.length < before]
    if ended and not roots and not missing:
        latest = max(catalogue.settings.forgotten_until or 0, *(starts[source] for source in ended))
        writer.change_settings(forgotten_until=latest)
    return dataclasses.replace(
        _forget(writer, ended, {source.path for source in ended}),
        without_clock=len(sources) - len(starts),
        across_the_time=sum(start < before for start in starts.values()) - len(ended),
    )


def _forget(writer: IndexWriter, sources: Sequence[Source], paths: set[Path]) -> Forgotten:
    """The cache comes first, as only the index knows what to remove there."""
    if not paths:
        return Forgotten([], 0, 0, 0)
    cached_frames = remove_entries(_frame_keys(writer.folder, sources))
    prepared_sets = _remove_prepared_sets(paths, has_stills=not all(source.is_video for source in sources))
    discard_draft(writer.folder)
    writer.remove_sources(sources)
    for path in paths:
        writer.set_problem(path, None)
    _forget_empty_cameras(writer, paths)
    writer.alert_readers()
    writer.commit()
    writer.sweep()
    writer.shrink_catalogue()
    detections = sum(source.detections for source in sources)
    return Forgotten(sorted(map(str, paths)), detections, cached_frames, prepared_sets)


def _forget_empty_cameras(writer: IndexWriter, paths: set[Path]) -> None:
    """A camera without files keeps what the user has said of it, for its next ones, unless it was one file itself."""
    in_use = {source.camera for source in writer.catalogue.sources.values()}
    for path, camera in list(writer.catalogue.cameras.items()):
        if path not in in_use:
            writer.put_camera(path, Camera() if path in paths else dataclasses.replace(camera, statistics=None))


def _listed_under(roots: Sequence[Path], listed: set[Path], must_be_listed: bool) -> set[Path]:
    paths: set[Path] = set()
    for root in roots:
        linked = {file.resolve() for file in find_footage(root).files}  # an index has a linked file by its real path
        found = {path for path in listed if path.parts[: len(root.parts)] == root.parts or path in linked}
        if must_be_listed and not found:
            raise InputError(f"{root} is not in the index, and nothing was forgotten. `psjax inspect` lists what is.")
        paths |= found
    return paths


def _gone(paths: set[Path], may_be_all: bool) -> set[Path]:
    gone = set(filter(_is_gone, paths))
    if gone and gone == paths and not may_be_all:
        raise InputError(
            f"None of the index's files is there, such as {min(gone)}, so nothing was forgotten. Mount their disk, or "
            "see `psjax relocate`. To forget them all the same, name their folder."
        )
    return gone


def _is_gone(path: Path) -> bool:
    """False for one that only cannot be reached."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _frame_keys(index: Path, sources: Sequence[Source]) -> Iterator[str]:
    for source in sources:
        yield from read_cached_frames(file_of(index, source.id))


def _remove_prepared_sets(files: set[Path], has_stills: bool) -> int:
    """Adapting prepares copies of its target. A set that does not say which files it has may have these."""
    removed = 0
    for folder in [*cache_folder("datasets").glob("scenes-*"), *cache_folder("datasets").glob("crops-*")]:
        origins = origins_of(folder)
        if origins is None:
            may_hold_them = has_stills or folder.name.startswith("scenes-")
        else:
            may_hold_them = not origins.isdisjoint(files)
        if may_hold_them and not all(map(_has_labels, folder.glob(f"*/*/{LABELS_FILE}"))):
            shutil.rmtree(folder)
            removed += 1
    return removed


def _has_labels(file: Path) -> bool:
    with file.open() as lines:
        labels = map(json.loads, lines)
        return any(label.get("boxes") or label.get("identity", UNLABELLED) != UNLABELLED for label in labels)
