"""Adapting a one-step search network with each camera a domain, on the boxes and tracks that another run has found."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.arrays import spread
from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.boxes import clip_boxes
from input_pipeline.parallel import progress
from input_pipeline.records import UNLABELLED
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.models.statistics import Measurement, pooled
from psjax.networks.conversion import network_variables
from psjax.recipes.labelling.people import NO_TRACK, People
from psjax.recipes.labelling.rounds import POOLED_CAMERAS, Rounds
from psjax.recipes.labelling.steadiness import WHOLE, showing
from psjax.recipes.labelling.target import Target
from psjax.recipes.search.objective import identity_loss
from psjax.recipes.search.self_training import Scenes, SelfTraining, pseudo_labelled
from psjax.recipes.stage import Labels, Learner, Relabelling, Review

_CROP_SIZE = (128, 64)  # only to be shown
_MEASURED_FRAMES = 8


class GuidedTraining(SelfTraining):
    """A step's target frames are of one camera, whose people are told apart only from clusters that it has seen."""

    def __init__(
        self, config: ConfigDict, origin: Model, sources: Sequence[Scenes], frames: Scenes, target: Target
    ) -> None:
        first = min(frame.sequence for frame in frames)  # the sequences before it are the sources'
        by_camera = [
            dataclasses.replace(f, sequence=first + c) for f, c in zip(frames, target.cameras.tolist(), strict=True)
        ]
        super().__init__(config, dataclasses.replace(origin, per_camera=True), sources, by_camera)
        self._first_camera, self._camera_count = first, len(target.camera_names)
        self._rounds = Rounds(config, target, self._embed, views=1, guided=True)

    def survey(self, learner: Learner, origin: Model) -> tuple[Learner, Labels]:
        guide = dataclasses.replace(for_scenes(load(self._config.adapt.guide, self._config.dtype)), per_camera=True)
        labels, model = self._rounds.survey(guide, origin, _CROP_SIZE), self._plain(learner)
        people = People.of(labels)
        samples = (self._sample(people, rows) for rows in spread(people.kept_by_domain(), POOLED_CAMERAS))
        statistics = pooled(Measurement(model.trunk_statistics(frames), 1) for frames in samples).statistics
        return Learner(learner.variables | statistics, learner.teacher | statistics), labels

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        people, model = People.of(labels), self._plain(learner)
        result = self._rounds.relabel(model, labels, epoch, model.embedding_size)
        learner, loss = self._with_target_rows(learner, result.rows), identity_loss(self._config)
        seen = np.zeros((self._camera_count, result.seen.shape[1]), bool)
        seen[people.cameras] = result.seen[people.domains]
        of_sources = np.ones((self._first_camera, self._first_cluster), bool)
        tables = {
            name: loss.with_seen(own, of_sources, seen) for name, own in learner.variables["lookup_tables"].items()
        }
        learner = Learner(learner.variables | {"lookup_tables": tables}, learner.teacher)
        return Relabelling(learner, labels | {"identities": result.identities}, result.counts, result.picture)

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        people, config = People.of(labels), self._config
        order = np.argsort(people.images, kind="stable")
        clusters = np.append(labels["identities"], UNLABELLED)[people.tracks[order]]
        boxes = {
            "frames": people.images[order],
            "boxes": people.boxes[order],
            "confident": people.tracks[order] != NO_TRACK,
        }
        boxes["identities"] = np.where(clusters == UNLABELLED, UNLABELLED, clusters + self._first_cluster)
        target = [frame for frame in pseudo_labelled(self._target, boxes) if len(frame.boxes)]
        pools, augmentation = [target, *self._sources], SceneAugmentation(**config.images)
        return SceneBatches(pools, config.batch_size, augmentation, config.seed, one_sequence=True)(steps, share)

    def review(self, learner: Learner, labels: Labels) -> Review:
        return self._rounds.review(self._plain(learner), labels)

    def _plain(self, learner: Learner) -> Any:
        """The teacher without a centre, as the table needs it."""
        return dataclasses.replace(self._origin, variables=learner.teacher)

    def _sample(self, people: People, rows: np.ndarray) -> Iterator[np.ndarray]:
        frames = spread(np.unique(people.images[rows]).tolist(), _MEASURED_FRAMES)
        return (self._target[frame].image.decoded() for frame in frames)

    def _embed(self, model: Any, people: People, kept: np.ndarray, rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
        if model.per_camera:
            model = dataclasses.replace(model, variables=network_variables(model.variables))
            model = model.with_statistics(model.trunk_statistics(self._sample(people, kept)))
        # Whole people of one frame share a pass; one with a part hidden has a pass of their own.
        passes = np.where(parts == WHOLE, people.images[rows], -1 - np.arange(len(rows)))
        embeddings = np.zeros((len(rows), model.embedding_size), np.float32)
        groups = [list(own) for _, own in itertools.groupby(np.argsort(passes, kind="stable"), passes.__getitem__)]
        for own in progress(groups, "Embedding"):
            image = self._target[people.images[rows[own[0]]]].image.decoded()
            boxes, _ = clip_boxes(people.boxes[rows[own]], *image.shape[:2])
            embeddings[own] = model.embed(showing(image, boxes[0], parts[own[0]]), boxes)
        return embeddings
