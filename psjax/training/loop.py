"""The loop that trains any stage."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization
from ml_collections import ConfigDict

from input_pipeline.media.images import write_image
from psjax.models.model import Model
from psjax.recipes.stage import Labels, Learner, Stage
from psjax.runs import checkpoints
from psjax.runtime.precision import training_dtype
from psjax.training.interruption import Interrupted, StopRequest
from psjax.training.monitor import Monitor
from psjax.training.scores import Metrics, score
from psjax.training.step import Stepper, TrainState

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    """What all stages of one training share."""

    config: ConfigDict
    workdir: Path
    writer: Any
    saver: checkpoints.Writer | None  # in the first process only
    data_digest: str
    tests: dict[str, Any]  # the records of data.eval

    def score(self, model: Model, step: int, when: str, pictures: Path | None = None) -> Metrics:
        """In the type that `psjax evaluate` will use."""
        return score(model.in_dtype(training_dtype(self.config.dtype)), self.tests, self.writer, step, when, pictures)

    def wait_for_checkpoints(self) -> None:
        if self.saver:
            self.saver.wait()


def train_stage(
    run: Run, stage: Stage, start: Sequence[Model] | checkpoints.Checkpoint, offset: int
) -> tuple[Learner, Labels, int]:
    """Trains to the stage's end, from the models that it starts with or from a checkpoint in it.

    Args:
        offset: the steps of the stages before it.

    Returns:
        The learner, on the host, its last labels, and the number of steps of all stages so far.
    """
    stepper, schedule = Stepper(stage, run.config), stage.schedule
    if not isinstance(start, checkpoints.Checkpoint):
        learner, labels = stage.survey(stage.start(start), start[0])
        state = stepper.fresh_state(learner)
        if labels:
            _save(run, stage, state, labels, offset)
    else:
        stored = dict(start.items["state"])
        labels = {name: stored["labels"].get(name, np.zeros(*form)) for name, form in start.info["labels"].items()}
        state = stepper.restored_state(stored["training"])
    step = int(state.step)
    if step >= schedule.steps:
        return state.learner, labels, offset + step

    monitor = Monitor(run.writer, stage.name, offset, step, schedule.steps, run.config.log_every)
    share, stop_request = (jax.process_index(), jax.process_count()), StopRequest()
    with stop_request.listening(), contextlib.closing(monitor):
        log.info("Training %s from step %d to %d. The first step compiles.", stage.name, step, schedule.steps)
        while step < schedule.steps:
            stop = schedule.steps
            if stage.relabels:
                stop = min(stop, (step // schedule.epoch_steps + 1) * schedule.epoch_steps)
            if stage.relabels and step % schedule.epoch_steps == 0:
                state, labels = _relabel(run, stage, stepper, state, labels, monitor)
            state = stepper.on_devices(state)
            monitor.restart_clock()
            asked = time.perf_counter()
            for batch in stage.batches(labels, range(step, stop), share):
                waited = time.perf_counter() - asked
                state, metrics = stepper.step(state, stepper.batch_on_devices(batch))
                step += 1
                monitor.record(step, metrics, waited)
                # An epoch's end is saved too, so that being stopped in a long relabelling loses nothing.
                if step == stop or (offset + step) % run.config.checkpoint_every == 0 or stop_request.seen(step):
                    monitor.catch_up()
                    _save(run, stage, jax.device_get(state), labels, offset + step)
                    monitor.restart_clock()
                    if signal := stop_request.signal():
                        raise Interrupted(offset + step, signal)
                if run.config.score_every and (offset + step) % run.config.score_every == 0 and step < schedule.steps:
                    monitor.catch_up()
                    model = stage.models(jax.device_get(state.learner))[0]
                    run.score(model, offset + step, f"Step {offset + step},")
                    monitor.restart_clock()
                asked = time.perf_counter()
            state = jax.device_get(state)
    return state.learner, labels, offset + step


def _relabel(
    run: Run, stage: Stage, stepper: Stepper, state: TrainState, labels: Labels, monitor: Monitor
) -> tuple[TrainState, Labels]:
    step = int(state.step)
    epoch = step // stage.schedule.epoch_steps
    result = stage.relabel(state.learner, labels, epoch)
    log.info("Epoch %d: %s", epoch + 1, ", ".join(f"{count:,} {name}" for name, count in result.counts.items()))
    monitor.write(step, result.counts)
    if result.picture is not None and jax.process_index() == 0:
        write_image(run.workdir / "clusters" / f"epoch_{epoch + 1:03}.jpg", result.picture)
    if stage.restarts_optimiser:
        return stepper.fresh_state(result.learner, step, int(state.failures)), result.labels
    return dataclasses.replace(state, learner=result.learner), result.labels


def _save(run: Run, stage: Stage, state: TrainState, labels: Labels, total_steps: int) -> None:
    if not run.saver:
        return
    model = stage.models(state.learner)[0]
    # Orbax stores no empty array, so each label array's form is noted beside them.
    info = {"stage": stage.name, "stage_step": int(state.step), "data_digest": run.data_digest}
    info |= {"model": model.description(), "labels": {name: (a.shape, a.dtype.name) for name, a in labels.items()}}
    stored = {"training": serialization.to_state_dict(state), "labels": {n: a for n, a in labels.items() if a.size}}
    run.saver.save(checkpoints.Checkpoint(total_steps, info, {"model": model.stored_variables(), "state": stored}))
    run.writer.flush()
