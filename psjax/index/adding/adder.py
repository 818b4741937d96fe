"""The writer's side of adding footage: listing what is to be done, and storing the results."""

import dataclasses
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import is_video
from psjax.index.adding.jobs import Job, Result
from psjax.index.adding.survey import Survey
from psjax.index.catalogue import Source, file_digest, file_version
from psjax.index.header import damaged, require_header
from psjax.index.moves import follow_moves
from psjax.index.observations import Observations, file_of, read_observations
from psjax.index.older.statistics import pooled_record
from psjax.index.starts import store_missing_starts
from psjax.index.writer import IndexWriter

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
    expired: int = 0  # files that were left out, as they are no later than what `forget --before` has removed


class Adder:
    """Writes into a locked index, and counts what it does in `summary`."""

    def __init__(self, writer: IndexWriter, survey: Survey) -> None:
        self._writer = writer
        self._survey = survey
        self.summary = IndexSummary(passed_over=survey.footage.passed_over, expired=survey.expired)

    def list_files(self, roots: Sequence[Path], video_stride: int | None, image_stride: int) -> list[Job]:
        """Lists each file that is new or changed, or is now to be read in another way. Returns what is left to do."""
        writer, survey = self._writer, self._survey
        self.summary.moved = follow_moves(writer, survey.cameras, survey.versions)
        self._drop_stale_problems(roots)
        for path, message in survey.footage.unreadable.items():
            self._fail(path, message)

        known = writer.catalogue.sources_by_path()
        unfinished = []
        for file in survey.cameras:
            try:
                source = self._listed(file, known.get(file), video_stride, image_stride)
            except OSError as error:
                self._fail(file, f"{file}: {error.strerror}. Replace or remove it.")
                continue
            if not source.complete:
                unfinished.append(source.id)
            elif file in writer.catalogue.problems:
                self._fail(file, writer.catalogue.problems[file])
            else:
                self.summary.unchanged += 1
        store_missing_starts(writer, survey.starts)
        writer.commit()  # so that a search knows at once what is still to come
        pooled = pooled_record(writer.catalogue)
        return [self._job(writer.catalogue.sources[number], pooled) for number in unfinished]

    def store(self, results: Iterable[Result], on_file: Callable[[], object] = lambda: None) -> None:
        last_commit = time.monotonic()
        try:
            for result in results:
                self._store(result)
                if result.is_last:
                    on_file()
                if not result.is_last or time.monotonic() - last_commit > _SECONDS_BETWEEN_COMMITS:
                    self._writer.commit()
                    last_commit = time.monotonic()
        except (KeyboardInterrupt, InputError):
            self._writer.commit()
            raise
        self._writer.commit()

    def _store(self, result: Result) -> None:
        self._writer.put_observations(result.source, result.observations)
        self.summary.frames += result.frames
        if result.problem:
            self._fail(result.source.path, result.problem)
        elif result.is_last:
            self._writer.set_problem(result.source.path, None)
            self.summary.indexed += 1

    def _listed(self, file: Path, known: Source | None, video_stride: int | None, image_stride: int) -> Source:
        """The file's entry: the known one if that still holds, or else a new one in its place."""
        writer = self._writer
        camera = self._survey.cameras[file]
        if known and known.camera != camera and writer.catalogue.settings.pattern is None:
            camera = known.camera  # it has moved, and only a pattern takes a file from its camera
        stride = image_stride
        if is_video(file):
            stride = video_stride or (known.stride if known else 0)
        box_file = self._survey.box_files.get(file)
        given_boxes = file_digest(box_file).hex() if box_file else ""
        version = self._survey.versions.get(file) or file_version(file)
        rotation = writer.catalogue.camera(camera).rotation

        if known and (known.version, known.stride, known.rotation) == (version, stride, rotation):
            keeps_boxes = known.given_boxes == given_boxes or (known.complete and box_file is None)
            can_go_on = known.complete or not known.stored_pixels  # OpenCV counted its frames in another way
            if keeps_boxes and can_go_on:
                return known if known.camera == camera else writer.put_source(known, camera=camera)
        if known:
            writer.remove_sources([known])
        return writer.add_source(file, camera, version, stride, rotation=rotation, given_boxes=given_boxes)

    def _job(self, source: Source, pooled: bytes | None) -> Job:
        statistics = self._writer.catalogue.camera(source.camera).statistics or pooled
        return Job(source, self._so_far(source), self._survey.box_files.get(source.path), statistics)

    def _so_far(self, source: Source) -> Observations | None:
        if not source.sightings:
            return None
        file = file_of(self._writer.folder, source.id)
        try:
            return read_observations(file, require_header(self._writer.folder).embedding_size)
        except FileNotFoundError as error:
            raise damaged(file) from error

    def _drop_stale_problems(self, roots: Sequence[Path]) -> None:
        """Under the roots, folders are tried afresh, and a file that gave nothing and has been removed is forgotten."""
        resolved = {root.resolve() for root in roots}
        known = self._writer.catalogue.sources_by_path()
        unfinished = {path for path, source in known.items() if not source.complete}
        for path in unfinished.union(self._writer.catalogue.problems):
            if resolved.isdisjoint((path, *path.parents)):
                continue
            if path not in known:
                self._writer.set_problem(path, None)
            elif not known[path].is_begun and not os.path.lexists(path):
                self._writer.remove_sources([known[path]])

    def _fail(self, path: Path, message: str) -> None:
        self._writer.set_problem(path, message)
        self.summary.failures.append(message)
        log.warning("%s", message)
