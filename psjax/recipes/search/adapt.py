"""Person search for unlabelled footage: the second paper's parts in the first one's network."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, identity_count, joined, sequence_count
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.media.images import cut_out
from input_pipeline.parallel import ordered_map, progress
from input_pipeline.records import UNLABELLED
from psjax import clustering, defaults
from psjax.models.centre import with_centre
from psjax.models.model import Model
from psjax.networks.conversion import network_variables
from psjax.networks.search.network import SearchNetwork
from psjax.ops.devices import across_processes
from psjax.recipes.checks import require
from psjax.recipes.data import Data
from psjax.recipes.domains import configured_fusion, configured_norm, with_domains, with_target_statistics
from psjax.recipes.labelling.boxes import consensus, without_parts
from psjax.recipes.labelling.clusters import cluster_counts, cluster_sheet, sample_members
from psjax.recipes.recipe import Recipe, inherit, require_datasets
from psjax.recipes.search import settings
from psjax.recipes.search.objective import (
    NO_BRISQUE,
    empty_tables,
    identity_loss,
    identity_rows,
    search_decays,
    search_loss,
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
from psjax.recipes.starting_point import converted, earlier_run, source_names
from psjax.runs.config import flattened, read_config

_STATISTICS_BATCHES = 100
_MIN_TARGET_ROWS = 256

Scenes = Sequence[PreparedScene]


class AdaptSearch(Recipe):
    defaults = staticmethod(defaults.adapt_search)
    choices = settings.CHOICES | {"norm": ("rdsbn", "dsbn")}

    def resolve(self, config: ConfigDict, earlier: Path | None) -> None:
        require(earlier or config.init_from, "init_from must name the trained search run to adapt")
        run = earlier or Path(config.init_from).expanduser()
        known = flattened(read_config(run))
        if not earlier:  # a saved model has no settings in its config
            model, _ = earlier_run(config, SearchNetwork)
            known = settings.model_settings(model) | known
        inherit(config, flattened(defaults.generalise().to_dict()) | known)

    def check(self, config: ConfigDict, devices: int) -> None:
        require_datasets(config, scenes=True)
        require(config.data.target, "data.target must name the footage to adapt to, as in footage:my_cameras/")
        require(config.steps or config.adapt.epochs, "Set steps or adapt.epochs above 0")
        require(config.adapt.doubtful <= config.adapt.confident, "adapt.doubtful must not be above adapt.confident")
        settings.check_search(config, config.batch_size * (1 + len(source_names(config))), devices)

    def starting_point(self, config: ConfigDict) -> list[Model]:
        earlier, sources = settings.earlier_search_model(config), source_names(config)
        fusion = configured_fusion(config, 1 + len(sources), config.batch_size * config.detector.rois_per_image)
        return [
            converted(earlier, with_domains(earlier.network, configured_norm(config), fusion), sources, config.seed)
        ]

    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        sets, count = joined([*data.sources, *data.targets]), len(data.sources)
        return [SelfTraining(config, origin, sets[:count], [scene for scenes in sets[count:] for scene in scenes])]


class SelfTraining(Stage):
    """Each round, a mean teacher labels the target's frames; the student learns from those and the sources."""

    name = "adapt"
    relabels = True

    def __init__(self, config: ConfigDict, origin: Model, sources: Sequence[Scenes], target: Scenes) -> None:
        self._config, self._sources, self._target = config, sources, target
        self._source_scenes = [scene for scenes in sources for scene in scenes]
        self._first_cluster = identity_count(self._source_scenes)  # the table's rows before it are the sources'
        self._origin, self._network = origin, origin.network
        self.schedule = Schedule.from_epochs(config.adapt, config.adapt.epoch_steps, config.steps)

    def start(self, origin: Sequence[Model]) -> Learner:
        variables, sequences = network_variables(origin[0].variables), sequence_count(self._target)
        tables = empty_tables(self._config, self._network, self._source_scenes, sequences, _MIN_TARGET_ROWS)
        return Learner(variables | {"lookup_tables": tables}, teacher=variables)

    def relabel(self, learner: Learner, epoch: int) -> Relabelling:
        if epoch == 0:
            learner = self._with_target_statistics(learner)
        found = across_processes(lambda frames: self._detect(learner, frames), range(len(self._target)))
        confident = found["scores"] >= self._config.adapt.confident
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
        clusters = clustering.pseudo_labels(embeddings, **self._config.clustering, frames=frames)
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

    def models(self, learner: Learner) -> list[Model]:
        variables = learner.teacher
        if self._config.identity.centre:
            variables = with_centre(variables, identity_rows(self._network, learner.variables)[self._first_cluster :])
        return [dataclasses.replace(self._origin, variables=variables)]

    def decays(self, path: tuple[str, ...]) -> bool:
        return search_decays(self._network, path)

    def _with_target_statistics(self, learner: Learner) -> Learner:
        """Only the trunk's: the head's depend on where people are, and adapt during training."""
        config = self._config
        plain = SceneAugmentation(config.images.min_size, config.images.max_size)
        batches = SceneBatches([self._target], config.batch_size, plain, config.seed)
        images = ((b["images"], b["sizes"]) for b in batches(range(min(batches.steps_per_epoch, _STATISTICS_BATCHES))))
        teacher = with_target_statistics(self._network, learner.teacher, images, 1, "features")
        return Learner(learner.variables | teacher, teacher)

    def _detect(self, learner: Learner, frames: Sequence[int]) -> dict[str, np.ndarray]:
        model, options = dataclasses.replace(self._origin, variables=learner.teacher), self._config.adapt
        images = ordered_map(lambda frame: self._target[frame].image.decoded(), frames)
        views = model.detect_all((view for image in images for view in (image, image[:, ::-1])), options.doubtful)
        found = [
            without_parts(consensus(next(views), next(views), self._target[frame].size[1]), options.confident)
            for frame in progress(frames, "Detecting")
        ]
        fields = {name: np.concatenate([vars(each)[name] for each in found]) for name in vars(found[0])}
        return fields | {"frames": np.repeat(np.array(frames, np.int32), [len(each) for each in found])}

    def _with_target_rows(self, learner: Learner, centroids: np.ndarray) -> Learner:
        loss, tables = identity_loss(self._config), learner.variables["lookup_tables"]
        tables = {stage: loss.with_rows(own, self._first_cluster, centroids) for stage, own in tables.items()}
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
