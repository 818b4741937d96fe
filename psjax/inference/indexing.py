"""Adding images and videos to an index, as a stream."""

import dataclasses
import itertools
import logging
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from input_pipeline.errors import InputError
from input_pipeline.media.footage_files import find_files, is_video
from input_pipeline.parallel import prefetched, progress
from psjax.inference.frame_stream import End, Frame, decoded, frames_left, take_frames
from psjax.inference.index_cameras import measure_cameras
from psjax.inference.index_catalogue import Source, file_version
from psjax.inference.index_folder import check_index_folder, opened_for_adding
from psjax.inference.index_model import dtype_of
from psjax.inference.index_store import STILL, IndexStore, PathLike, explaining_failed_writes
from psjax.inference.moving import follow_moves, store_missing_digests
from psjax.inference.sightings import store_missing_tracks
from psjax.models.detection_cache import frame_key
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.models.two_step import TwoStepModel

_SECONDS_BETWEEN_COMMITS = 2

log = logging.getLogger(__name__)


@dataclasses.dataclass
class IndexSummary:
    indexed: int = 0  # files
    unchanged: int = 0
    frames: int = 0
    detections: int = 0  # in the whole index
    failures: list[str] = dataclasses.field(default_factory=list)  # a message for each file or folder not wholly read
    passed_over: Counter[str] = dataclasses.field(default_factory=Counter)  # files that are no footage, by ending
    moved: int = 0  # files that were indexed at another place; they count as unchanged too


def build_index(
    run: PathLike, sources: Sequence[PathLike], out: PathLike, stride: int | None = None, images: str | None = None
) -> IndexSummary:
    """Indexes what is new or changed among images, videos and folders of them.

    What cannot be read, be it a folder, a file or part of a video, is listed in the summary, and the rest is indexed.

    Args:
        run: a run, or "ready". A re-ID run finds people with the ready detector.
        stride: take every n-th frame of a video. By default, three a second, or what the index already has of it.
        images: "scenes" or "crops". By default they are crops to a re-ID run, and scenes to any other.
    """
    if stride is not None and stride < 1:
        raise InputError(f"The stride must be at least 1, not {stride}.")
    if images not in (None, "scenes", "crops"):
        raise InputError(f"Images are taken for 'scenes' or for 'crops', not {images!r}.")
    roots, folder = [Path(source).expanduser() for source in sources], Path(out).expanduser()
    footage, cameras = find_files(roots)
    check_index_folder(folder)
    model, summary = load(run, dtype_of(folder)), IndexSummary(passed_over=footage.passed_over)
    as_scenes = model.finds_people if images is None else images == "scenes"
    describer = model.for_crops() if model.describes_crops or not as_scenes else None
    if as_scenes or any(map(is_video, footage.files)):
        model = for_scenes(model)

    def model_for(source: Source) -> Model:
        return describer if describer and source.stride and not is_video(source.path) else model

    with explaining_failed_writes(folder), opened_for_adding(folder, model, os.fspath(run)) as store:
        summary.moved = follow_moves(store, cameras)
        _drop_stale_problems(store, roots)
        for path, message in footage.unreadable.items():
            _fail(store, summary, path, message)
        image_stride = 0 if describer and as_scenes else 1
        files = dict.fromkeys(_readable(store, footage.files, stride, image_stride, summary))
        for file in files:
            store.set_camera(file, cameras[file])
        store.commit()  # so that a search knows at once what is still to come
        begun = set(store.unfinished_sources())
        statistics = measure_cameras(store, model_for) if model.per_camera else {}
        store.commit()
        work = [source for source in store.unfinished_sources() if source.path in files or source not in begun]
        problems, waiting = store.problems(), {source.path for source in work}
        for file in (file for file in files if file not in waiting):
            if file in problems:
                _fail(store, summary, file, problems[file])
            else:
                summary.unchanged += 1
        with progress(None, "Indexing", sum(map(frames_left, work)), unit="frame") as bar:
            for _, group in itertools.groupby(
                work, lambda source: (model_for(source), id(statistics.get(source.path)))
            ):
                alike = list(group)
                _add(store, model_for(alike[0]).with_statistics(statistics.get(alike[0].path, {})), alike, summary, bar)
        store_missing_tracks(store)
        store_missing_digests(store)
        store.compact()
        summary.detections = store.size
    return summary


def _add(store: IndexStore, model: Model, work: Sequence[Source], summary: IndexSummary, bar: tqdm) -> None:
    events, last_commit = prefetched(decoded(work)), time.monotonic()
    found: list[tuple[np.ndarray, ...]] = []
    while True:
        try:
            chunk = take_frames(events, jax.local_device_count() * model.images_at_once)
            frames = [event for event in chunk if isinstance(event, Frame)]
            new, found = _describe(model, [frame for frame in frames if not frame.is_unchanged]), found[-1:]
            for frame in frames:
                found.append(found[-1] if frame.is_unchanged else next(new))
        except KeyboardInterrupt:
            store.commit()
            raise
        _store(store, chunk, iter(found[len(found) - len(frames) :]), summary, cached=isinstance(model, TwoStepModel))
        bar.update(len(frames))
        if not chunk or time.monotonic() - last_commit > _SECONDS_BETWEEN_COMMITS:
            store.commit()
            last_commit = time.monotonic()
        if not chunk:
            return


def _drop_stale_problems(store: IndexStore, roots: Sequence[Path]) -> None:
    """Under the roots, folders are tried afresh, and a file that gave nothing and has been removed is forgotten."""
    resolved = {root.resolve() for root in roots}
    for path in {*store.problems(), *(source.path for source in store.unfinished_sources())}:
        if not resolved.isdisjoint((path, *path.parents)):
            source = store.find(path)
            if source is None or (source.first_row is None and not os.path.lexists(path)):
                store.mark_dead(path)


def _readable(
    store: IndexStore, files: Iterable[Path], stride: int | None, image_stride: int, summary: IndexSummary
) -> Iterator[Path]:
    """Begins an entry for each file that is new or changed, or is now to be read in another way."""
    for file in files:
        try:
            version, known = file_version(file), store.find(file)
        except OSError as error:
            _fail(store, summary, file, f"{file}: {error.strerror}. Replace or remove it.")
            continue
        wanted = (stride or (known.stride if known else 0)) if is_video(file) else image_stride
        through_opencv = known and not known.complete and known.next_frame and not store.stretches(known.id)
        if known is None or (known.version, known.stride) != (version, wanted) or through_opencv:
            store.begin_source(file, version, wanted)
        yield file


def _describe(model: Model, frames: Sequence[Frame]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each frame's boxes, scores and embeddings."""
    return (
        (found.boxes, found.scores, found.embeddings) for found in model.detect_all(frame.image for frame in frames)
    )


def _store(
    store: IndexStore,
    chunk: Sequence[Frame | End],
    found: Iterator[tuple[np.ndarray, ...]],
    summary: IndexSummary,
    cached: bool,
) -> None:
    for event in chunk:
        source = event.source
        if isinstance(event, Frame):
            boxes, scores, embeddings = next(found)
            store.append(source.id, event.number, event.seconds, boxes, scores, embeddings)
            if event.number != STILL:
                store.note_place(source.id, event.stretch, event.key_frame if len(boxes) else None)
            if cached:
                store.note_cached_frame(source.id, frame_key(event.image))
            summary.frames += 1
            continue
        if event.finished:
            store.finish(source.id)
        if event.problem:
            _fail(store, summary, source.path, event.problem)
        else:
            store.set_problem(source.path, None)
            summary.indexed += 1


def _fail(store: IndexStore, summary: IndexSummary, path: Path, message: str) -> None:
    store.set_problem(path, message)
    summary.failures.append(message)
    log.warning("%s", message)
