"""Person search from labelled scenes: the first paper."""

from collections.abc import Iterator, Sequence

import jax
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene, joined, sequence_count
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from psjax.models.search import SearchModel
from psjax.networks.conversion import convert
from psjax.networks.search.network import CENTRE
from psjax.recipes.search.objective import (
    embedding_centre,
    empty_tables,
    search_decays,
    search_loss,
    search_network,
    search_preprocessing,
    without,
)
from psjax.recipes.stage import Labels, Learner, Losses, Schedule, Stage, Variables
from psjax.recipes.starting_point import earlier_run, pretrained_variables, random_variables


def starting_point(config: ConfigDict) -> Variables:
    network = search_network(config)
    if config.init_from:
        earlier = without(earlier_run(config, network, "model").items["model"], CENTRE)
        return convert(earlier, random_variables(network, 0), [[0]])
    return pretrained_variables(config, network, config.seed)


def stages(config: ConfigDict, sources: Sequence[Sequence[PreparedScene]], targets: Sequence[object]) -> list[Stage]:
    return [Generalise(config, [scene for scenes in joined(sources) for scene in scenes])]


class Generalise(Stage):
    """All labelled sets as one pool, in which each sequence is a domain."""

    name = "generalise"

    def __init__(self, config: ConfigDict, scenes: Sequence[PreparedScene]) -> None:
        self._config, self._scenes, self._network = config, scenes, search_network(config)
        self._batches = SceneBatches([scenes], config.batch_size, SceneAugmentation(**config.images), config.seed)
        self.schedule = Schedule.from_epochs(config.schedule, self._batches.steps_per_epoch, config.steps)

    def start(self, origin: Variables) -> Learner:
        tables = empty_tables(self._config, self._scenes, sequence_count(self._scenes))
        return Learner(origin | {"lookup_tables": tables})

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        return self._batches(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        terms, variables = search_loss(self._config, self._network, learner.variables, batch, key)
        return terms, Learner(variables)

    def model(self, learner: Learner) -> SearchModel:
        centre = embedding_centre(self._config, learner.variables["lookup_tables"]["identities"])
        variables = without(learner.variables, "lookup_tables") | centre
        return SearchModel(self._network, variables, search_preprocessing(self._config), [])

    def decays(self, path: tuple[str, ...]) -> bool:
        return search_decays(self._network, path)
