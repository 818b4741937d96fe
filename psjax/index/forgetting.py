"""Removing files from an index, with all that the cache holds of them."""

import contextlib
import dataclasses
import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.batches.stored import LABELS_FILE
from input_pipeline.common.cache import cache_folder
from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.media.footage_files import find_footage, is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from input_pipeline.records import UNLABELLED
from psjax.index.catalogue import Source
from psjax.index.store import IndexStore
from psjax.models.detectors.cache import frame_key, remove_entries


@dataclasses.dataclass(frozen=True)
class Forgotten:
    files: list[str]
    detections: int
    cached_frames: int
    prepared_sets: int
    unchecked: list[str]  # files that are gone, so that only the cache entries which the index lists could be found


def forget_under(store: IndexStore, roots: Sequence[Path]) -> Forgotten:
    """Removes these files, and all files under these folders."""
    held = store.sources() + store.dead_sources()
    paths = _listed_under(store, roots, {source.path for source in held}.union(store.problems()))
    sources = [source for source in held if source.path in paths]
    keys = itertools.chain.from_iterable(_frame_keys(store, source) for source in sources)
    cached_frames = remove_entries(keys)
    prepared_sets = _remove_unlabelled_sets(crops_too=not all(source.is_video for source in sources))
    _renew_views(store, paths)
    size_before = store.size
    store.erase(paths)
    unchecked = sorted({str(source.path) for source in sources if not source.path.is_file()})
    return Forgotten(sorted(map(str, paths)), size_before - store.size, cached_frames, prepared_sets, unchecked)


def _listed_under(store: IndexStore, roots: Sequence[Path], listed: set[Path]) -> set[Path]:
    """The listed paths under the roots. A root with none is an error."""
    paths: set[Path] = set()
    for root in roots:
        linked = {file.resolve() for file in find_footage(root).files}  # an index has a linked file by its real path
        found = {path for path in listed if path.is_relative_to(root) or path in linked}
        if not found:
            store.erase([])  # an interrupted `forget` may have come this far
            raise InputError(f"{root} is not in the index, and nothing was forgotten. `psjax inspect` lists what is.")
        paths |= found
    return paths


def _frame_keys(store: IndexStore, source: Source) -> Iterator[str]:
    """The cache's keys of the indexed frames, and of all that the file has now: `detect` may have taken those."""
    yield from store.cached_frames(source.id)
    with contextlib.suppress(InputError):
        if is_video(source.path):
            video = Video(source.path)
            for frame in progress(video.sampled(1), "Clearing the cache", video.frame_count, unit="frame"):
                yield frame_key(frame.image)
        else:
            yield frame_key(read_image(source.path))


def _remove_unlabelled_sets(crops_too: bool) -> int:
    """Adapting prepares copies of its target, which do not say where they came from. They are made again on demand."""
    folders = list(cache_folder("datasets").glob("scenes-*"))
    if crops_too:
        folders += cache_folder("datasets").glob("crops-*")
    unlabelled = [folder for folder in folders if not all(map(_has_labels, folder.glob(f"*/*/{LABELS_FILE}")))]
    for folder in unlabelled:
        shutil.rmtree(folder)
    return len(unlabelled)


def _has_labels(file: Path) -> bool:
    with file.open() as lines:
        labels = map(json.loads, lines)
        return any(label.get("boxes") or label.get("identity", UNLABELLED) != UNLABELLED for label in labels)


def _renew_views(store: IndexStore, forgotten: set[Path]) -> None:
    measured = store.camera_records()
    for camera, sources in store.sources_by_camera().items():
        remaining = [source for source in sources if source.path not in forgotten]
        if camera in measured and 0 < len(remaining) < len(sources):
            from psjax.index.cameras import renew_view  # which imports JAX

            renew_view(store, camera, remaining)
