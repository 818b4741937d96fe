"""Person search from labelled scenes: the first paper."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, joined, sequence_count
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from psjax import defaults
from psjax.models.centre import with_centre
from psjax.models.model import Model
from psjax.models.search import SearchModel
from psjax.networks.conversion import network_variables
from psjax.networks.search.network import SearchNetwork
from psjax.recipes.config.checks import require
from psjax.recipes.data import Data
from psjax.recipes.domains import with_domains
from psjax.recipes.recipe import Recipe, require_datasets
from psjax.recipes.search import settings, tables
from psjax.recipes.search.classifiers import with_classifiers, without_classifiers
from psjax.recipes.search.hoim import scoring_by_own_tables
from psjax.recipes.search.objective import empty_tables, identity_rows, search_decays, search_loss
from psjax.recipes.stage import Labels, Learner, Losses, Schedule, Stage
from psjax.recipes.starting_point import converted, pretrained_variables


class Generalise(Recipe):
    defaults = staticmethod(defaults.generalise)
    network_class = SearchNetwork
    choices = settings.CHOICES
    variants, tables = tables.VARIANTS, tables.TABLES

    def check(self, config: ConfigDict, devices: int) -> None:
        require_datasets(config, scenes=True)
        require(not config.data.target, "The generalise recipe reads no data.target: use configs/adapt_search.py")
        require(config.steps or config.schedule.epochs, "Set steps or schedule.epochs above 0")
        settings.check_search(config, 1, devices)

    def starting_point(self, config: ConfigDict) -> list[Model]:
        """Of an adapted run, it takes the target's branch."""
        if config.init_from:
            earlier = settings.earlier_search_model(config)
            norm = dataclasses.replace(earlier.network.backbone.norm, branches=1)
            return [converted(earlier, with_domains(earlier.network, norm, None), [], config.seed)]
        network = settings.search_network(config)
        variables = pretrained_variables(config, network, config.seed)
        return [SearchModel(network, variables, settings.search_preprocessing(config), [])]

    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        return [LabelledScenes(config, origin, [scene for scenes in joined(data.sources) for scene in scenes])]


class LabelledScenes(Stage):
    """All labelled sets as one pool, in which each sequence is a domain."""

    name = "generalise"

    def __init__(self, config: ConfigDict, origin: Model, scenes: Sequence[PreparedScene]) -> None:
        self._config, self._origin, self._network, self._scenes = config, origin, origin.network, scenes
        self._batches = SceneBatches([scenes], config.batch_size, SceneAugmentation(**config.images), config.seed)
        self.schedule = Schedule.from_epochs(config.schedule, self._batches.steps_per_epoch, config.steps)

    def start(self, origin: Sequence[Model]) -> Learner:
        tables = empty_tables(self._config, self._network, self._scenes, sequence_count(self._scenes))
        variables = scoring_by_own_tables(network_variables(origin[0].variables) | {"lookup_tables": tables})
        if self._config.identity.classifier_weight:
            variables = with_classifiers(variables, self._config.seed)
        return Learner(variables)

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        return self._batches(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        terms, variables = search_loss(self._config, self._network, learner.variables, batch, key)
        return terms, Learner(scoring_by_own_tables(variables))

    def models(self, learner: Learner) -> list[Model]:
        variables = without_classifiers(network_variables(learner.variables))
        if self._config.identity.centre:
            variables = with_centre(variables, identity_rows(learner.variables))
        return [dataclasses.replace(self._origin, variables=variables)]

    def decays(self, path: tuple[str, ...]) -> bool:
        return search_decays(self._config, self._network, path)
