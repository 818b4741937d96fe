"""Person search for unlabelled footage: the second paper's parts in the first one's network."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, identity_count, joined, sequence_count
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.errors import InputError
from input_pipeline.media.images import cut_out
from input_pipeline.parallel import ordered_map, progress
from input_pipeline.records import UNLABELLED
from psjax import clustering
from psjax.models.search import SearchModel
from psjax.networks.conversion import convert
from psjax.networks.search.network import CENTRE, SearchNetwork
from psjax.ops.devices import across_processes
from psjax.recipes import domains as adaptation
from psjax.recipes.labelling.boxes import consensus, without_parts
from psjax.recipes.search.objective import (
    NO_BRISQUE,
    embedding_centre,
    empty_tables,
    search_decays,
    search_loss,
    search_network,
    search_preprocessing,
    without,
)
from psjax.recipes.stage import Labels, Learner, Losses, Relabelling, Schedule, Stage, Variables, follow_student
from psjax.recipes.starting_point import branch_origins, earlier_run, random_variables, source_names

_STATISTICS_BATCHES = 100
_MIN_TARGET_ROWS = 256

Scenes = Sequence[PreparedScene]


def adaptation_network(config: ConfigDict) -> SearchNetwork:
    rois = config.batch_size * config.detector.rois_per_image
    fusion = adaptation.configured_fusion(config, 1 + len(source_names(config)), rois)
    return search_network(config, adaptation.configured_norm(config), fusion)


def starting_point(config: ConfigDict) -> Variables:
    network = adaptation_network(config)
    earlier = earlier_run(config, network, "model")
    origins = branch_origins(earlier.info["model"]["sources"], source_names(config))
    model = earlier.items["model"]
    return model | convert(without(model, CENTRE), random_variables(network, config.seed), origins)


def stages(config: ConfigDict, sources: Sequence[Scenes], targets: Sequence[Scenes]) -> list[Stage]:
    sets = joined([*sources, *targets])
    return [AdaptSearch(config, sets[: len(sources)], [scene for scenes in sets[len(sources) :] for scene in scenes])]


class AdaptSearch(Stage):
    """Each round, a mean teacher labels the target's frames; the student learns from those and the sources."""

    name = "adapt"
    relabels = True

    def __init__(self, config: ConfigDict, sources: Sequence[Scenes], target: Scenes) -> None:
        self._config, self._sources, self._target = config, sources, target
        self._source_scenes = [scene for scenes in sources for scene in scenes]
        self._first_cluster = identity_count(self._source_scenes)  # the table's rows before it are the sources'
        self._network = adaptation_network(config)
        self.schedule = Schedule.from_epochs(config.adapt, config.adapt.epoch_steps, config.steps)

    def start(self, origin: Variables) -> Learner:
        tables = empty_tables(self._config, self._source_scenes, sequence_count(self._target), _MIN_TARGET_ROWS)
        return Learner(without(origin, CENTRE) | {"lookup_tables": tables}, teacher=origin)

    def relabel(self, learner: Learner, epoch: int) -> Relabelling:
        # The table that training compares with is not centred; the round ends with a new centre.
        learner = Learner(learner.variables, without(learner.teacher, CENTRE))
        if epoch == 0:
            learner = self._with_target_statistics(learner)
        found = across_processes(lambda frames: self._detect(learner, frames), range(len(self._target)))
        confident = found["scores"] >= self._config.adapt.confident
        if not confident.any():
            raise InputError(
                f"Nobody was found in the {len(self._target)} frames of {self._config.data.target}: the best score is "
                f"{found['scores'].max(initial=0):.2f}. Check that they show people, or lower adapt.confident."
            )
        frames, boxes, embeddings, fidelity = (
            found[name][confident] for name in ("frames", "boxes", "embeddings", "fidelity")
        )
        clusters = clustering.pseudo_labels(embeddings, **self._config.clustering, frames=frames)
        identities = np.full(len(confident), UNLABELLED, np.int32)
        identities[confident] = np.where(clusters == clustering.OUTLIER, UNLABELLED, clusters + self._first_cluster)
        samples = [
            [cut_out(self._target[frames[i]].image.decoded(), boxes[i]).copy() for i in members]
            for members in adaptation.sample_members(clusters)
        ]
        return Relabelling(
            self._with_target_rows(learner, clustering.centroids(embeddings, clusters, fidelity)),
            {"frames": found["frames"], "boxes": found["boxes"], "confident": confident, "identities": identities},
            {"boxes": len(boxes), "doubtful": int((~confident).sum())} | adaptation.cluster_counts(clusters),
            adaptation.cluster_sheet(samples),
        )

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        config, target = self._config, list(pseudo_labelled(self._target, labels))
        augmentation = SceneAugmentation(**config.images)
        # Room for every detection, so that no round changes the batch's shape.
        slots = config.detector.test_proposals
        return SceneBatches([target, *self._sources], config.batch_size, augmentation, config.seed, slots)(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        domains = tuple(range(1 + len(self._sources)))
        terms, variables = search_loss(self._config, self._network, learner.variables, batch, key, domains)
        return terms, Learner(variables, learner.teacher)

    def after_update(self, learner: Learner, step: jax.Array) -> Learner:
        return follow_student(learner, step, self._config.adapt.teacher_momentum)

    def model(self, learner: Learner) -> SearchModel:
        return SearchModel(
            self._network, learner.teacher, search_preprocessing(self._config), source_names(self._config)
        )

    def decays(self, path: tuple[str, ...]) -> bool:
        return search_decays(self._network, path)

    def _with_target_statistics(self, learner: Learner) -> Learner:
        """Only the trunk's: the head's depend on where people are, and adapt during training."""
        config = self._config
        plain = SceneAugmentation(config.images.min_size, config.images.max_size)
        batches = SceneBatches([self._target], config.batch_size, plain, config.seed)
        images = ((b["images"], b["sizes"]) for b in batches(range(min(batches.steps_per_epoch, _STATISTICS_BATCHES))))
        teacher = adaptation.with_target_statistics(self._network, learner.teacher, images, 1, "features")
        return Learner(learner.variables | teacher, teacher)

    def _detect(self, learner: Learner, frames: Sequence[int]) -> dict[str, np.ndarray]:
        model, options = self.model(learner), self._config.adapt
        images = ordered_map(lambda frame: self._target[frame].image.decoded(), frames)
        views = model.detect_all((view for image in images for view in (image, image[:, ::-1])), options.doubtful)
        found = [
            without_parts(consensus(next(views), next(views), self._target[frame].size[1]), options.confident)
            for frame in progress(frames, "Detecting")
        ]
        fields = {name: np.concatenate([vars(each)[name] for each in found]) for name in vars(found[0])}
        return fields | {"frames": np.repeat(np.array(frames, np.int32), [len(each) for each in found])}

    def _with_target_rows(self, learner: Learner, centroids: np.ndarray) -> Learner:
        """The table doubles when the clusters outgrow it, so the step seldom recompiles."""
        tables = learner.variables["lookup_tables"]
        room = len(tables["identities"]) - self._first_cluster
        room = room if len(centroids) <= room else 2 * len(centroids)
        rows = np.pad(centroids.astype(np.float32), ((0, room - len(centroids)), (0, 0)))
        tables = tables | {"identities": np.concatenate([tables["identities"][: self._first_cluster], rows])}
        teacher = learner.teacher | embedding_centre(self._config, rows)
        return Learner(learner.variables | {"lookup_tables": tables}, teacher)


def pseudo_labelled(scenes: Scenes, labels: Labels) -> Iterator[PreparedScene]:
    """The scenes with confident detections as people, and doubtful ones as regions to ignore."""
    starts = np.searchsorted(labels["frames"], np.arange(len(scenes) + 1))
    for scene, start, stop in zip(scenes, starts[:-1], starts[1:], strict=True):
        boxes, confident, identities = (labels[name][start:stop] for name in ("boxes", "confident", "identities"))
        brisque = np.full(confident.sum(), NO_BRISQUE, np.float32)
        yield dataclasses.replace(
            scene, boxes=boxes[confident], identities=identities[confident], brisque=brisque, ignored=boxes[~confident]
        )
