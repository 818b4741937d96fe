"""Adding images and videos to an index, as a stream."""

import dataclasses
import itertools
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_under, is_video
from input_pipeline.media.images import read_image, resize_crop
from input_pipeline.media.video import Video
from input_pipeline.parallel import ordered_map, prefetched, progress
from psjax.inference import DEFAULT_STRIDE
from psjax.inference.index_model import check_same_model, copy_model
from psjax.inference.index_store import STILL, IndexStore, Source, create_index, file_version
from psjax.models.loading import load
from psjax.models.reid import ReidModel
from psjax.models.search import SearchModel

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
    failures: list[str] = dataclasses.field(default_factory=list)  # one message for each file not read to its end


class _Frame(NamedTuple):
    source: Source
    number: int
    seconds: float
    image: np.ndarray
    size: tuple[int, ...]  # before any resizing


class _End(NamedTuple):
    source: Source
    failure: str | None = None


def build_index(
    run: PathLike, sources: Sequence[PathLike], out: PathLike, stride: int = DEFAULT_STRIDE
) -> IndexSummary:
    """Indexes what is new or changed among images, videos and folders of them.

    A file that cannot be read is listed in the summary, and the rest is indexed.

    Args:
        stride: take every n-th frame of a video.
    """
    if stride < 1:
        raise InputError(f"The stride must be at least 1, not {stride}.")
    files, folder, model = _find_files(sources), Path(out).expanduser(), load(run)
    summary = IndexSummary()
    with _lock(folder), _open_for(model, os.fspath(run), folder) as store:
        work = list(_outstanding(store, files, stride, summary))
        events = prefetched(_decode(work, model))
        at_once = jax.local_device_count() * (_CROPS_AT_ONCE if isinstance(model, ReidModel) else 1)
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


def _find_files(sources: Sequence[PathLike]) -> list[Path]:
    files: list[Path] = []
    for source in (Path(source).expanduser() for source in sources):
        found = [source] if source.is_file() else list(files_under(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES))
        if not found:
            raise InputError(
                f"{source}: {'holds no images or videos' if source.is_dir() else 'not found'}. Check the path."
            )
        files += (file for file in found if file.name != "Thumbs.db" and not file.name.startswith("._"))
    return list(dict.fromkeys(file.resolve() for file in files))


def _lock(folder: Path) -> filelock.AcquireReturnProxy:
    ours = ("index.json", ".lock")
    if (
        folder.exists()
        and not any((folder / name).exists() for name in ours)
        and (folder.is_file() or any(folder.iterdir()))
    ):
        raise InputError(f"{folder} exists and is not an index. Choose a new or empty folder for --out.")
    if (folder / "config.json").exists():
        raise InputError(f"{folder} is a run. Choose a new or empty folder for --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {folder}. Wait for it, or choose another --out.") from error


def _open_for(model: SearchModel | ReidModel, run: str, folder: Path) -> IndexStore:
    if not (folder / "index.json").exists():
        copy_model(model, run, folder)
        create_index(folder, model.embedding_size)
    check_same_model(model, run, folder)
    return IndexStore(folder)


def _outstanding(store: IndexStore, files: Iterable[Path], stride: int, summary: IndexSummary) -> Iterator[Source]:
    for file in files:
        try:
            wanted = file_version(file), stride if is_video(file) else 1
        except OSError as error:
            _fail(summary, f"{file}: {error.strerror}. Replace or remove it.")
            continue
        known = store.find(file)
        if known is None or (known.version, known.stride) != wanted:
            yield store.begin_source(file, *wanted)
        elif known.complete:
            summary.unchanged += 1
        else:
            yield known


def _wanted_frames(source: Source, end: int = sys.maxsize) -> range:
    return range(-(-source.next_frame // source.stride) * source.stride, end, source.stride)


def _frames_left(source: Source) -> int:
    try:
        return len(_wanted_frames(source, Video(source.path).frame_count)) if is_video(source.path) else 1
    except InputError:  # reported when its turn comes
        return 0


def _decode(work: Sequence[Source], model: SearchModel | ReidModel) -> Iterator[_Frame | _End]:
    def still(source: Source) -> list[_Frame | _End]:
        try:
            image = read_image(source.path)
        except InputError as error:
            return [_End(source, str(error))]
        fitted = resize_crop(image, model.crop_size) if isinstance(model, ReidModel) else image
        return [_Frame(source, STILL, 0, fitted, image.shape[:2]), _End(source)]

    def video(source: Source) -> Iterator[_Frame | _End]:
        try:
            if isinstance(model, ReidModel):
                raise InputError(f"{source.path}: a re-ID run cannot find people in a video. Use a search run.")
            for number, seconds, image in Video(source.path).frames(_wanted_frames(source)):
                yield _Frame(source, number, seconds, image, image.shape[:2])
            yield _End(source)
        except InputError as error:
            yield _End(source, str(error))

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


def _describe(model: SearchModel | ReidModel, frames: Sequence[_Frame]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each frame's boxes, scores and embeddings. A crop is one detection."""
    images = [frame.image for frame in frames]
    if isinstance(model, SearchModel):
        return ((found.boxes, found.scores, found.embeddings) for found in model.detect_all(images))
    pairs = zip(frames, model.embed(images), strict=True)
    return ((np.array([[0, 0, *frame.size[::-1]]]), np.ones(1), embedding[None]) for frame, embedding in pairs)


def _store(
    store: IndexStore, chunk: Sequence[_Frame | _End], found: Iterator[tuple[np.ndarray, ...]], summary: IndexSummary
) -> None:
    for event in chunk:
        if isinstance(event, _Frame):
            store.append(event.source.id, event.number, event.seconds, *next(found))
            summary.frames += 1
        elif event.failure:
            _fail(summary, event.failure)
        else:
            store.finish(event.source.id)
            summary.indexed += 1


def _fail(summary: IndexSummary, message: str) -> None:
    summary.failures.append(message)
    log.warning("%s", message)
