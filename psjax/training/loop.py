"""The loop that trains any stage."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import serialization
from ml_collections import ConfigDict

from input_pipeline.media.images import write_image
from psjax.models.model import Model
from psjax.recipes.stage import Labels, Learner, Schedule, Stage
from psjax.runs import checkpoints
from psjax.runtime.precision import training_dtype
from psjax.training.budget import Budget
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


class Trained(NamedTuple):
    """The end of a stage."""

    learner: Learner  # on the host
    labels: Labels  # its last
    steps: int  # of all stages so far
    stage_step: int


def train_stage(
    run: Run, stage: Stage, start: Sequence[Model] | checkpoints.Checkpoint, offset: int, first_step: int = 0
) -> Trained:
    """Trains to the stage's end, from the models that it starts with or from a checkpoint in it.

    Args:
        offset: the steps of the stages before it.
        first_step: the steps of this stage that those models have had.
    """
    stepper, schedule = Stepper(stage, run.config), stage.schedule
    if not isinstance(start, checkpoints.Checkpoint):
        budget = Budget(schedule.minutes)
        learner, labels = stage.survey(stage.start(start), start[0])
        state = stepper.fresh_state(learner, first_step)
        if labels and offset + first_step not in checkpoints.steps(run.workdir):  # as a finished run's model is
            _save(run, stage, state, labels, offset + first_step, budget)
    else:
        budget = Budget(schedule.minutes, start.info.get("seconds", 0))
        stored = dict(start.items["state"])
        labels = {name: stored["labels"].get(name, np.zeros(*form)) for name, form in start.info["labels"].items()}
        state = stepper.restored_state(stored["training"])
    step = int(state.step)
    end = schedule.steps
    if schedule.minutes:  # one epoch tells the pace
        end = step if step and budget.is_spent() else _epoch_end(step, schedule)
    if step >= end or not stage.is_worth_training(labels):
        return Trained(state.learner, labels, offset + step, step)

    monitor = Monitor(run.writer, stage.name, offset, step, end, run.config.log_every)
    share, stop_request = (jax.process_index(), jax.process_count()), StopRequest()
    with stop_request.listening(), contextlib.closing(monitor):
        until = f"for about {schedule.minutes:g} minutes" if schedule.minutes else f"to {end}"
        log.info("Training %s from step %d %s. The first step compiles.", stage.name, step, until)
        while step < end:
            stop = min(end, _epoch_end(step, schedule)) if stage.relabels else end
            began = time.perf_counter()
            if stage.relabels and (step % schedule.epoch_steps == 0 or not stage.has_labels(labels)):
                state, labels = _relabel(run, stage, stepper, state, labels, monitor)
            state = stepper.on_devices(state)
            monitor.restart_clock()
            asked = time.perf_counter()
            relabel_seconds = asked - began
            step_seconds = []
            for batch in stage.batches(labels, range(step, stop), share):
                waited = time.perf_counter() - asked
                state, metrics = stepper.step(state, stepper.batch_on_devices(batch))
                step += 1
                monitor.record(step, metrics, waited)
                step_seconds.append(time.perf_counter() - asked)
                # An epoch's end is saved too, so that being stopped in a long relabelling loses nothing.
                if step == stop or (offset + step) % run.config.checkpoint_every == 0 or stop_request.seen(step):
                    monitor.catch_up()
                    _save(run, stage, jax.device_get(state), labels, offset + step, budget)
                    monitor.restart_clock()
                    if signal := stop_request.signal():
                        raise Interrupted(offset + step, signal)
                if run.config.score_every and (offset + step) % run.config.score_every == 0 and step < end:
                    monitor.catch_up()
                    model = stage.models(jax.device_get(state.learner))[0]
                    run.score(model, offset + step, f"Step {offset + step},")
                    monitor.restart_clock()
                asked = time.perf_counter()
            state = jax.device_get(state)
            if schedule.minutes and step % schedule.epoch_steps == 0:
                end = step + budget.steps_left(float(np.median(step_seconds)), relabel_seconds, schedule.epoch_steps)
                monitor.expect(end)
    return Trained(state.learner, labels, offset + step, step)


def _epoch_end(step: int, schedule: Schedule) -> int:
    return (step // schedule.epoch_steps + 1) * schedule.epoch_steps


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


def _save(run: Run, stage: Stage, state: TrainState, labels: Labels, total_steps: int, budget: Budget) -> None:
    if not run.saver:
        return
    model = stage.models(state.learner)[0]
    # Orbax stores no empty array, so each label array's form is noted beside them.
    info = {"stage": stage.name, "stage_step": int(state.step), "data_digest": run.data_digest}
    info["seconds"] = budget.spent()
    info |= {"model": model.description(), "labels": {name: (a.shape, a.dtype.name) for name, a in labels.items()}}
    stored = {"training": serialization.to_state_dict(state), "labels": {n: a for n, a in labels.items() if a.size}}
    run.saver.save(checkpoints.Checkpoint(total_steps, info, {"model": model.stored_variables(), "state": stored}))
    run.writer.flush()
