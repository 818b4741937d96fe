"""Turning SIGTERM and Ctrl-C into a request that the loop honours between steps."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

import jax
import numpy as np
from jax.experimental import multihost_utils

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_STEPS_BETWEEN_POLLS = 10  # of the other processes


class Interrupted(Exception):
    """Training was stopped by a signal, and its state is saved."""

    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"Saved step {step}. Run the same command to continue.")
        self.exit_status = 128 + signal_number


class StopRequest:
    """The signal received, if any. A second one acts at once, as it would have."""

    def __init__(self) -> None:
        self._signal = 0

    def signal(self) -> int:
        """The signal's number or 0; the same answer in every process."""
        if jax.process_count() == 1:
            return self._signal
        return int(multihost_utils.process_allgather(np.int32(self._signal)).max())

    def seen(self, step: int) -> bool:
        """Cheap enough for every step: other processes are asked only now and then."""
        return (jax.process_count() == 1 or step % _STEPS_BETWEEN_POLLS == 0) and bool(self.signal())

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def remember(number: int, frame: FrameType | None) -> None:
            self._signal = number
            signal.signal(number, previous[signal.Signals(number)])

        previous = {number: signal.signal(number, remember) for number in _SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
