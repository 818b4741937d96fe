"""Adding images and videos to an index, as a stream."""

import dataclasses
import itertools
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.demuxing import KeyFrame
from input_pipeline.media.footage_files import FootageFiles, by_kind, find_footage, is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from input_pipeline.parallel import ordered_map, prefetched, progress
from psjax.inference import DEFAULT_STRIDE
from psjax.inference.index_folder import check_index_folder, opened_for_adding
from psjax.inference.index_store import STILL, IndexStore, Source, explaining_failed_writes, file_version
from psjax.models.loading import load
from psjax.models.model import Model

_SECONDS_BETWEEN_COMMITS = 2
_CROPS_AT_ONCE = 64

PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


@dataclasses.dataclass
class IndexSummary:
    indexed: int = 0  # files
    unchanged: int = 0
    frames: int = 0
    detections: int = 0  # in the whole index
    failures: list[str] = dataclasses.field(default_factory=list)  # a message for each file or folder not wholly read
    passed_over: Counter[str] = dataclasses.field(default_factory=Counter)  # files that are no footage, by ending


class _Frame(NamedTuple):
    source: Source
    number: int
    seconds: float
    image: np.ndarray
    stretch: int = 0
    key_frame: KeyFrame | None = None


class _End(NamedTuple):
    source: Source
    problem: str | None = None
    finished: bool = True  # nothing more can be had from this version of the file


def build_index(
    run: PathLike, sources: Sequence[PathLike], out: PathLike, stride: int = DEFAULT_STRIDE
) -> IndexSummary:
    """Indexes what is new or changed among images, videos and folders of them.

    What cannot be read, be it a folder, a file or part of a video, is listed in the summary, and the rest is indexed.

    Args:
        stride: take every n-th frame of a video.
    """
    if stride < 1:
        raise InputError(f"The stride must be at least 1, not {stride}.")
    roots, folder = [Path(source).expanduser() for source in sources], Path(out).expanduser()
    footage = _find_files(roots)
    check_index_folder(folder)
    model, summary = load(run), IndexSummary(passed_over=footage.passed_over)
    with explaining_failed_writes(folder), opened_for_adding(folder, model, os.fspath(run)) as store:
        _drop_stale_problems(store, roots)
        for path, message in footage.unreadable.items():
            _fail(store, summary, path, message)
        work = list(_outstanding(store, footage.files, stride, summary))
        store.commit()  # so that a search knows at once what is still to come
        events = prefetched(_decode(work, model))
        at_once = jax.local_device_count() * (1 if model.finds_people else _CROPS_AT_ONCE)
        last_commit = time.monotonic()
        with progress(None, "Indexing", sum(map(_frames_left, work)), unit="frame") as bar:
            while True:
                try:
                    chunk = _take_frames(events, at_once)
                    found = list(_describe(model, [event for event in chunk if isinstance(event, _Frame)]))
                except KeyboardInterrupt:
                    store.commit()
                    raise
                if not chunk:
                    break
                _store(store, chunk, iter(found), summary)
                bar.update(len(found))
                if time.monotonic() - last_commit > _SECONDS_BETWEEN_COMMITS:
                    store.commit()
                    last_commit = time.monotonic()
        store.compact()
        summary.detections = store.size
    return summary


def _find_files(roots: Sequence[Path]) -> FootageFiles:
    """Each file once, by its real path."""
    files: list[Path] = []
    passed_over: Counter[str] = Counter()
    unreadable: dict[Path, str] = {}
    for root in roots:
        found = find_footage(root)
        if not found.files:
            others = f", only other files ({by_kind(found.passed_over)})" if found.passed_over else ""
            cause = f"holds no images or videos{others}" if root.is_dir() else "not found"
            raise InputError("\n".join([*found.unreadable.values(), f"{root}: {cause}. Check the path."]))
        files += (file.resolve() for file in found.files)
        passed_over += found.passed_over
        unreadable |= {path.parent.resolve() / path.name: message for path, message in found.unreadable.items()}
    return FootageFiles(list(dict.fromkeys(files)), passed_over, unreadable)


def _drop_stale_problems(store: IndexStore, roots: Sequence[Path]) -> None:
    """Under the roots, folders are tried afresh, and a file that gave nothing and has been removed is forgotten."""
    resolved = {root.resolve() for root in roots}
    for path in {*store.problems(), *(source.path for source in store.unfinished_sources())}:
        if not resolved.isdisjoint((path, *path.parents)):
            source = store.find(path)
            if source is None or (source.first_row is None and not os.path.lexists(path)):
                store.forget(path)


def _outstanding(store: IndexStore, files: Iterable[Path], stride: int, summary: IndexSummary) -> Iterator[Source]:
    problems = store.problems()
    for file in files:
        try:
            wanted = file_version(file), stride if is_video(file) else 1
        except OSError as error:
            _fail(store, summary, file, f"{file}: {error.strerror}. Replace or remove it.")
            continue
        known = store.find(file)
        if known is None or (known.version, known.stride) != wanted:
            yield store.begin_source(file, *wanted)
        elif known.complete and file in problems:
            _fail(store, summary, file, problems[file])
        elif known.complete:
            summary.unchanged += 1
        elif known.next_frame and not store.stretches(known.id):  # begun with OpenCV's times and pixels
            yield store.begin_source(file, *wanted)
        else:
            yield known


def _wanted_frames(source: Source, end: int = sys.maxsize) -> range:
    return range(-(-source.next_frame // source.stride) * source.stride, end, source.stride)


def _frames_left(source: Source) -> int:
    try:
        return len(_wanted_frames(source, Video(source.path).frame_count)) if is_video(source.path) else 1
    except InputError:  # reported when its turn comes
        return 0


def _decode(work: Sequence[Source], model: Model) -> Iterator[_Frame | _End]:
    def still(source: Source) -> list[_Frame | _End]:
        try:
            image = read_image(source.path)
        except InputError as error:
            return [_End(source, str(error), finished=False)]
        return [_Frame(source, STILL, 0, image), _End(source)]

    def video(source: Source) -> Iterator[_Frame | _End]:
        try:
            if not model.finds_people:
                raise InputError(f"{source.path}: a re-ID run cannot find people in a video. Use a search run.")
            reader = Video(source.path)
            for number, seconds, image in reader.frames(_wanted_frames(source)):
                yield _Frame(source, number, seconds, image, reader.stretch, reader.key_frame)
            yield _End(source, reader.problem())
        except InputError as error:
            yield _End(source, str(error), finished=False)

    for videos, group in itertools.groupby(work, lambda source: is_video(source.path)):
        alike = list(group)
        yield from itertools.chain.from_iterable(map(video, alike) if videos else ordered_map(still, alike))


def _take_frames(events: Iterator[_Frame | _End], count: int) -> list[_Frame | _End]:
    """The events up to and including the next `count` frames."""
    chunk = []
    for event in events:
        chunk.append(event)
        count -= isinstance(event, _Frame)
        if not count:
            break
    return chunk


def _describe(model: Model, frames: Sequence[_Frame]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each frame's boxes, scores and embeddings."""
    return (
        (found.boxes, found.scores, found.embeddings) for found in model.detect_all(frame.image for frame in frames)
    )


def _store(
    store: IndexStore, chunk: Sequence[_Frame | _End], found: Iterator[tuple[np.ndarray, ...]], summary: IndexSummary
) -> None:
    for event in chunk:
        source = event.source
        if isinstance(event, _Frame):
            boxes, scores, embeddings = next(found)
            store.append(source.id, event.number, event.seconds, boxes, scores, embeddings)
            if event.number != STILL:
                store.note_place(source.id, event.stretch, event.key_frame if len(boxes) else None)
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
