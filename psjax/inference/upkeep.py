"""Changing an index without indexing: following moved footage, forgetting footage, and storing the newest format."""

import contextlib
import dataclasses
import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.batches.stored import LABELS_FILE
from input_pipeline.cache import cache_folder
from input_pipeline.errors import InputError
from input_pipeline.media.footage_files import find_files, find_footage, is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from input_pipeline.parallel import progress
from input_pipeline.records import UNLABELLED
from psjax.inference.index_catalogue import Source
from psjax.inference.index_header import require_header, stamp_as_current
from psjax.inference.index_store import IndexStore, PathLike, explaining_failed_writes
from psjax.inference.moving import follow_moves, store_missing_digests
from psjax.inference.sightings import store_missing_tracks
from psjax.models.detection_cache import frame_key, remove_entries
from psjax.runs.writing import locked


@dataclasses.dataclass(frozen=True)
class Forgotten:
    files: list[str]
    detections: int
    cached_frames: int
    prepared_sets: int
    unchecked: list[str]  # files that are gone, so that only the cache entries which the index lists could be found


def upgrade(index: PathLike) -> None:
    """Stores what an index of format 1 lacks: its tracks, which need no footage, and the digests of files at hand."""
    with _changing(index):
        pass


def relocate(index: PathLike, places: Sequence[PathLike]) -> tuple[int, list[str]]:
    """Finds indexed files again among images, videos and folders. Returns how many moved, and those still missing."""
    _, cameras = find_files([Path(place).expanduser() for place in places])
    with _changing(index) as store:
        moved = follow_moves(store, cameras, by_name=True)
        return moved, [str(source.path) for source in store.sources() if not source.is_at_hand]


def forget(index: PathLike, sources: Sequence[PathLike]) -> Forgotten:
    """Removes files, or all under folders, from the index and from the cache. The footage itself is not touched."""
    roots = [Path(source).expanduser().resolve() for source in sources]
    with _changing(index) as store:
        held, size = store.sources() + store.dead_sources(), store.size
        listed = {source.path for source in held} | store.problems().keys()
        within = {root: _under(root, listed) for root in roots}
        for root in (root for root, found in within.items() if not found):
            store.erase([])  # an interrupted `forget` may have come this far
            raise InputError(f"{root} is not in the index, and nothing was forgotten. `psjax inspect` lists what is.")
        paths = set().union(*within.values())
        gone = [source for source in held if source.path in paths]
        frames = remove_entries(itertools.chain.from_iterable(_frame_keys(store, source) for source in gone))
        sets = _remove_unlabelled_sets(crops_too=any(not source.next_frame for source in gone))
        _renew_views(store, paths)
        store.erase(paths)
        unchecked = sorted({str(source.path) for source in gone if not source.path.is_file()})
        return Forgotten(sorted(map(str, paths)), size - store.size, frames, sets, unchecked)


@contextlib.contextmanager
def _changing(index: PathLike) -> Iterator[IndexStore]:
    require_header(folder := Path(index).expanduser())
    with explaining_failed_writes(folder), locked(folder), IndexStore(folder) as store:
        yield store
        stamp_as_current(folder)
        store_missing_tracks(store)
        store_missing_digests(store)
        store.commit()


def _under(root: Path, listed: set[Path]) -> set[Path]:
    """An index has a linked file by its real path."""
    linked = {file.resolve() for file in find_footage(root).files}
    return {path for path in listed if path.is_relative_to(root) or path in linked}


def _frame_keys(store: IndexStore, source: Source) -> Iterator[str]:
    """Those that were indexed and, as adapting or `detect` may have taken others, every frame that the file has now."""
    yield from store.cached_frames(source.id)
    with contextlib.suppress(InputError):
        if is_video(source.path):
            video = Video(source.path)
            frames = progress(video.sampled(1), "Clearing the cache", video.frame_count, unit="frame")
            yield from (frame_key(frame.image) for frame in frames)
        else:
            yield frame_key(read_image(source.path))


def _remove_unlabelled_sets(crops_too: bool) -> int:
    """Adapting prepares copies of its target, which do not say where they came from. They are made again on demand."""
    root, count = cache_folder("datasets"), 0
    for folder in [*root.glob("scenes-*"), *(root.glob("crops-*") if crops_too else ())]:
        for file in list(folder.glob(f"*/*/{LABELS_FILE}")):
            with file.open() as lines:
                labelled = any(
                    label.get("boxes") or label.get("identity", UNLABELLED) != UNLABELLED
                    for label in map(json.loads, lines)
                )
            if not labelled:
                shutil.rmtree(folder)
                count += 1
    return count


def _renew_views(store: IndexStore, forgotten: set[Path]) -> None:
    measured = store.camera_records()
    for camera, own in store.sources_by_camera().items():
        rest = [source for source in own if source.path not in forgotten]
        if camera in measured and 0 < len(rest) < len(own):
            from psjax.inference.index_cameras import renew_view

            renew_view(store, camera, rest)
