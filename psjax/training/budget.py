"""A stage's length when it is given in minutes: planned anew after each epoch, from the pace so far."""

import time

import jax
import numpy as np
from jax.experimental import multihost_utils

_RELABELLINGS_TO_FINISH = 2  # the review at the end takes about as long as so many


class Budget:
    """Counts the seconds of a stage, those before a stop included."""

    def __init__(self, minutes: float, seconds_before: float = 0) -> None:
        self._seconds = 60 * minutes
        self._start = time.monotonic() - seconds_before

    def spent(self) -> float:
        return time.monotonic() - self._start

    def is_spent(self) -> bool:
        return bool(_agreed(self.spent() >= self._seconds))

    def steps_left(self, step_seconds: float, relabel_seconds: float, epoch_steps: int) -> int:
        """The steps that fit into the rest, with a relabelling before each epoch of them."""
        rest = self._seconds - self.spent() - _RELABELLINGS_TO_FINISH * relabel_seconds
        epochs, remainder = divmod(max(rest, 0), relabel_seconds + epoch_steps * step_seconds)
        steps = int(epochs * epoch_steps + max(remainder - relabel_seconds, 0) / step_seconds)
        return _agreed(steps)


def _agreed(value: int) -> int:
    """The first process's, as their clocks differ."""
    return int(multihost_utils.broadcast_one_to_all(np.int32(value))) if jax.process_count() > 1 else value
