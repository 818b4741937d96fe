"""Finding, embedding and tracking the people of a stream of pictures, with as little work as that takes.

A frame in which nothing has changed is not searched again. Someone whose box clearly goes on from the frame before
is embedded only now and then.

Axes: N people of a picture, E features.
"""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.parallel import prefetched
from input_pipeline.media.images import cut_out, resize_crop
from input_pipeline.media.light import COLOUR, light_of
from input_pipeline.media.stillness import Stillness
from psjax.clustering.tracks import NO_LINK, Tracker, clear_links
from psjax.models.model import SCORE_THRESHOLD, Model
from psjax.models.reid import ReidModel
from psjax.models.two_step import TwoStepModel

_LONGEST_REUSE = 0.9  # seconds for which an embedding stands for a clear track's later boxes
_CROPS_AT_ONCE = 64
_MOST_PICTURES_AT_ONCE = 16

People = tuple[np.ndarray, np.ndarray]  # boxes [N, 4] and scores [N]


class Shot(NamedTuple):
    image: np.ndarray
    seconds: float | None = None  # None for a still, whose people are not tracked
    recording: Hashable = 0  # tracks are numbered from 0 in each, and in each still
    is_after_gap: bool = False
    people: People | None = None  # if given, no detector runs


class Followed(NamedTuple):
    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N]
    tracks: np.ndarray  # [N]
    embeddings: np.ndarray  # [N, E], raw
    is_embedded: np.ndarray  # [N]; if false, the embedding is that of an earlier box of the same person
    light: int
    starts: bool = False  # a recording or a still, so that tracks are numbered anew


@dataclasses.dataclass
class _Step:
    """What is known of one shot so far."""

    seconds: float
    starts: bool  # a recording or a still
    is_after_gap: bool
    light: int
    is_unchanged: bool
    image: np.ndarray
    people: People | None
    earlier: np.ndarray = dataclasses.field(init=False)  # [N]: whose embedding in the step before each reuses
    crops: list[np.ndarray] = dataclasses.field(default_factory=list)  # of the rest,
    embeddings: np.ndarray | None = None  # and then their embeddings


def follow(model: Model, shots: Iterable[Shot], threshold: float = SCORE_THRESHOLD) -> Iterator[Followed]:
    """One result for each shot, in order. It depends only on the model and on the shot's own recording."""
    steps = _steps(shots, model.finds_people)
    if isinstance(model, TwoStepModel):
        chunks = prefetched(_chunks(_with_crops(model, _with_people(model, steps, threshold))))
        return _tracked(model, _embedded(model, chunks))
    return _tracked(model, _in_one_step(model, steps, threshold))


def _steps(shots: Iterable[Shot], are_scenes: bool) -> Iterator[_Step]:
    before = None
    for shot in shots:
        starts = shot.seconds is None or before is None or before.seconds is None or before.recording != shot.recording
        if starts or shot.is_after_gap:
            stillness = Stillness()
        is_unchanged = False
        if shot.seconds is not None and shot.people is None:
            is_unchanged = stillness.is_unchanged(shot.image, shot.seconds)
        light = light_of(shot.image) if are_scenes else COLOUR  # in a crop, a grey coat would make it night
        yield _Step(shot.seconds or 0, starts, shot.is_after_gap, light, is_unchanged, shot.image, _given(shot))
        before = shot


def _given(shot: Shot) -> People | None:
    if shot.people is None:
        return None
    boxes, has_area = clip_boxes(np.reshape(shot.people[0], (-1, 4)), *shot.image.shape[:2])
    return boxes[has_area], np.asarray(shot.people[1], np.float32)[has_area]


def _needs_search(step: _Step) -> bool:
    return step.people is None and not step.is_unchanged


def _with_people(model: TwoStepModel, steps: Iterator[_Step], threshold: float) -> Iterator[_Step]:
    steps, ahead = itertools.tee(steps)
    images = (step.image if _needs_search(step) else None for step in ahead)
    latest = None
    for step, found in zip(steps, model.detector.find_in_some(images, threshold), strict=True):
        latest = found or step.people or latest
        step.people = latest
        yield step


def _with_crops(model: ReidModel, steps: Iterator[_Step]) -> Iterator[_Step]:
    """Chooses who is embedded, by the boxes alone, so that the crops of many frames can share a batch."""
    boxes_before = moves = np.zeros((0, 4), np.float32)
    embedded_at = np.zeros(0)
    for step in steps:
        assert step.people is not None
        boxes = step.people[0]
        if step.is_unchanged:
            earlier = np.arange(len(boxes))
        elif step.starts or step.is_after_gap:
            earlier = np.full(len(boxes), NO_LINK)
        else:
            earlier = clear_links(boxes_before + moves, boxes)
        is_linked = earlier != NO_LINK
        moves = np.zeros_like(boxes)
        moves[is_linked] = _centre_moves(boxes_before[earlier[is_linked]], boxes[is_linked])
        boxes_before = boxes

        embedded_at = np.append(embedded_at, -np.inf)[earlier]  # NO_LINK picks the last
        is_due = (step.seconds - embedded_at > _LONGEST_REUSE) & (not step.is_unchanged)
        embedded_at[is_due] = step.seconds
        step.earlier = np.where(is_due, NO_LINK, earlier)
        step.crops = [resize_crop(cut_out(step.image, box), model.crop_size) for box in boxes[is_due]]
        yield step


def _centre_moves(before: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[N, 4]: what to add to each box if it goes on as it came."""
    change = boxes - before
    return np.tile((change[:, :2] + change[:, 2:]) / 2, 2)


def _chunks(steps: Iterator[_Step]) -> Iterator[list[_Step]]:
    chunk: list[_Step] = []
    for step in steps:
        chunk.append(step)
        if len(chunk) == _MOST_PICTURES_AT_ONCE or sum(len(each.crops) for each in chunk) >= _CROPS_AT_ONCE:
            yield chunk
            chunk = []
    yield chunk


def _embedded(model: ReidModel, chunks: Iterator[list[_Step]]) -> Iterator[_Step]:
    for chunk in chunks:
        embeddings = model.embed([crop for step in chunk for crop in step.crops])
        for step in chunk:
            step.embeddings, embeddings = np.split(embeddings, [len(step.crops)])
            yield step


def _in_one_step(model: Model, steps: Iterator[_Step], threshold: float) -> Iterator[_Step]:
    """For a model that embeds everyone as it finds them, or that takes each picture for a crop."""
    latest = None
    while chunk := list(itertools.islice(steps, model.images_at_once * jax.local_device_count())):
        found = model.detect_all([step.image for step in chunk if _needs_search(step)], threshold)
        for step in chunk:
            if _needs_search(step):
                detections = next(found)
                step.people = detections.boxes, detections.scores
                step.embeddings = detections.embeddings
            elif step.people is not None:
                step.embeddings = model.embed(step.image, step.people[0])
            latest = step.people = step.people or latest
            assert latest is not None
            step.earlier = np.arange(len(latest[0])) if step.is_unchanged else np.full(len(latest[0]), NO_LINK)
            yield step


def _tracked(model: Model, steps: Iterator[_Step]) -> Iterator[Followed]:
    embeddings = np.zeros((0, model.embedding_size), np.float32)
    for step in steps:
        assert step.people is not None
        if step.starts:
            tracker = Tracker(parts=model.parts if model.per_camera else None)
        if step.is_after_gap:
            tracker.cut()
        is_embedded = step.earlier == NO_LINK
        reused = embeddings[step.earlier[~is_embedded]]
        embeddings = np.empty((len(is_embedded), model.embedding_size), np.float32)
        embeddings[~is_embedded] = reused
        if is_embedded.any():
            embeddings[is_embedded] = step.embeddings
        boxes, scores = step.people
        tracks = tracker.follow(step.seconds, boxes, embeddings, step.earlier)
        yield Followed(boxes, scores, tracks, embeddings, is_embedded, step.light, step.starts)
