"""What the training loop asks of a stage of a recipe."""

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from input_pipeline.batches.pipeline import Batch
from input_pipeline.common.errors import InputError
from psjax.models.model import Model
from psjax.networks.conversion import NETWORK_COLLECTIONS, Variables

Labels = dict[str, np.ndarray]  # an epoch's pseudo-labels; they stay on the host and are checkpointed
Losses = dict[str, jax.Array]  # weighted terms, whose sum is minimised, and health.metrics


@struct.dataclass
class Learner:
    """What learning changes: the student's variables, and those of its mean teacher if it has one."""

    variables: Variables
    teacher: Variables = struct.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A stage's length and learning-rate factor, in steps."""

    steps: int
    epoch_steps: int
    warmup_steps: float = 0
    warmup_from: float = 0
    milestones: tuple[float, ...] = ()
    minutes: float = 0  # if not 0, the clock ends the stage, and not `steps`
    decay_steps: float = 0  # the last so many, in which the rate falls to 0 in a straight line

    @classmethod
    def from_epochs(cls, section: Any, epoch_steps: int, steps: int = 0) -> "Schedule":
        """From a config section. `steps`, if not 0, replaces the length and scales the milestones."""
        unit = steps / max(section.epochs, 1) if steps else epoch_steps
        return cls(
            steps or section.epochs * epoch_steps,
            epoch_steps,
            section.get("warmup_epochs", 0) * unit,
            section.get("warmup_from", 0),
            tuple(epoch * unit for epoch in section.get("milestones", ())),
            section.get("minutes", 0),
        )

    def factor(self, step: jax.Array) -> jax.Array:
        warm = jnp.minimum((step + 1) / max(self.warmup_steps, 1), 1)
        drops = sum((step >= milestone).astype(jnp.float32) for milestone in self.milestones)
        decay = jnp.minimum((self.steps - step) / self.decay_steps, 1) if self.decay_steps else 1
        return (self.warmup_from + (1 - self.warmup_from) * warm) * 0.1**drops * decay


@dataclasses.dataclass(frozen=True)
class Relabelling:
    """The start of an epoch with new pseudo-labels."""

    learner: Learner
    labels: Labels
    counts: dict[str, int]  # for the log
    picture: np.ndarray | None = None  # sample clusters


class ClusterSummary(NamedTuple):
    detections: int
    tracks: dict[str, int]  # by camera
    crops: list[tuple[str, np.ndarray]]  # samples, with their cameras


class Review(NamedTuple):
    model: Model  # the result: the trained model, or one between it and the start
    share: float  # of the trained weights in it
    people: int  # about how many were learnt from
    before: np.ndarray  # the steadiness of each held-out track
    after: np.ndarray
    counts: dict[str, int]
    clusters: list[ClusterSummary]  # the largest


class NeedsOtherSettings(InputError):
    """A stage cannot go on as it is set. The run will accept new values of the `fields` that the message advises on."""

    def __init__(self, message: str, *fields: str) -> None:
        super().__init__(f"{message} The run then goes on from its last checkpoint.")
        self.fields = fields


class Stage(abc.ABC):
    """One stretch of training. `loss` and `after_update` run inside the jitted step and must be pure."""

    name: str
    schedule: Schedule
    relabels = False  # whether each epoch starts with `relabel`
    restarts_optimiser = False  # and with fresh optimiser state

    @abc.abstractmethod
    def start(self, origin: Sequence[Model]) -> Learner:
        """The learner at step 0, from the recipe's starting point or the previous stage's `models`."""

    @abc.abstractmethod
    def batches(self, labels: Labels, steps: range, share: tuple[int, int]) -> Iterator[Batch]:
        """The batches of steps within one epoch, or of any steps if the stage does not relabel."""

    @abc.abstractmethod
    def loss(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Losses, Learner]:
        """The loss terms, and the learner with new statistics, tables and agents."""

    @abc.abstractmethod
    def models(self, learner: Learner) -> list[Model]:
        """One for each network, for the next stage to start from. Inference uses the first."""

    @abc.abstractmethod
    def decays(self, path: tuple[str, ...]) -> bool:
        """Whether weight decay applies to a parameter."""

    def after_update(self, learner: Learner, step: jax.Array) -> Learner:
        return learner

    def survey(self, learner: Learner, origin: Model) -> tuple[Learner, Labels]:
        """What is learnt of the data once, after `start`. Any labels are saved before the first step."""
        return learner, {}

    def review(self, learner: Learner, labels: Labels) -> Review | None:
        """The model to keep, and how it went by a measure that needs no labels. The run then keeps nothing else."""
        return None

    def is_worth_training(self, labels: Labels) -> bool:
        """Given what the survey has found."""
        return True

    def has_labels(self, labels: Labels) -> bool:
        """Whether these are enough to go on in the middle of an epoch."""
        return True

    def relabel(self, learner: Learner, labels: Labels, epoch: int) -> Relabelling:
        raise NotImplementedError(f"{self.name} has no pseudo-labels")


def follow_student(
    learner: Learner, step: jax.Array, momentum: float, collections: tuple[str, ...] = NETWORK_COLLECTIONS
) -> Learner:
    """Moves the teacher's named collections towards the student's: a plain mean at first, then a running one."""
    keep = jnp.minimum(1 - 1 / (step + 1), momentum)
    averaged = {
        name: jax.tree.map(lambda old, new: keep * old + (1 - keep) * new, tree, learner.variables[name])
        for name, tree in learner.teacher.items()
        if name in collections
    }
    return Learner(learner.variables, learner.teacher | averaged)
