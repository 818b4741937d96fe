"""A whole experiment: check, prepare, train every stage or resume, and score."""

import contextlib
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from input_pipeline.common.errors import InputError
from input_pipeline.common.writing import write_json
from psjax.models.loading import as_checkpoint, model_of
from psjax.models.model import Model
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.data import Data, load_data, locate_datasets
from psjax.recipes.stage import NeedsOtherSettings, Stage
from psjax.recipes.starting_point import running_fields
from psjax.runs import checkpoints
from psjax.runs.config import flattened, write_config
from psjax.runs.workdir import allow_changes, check_same_experiment, check_workdir, exclusive
from psjax.runtime import compiling, devices
from psjax.training.loop import Run, Trained, train_stage
from psjax.training.monitor import open_writer
from psjax.training.review import present
from psjax.training.scores import Metrics

_FINISHED = "finished_with_minutes"  # in the info of a checkpoint that holds an adaptation's result alone

log = logging.getLogger(__name__)


def train_and_evaluate(config: ConfigDict, workdir: Path) -> Metrics:
    """Trains in `workdir`, or goes on from its newest checkpoint, and returns the content of metrics.json."""
    recipe, resuming = RECIPES[config.recipe], bool(checkpoints.steps(workdir))
    check(config, workdir)
    compiling.use_compilation_cache()
    running = running_fields(config, recipe.network_class)
    log.info("Using %s, in %s.", devices.description(), running["dtype"])
    with exclusive(workdir), contextlib.ExitStack() as opened:
        last = _last_checkpoint(workdir) if resuming else None
        origin = [model_of(last, workdir, **running)] if last else recipe.starting_point(config)
        data = load_data(config, recipe.prepares_footage)
        stages = recipe.stages(config, origin[0], data)
        if last:
            stages = _remaining_stages(stages, last, data, workdir)
        saver = None
        if jax.process_index() == 0:
            write_config(workdir, config.to_dict())
            checkpoints.set_aside_after(workdir, last.step if last else 0)
            stale = [] if last and _is_done(last, stages[0]) else ["adaptation.json", "adaptation.html"]
            for name in ("metrics.json", *stale):  # none may describe an earlier model
                (workdir / name).unlink(missing_ok=True)
            saver = opened.enter_context(contextlib.closing(checkpoints.Writer(workdir, config.keep_checkpoints)))
        writer = opened.enter_context(contextlib.closing(open_writer(workdir)))
        run = Run(config, workdir, writer, saver, data.digest(), data.tests)
        try:
            return _train_stages(run, stages, origin, last)
        except NeedsOtherSettings as error:
            if jax.process_index() == 0:
                allow_changes(workdir, error.fields)
            raise


def check(config: ConfigDict, workdir: Path) -> None:
    """Resolves the config, and refuses what can be seen not to work without reading any data."""
    recipe, resuming = RECIPES[config.recipe], bool(checkpoints.steps(workdir))
    check_workdir(workdir)
    recipe.resolve(config, workdir if resuming else None)
    recipe.validate(config, jax.device_count())
    if resuming:
        check_same_experiment(workdir, config.to_dict(), flattened(recipe.defaults().to_dict()))
    locate_datasets(config)


def _last_checkpoint(workdir: Path) -> checkpoints.Checkpoint:
    last = checkpoints.restore(workdir, "model", "state")
    if "state" not in last.items and _FINISHED not in last.info:
        raise InputError(
            f"{workdir} holds a saved model, not a training. Give it as init_from, with another --workdir."
        )
    return last


def _remaining_stages(stages: list[Stage], last: checkpoints.Checkpoint, data: Data, workdir: Path) -> list[Stage]:
    if last.info["data_digest"] != data.digest():
        raise InputError(
            f"The training data has changed since {workdir} began. Restore it, or choose another --workdir."
        )
    names = [stage.name for stage in stages]
    remaining = stages[names.index(last.info["stage"]) :] if last.info["stage"] in names else []
    if not remaining or (remaining[0].schedule.steps < last.info["stage_step"] and not remaining[0].schedule.minutes):
        raise InputError(
            f"{workdir} is at step {last.step}, past this schedule's end. Lengthen it, or choose another --workdir."
        )
    log.info("Resuming %s from step %d.", workdir, last.step)
    return remaining


def _train_stages(
    run: Run, stages: Sequence[Stage], models: list[Model], last: checkpoints.Checkpoint | None
) -> Metrics:
    steps = last.step - last.info["stage_step"] if last else 0
    if last and _is_done(last, stages[0]):
        _drop_what_shows_people(run)
        return _evaluate(run, models[0], last.step, before=False)
    for stage in stages:
        if not last and run.config.score_start and stage is stages[-1]:
            _evaluate(run, models[0], steps, before=True)
        if last and _FINISHED in last.info:  # it holds no training state, so the stage begins anew from its model
            trained = train_stage(run, stage, models, steps, last.info["stage_step"])
        else:
            trained = train_stage(run, stage, last or models, steps)
        models, steps, last = stage.models(trained.learner), trained.steps, None

    review = stages[-1].review(trained.learner, trained.labels)
    if review is None:
        return _evaluate(run, models[0], steps, before=False, with_pictures=True)
    if jax.process_index() == 0:
        present(review, run.workdir, trained.stage_step > 0)
        _keep_result(run, stages[-1], trained, review.model)
    _drop_what_shows_people(run)
    return _evaluate(run, review.model, steps, before=False)


def _is_done(last: checkpoints.Checkpoint, stage: Stage) -> bool:
    """Whether it is a finished adaptation, of which the schedule asks nothing more."""
    if _FINISHED not in last.info:
        return False
    if stage.schedule.minutes:
        return stage.schedule.minutes == last.info[_FINISHED]
    return stage.schedule.steps <= last.info["stage_step"]


def _keep_result(run: Run, stage: Stage, trained: Trained, model: Model) -> None:
    """The model takes the place of the last training checkpoint."""
    run.wait_for_checkpoints()
    result = as_checkpoint(model, trained.steps)
    result.info.update(stage=stage.name, stage_step=trained.stage_step, data_digest=run.data_digest)
    result.info[_FINISHED] = stage.schedule.minutes
    checkpoints.replace(run.workdir, result)


def _drop_what_shows_people(run: Run) -> None:
    """The training state holds their crops."""
    if jax.process_index() == 0:
        checkpoints.drop_training_state(run.workdir, keep_models=not run.config.keep_checkpoints)
        shutil.rmtree(run.workdir / "clusters", ignore_errors=True)


def _evaluate(run: Run, model: Model, step: int, before: bool, with_pictures: bool = False) -> Metrics:
    """Scores every test set into metrics.json, or into metrics_before.json."""
    is_first_process = jax.process_index() == 0
    pictures = run.workdir if is_first_process and with_pictures else None
    metrics = run.score(model, step, "Before," if before else "Result,", pictures)
    if is_first_process:
        run.wait_for_checkpoints()  # scores must never describe a model that was not saved
        write_json(run.workdir / ("metrics_before.json" if before else "metrics.json"), metrics)
    return metrics
