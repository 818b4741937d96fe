"""What both stages of re-ID training share: one or two student networks with their classifiers.

In a learner, each collection maps a student's name to that network's tree. `params` also has `classifiers`:
student -> head -> [classes, C].
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from input_pipeline.batches.crops import CropAugmentation, CropBatches
from input_pipeline.batches.prepared import PreparedCrops
from psjax.models.model import Model
from psjax.networks.conversion import convert, network_variables
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import unit_vectors
from psjax.recipes import health
from psjax.recipes.reid.sources import class_starts
from psjax.recipes.stage import NETWORK_COLLECTIONS, Learner, Losses, Stage, Variables
from psjax.recipes.starting_point import converted, source_names


def student_names(config: ConfigDict) -> list[str]:
    return ["student0", "student1"] if config.framework == "mmt" else ["student0"]


def network_of(variables: Variables, student: str) -> Variables:
    return {name: variables[name][student] for name in NETWORK_COLLECTIONS if name in variables}


def with_network(variables: Variables, student: str, network: Variables) -> Variables:
    return variables | {name: variables.get(name, {}) | {student: tree} for name, tree in network.items()}


def trained_networks(learner: Learner, fill_target_from: int = 0) -> list[Variables]:
    """The teachers' networks if there are any, else the students'.

    Args:
        fill_target_from: after stage 1, the number of sources; the idle target branch becomes their mean.
    """
    variables = learner.teacher or learner.variables
    networks = [network_of(variables, student) for student in sorted(variables["batch_stats"])]
    if not fill_target_from:
        return networks
    sources = list(range(1, fill_target_from + 1))
    return [convert(network, network, [sources, *([source] for source in sources)]) for network in networks]


class Pass(NamedTuple):
    """What one network gives for a batch in training mode."""

    pooled: jax.Array
    logits: list[jax.Array]  # of each head
    metrics: Losses


class ReidStage(Stage):
    """A stage of re-ID training.

    Attributes:
        people: of each domain in a batch.
        class_starts: each source's first classifier row, and then the row after the last source's.
    """

    def __init__(
        self, config: ConfigDict, origin: Model, network: ReidNetwork, sources: Sequence[PreparedCrops], people: int
    ) -> None:
        self._origin, self.people = origin, people
        self.config, self.network, self.sources, self.students = (config, network, sources, student_names(config))
        self.per_domain = people * config.batch.shots
        self.groups_per_domain = max(self.per_domain // config.batch.norm_group, 1)
        self.class_starts = class_starts(sources)

    def crop_batches(self, domains: Sequence[PreparedCrops], seed: tuple[int, ...], adapting: bool) -> CropBatches:
        """In stage 1 nothing is erased, and each student draws its own crops."""
        images = self.config.images.to_dict() | ({} if adapting else {"erase": 0.0})
        people, shots = self.people, self.config.batch.shots
        seed = (self.config.seed, *seed)
        return CropBatches(domains, people, shots, CropAugmentation(**images), seed, len(self.students), adapting)

    def view(self, values: jax.Array, student: str) -> jax.Array:
        """A student's share of a batch's images or labels."""
        return values.reshape(-1, len(self.students), *values.shape[1:])[:, self.students.index(student)]

    def forward(
        self, variables: Variables, student: str, images: jax.Array, domains: Sequence[int]
    ) -> tuple[Pass, Variables]:
        """One network's results, and the variables after it."""
        groups = tuple(domain for domain in domains for _ in range(self.groups_per_domain))
        together = math.gcd(self.config.batch.shots, self.per_domain // self.groups_per_domain)
        layout = Layout(train=True, domains=groups, dealt_together=together)
        network, crops = network_of(variables, student), self.view(images, student)
        outputs, updated, metrics = health.training_pass(self.network, network, crops, layout)
        classifiers = variables["params"]["classifiers"][student]
        logits = [jnp.inner(head, classifiers[f"head{i}"]) for i, head in enumerate(outputs.heads)]
        length = health.mean_length(unit_vectors(outputs.heads[-1]), jnp.ones(len(crops), bool))
        result = Pass(outputs.pooled, logits, metrics | health.metrics(mean_embedding=length))
        return result, with_network(variables, student, updated)

    def students_from(self, origin: Sequence[Model]) -> Variables:
        """Each model in this stage's network, as a student."""
        variables: Variables = {}
        for i, (student, model) in enumerate(zip(self.students, origin, strict=True)):
            if (model.network, model.sources) != (self.network, source_names(self.config)):
                model = converted(model, self.network, source_names(self.config), self.config.seed + i)
            variables = with_network(variables, student, network_variables(model.variables))
        return variables

    def as_model(self, network: Variables) -> Any:
        return dataclasses.replace(
            self._origin, network=self.network, variables=network, sources=source_names(self.config)
        )

    def decays(self, path: tuple[str, ...]) -> bool:
        return not (path[1] == "backbone" and self.network.backbone.is_frozen(path[2]))
