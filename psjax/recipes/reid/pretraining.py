"""Stage 1 of re-ID adaptation: the sources alone (Eq. 12)."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.domains import configured_norm
from psjax.recipes.reid.losses import identity_loss, triplet_loss
from psjax.recipes.reid.students import ReidStage, trained_networks, with_network
from psjax.recipes.stage import Labels, Learner, Losses, Schedule, Variables
from psjax.recipes.starting_point import configured_backbone

_CLASSIFIER_DEVIATION = 0.01


def pretraining_network(config: ConfigDict) -> ReidNetwork:
    return ReidNetwork(configured_backbone(config, configured_norm(config, rectify=False)))


class Pretraining(ReidStage):
    """Each source has its own softmax and its own triplets. MMT's two students learn independently."""

    name = "pretrain"

    def __init__(self, config: ConfigDict, sources: Sequence[PreparedCrops], steps: int = 0) -> None:
        super().__init__(config, pretraining_network(config), sources)
        self.schedule = Schedule.from_epochs(config.pretrain, config.pretrain.epoch_steps, steps)

    def start(self, origin: Sequence[Variables]) -> Learner:
        rng, variables, classifiers = np.random.default_rng(self.config.seed), {}, {}  # type: ignore[var-annotated]
        for student, network in zip(self.students, origin, strict=True):
            variables = with_network(variables, student, network)
            shape = (self.class_starts[-1], self.as_model(network).embedding_size)
            classifiers[student] = {"head0": _CLASSIFIER_DEVIATION * rng.standard_normal(shape, np.float32)}
        variables["params"]["classifiers"] = classifiers
        return Learner(variables)

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        return self.crop_batches(self.sources, (0, 0), adapting=False)(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        variables, count = learner.variables, len(self.sources)
        terms = {"identity": jnp.float32(0), "triplet": jnp.float32(0)}
        for student in self.students:
            outputs, (logits,), variables = self.forward(variables, student, batch["images"], range(1, count + 1))
            labels = self.view(batch["labels"], student)
            for source in range(count):
                crops = slice(source * self.per_domain, (source + 1) * self.per_domain)
                own = logits[crops, self.class_starts[source] : self.class_starts[source + 1]]
                terms["identity"] += identity_loss(own, labels[crops], jnp.ones(own.shape[1], bool)) / count
                terms["triplet"] += triplet_loss(outputs.pooled[crops], labels[crops]) / count
        return terms, Learner(variables)

    def hand_over(self, learner: Learner) -> list[Variables]:
        return trained_networks(learner, fill_target_from=len(self.sources))
