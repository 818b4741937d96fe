"""Re-ID for unlabelled footage or crops, learnt within and across cameras. Labelled sources are optional."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.crops import CropAugmentation, CropBatches
from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops
from input_pipeline.batches.stored import EncodedImage
from input_pipeline.datasets import parse_datasets
from input_pipeline.records import SceneSet
from psjax import defaults
from psjax.models.model import Model
from psjax.models.ready import for_scenes, is_ready, ready_model
from psjax.networks.conversion import Variables, network_variables
from psjax.networks.editing import with_backbone_fields
from psjax.networks.norms import Layout
from psjax.networks.reid.colour import OWN_SHARE, ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import unit_vectors
from psjax.recipes import health
from psjax.recipes.config.checks import require, require_divisible
from psjax.recipes.data import Data
from psjax.recipes.domains import with_sources
from psjax.recipes.footage.camera_rounds import CameraRounds
from psjax.recipes.footage.proxies import NO_PROXY, Proxies, cross_camera_losses
from psjax.recipes.identity import IdentityLoss
from psjax.recipes.labelling.people import People
from psjax.recipes.labelling.rounds import Round, Rounds
from psjax.recipes.labelling.steadiness import showing
from psjax.recipes.labelling.target import Target
from psjax.recipes.recipe import Recipe
from psjax.recipes.reid.sources import class_starts, identity_rows
from psjax.recipes.stage import Labels, Learner, Losses, Schedule, Stage, follow_student
from psjax.recipes.starting_point import converted, earlier_run, running_fields, source_names
from psjax.runtime.precision import inference_dtype

_VIEWS = 3
# A proxy is drawn by its size to this power. In scenes, the many small ones are mostly of half-hidden people.
_POWER_IN_SCENES, _POWER_IN_CROPS = 1.0, 0.5
_WARMUP_STEPS = 50
_LONG_RUN = 1000  # steps. In a shorter one, the teacher's running mean spans enough of it to need no decay.
_DECAY_SHARE = 0.3
_TRACKS_PER_ROW = 3  # the table has room for so many proxies from the start, as growing it compiles the step again
_SOURCE_SHOTS = 2  # crops of each source identity that its first table row is made from


class AdaptCameras(Recipe):
    defaults = staticmethod(defaults.adapt_cameras)
    network_class = ReidNetwork
    choices = {"norm": ("rdsbn", "dsbn")}  # noqa: RUF012
    automatic = ("adapt.epoch_steps",)
    prepares_footage = False

    def check(self, config: ConfigDict, devices: int) -> None:
        targets = parse_datasets(config.data.target)
        require(config.init_from, "init_from must name ready, fast, or the re-ID or two-step run to adapt")
        require(targets, "data.target must name the footage or crops to adapt to, as in footage:my_cameras/")
        require(len({each.has_scenes for each in targets}) == 1, "data.target must be all scenes or all crops")
        for source in parse_datasets(config.data.train):
            require(not source.has_scenes, f"data.train has {source}, but this recipe's sources are crops, not scenes")
        require(config.batch.people > 1, "batch.people must be 2 or more")
        require_divisible("batch.people", config.batch.people, config.batch.shots, devices)

    def starting_point(self, config: ConfigDict) -> list[Model]:
        if is_ready(config.init_from):
            model = ready_model(config.init_from, detector=config.adapt.detector)
            network = with_backbone_fields(model.network, **running_fields(config, ReidNetwork))
            return [dataclasses.replace(model, network=network)]
        model, _ = earlier_run(config, ReidNetwork)
        needs_detector = config.adapt.detector or parse_datasets(config.data.target)[0].has_scenes
        return [for_scenes(model, config.adapt.detector) if needs_detector else model]

    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        has_scenes = isinstance(data.targets[0], SceneSet)
        target = Target.of_scenes(data.targets) if has_scenes else Target.of_crops(data.targets)
        return [CameraTraining(config, origin, data.sources, target)]


class CameraTraining(CameraRounds):
    """Each step has crops of the target's proxies, from any cameras, and a group of crops of each source.

    One loss tells a crop from the other proxies of its own camera, and two more draw it toward other cameras' proxies.
    The table's rows are the sources' identities, then the target's proxies, then any outliers.
    """

    def __init__(self, config: ConfigDict, origin: Model, sources: Sequence[PreparedCrops], target: Target) -> None:
        self._config = config
        self._sources = sources
        self._target = target
        self._per_domain = config.batch.people * config.batch.shots
        colour = origin.network.colour or ColourHistograms(origin.network.backbone.norm.plain(), own_share=OWN_SHARE)
        network = origin.network.clone(colour=colour.clone(weight=config.adapt.colour_weight))
        self._network = with_sources(network, config, self._per_domain)
        # The model that results, but for its variables.
        self._shell: Any = dataclasses.replace(
            origin, network=self._network, sources=source_names(config), per_camera=True
        )
        self._starts = class_starts(sources)
        self._loss = IdentityLoss(config.identity.scale, config.identity.momentum)
        self.rounds = Rounds(config, target, _embed, _VIEWS)
        epoch_steps = config.adapt.epoch_steps or int(np.clip(len(target.cameras) // 32, 60, 1000))
        schedule = Schedule.from_epochs(config.adapt, epoch_steps, config.steps)
        decays = schedule.steps >= _LONG_RUN and not schedule.minutes
        self.schedule = dataclasses.replace(
            schedule,
            warmup_steps=min(_WARMUP_STEPS, epoch_steps),
            decay_steps=_DECAY_SHARE * schedule.steps if decays else 0,
        )

    def start(self, origin: Sequence[Model]) -> Learner:
        model = converted(origin[0], self._network, source_names(self._config), self._config.seed)
        variables = network_variables(model.variables)
        tables = self._loss.empty_tables(self._starts[-1], self._shell.learned_size, has_unlabelled=False)
        return Learner(variables | {"lookup_tables": tables}, teacher=variables)

    def find_people(self, learner: Learner) -> Labels:
        (model,) = self.models(learner)
        finder = model.in_dtype(inference_dtype(self._config.dtype)) if self._target.scenes else model.for_crops()
        return self.rounds.survey(finder, self._shell.crop_size)

    def embedder(self, learner: Learner) -> Model:
        return self.models(learner)[0].for_crops()

    def result(self, model: Model, labels: Labels, share: float) -> Model:
        """Without any trained weights, colour counts as much as it did at the start."""
        if share:
            return model
        colour = model.network.colour.clone(weight=float(labels["start_colour_weight"][0]))
        return dataclasses.replace(model, network=model.network.clone(colour=colour))

    def has_labels(self, labels: Labels) -> bool:
        return "proxies" in labels

    def survey(self, learner: Learner, origin: Model) -> tuple[Learner, Labels]:
        """It also gives the sources' identities their first rows."""
        model = self.embedder(learner)
        learner, labels = super().survey(learner, origin)
        labels["start_colour_weight"] = np.array([origin.network.colour.weight if origin.network.colour else 0.0])
        if self._sources:
            rows = [self._source_rows(model, branch) for branch in range(1, len(self._sources) + 1)]
            tables = {"lookup_tables": {"identities": np.concatenate(rows)}}
            learner = Learner(learner.variables | tables, learner.teacher)
        return learner, labels

    def tables_for(self, learner: Learner, clusters: Round) -> Variables:
        first = self._starts[-1]
        proxies = clusters.proxies
        tables = learner.variables["lookup_tables"]
        tables = self._loss.with_rows(tables, first, proxies.rows, room=clusters.counts["tracks"] // _TRACKS_PER_ROW)
        source_of_row = np.searchsorted(self._starts, np.arange(first), "right") - 1
        seen_by_sources = source_of_row == np.arange(len(self._sources))[:, None]
        seen_by_cameras = proxies.cameras == np.arange(len(self._target.camera_names))[:, None]
        around = first, len(tables["identities"]) - first - len(proxies.rows)
        return self._loss.with_seen(tables, seen_by_sources, seen_by_cameras) | {
            "proxy_clusters": np.pad(proxies.clusters, around, constant_values=NO_PROXY),
            "proxy_cameras": np.pad(proxies.cameras, around, constant_values=NO_PROXY),
        }

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        config = self._config
        people = People.of(labels)
        tracks = people.tracks[people.crop_rows]
        images = [people.crop(row) for row in people.crop_rows]
        batches = CropBatches(
            domains=[PreparedCrops(images, labels["proxies"][tracks], people.cameras[tracks]), *self._sources],
            people=config.batch.people,
            shots=config.batch.shots,
            augmentation=CropAugmentation(*self._shell.crop_size, **config.images),
            seed=(config.seed,),
            proxy_power=_POWER_IN_SCENES if self._target.scenes else _POWER_IN_CROPS,
        )
        return batches(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        variables = learner.variables
        sources = len(self._sources)
        layout = Layout(train=True, domains=tuple(range(1 + sources)))
        outputs, updated, metrics = health.training_pass(self._network, variables, batch["images"], layout)
        # A batch has the target first. The tables have the sources first, among both the rows and the cameras.
        rows = batch["labels"] + np.repeat([self._starts[-1], *self._starts[:-1]], self._per_domain)
        target_cameras = batch["cameras"][: self._per_domain] + sources
        cameras = jnp.concatenate([target_cameras, np.arange(sources).repeat(self._per_domain)])
        heads = [unit_vectors(head) for head in outputs.heads]
        everyone = jnp.ones(len(rows), bool)
        terms, tables = self._loss(variables["lookup_tables"], heads, rows, everyone, cameras=cameras)

        options, old = self._config.identity, variables["lookup_tables"]
        proxies = Proxies(old["identities"], old["proxy_clusters"], old["proxy_cameras"])
        target = slice(self._per_domain)
        inter, online = cross_camera_losses(heads[-1][target], rows[target], proxies, options.scale)
        terms |= {"inter_camera": options.inter_weight * inter, "online": options.online_weight * online}
        return terms | metrics, Learner(variables | updated | {"lookup_tables": tables}, learner.teacher)

    def after_update(self, learner: Learner, step: jax.Array) -> Learner:
        return follow_student(learner, step, self._config.adapt.teacher_momentum)

    def models(self, learner: Learner) -> list[Model]:
        return [dataclasses.replace(self._shell, variables=learner.teacher)]

    def decays(self, path: tuple[str, ...]) -> bool:
        return path[-1] == "kernel" and not (path[0] == "backbone" and self._network.backbone.is_frozen(path[1]))

    def _source_rows(self, model: Any, branch: int) -> np.ndarray:
        def embed(images: Sequence[EncodedImage]) -> np.ndarray:
            return model.embed((image.decoded() for image in images), branch=branch)[:, : model.learned_size]

        return identity_rows(self._sources[branch - 1], _SOURCE_SHOTS, embed)


def _embed(model: Any, people: People, rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
    whole = np.array([0, 0, *model.crop_size[::-1]])
    return model.embed(showing(people.crop(row).decoded(), whole, part) for row, part in zip(rows, parts, strict=True))
