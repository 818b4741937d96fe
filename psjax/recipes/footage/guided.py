"""Adapting a one-step search network on the boxes and tracks that another run has found."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.parallel import progress
from input_pipeline.records import UNLABELLED
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.networks.conversion import Variables
from psjax.recipes.footage.camera_rounds import CameraRounds
from psjax.recipes.footage.self_training import Scenes, SelfTraining, pseudo_labelled
from psjax.recipes.labelling.people import NO_TRACK, People
from psjax.recipes.labelling.rounds import Round, Rounds
from psjax.recipes.labelling.steadiness import WHOLE, showing
from psjax.recipes.labelling.target import Target
from psjax.recipes.search.objective import identity_loss
from psjax.recipes.stage import Labels, Learner

_CROP_SIZE = (128, 64)  # only to be shown


class GuidedTraining(CameraRounds, SelfTraining):
    """A person is told apart only from the clusters that their camera has seen: any other may be the same person."""

    def __init__(
        self, config: ConfigDict, origin: Model, sources: Sequence[Scenes], frames: Scenes, target: Target
    ) -> None:
        self._first_camera = min(frame.sequence for frame in frames)  # the sequences before it are the sources'
        by_camera = [
            dataclasses.replace(frame, sequence=self._first_camera + camera)
            for frame, camera in zip(frames, target.cameras.tolist(), strict=True)
        ]
        super().__init__(config, dataclasses.replace(origin, per_camera=True), sources, by_camera)
        self.rounds = Rounds(config, target, self._embed, views=1, guided=True)

    def find_people(self, learner: Learner) -> Labels:
        guide = for_scenes(load(self._config.adapt.guide, self._config.dtype))
        return self.rounds.survey(dataclasses.replace(guide, per_camera=True), _CROP_SIZE)

    def embedder(self, learner: Learner) -> Model:
        """Without a centre, as the table needs it."""
        return dataclasses.replace(self._origin, variables=learner.teacher)

    def tables_for(self, learner: Learner, clusters: Round) -> Variables:
        tables = self._with_target_rows(learner, clusters.rows).variables["lookup_tables"]
        of_sources = np.ones((self._first_camera, self._first_cluster), bool)
        loss = identity_loss(self._config)
        return {stage: loss.with_seen(own, of_sources, clusters.seen) for stage, own in tables.items()}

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
        return SceneBatches(pools, config.batch_size, augmentation, config.seed)(steps, share)

    def _embed(self, model: Any, people: People, rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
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
