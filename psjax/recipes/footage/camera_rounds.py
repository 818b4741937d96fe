"""The part of a stage that both recipes for several cameras share: its survey, its relabelling and its review."""

import abc

import jax
import numpy as np

from psjax.models.model import Model
from psjax.networks.conversion import Variables
from psjax.recipes.labelling.people import People
from psjax.recipes.labelling.rounds import Round, Rounds
from psjax.recipes.stage import Labels, Learner, Relabelling, Review, Stage


class CameraRounds(Stage):
    """Finds the target's people once, clusters their tracks before each epoch, and reviews the result.

    A subclass sets `rounds`, and says which model does each of those jobs.
    """

    name = "adapt"
    relabels = True
    rounds: Rounds

    @abc.abstractmethod
    def find_people(self, learner: Learner) -> Labels:
        """The result of `rounds.survey`."""

    @abc.abstractmethod
    def embedder(self, learner: Learner) -> Model:
        """The teacher, as the model that embeds tracks."""

    @abc.abstractmethod
    def tables_for(self, learner: Learner, clusters: Round) -> Variables:
        """The `lookup_tables`, with a round's rows in place of the last one's."""

    def survey(self, learner: Learner, origin: Model) -> tuple[Learner, Labels]:
        """The labels also keep the starting weights, for the review."""
        start = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(learner.teacher)], dtype=np.float32)
        return learner, self.find_people(learner) | {"start": start}

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        clusters = self.rounds.relabel(self.embedder(learner), labels, epoch)
        learner = Learner(learner.variables | {"lookup_tables": self.tables_for(learner, clusters)}, learner.teacher)
        labels = labels | {"identities": clusters.identities, "proxies": clusters.proxies.of_tracks}
        return Relabelling(learner, labels, clusters.counts, clusters.picture)

    def review(self, learner: Learner, labels: Labels) -> Review:
        rounds, people = self.rounds, People.of(labels)
        model = self.embedder(learner)
        embedded = rounds.embedded(model, labels, np.random.default_rng(0))
        after = rounds.steadiness(model, labels, embedded)
        counts, summaries = rounds.summaries(people, embedded.tracks, rounds.clusters(people, embedded))
        return Review(self.models(learner)[0], 1.0, 0, after, after, counts, summaries)


def between(learner: Learner, start: np.ndarray, share: float) -> Learner:
    """The learner whose teacher is share * trained + (1 - share) * start."""
    leaves, tree = jax.tree.flatten(learner.teacher)
    starts = np.split(start, np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    mixed = [
        (share * leaf + (1 - share) * first.reshape(np.shape(leaf))).astype(leaf.dtype)
        for leaf, first in zip(leaves, starts, strict=True)
    ]
    return Learner(learner.variables, jax.tree.unflatten(tree, mixed))
