"""Stage 2 of re-ID adaptation: pseudo-labels on the target, with RDSBN and MDIF (Eq. 13)."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops
from input_pipeline.batches.stored import EncodedImage
from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.media.images import resize_crop
from psjax import clustering
from psjax.models.model import Model
from psjax.models.statistics import TARGET, measured_statistics
from psjax.recipes import health
from psjax.recipes.domains import configured_fusion, configured_norm, with_domains
from psjax.recipes.identity import HEAD_TERMS
from psjax.recipes.labelling.clusters import cluster, cluster_counts, cluster_sheet, sample_members
from psjax.recipes.reid.alignment import ALIGNMENTS
from psjax.recipes.reid.losses import identity_loss, metric_losses, soft_identity_loss, triplet_loss
from psjax.recipes.reid.sources import identity_rows
from psjax.recipes.reid.students import Pass, ReidStage, network_of, trained_networks, with_network
from psjax.recipes.stage import (
    NETWORK_COLLECTIONS,
    Labels,
    Learner,
    Losses,
    NeedsOtherSettings,
    Relabelling,
    Schedule,
    Variables,
    follow_student,
)
from psjax.recipes.starting_point import converted
from psjax.runtime.devices import across_processes

_STATISTICS_CROPS = 2048


class Adaptation(ReidStage):
    """One softmax spans the sources' identities and the target's clusters, and triplets span the batch.

    Classifiers have a row for the most clusters there can be, and `lookup_tables/live` marks those in use, so
    the step compiles once.
    """

    name = "adapt"
    relabels = restarts_optimiser = True

    def __init__(
        self, config: ConfigDict, origin: Model, sources: Sequence[PreparedCrops], target: PreparedCrops, steps: int = 0
    ) -> None:
        sources = sources if config.adapt.with_sources else []
        self._people_field = "adapt.people" if config.adapt.people else "batch.people"
        people = config[self._people_field]
        fusion = configured_fusion(config, 1 + len(sources), people * config.batch.shots)
        super().__init__(config, origin, with_domains(origin.network, configured_norm(config), fusion), sources, people)
        self._target, self._alignment = target, ALIGNMENTS.get(config.alignment.method)
        self._classes = self.class_starts[-1] + len(target.images) // config.clustering.min_samples
        self.schedule = Schedule.from_epochs(config.adapt, config.adapt.epoch_steps, steps)
        if self._classes - self.class_starts[-1] < people:
            raise InputError(
                f"data.target has {len(target.images)} crops, too few for {people} clusters of "
                f"{config.clustering.min_samples}. Add crops, or lower {self._people_field} or clustering.min_samples."
            )

    def start(self, origin: Sequence[Model]) -> Learner:
        variables = self.students_from(origin)
        if self._alignment:
            shape, keys = (origin[0].embedding_size, 1 + len(self.sources)), np.random.default_rng(self.config.seed)
            if own := {student: start for student in self.students if (start := self._alignment.start(*shape, keys))}:
                variables["params"]["alignment"] = own
            variables["progress"] = np.float32(0)
        teacher = {} if self.config.framework == "baseline" else variables
        return self.with_classes(Learner(variables, teacher), np.zeros((0, origin[0].embedding_size), np.float32))

    def models(self, learner: Learner) -> list[Model]:
        models = [self.as_model(network) for network in trained_networks(learner)]
        if self.sources:
            return models
        # The sources' branches have sat out, and no longer fit the convolutions.
        alone = with_domains(
            self.network, dataclasses.replace(self.network.backbone.norm, branches=1), self.network.fusion
        )
        return [converted(model, alone, [], self.config.seed) for model in models]

    def relabel(self, learner: Learner, previous: Labels, epoch: int) -> Relabelling:
        if epoch == 0:
            learner = self._with_statistics(learner, self._target.images, TARGET)
            if self.config.released_norms and self.config.norm == "rdsbn":  # whose new gates halve every map
                for branch, source in enumerate(self.sources, 1):
                    learner = self._with_statistics(learner, source.images, branch)
        networks = trained_networks(learner)
        features = self._embed(networks, self._target.images, TARGET)
        labels = cluster(features, None, self.config.clustering, in_scenes=False, cameras=self._target.cameras)
        labels = clustering.without_small(labels, self.config.clustering.min_samples)
        counts = cluster_counts(labels)
        if counts["clusters"] < self.people:
            advice = "raise" if 2 * counts["outliers"] > len(labels) else "lower clustering.k1 or"
            raise NeedsOtherSettings(
                f"Epoch {epoch + 1} found {counts['clusters']} clusters and {counts['outliers']} outliers in the "
                f"target, and a batch needs {self.people} clusters. "
                f"Lower {self._people_field}, or {advice} clustering.eps.",
                self._people_field,
                "batch.norm_group",
                *(f"clustering.{name}" for name in self.config.clustering),
            )
        rows = [
            identity_rows(
                source, self.config.adapt.source_shots, functools.partial(self._embed, networks, branch=branch)
            )
            for branch, source in enumerate(self.sources, 1)
        ]
        learner = self.with_classes(learner, np.concatenate([*rows, clustering.centroids(features, labels)]))
        samples = [[self._target.images[i].decoded() for i in each] for each in sample_members(labels)]
        return Relabelling(learner, {"identities": labels.astype(np.int32)}, counts, cluster_sheet(samples))

    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        target = dataclasses.replace(self._target, identities=labels["identities"])
        return self.crop_batches([target, *self.sources], (1, 0), adapting=True)(steps, share)

    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        variables, teacher, domains = learner.variables, learner.teacher, range(len(self.sources) + 1)
        first_rows = np.repeat([self.class_starts[-1], *self.class_starts[:-1]], self.per_domain)
        labels, live = (self.view(batch["labels"], self.students[0]) + first_rows, variables["lookup_tables"]["live"])
        mutual = self.config.framework == "mmt"
        soft_id, soft_triplet = (mutual * self.config.adapt[f"soft_{name}_weight"] for name in ("id", "triplet"))
        guides: dict[str, Pass] = {}
        if mutual:  # each student learns from the other's teacher
            for student, other in zip(self.students, reversed(self.students), strict=True):
                guides[student], teacher = self.forward(teacher, other, batch["images"], domains)
        terms: Losses = defaultdict(float)  # type: ignore[arg-type]
        for student in self.students:
            outputs, variables = self.forward(variables, student, batch["images"], domains)
            for name, value in metric_losses(self.config, outputs.pooled, labels).items():
                terms[name] += (1 - soft_triplet) * value if name == "triplet" else value
            metrics = outputs.metrics
            for name, head in zip(HEAD_TERMS, outputs.logits, strict=False):
                terms[name] += (1 - soft_id) * identity_loss(head, labels, live)
                accuracy = health.accuracy(jnp.where(live, head, -jnp.inf), labels, jnp.ones(len(head), bool))
                metrics |= health.metrics(**{f"{name}_accuracy": accuracy})
            if guide := guides.get(student):
                if "triplet" in terms:
                    terms["soft_triplet"] += soft_triplet * triplet_loss(outputs.pooled, labels, guide.pooled)
                for name, head, guide_head in zip(HEAD_TERMS, outputs.logits, guide.logits, strict=False):
                    terms[f"soft_{name}"] += soft_id * soft_identity_loss(head, guide_head, live)
            if self._alignment:
                own = variables["params"].get("alignment", {}).get(student)
                by_domain = outputs.pooled.reshape(len(domains), self.per_domain, -1)
                value, own_metrics = self._alignment.loss(own, by_domain, variables["progress"])
                terms["alignment"] += self.config.alignment.weight * value
                metrics |= own_metrics
            if student == self.students[0]:
                terms |= metrics
        return dict(terms), Learner(variables, teacher)

    def after_update(self, learner: Learner, step: jax.Array) -> Learner:
        if self._alignment:
            learner = Learner(learner.variables | {"progress": (step + 1) / self.schedule.steps}, learner.teacher)
        # MMT's teachers run on each batch and so have statistics of their own.
        averaged = ("params",) if self.config.framework == "mmt" else NETWORK_COLLECTIONS
        return follow_student(learner, step, self.config.adapt.teacher_momentum, averaged)

    def with_classes(self, learner: Learner, centroids: np.ndarray) -> Learner:
        """Sets every classifier of students and teachers to the centroids."""
        rows = np.pad(centroids.astype(np.float32), ((0, self._classes - len(centroids)), (0, 0)))
        heads = {f"head{i}": rows for i in range(1 if self.network.fusion is None else 2)}

        def with_rows(variables: Variables) -> Variables:
            return variables | {"params": variables["params"] | {"classifiers": dict.fromkeys(self.students, heads)}}

        live = {"lookup_tables": {"live": np.arange(self._classes) < len(centroids)}}
        return Learner(with_rows(learner.variables) | live, learner.teacher and with_rows(learner.teacher))

    def _with_statistics(self, learner: Learner, images: Sequence[EncodedImage], branch: int) -> Learner:
        """Measures a norm branch of every student and teacher on these images."""
        size = (self.config.images.height, self.config.images.width)
        shape = (max(min(len(images), _STATISTICS_CROPS) // self.per_domain, 1), self.per_domain)
        chosen = np.resize(np.random.default_rng(self.config.seed).permutation(len(images)), shape)
        variables, teacher = learner.variables, learner.teacher
        for student in self.students:
            batches = ((np.stack([resize_crop(images[i].decoded(), size) for i in row]), None) for row in chosen)
            network = network_of(variables, student)
            network |= measured_statistics(self.network, network, batches, self.groups_per_domain, "__call__", branch)
            variables = with_network(variables, student, network)
            teacher = teacher and with_network(teacher, student, network)
        return Learner(variables, teacher)

    def _embed(self, networks: Sequence[Variables], images: Sequence[EncodedImage], branch: int) -> np.ndarray:
        """The unit mean of the networks' embeddings."""

        def embed(share: Sequence[EncodedImage]) -> dict[str, np.ndarray]:
            total = sum(
                self.as_model(network).embed((i.decoded() for i in progress(share, "Embedding")), branch=branch)
                for network in networks
            )
            return {"features": unit_rows(np.asarray(total))}

        return across_processes(embed, images)["features"]
