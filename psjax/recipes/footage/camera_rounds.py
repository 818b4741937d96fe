"""The part of a stage that both recipes for several cameras share: its survey, its relabelling and its review."""

import abc
import logging

import numpy as np

from psjax.models.model import Model
from psjax.networks.conversion import Variables
from psjax.recipes.labelling import closeness
from psjax.recipes.labelling.people import People
from psjax.recipes.labelling.rounds import Round, Rounds
from psjax.recipes.labelling.strangers import stranger_score
from psjax.recipes.stage import Labels, Learner, Relabelling, Review, Stage

log = logging.getLogger(__name__)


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
        return learner, self.find_people(learner) | {"start": closeness.flattened(learner.teacher)}

    def is_worth_training(self, labels: Labels) -> bool:
        """Not if there would be no evidence for keeping any of it."""
        has_evidence = labels["held_out"].sum() >= closeness.MIN_HELD_OUT
        return bool(has_evidence or self.rounds.config.adapt.trained_share or "start" not in labels)

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        clusters = self.rounds.relabel(self.embedder(learner), labels, epoch)
        learner = Learner(learner.variables | {"lookup_tables": self.tables_for(learner, clusters)}, learner.teacher)
        labels = labels | {"identities": clusters.identities, "proxies": clusters.proxies.of_tracks}
        return Relabelling(learner, labels, clusters.counts, clusters.picture)

    def review(self, learner: Learner, labels: Labels) -> Review:
        """Tries several shares of the trained weights on the held-out tracks."""
        rounds, people = self.rounds, People.of(labels)
        embedded = rounds.embedded(self.embedder(learner), labels, np.random.default_rng(0))
        clusters = rounds.clusters(people, embedded)
        counts, summaries = rounds.summaries(people, embedded.tracks, clusters)
        sizes = np.bincount(clusters + 1, people.lengths[embedded.tracks])[1:]  # the first bin is the outliers'
        people_count = closeness.effective_people(sizes)

        start = labels.get("start", closeness.flattened(learner.teacher))  # 0.7 and earlier kept none
        fixed = self.rounds.config.adapt.trained_share
        shares = [0.0, fixed] if fixed else closeness.shares_to_try(people_count)
        if np.array_equal(start, closeness.flattened(learner.teacher)):
            shares = [0.0] if "start" in labels else [1.0]
        has_choice = len(shares) > 1 and not fixed
        learners = {
            share: Learner(learner.variables, closeness.mixed(learner.teacher, start, share)) for share in shares
        }
        embedders = {share: self.embedder(each) for share, each in learners.items()}
        if has_choice and people_count < closeness.FEW_PEOPLE and embedders[0.0].embeds_crops:
            on_strangers = {share: stranger_score(model) for share, model in embedders.items()}
            log.info("mAP on rendered strangers, by the trained weights' share: %s", _listed(on_strangers))
            shares = closeness.harmless_shares(on_strangers)
        scores = {share: rounds.steadiness(self.result(embedders[share], labels, share), labels) for share in shares}
        if has_choice:
            log.info(
                "Steadiness, by the trained weights' share: %s",
                _listed({share: own.mean() for share, own in scores.items()}),
            )
        share = closeness.chosen_share(scores) if has_choice else shares[-1]
        model = self.result(self.models(learners[share])[0], labels, share)
        before = scores[0.0] if 0.0 in scores else labels["before"]
        return Review(model, share, people_count, before, scores[share], counts, summaries)

    def result(self, model: Model, labels: Labels, share: float) -> Model:
        """The model with whatever beside its weights depends on the share."""
        return model


def _listed(scores: dict[float, float]) -> str:
    return ", ".join(f"{score:.1f} at {share:g}" for share, score in scores.items())
