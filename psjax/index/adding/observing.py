"""Turning files into observations. This is all the work of a model, whether here or on a worker of a cluster."""

import dataclasses
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.common.boxes import iou
from input_pipeline.common.parallel import prefetched
from psjax.index import backdrops
from psjax.index.adding.frame_stream import End, Frame, decoded
from psjax.index.adding.jobs import Job, Result
from psjax.index.adding.summarising import Appearance, appearances_in, with_appearances, without_embeddings
from psjax.index.observations import ROW, STILL, Observations, rounded
from psjax.index.older.statistics import with_record
from psjax.models.detectors.cache import frame_key
from psjax.models.following import Followed, Shot, follow
from psjax.models.model import Model
from psjax.models.two_step import TwoStepModel

_SECONDS_BETWEEN_RESULTS = 2  # within a video
_SHARE_FOR_RESULTS = 0.02  # of the time, at most: each has all of its video so far
_SAME_BOX = 0.8  # IoU


def observed(
    model: Model, jobs: Sequence[Job], in_parts: bool = True, on_frame: Callable[[], object] = lambda: None
) -> Iterator[Result]:
    """A result for each job in order. With `in_parts`, a long video also gives one every few seconds."""

    def way_of(job: Job) -> tuple[bool, bytes | None]:
        return model.embeds_crops and job.source.is_crop, job.statistics

    for (are_crops, statistics), group in itertools.groupby(jobs, way_of):
        own_model = with_record(model.for_crops() if are_crops else model, statistics)
        yield from _observed(own_model, list(group), in_parts, on_frame)


def _observed(model: Model, jobs: Sequence[Job], in_parts: bool, on_frame: Callable[[], object]) -> Iterator[Result]:
    is_cached = isinstance(model, TwoStepModel) and model.detector.is_cached
    records = (_Record(job, is_cached, has_scenes=model.finds_people or bool(job.box_file)) for job in jobs)
    record = next(records)
    due = time.monotonic() + _SECONDS_BETWEEN_RESULTS
    for event, people in _followed(model, jobs):
        if isinstance(event, End):
            yield record.result(event)
            record = next(records, record)
            continue
        assert people is not None
        record.add(event, people)
        on_frame()
        if in_parts and event.number != STILL and (start := time.monotonic()) > due:
            yield record.result(None)
            due = time.monotonic() + max(_SECONDS_BETWEEN_RESULTS, (time.monotonic() - start) / _SHARE_FOR_RESULTS)


def _followed(model: Model, jobs: Sequence[Job]) -> Iterator[tuple[Frame | End, Followed | None]]:
    """The jobs' events in order, each frame with its people. Decoding runs ahead on a thread."""
    waiting: deque[Frame | End] = deque()

    def shots() -> Iterator[Shot]:
        for event in prefetched(decoded(jobs)):
            waiting.append(event)
            if isinstance(event, Frame):
                seconds = None if event.number == STILL else event.seconds
                yield Shot(event.image, seconds, event.job.source.id, event.is_after_gap, event.people)

    for people in follow(model, shots()):
        while isinstance(waiting[0], End):
            yield waiting.popleft(), None
        yield waiting.popleft(), people
        while waiting and isinstance(waiting[0], End):
            yield waiting.popleft(), None
    for end in waiting:
        yield end, None


class _Record:
    """What has been seen in one file so far."""

    def __init__(self, job: Job, is_cached: bool, has_scenes: bool) -> None:
        self._source = job.source
        self._is_cached = is_cached and job.box_file is None
        self._has_scenes = has_scenes
        self._frames = 0  # since the last result
        self._numbers: dict[int, int] = {}  # of the tracker's tracks, in this file
        self._rows = [np.zeros(0, ROW)]
        self._appearances: dict[int, Appearance] = {}
        self._key_frames: set[tuple[int, ...]] = set()
        self._cached_frames: set[str] = set()
        self._backdrops: list[np.ndarray] = []
        self._frames_with_people = 0
        self._last_boxes = np.zeros((0, 4))
        if job.so_far:
            self._go_on_from(job.so_far)

    def _go_on_from(self, earlier: Observations) -> None:
        """The stored file may be a step ahead of the catalogue. That step is done again."""
        rows = earlier.rows[earlier.rows["frame"] < self._source.next_frame]
        tracks = set(rows["track"].tolist())
        self._rows = [rows]
        self._appearances = {track: own for track, own in appearances_in(earlier).items() if track in tracks}
        self._key_frames = set(map(tuple, earlier.key_frames.tolist()))
        self._cached_frames = {key.tobytes().hex() for key in earlier.cached_frames}
        self._backdrops = [earlier.backdrop] if earlier.backdrop.size else []

    def add(self, frame: Frame, people: Followed) -> None:
        source = self._source
        if source.is_video and frame.number < source.next_frame:
            self._take_up_tracks(frame.number, people)
            return
        self._frames += 1
        self._source = dataclasses.replace(
            source,
            digest=frame.digest,
            is_begun=True,
            next_frame=frame.number + 1,
            length=round(frame.seconds, 3),
            interval=round(frame.seconds - source.length, 3) if source.is_begun and not frame.is_after_gap else 0,
        )
        if len(people.boxes):
            self._add_people(frame, people)
            self._note_frame(frame, people)

    def result(self, end: End | None) -> Result:
        source = dataclasses.replace(self._source, complete=end is not None and end.is_complete)
        result = Result(source, self._observations(), self._frames, end is not None, end.problem if end else None)
        self._frames = 0
        return result

    def _take_up_tracks(self, frame: int, people: Followed) -> None:
        """From the last frame that was stored before an interruption."""
        for row in self._rows[0][self._rows[0]["frame"] == frame]:
            overlaps = iou(people.boxes, row["box"])
            if overlaps.max(initial=0) >= _SAME_BOX:
                self._numbers[int(people.tracks[overlaps.argmax()])] = int(row["track"])

    def _add_people(self, frame: Frame, people: Followed) -> None:
        known_tracks = len(self._appearances)
        for track in people.tracks.tolist():
            if track not in self._numbers:
                self._numbers[track] = len(self._appearances)
                self._appearances[self._numbers[track]] = Appearance()
        rows = np.zeros(len(people.boxes), ROW)
        rows["track"] = [self._numbers[track] for track in people.tracks.tolist()]
        rows["frame"] = frame.number
        rows["seconds"] = frame.seconds
        rows["score"] = people.scores
        rows["box"] = people.boxes
        self._rows.append(rows)
        for place, track in enumerate(rows["track"].tolist()):
            appearance, score = self._appearances[track], float(people.scores[place])
            if people.is_embedded[place] or track >= known_tracks:
                appearance.add(people.embeddings[place], score, people.light)
                appearance.offer_view(frame.number, people.embeddings[place], people.light)
            else:
                appearance.add_without_embedding(score)

    def _note_frame(self, frame: Frame, people: Followed) -> None:
        """Of one that has people: where to seek for it, its entry in the detection cache, and its view."""
        if frame.key_frame:
            self._key_frames.add(frame.key_frame)
        if self._is_cached and not np.array_equal(people.boxes, self._last_boxes):
            self._cached_frames.add(frame_key(frame.image))
        self._last_boxes = people.boxes
        if self._has_scenes and self._frames_with_people % backdrops.FRAMES_BETWEEN == 0:
            self._backdrops.append(backdrops.backdrop_of(frame.image))
        self._frames_with_people += 1

    def _observations(self) -> Observations | None:
        rows = np.concatenate(self._rows)
        self._rows = [rows]
        if not len(rows):
            return None
        in_order = rounded(rows[np.argsort(rows["track"], kind="stable")])
        observations = without_embeddings(in_order, self._key_frames, self._cached_frames)
        backdrop = backdrops.usual_backdrop(spread(self._backdrops, backdrops.FRAMES))
        return with_appearances(dataclasses.replace(observations, backdrop=backdrop), self._appearances)
