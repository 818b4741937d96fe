"""The part of a stage that both recipes with cameras as domains share: its survey, its relabelling and its review."""

import abc
from collections.abc import Sequence

import numpy as np

from input_pipeline.common.arrays import spread
from psjax.models.model import Model
from psjax.models.statistics import Measurement, pooled
from psjax.networks.conversion import Variables
from psjax.recipes.labelling.people import People
from psjax.recipes.labelling.rounds import Round, Rounds
from psjax.recipes.stage import Labels, Learner, Relabelling, Review, Stage

_POOLED_CAMERAS = 16  # the most that a run's first pooled statistics are measured on


class CameraRounds(Stage):
    """Finds the target's people once, clusters their tracks before each epoch, and reviews the result.

    A subclass sets `rounds`, and says which model does each of those jobs.
    """

    name = "adapt"
    relabels = True
    rounds: Rounds

    @abc.abstractmethod
    def find_people(self, learner: Learner, origin: Model) -> Labels:
        """The result of `rounds.survey`."""

    @abc.abstractmethod
    def embedder(self, learner: Learner) -> Model:
        """The teacher, as the model that embeds tracks."""

    @abc.abstractmethod
    def measure(self, model: Model, people: People, rows: np.ndarray) -> Measurement:
        """A camera's statistics, from these of its detections."""

    @abc.abstractmethod
    def tables_for(self, learner: Learner, people: People, clusters: Round) -> Variables:
        """The `lookup_tables`, with a round's rows in place of the last one's."""

    def survey(self, learner: Learner, origin: Model) -> tuple[Learner, Labels]:
        """Student and teacher start with the statistics of all cameras together."""
        labels = self.find_people(learner, origin)
        people = People.of(labels)
        model = self.embedder(learner)
        cameras: Sequence[np.ndarray] = spread(people.kept_by_domain(), _POOLED_CAMERAS)
        statistics = pooled(self.measure(model, people, rows) for rows in cameras).statistics
        return Learner(learner.variables | statistics, learner.teacher | statistics), labels

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        clusters = self.rounds.relabel(self.embedder(learner), labels, epoch)
        tables = self.tables_for(learner, People.of(labels), clusters)
        learner = Learner(learner.variables | {"lookup_tables": tables}, learner.teacher)
        return Relabelling(learner, labels | {"identities": clusters.identities}, clusters.counts, clusters.picture)

    def review(self, learner: Learner, labels: Labels) -> Review:
        return self.rounds.review(self.embedder(learner), labels)
