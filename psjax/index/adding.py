"""Adding files to an open index, as a stream of frames."""

import dataclasses
import itertools
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import jax
from tqdm import tqdm

from input_pipeline.common.parallel import prefetched, progress
from input_pipeline.media.footage_files import is_video
from psjax.index.cameras import measure_cameras
from psjax.index.catalogue import STILL, Source, file_version
from psjax.index.frame_stream import End, Frame, decoded, frames_left, take_frames
from psjax.index.store import IndexStore
from psjax.models.detectors.cache import frame_key
from psjax.models.model import Detections, Model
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


@dataclasses.dataclass(frozen=True)
class Adder:
    """Writes into a locked index, and counts what it does in the summary."""

    store: IndexStore
    summary: IndexSummary

    def drop_stale_problems(self, roots: Sequence[Path]) -> None:
        """Under the roots, folders are tried afresh, and a file that gave nothing and has been removed is forgotten."""
        resolved = {root.resolve() for root in roots}
        unfinished = {source.path for source in self.store.unfinished_sources()}
        for path in unfinished.union(self.store.problems()):
            if resolved.isdisjoint((path, *path.parents)):
                continue
            source = self.store.find(path)
            if source is None or (not source.is_begun and not os.path.lexists(path)):
                self.store.mark_dead(path)

    def list_files(
        self, files: Iterable[Path], cameras: Mapping[Path, Path], video_stride: int | None, image_stride: int
    ) -> list[Path]:
        """Begins an entry for each file that is new or changed, or is now to be read in another way.

        Returns the files that can be opened.
        """
        readable = []
        for file in dict.fromkeys(files):
            try:
                version = file_version(file)
            except OSError as error:
                self.fail(file, f"{file}: {error.strerror}. Replace or remove it.")
                continue
            known = self.store.find(file)
            stride = image_stride
            if is_video(file):
                stride = video_stride or (known.stride if known else 0)
            if known is None or (known.version, known.stride) != (version, stride) or self._cannot_go_on(known):
                self.store.begin_source(file, version, stride)
            self.store.set_camera(file, cameras[file])
            readable.append(file)
        self.store.commit()  # so that a search knows at once what is still to come
        return readable

    def add_files(self, files: Sequence[Path], model_for: Callable[[Source], Model], per_camera: bool) -> None:
        """Indexes what is unfinished among the listed files, and any file that new statistics make start again.

        Args:
            model_for: the model that reads a file: for scenes, or for crops.
        """
        listed = set(files)
        unfinished_before = set(self.store.unfinished_sources())
        statistics = measure_cameras(self.store, model_for) if per_camera else {}
        self.store.commit()
        work = [
            source
            for source in self.store.unfinished_sources()
            if source.path in listed or source not in unfinished_before
        ]
        self._count_finished(files, work)

        def reader_of(source: Source) -> tuple[Model, int]:
            return model_for(source), id(statistics.get(source.path))

        with progress(None, "Indexing", sum(map(frames_left, work)), unit="frame") as bar:
            for (model, _), group in itertools.groupby(work, reader_of):
                sources = list(group)
                self._add(model.with_statistics(statistics.get(sources[0].path, {})), sources, bar)

    def fail(self, path: Path, message: str) -> None:
        self.store.set_problem(path, message)
        self.summary.failures.append(message)
        log.warning("%s", message)

    def _cannot_go_on(self, source: Source) -> bool:
        """True for a video that psjax 0.2 left unfinished: OpenCV read it, and counted its frames in another way."""
        return source.is_video and not source.complete and not self.store.stretches(source.id)

    def _count_finished(self, files: Sequence[Path], work: Sequence[Source]) -> None:
        problems = self.store.problems()
        waiting = {source.path for source in work}
        for file in files:
            if file in waiting:
                continue
            if file in problems:
                self.fail(file, problems[file])
            else:
                self.summary.unchanged += 1

    def _add(self, model: Model, sources: Sequence[Source], bar: tqdm) -> None:
        events = prefetched(decoded(sources))
        last_commit = time.monotonic()
        latest: Detections | None = None
        while True:
            try:
                chunk = take_frames(events, jax.local_device_count() * model.images_at_once)
                changed = [event for event in chunk if isinstance(event, Frame) and not event.is_unchanged]
                found = iter(_detect(model, changed) if changed else [])
            except KeyboardInterrupt:
                self.store.commit()
                raise
            for event in chunk:
                if isinstance(event, End):
                    self._end_file(event)
                    continue
                if latest is None or not event.is_unchanged:
                    latest = next(found)
                self._store_frame(event, latest, is_cached=isinstance(model, TwoStepModel))
                bar.update()
            if not chunk or time.monotonic() - last_commit > _SECONDS_BETWEEN_COMMITS:
                self.store.commit()
                last_commit = time.monotonic()
            if not chunk:
                return

    def _store_frame(self, frame: Frame, found: Detections, is_cached: bool) -> None:
        source = frame.source.id
        self.store.append(source, frame.number, frame.seconds, found.boxes, found.scores, found.embeddings)
        if frame.number != STILL:
            self.store.note_place(source, frame.stretch, frame.key_frame if len(found) else None)
        if is_cached:
            self.store.note_cached_frame(source, frame_key(frame.image))
        self.summary.frames += 1

    def _end_file(self, end: End) -> None:
        if end.finished:
            self.store.finish(end.source.id)
        if end.problem:
            self.fail(end.source.path, end.problem)
        else:
            self.store.set_problem(end.source.path, None)
            self.summary.indexed += 1


def _detect(model: Model, frames: Sequence[Frame]) -> list[Detections]:
    return list(model.detect_all(frame.image for frame in frames))
