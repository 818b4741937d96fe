"""A search network that learns a target from its own mean teacher's detections."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, identity_count, sequence_count
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.common.parallel import ordered_map, progress
from input_pipeline.media.images import cut_out
from input_pipeline.records import UNLABELLED
from psjax import clustering
from psjax.clustering.tracks import standing_still
from psjax.models.centre import with_centre
from psjax.models.model import Model
from psjax.models.statistics import measured_statistics
from psjax.networks.conversion import network_variables
from psjax.recipes.labelling.boxes import consensus, without_parts
from psjax.recipes.labelling.clusters import cluster, cluster_counts, cluster_sheet, sample_members
from psjax.recipes.search.objective import (
    NO_BRISQUE,
    empty_tables,
    identity_rows,
    search_decays,
    search_loss,
    with_identity_rows,
)
from psjax.recipes.stage import (
    Labels,
    Learner,
    Losses,
    NeedsOtherSettings,
    Relabelling,
    Schedule,
    Stage,
    follow_student,
)
from psjax.runtime.devices import across_processes

_STATISTICS_BATCHES = 100
_MIN_TARGET_ROWS = 256

Scenes = Sequence[PreparedScene]


class SelfTraining(Stage):
    """Each round, a mean teacher labels the target's frames; the student learns from those and the sources."""

    name = "adapt"
    relabels = True

    def __init__(self, config: ConfigDict, origin: Model, sources: Sequence[Scenes], target: Scenes) -> None:
        self._config = config
        self._sources = sources
        self._target = target
        self._source_scenes = [scene for scenes in sources for scene in scenes]
        self._first_cluster = identity_count(self._source_scenes)  # the table's rows before it are the sources'
        self._origin = origin
        self._network = origin.network
        self.schedule = Schedule.from_epochs(config.adapt, config.adapt.epoch_steps, config.steps)

    def start(self, origin: Sequence[Model]) -> Learner:
        variables = network_variables(origin[0].variables)
        sequences = sequence_count(self._target)
        queued = self._config.adapt.outliers and not self._config.adapt.guide  # a guide's have rows of their own
        tables = empty_tables(self._config, self._network, self._source_scenes, sequences, _MIN_TARGET_ROWS, queued)
        return Learner(variables | {"lookup_tables": tables}, teacher=variables)

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        if epoch == 0:
            learner = self._with_target_statistics(learner)
        found = across_processes(lambda frames: self._detect(learner, frames), range(len(self._target)))
        confident = found["scores"] >= self._config.adapt.confident
        sequences = np.array([scene.sequence for scene in self._target])
        confident &= ~standing_still(found["frames"], found["boxes"], sequences)
        if not confident.any():
            raise NeedsOtherSettings(
                f"Nobody was found in the {len(self._target)} frames of {self._config.data.target}: the best score is "
                f"{found['scores'].max(initial=0):.2f}. Check that they show people, or lower adapt.confident.",
                "adapt.confident",
                "adapt.doubtful",
            )
        frames, boxes, embeddings, fidelity = (
            found[name][confident] for name in ("frames", "boxes", "embeddings", "fidelity")
        )
        clusters = cluster(embeddings, frames, self._config.clustering)
        identities = np.full(len(confident), UNLABELLED, np.int32)
        identities[confident] = np.where(clusters == clustering.OUTLIER, UNLABELLED, clusters + self._first_cluster)
        samples = [
            [cut_out(self._target[frames[i]].image.decoded(), boxes[i]).copy() for i in members]
            for members in sample_members(clusters)
        ]
        return Relabelling(
            self._with_target_rows(learner, clustering.centroids(embeddings, clusters, fidelity)),
            {"frames": found["frames"], "boxes": found["boxes"], "confident": confident, "identities": identities},
            {"boxes": len(boxes), "doubtful": int((~confident).sum())} | cluster_counts(clusters),
            cluster_sheet(samples),
        )

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        config = self._config
        target = list(pseudo_labelled(self._target, labels))
        augmentation = SceneAugmentation(**config.images)
        # Room for every detection of both views, so that no round changes the batch's shape.
        slots = 2 * config.detector.test_proposals
        return SceneBatches([target, *self._sources], config.batch_size, augmentation, config.seed, slots)(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        domains = tuple(range(1 + len(self._sources)))
        terms, variables = search_loss(self._config, self._network, learner.variables, batch, key, domains)
        return terms, Learner(variables, learner.teacher)

    def after_update(self, learner: Learner, step: jax.Array) -> Learner:
        return follow_student(learner, step, self._config.adapt.teacher_momentum)

    def models(self, learner: Learner) -> list[Model]:
        variables = learner.teacher
        if self._config.identity.centre:
            variables = with_centre(variables, identity_rows(learner.variables)[self._first_cluster :])
        return [dataclasses.replace(self._origin, variables=variables)]

    def decays(self, path: tuple[str, ...]) -> bool:
        return search_decays(self._config, self._network, path)

    def _with_target_statistics(self, learner: Learner) -> Learner:
        """Only the trunk's: the head's depend on where people are, and adapt during training."""
        config = self._config
        plain = SceneAugmentation(config.images.min_size, config.images.max_size)
        batches = SceneBatches([self._target], config.batch_size, plain, config.seed)
        images = ((b["images"], b["sizes"]) for b in batches(range(min(batches.steps_per_epoch, _STATISTICS_BATCHES))))
        teacher = learner.teacher | measured_statistics(self._network, learner.teacher, images, 1, "features")
        return Learner(learner.variables | teacher, teacher)

    def _detect(self, learner: Learner, frames: Sequence[int]) -> dict[str, np.ndarray]:
        model = dataclasses.replace(self._origin, variables=learner.teacher)
        options = self._config.adapt
        images = ordered_map(lambda frame: self._target[frame].image.decoded(), frames)
        views = model.detect_all((view for image in images for view in (image, image[:, ::-1])), options.doubtful)
        found = []
        for frame in progress(frames, "Detecting"):
            plain, mirrored = next(views), next(views)
            _, width = self._target[frame].size
            found.append(without_parts(consensus(plain, mirrored, width), options.confident))
        fields = {name: np.concatenate([vars(each)[name] for each in found]) for name in vars(found[0])}
        return fields | {"frames": np.repeat(np.array(frames, np.int32), [len(each) for each in found])}

    def _with_target_rows(self, learner: Learner, centroids: np.ndarray) -> Learner:
        tables = with_identity_rows(self._config, learner.variables["lookup_tables"], self._first_cluster, centroids)
        return Learner(learner.variables | {"lookup_tables": tables}, learner.teacher)


def pseudo_labelled(scenes: Scenes, labels: Labels) -> Iterator[PreparedScene]:
    """The scenes with confident detections as people, and doubtful ones as regions to ignore."""
    starts = np.searchsorted(labels["frames"], np.arange(len(scenes) + 1))
    for scene, start, stop in zip(scenes, starts[:-1], starts[1:], strict=True):
        boxes, confident, identities = (labels[name][start:stop] for name in ("boxes", "confident", "identities"))
        brisque = np.full(confident.sum(), NO_BRISQUE, np.float32)
        yield dataclasses.replace(
            scene, boxes=boxes[confident], identities=identities[confident], brisque=brisque, ignored=boxes[~confident]
        )
