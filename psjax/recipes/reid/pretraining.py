"""Stage 1 of re-ID adaptation: the sources alone (Eq. 12)."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops
from psjax.models.model import Model
from psjax.recipes import health
from psjax.recipes.domains import configured_norm, with_domains
from psjax.recipes.reid.losses import identity_loss, metric_loss_names, metric_losses
from psjax.recipes.reid.students import ReidStage, trained_networks
from psjax.recipes.stage import Labels, Learner, Losses, Schedule

_CLASSIFIER_DEVIATION = 0.01


class Pretraining(ReidStage):
    """Each source has its own softmax and its own triplets. MMT's two students learn independently."""

    name = "pretrain"

    def __init__(self, config: ConfigDict, origin: Model, sources: Sequence[PreparedCrops], steps: int = 0) -> None:
        norm = configured_norm(config, rectify=origin.network.backbone.norm.name == "rectified")
        super().__init__(config, origin, with_domains(origin.network, norm, None), sources, config.batch.people)
        self.schedule = Schedule.from_epochs(config.pretrain, config.pretrain.epoch_steps, steps)

    def start(self, origin: Sequence[Model]) -> Learner:
        rng, variables = np.random.default_rng(self.config.seed), self.students_from(origin)
        shape = (self.class_starts[-1], origin[0].embedding_size)
        variables["params"]["classifiers"] = {
            student: {"head0": _CLASSIFIER_DEVIATION * rng.standard_normal(shape, np.float32)}
            for student in self.students
        }
        return Learner(variables)

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        return self.crop_batches(self.sources, (0, 0), adapting=False)(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        variables, count = learner.variables, len(self.sources)
        terms = dict.fromkeys(["identity", *metric_loss_names(self.config)], jnp.float32(0))
        for student in self.students:
            outputs, variables = self.forward(variables, student, batch["images"], range(1, count + 1))
            labels = self.view(batch["labels"], student)
            (logits,) = outputs.logits
            accuracy = jnp.float32(0)
            for source in range(count):
                crops = slice(source * self.per_domain, (source + 1) * self.per_domain)
                own = logits[crops, self.class_starts[source] : self.class_starts[source + 1]]
                terms["identity"] += identity_loss(own, labels[crops], jnp.ones(own.shape[1], bool)) / count
                for name, value in metric_losses(self.config, outputs.pooled[crops], labels[crops]).items():
                    terms[name] += value / count
                accuracy += health.accuracy(own, labels[crops], jnp.ones(len(own), bool)) / count
            if student == self.students[0]:
                terms |= outputs.metrics | health.metrics(identity_accuracy=accuracy)
        return terms, Learner(variables)

    def models(self, learner: Learner) -> list[Model]:
        return [self.as_model(network) for network in trained_networks(learner, fill_target_from=len(self.sources))]
