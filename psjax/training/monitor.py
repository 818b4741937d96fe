"""Watching training: the progress bar, the log, TensorBoard, and the stop on divergence."""

import logging
import math
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from psjax.recipes.health import HEALTH, without_metrics

MAX_FAILURES = 5  # non-finite steps in a row

log = logging.getLogger(__name__)


def open_writer(workdir: Path) -> Any:
    """A clu writer of TensorBoard events; on other processes than the first, one that writes nothing."""
    import input_pipeline.batches.tensorflow_cpu  # noqa: F401, I001  Must set TensorFlow up before clu imports it.
    from clu import metric_writers

    return metric_writers.MultiWriter([] if jax.process_index() else [metric_writers.SummaryWriter(str(workdir))])


class Monitor:
    """Follows the steps of one stage. It reads each step's metrics one step late, so the devices never wait."""

    def __init__(self, writer: Any, stage: str, offset: int, step: int, steps: int, log_every: int) -> None:
        self._writer, self._stage, self._offset = writer, stage, offset
        self._steps, self._log_every = steps, log_every
        self._bar = progress(None, stage, steps, initial=step, unit="step")
        self._unread: tuple[int, Any] | None = None
        self._window: list[dict[str, float]] = []
        self.restart_clock()

    def expect(self, steps: int) -> None:
        """The stage's length has changed."""
        self._steps = self._bar.total = steps

    def restart_clock(self) -> None:
        self._last_time = time.perf_counter()

    def record(self, step: int, metrics: Any, waited: float) -> None:
        """Takes the metrics, still on the devices, of the step that brought the count to `step`."""
        self.catch_up()
        self._unread = step, metrics | {"seconds_waiting_for_data": waited}

    def catch_up(self) -> None:
        if self._unread is None:
            return
        (step, metrics), self._unread = self._unread, None
        values = {name: float(value) for name, value in jax.device_get(metrics).items()}
        values["seconds_per_step"] = time.perf_counter() - self._last_time
        self.restart_clock()
        if failures := values.pop("failures"):
            self._report_failure(step, values, int(failures))
        else:
            self._window.append(values)
        self._bar.update()
        if self._window and (step % self._log_every == 0 or step == self._steps):
            means = {name: float(np.mean([each[name] for each in self._window])) for name in self._window[0]}
            self._window.clear()
            self.write(step, means)
            if self._bar.disable:
                summary = f"loss {means['loss']:.3f}, {means['seconds_per_step']:.2f} s a step"
                metrics = (f"{name.replace(HEALTH, '')} {value:.2g}" for name, value in means.items() if HEALTH in name)
                log.info("%s step %d/%d: %s", self._stage, step, self._steps, ", ".join([summary, *metrics]))
            self._bar.set_postfix(loss=f"{means['loss']:.3f}")

    def write(self, step: int, scalars: dict[str, Any]) -> None:
        self._writer.write_scalars(self._offset + step, {f"{self._stage}/{k}": v for k, v in scalars.items()})

    def close(self) -> None:
        self._bar.close()

    def _report_failure(self, step: int, values: dict[str, float], failures: int) -> None:
        names = [name for name, value in without_metrics(values).items() if not math.isfinite(value)]
        terms = [f"the {name} loss" for name in names if name not in ("loss", "gradient_norm")]
        culprit = ", ".join(terms) or ("the gradient" if names else "a running statistic")
        if failures >= MAX_FAILURES:
            raise InputError(
                f"Training diverged: {failures} steps in a row were not finite, up to step {self._offset + step}, "
                f"in {culprit}. None of them changed the model. Lower optimiser.learning_rate, in a new workdir."
            )
        log.warning("Step %d was skipped: not finite in %s.", self._offset + step, culprit)
