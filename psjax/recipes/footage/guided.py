"""Adapting a one-step search network with each camera a domain, on the boxes and tracks that another run has found."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.common.arrays import spread
from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.parallel import progress
from input_pipeline.records import UNLABELLED
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.models.statistics import Measurement
from psjax.networks.conversion import Variables, network_variables
from psjax.recipes.footage.camera_rounds import CameraRounds
from psjax.recipes.footage.self_training import Scenes, SelfTraining, pseudo_labelled
from psjax.recipes.labelling.people import NO_TRACK, People
from psjax.recipes.labelling.rounds import Round, Rounds
from psjax.recipes.labelling.steadiness import WHOLE, showing
from psjax.recipes.labelling.target import Target
from psjax.recipes.search.objective import identity_loss
from psjax.recipes.stage import Labels, Learner

_CROP_SIZE = (128, 64)  # only to be shown
_MEASURED_FRAMES = 8


class GuidedTraining(CameraRounds, SelfTraining):
    """A step's target frames are of one camera, whose people are told apart only from clusters that it has seen."""

    def __init__(
        self, config: ConfigDict, origin: Model, sources: Sequence[Scenes], frames: Scenes, target: Target
    ) -> None:
        self._first_camera = min(frame.sequence for frame in frames)  # the sequences before it are the sources'
        self._camera_count = len(target.camera_names)
        by_camera = [
            dataclasses.replace(frame, sequence=self._first_camera + camera)
            for frame, camera in zip(frames, target.cameras.tolist(), strict=True)
        ]
        super().__init__(config, dataclasses.replace(origin, per_camera=True), sources, by_camera)
        self.rounds = Rounds(config, target, self._embed, views=1, guided=True)

    def find_people(self, learner: Learner, origin: Model) -> Labels:
        guide = for_scenes(load(self._config.adapt.guide, self._config.dtype))
        return self.rounds.survey(dataclasses.replace(guide, per_camera=True), origin, _CROP_SIZE)

    def embedder(self, learner: Learner) -> Model:
        """Without a centre, as the table needs it."""
        return dataclasses.replace(self._origin, variables=learner.teacher)

    def measure(self, model: Any, people: People, rows: np.ndarray) -> Measurement:
        """Every camera counts alike."""
        return Measurement(model.trunk_statistics(self._sample(people, rows)), 1)

    def tables_for(self, learner: Learner, people: People, clusters: Round) -> Variables:
        tables = self._with_target_rows(learner, clusters.rows).variables["lookup_tables"]
        of_sources = np.ones((self._first_camera, self._first_cluster), bool)
        of_target = np.zeros((self._camera_count, clusters.seen.shape[1]), bool)
        of_target[people.cameras] = clusters.seen[people.domains]
        loss = identity_loss(self._config)
        return {stage: loss.with_seen(own, of_sources, of_target) for stage, own in tables.items()}

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        config = self._config
        people = People.of(labels)
        order = np.argsort(people.images, kind="stable")
        clusters = np.append(labels["identities"], UNLABELLED)[people.tracks[order]]
        boxes = {
            "frames": people.images[order],
            "boxes": people.boxes[order],
            "confident": people.tracks[order] != NO_TRACK,
            "identities": np.where(clusters == UNLABELLED, UNLABELLED, clusters + self._first_cluster),
        }
        target = [frame for frame in pseudo_labelled(self._target, boxes) if len(frame.boxes)]
        pools = [target, *self._sources]
        augmentation = SceneAugmentation(**config.images)
        return SceneBatches(pools, config.batch_size, augmentation, config.seed, one_sequence=True)(steps, share)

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
        order = np.argsort(passes, kind="stable")
        groups = [list(own) for _, own in itertools.groupby(order, lambda row: passes[row])]
        for own in progress(groups, "Embedding"):
            image = self._target[people.images[rows[own[0]]]].image.decoded()
            boxes, _ = clip_boxes(people.boxes[rows[own]], *image.shape[:2])
            embeddings[own] = model.embed(showing(image, boxes[0], parts[own[0]]), boxes)
        return embeddings
