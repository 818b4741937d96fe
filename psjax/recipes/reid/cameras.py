"""Re-ID for unlabelled footage or crops, with each camera a domain. It needs no labelled source, and uses any given."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.arrays import spread
from input_pipeline.batches.crops import CropAugmentation, CropBatches
from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops
from input_pipeline.batches.stored import EncodedImage
from input_pipeline.datasets import parse_datasets
from input_pipeline.records import SceneSet
from psjax import defaults
from psjax.models.model import Model
from psjax.models.ready import for_scenes, is_ready, ready_describer
from psjax.models.reid import MEASURED_CROPS
from psjax.models.statistics import pooled
from psjax.networks.conversion import network_variables
from psjax.networks.editing import with_resnet_fields
from psjax.networks.norms import Layout
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import unit_vectors
from psjax.ops.precision import inference_dtype
from psjax.recipes import health
from psjax.recipes.checks import require, require_divisible
from psjax.recipes.data import Data
from psjax.recipes.domains import with_sources
from psjax.recipes.identity import IdentityLoss
from psjax.recipes.labelling.people import People
from psjax.recipes.labelling.rounds import POOLED_CAMERAS, Rounds
from psjax.recipes.labelling.steadiness import showing
from psjax.recipes.labelling.target import Target
from psjax.recipes.recipe import Recipe
from psjax.recipes.reid.sources import class_starts, identity_rows
from psjax.recipes.stage import Labels, Learner, Losses, Relabelling, Review, Schedule, Stage, follow_student
from psjax.recipes.starting_point import converted, earlier_run, running_fields, source_names

_VIEWS = 3
_SOURCE_SHOTS = 2  # crops of each source identity that its first table row is made from


class AdaptCameras(Recipe):
    defaults = staticmethod(defaults.adapt_cameras)
    choices = {"norm": ("rdsbn", "dsbn")}  # noqa: RUF012
    automatic = ("adapt.epoch_steps",)
    prepares_footage = False

    def check(self, config: ConfigDict, devices: int) -> None:
        targets = parse_datasets(config.data.target)
        require(config.init_from, "init_from must name ready, or the re-ID or two-step run to adapt")
        require(targets, "data.target must name the footage or crops to adapt to, as in footage:my_cameras/")
        require(len({each.has_scenes for each in targets}) == 1, "data.target must be all scenes or all crops")
        for source in parse_datasets(config.data.train):
            require(not source.has_scenes, f"data.train has {source}, but this recipe's sources are crops, not scenes")
        require(config.batch.people > 1, "batch.people must be 2 or more")
        require_divisible("batch.people", config.batch.people, config.batch.shots, devices)

    def starting_point(self, config: ConfigDict) -> list[Model]:
        if is_ready(config.init_from):
            model: Model = ready_describer()
            model = dataclasses.replace(model, network=with_resnet_fields(model.network, **running_fields(config)))
        else:
            model, _ = earlier_run(config, ReidNetwork)
        needs_detector = is_ready(config.init_from) or parse_datasets(config.data.target)[0].has_scenes
        return [for_scenes(model) if needs_detector else model]

    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        has_scenes = isinstance(data.targets[0], SceneSet)
        target = Target.of_scenes(data.targets) if has_scenes else Target.of_crops(data.targets)
        return [CameraTraining(config, origin, data.sources, target)]


class CameraTraining(Stage):
    """Each step has one camera's crops, normalised by their own statistics, and a group of crops of each source.

    A crop is told apart only from the identities that its camera has seen: another camera's cluster may be the same
    person. The table's rows are the sources' identities, then the target's clusters, then its outliers.
    """

    name = "adapt"
    relabels = True

    def __init__(self, config: ConfigDict, origin: Model, sources: Sequence[PreparedCrops], target: Target) -> None:
        self._config, self._sources, self._target = config, sources, target
        self._per_domain = config.batch.people * config.batch.shots
        colour = origin.network.colour or ColourHistograms(origin.network.backbone.norm.plain())
        network = origin.network.clone(colour=colour.clone(weight=config.adapt.colour_weight))
        self._network = with_sources(network, config, self._per_domain)
        self._shell: Any = dataclasses.replace(
            origin, network=self._network, sources=source_names(config), per_camera=True
        )
        self._starts = class_starts(sources)
        self._loss = IdentityLoss(config.identity.scale, config.identity.momentum)
        self._rounds = Rounds(config, target, _embed, _VIEWS)
        epoch_steps = config.adapt.epoch_steps or int(np.clip(len(target.cameras) // 28, 80, 400))
        self.schedule = Schedule.from_epochs(config.adapt, epoch_steps, config.steps)

    def start(self, origin: Sequence[Model]) -> Learner:
        model = converted(origin[0], self._network, source_names(self._config), self._config.seed)
        variables = network_variables(model.variables)
        tables = self._loss.empty_tables(self._starts[-1], self._shell.learned_size, has_unlabelled=False)
        return Learner(variables | {"lookup_tables": tables}, teacher=variables)

    def survey(self, learner: Learner, origin: Model) -> tuple[Learner, Labels]:
        model = self.models(learner)[0]
        finder = model.in_dtype(inference_dtype(self._config.dtype)) if self._target.scenes else model.for_crops()
        labels = self._rounds.survey(finder, origin.for_crops(), self._shell.crop_size)
        people, describer = People.of(labels), model.for_crops()
        samples = (_sample(people, rows) for rows in spread(people.kept_by_domain(), POOLED_CAMERAS))
        statistics = pooled(map(describer.measure, samples)).statistics
        rows = [self._source_rows(describer, branch) for branch in range(1, len(self._sources) + 1)]
        tables = {"lookup_tables": {"identities": np.concatenate(rows)}} if rows else {}
        return Learner(learner.variables | statistics | tables, learner.teacher | statistics), labels

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        result = self._rounds.relabel(self.models(learner)[0].for_crops(), labels, epoch, self._shell.learned_size)
        tables = self._loss.with_rows(learner.variables["lookup_tables"], self._starts[-1], result.rows)
        of_sources = np.searchsorted(self._starts, np.arange(self._starts[-1]), "right") - 1
        tables = self._loss.with_seen(tables, of_sources == np.arange(len(self._sources))[:, None], result.seen)
        learner = Learner(learner.variables | {"lookup_tables": tables}, learner.teacher)
        return Relabelling(learner, labels | {"identities": result.identities}, result.counts, result.picture)

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        people, config = People.of(labels), self._config
        tracks, images = people.tracks[people.crop_rows], [people.crop(row) for row in people.crop_rows]
        target = PreparedCrops(images, labels["identities"][tracks], people.domains[tracks])
        augmentation = CropAugmentation(*self._shell.crop_size, **config.images)
        shape = config.batch.people, config.batch.shots
        return CropBatches([target, *self._sources], *shape, augmentation, (config.seed,), one_camera=True)(
            steps, share
        )

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        count, variables = len(self._sources), learner.variables
        layout = Layout(train=True, domains=tuple(range(1 + count)))
        outputs, updated, signs = health.training_pass(self._network, variables, batch["images"], layout)
        rows = batch["labels"] + np.repeat([self._starts[-1], *self._starts[:-1]], self._per_domain)
        # In `seen`, the sources come first.
        viewers = jax.numpy.concatenate(
            [batch["cameras"][: self._per_domain] + count, np.arange(count).repeat(self._per_domain)]
        )
        heads, everyone = [unit_vectors(head) for head in outputs.heads], jax.numpy.ones(len(rows), bool)
        terms, tables = self._loss(variables["lookup_tables"], heads, rows, everyone, cameras=viewers)
        return terms | signs, Learner(variables | updated | {"lookup_tables": tables}, learner.teacher)

    def after_update(self, learner: Learner, step: jax.Array) -> Learner:
        return follow_student(learner, step, self._config.adapt.teacher_momentum)

    def models(self, learner: Learner) -> list[Model]:
        return [dataclasses.replace(self._shell, variables=learner.teacher)]

    def review(self, learner: Learner, labels: Labels) -> Review:
        return self._rounds.review(self.models(learner)[0].for_crops(), labels)

    def decays(self, path: tuple[str, ...]) -> bool:
        return path[-1] == "kernel" and not (path[0] == "backbone" and self._network.backbone.is_frozen(path[1]))

    def _source_rows(self, model: Any, branch: int) -> np.ndarray:
        def embed(images: Sequence[EncodedImage]) -> np.ndarray:
            return model.embed((image.decoded() for image in images), branch=branch)[:, : model.learned_size]

        return identity_rows(self._sources[branch - 1], _SOURCE_SHOTS, embed)


def _sample(people: People, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (people.crop(row).decoded() for row in spread(rows.tolist(), MEASURED_CROPS // 2))


def _embed(model: Any, people: People, kept: np.ndarray, rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
    if model.per_camera:
        model = model.with_statistics(model.measure(_sample(people, kept)).statistics)
    whole = np.array([0, 0, *model.crop_size[::-1]])
    return model.embed(showing(people.crop(row).decoded(), whole, part) for row, part in zip(rows, parts, strict=True))
