"""A whole experiment: check, prepare, train every stage or resume, and score."""

import importlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from input_pipeline.errors import InputError
from input_pipeline.media.images import write_image
from psjax.evaluation.pictures import match_sheet
from psjax.evaluation.running import predict
from psjax.evaluation.scoring import Protocol, format_metrics
from psjax.models.model import Model
from psjax.ops import devices
from psjax.recipes.checks import validate
from psjax.recipes.config_files import inherit
from psjax.recipes.stage import Stage
from psjax.runs import checkpoints
from psjax.runs.config import read_config, write_config
from psjax.runs.workdir import check_same_experiment, exclusive
from psjax.runs.writing import write_json
from psjax.training.data import Data, load_data, locate_datasets
from psjax.training.loop import Run, train_stage
from psjax.training.monitor import open_writer

Metrics = dict[str, dict[str, float]]  # dataset -> metric -> value

log = logging.getLogger(__name__)


def train_and_evaluate(config: ConfigDict, workdir: Path) -> Metrics:
    """Trains in `workdir`, or goes on from its newest checkpoint, and returns the content of metrics.json."""
    validate(config, jax.device_count())
    resuming = bool(checkpoints.steps(workdir))
    if config.recipe == "adapt_search":
        inherit(config, read_config(workdir if resuming else Path(config.init_from).expanduser()))
    check_same_experiment(workdir, config)
    locate_datasets(config)
    devices.use_compilation_cache()
    modules = {"generalise": "search.generalise", "adapt_search": "search.adapt", "adapt_reid": "reid.recipe"}
    recipe = importlib.import_module(
        "psjax.recipes."
        + {"generalise": "search.generalise", "adapt_search": "search.adapt", "adapt_reid": "reid.recipe"}[
            config.recipe
        ]
    )
    with exclusive(workdir):
        origin = checkpoints.restore(workdir, "state") if resuming else recipe.starting_point(config)
        data = load_data(config)
        stages = recipe.stages(config, data.sources, data.targets)
        if resuming:
            stages = _remaining_stages(stages, origin, data, workdir)
        if jax.process_index() == 0:
            checkpoints.set_aside_after(workdir, origin.step if resuming else 0)
            write_config(workdir, config.to_dict())
            (workdir / "metrics.json").unlink(missing_ok=True)  # it must never describe an earlier model
        run = Run(config, workdir, open_writer(workdir), data.digest())
        try:
            return _train_stages(run, stages, origin, data)
        finally:
            run.writer.close()


def _remaining_stages(stages: list[Stage], last: checkpoints.Checkpoint, data: Data, workdir: Path) -> list[Stage]:
    if last.info["data_digest"] != data.digest():
        raise InputError(
            f"The training data has changed since {workdir} began. Restore it, or choose another --workdir."
        )
    names = [stage.name for stage in stages]
    remaining = stages[names.index(last.info["stage"]) :] if last.info["stage"] in names else []
    if not remaining or remaining[0].schedule.steps < last.info["stage_step"]:
        raise InputError(
            f"{workdir} is at step {last.step}, past this schedule's end. Lengthen it, or choose another --workdir."
        )
    log.info("Resuming %s from step %d.", workdir, last.step)
    return remaining


def _train_stages(run: Run, stages: Sequence[Stage], origin: Any, data: Data) -> Metrics:
    steps = 0
    for stage in stages:
        if isinstance(origin, checkpoints.Checkpoint):
            start, steps = origin, origin.step - origin.info["stage_step"]
        else:
            start = stage.start(origin)  # type: ignore[assignment]
            if run.config.score_start and stage is stages[-1]:
                _evaluate(run, stage.model(start), data, steps, before=True)  # type: ignore[arg-type]
        learner, steps = train_stage(run, stage, start, steps)
        origin = stage.hand_over(learner)
    return _evaluate(run, stages[-1].model(learner), data, steps, before=False)


def _evaluate(run: Run, model: Model, data: Data, step: int, before: bool) -> Metrics:
    """Scores every test set into metrics.json, or into metrics_before.json."""
    metrics, is_first_process = {}, jax.process_index() == 0
    for number, (name, records) in enumerate(data.tests.items(), 1):
        predictions = predict(model, records, model.branch_of(name))
        metrics[name] = Protocol().score(predictions, records)
        log.info("%s %s: %s", "Before," if before else "Result,", name, format_metrics(metrics[name]))
        run.writer.write_scalars(step, {f"{name}/{metric}": value for metric, value in metrics[name].items()})
        if is_first_process and not before and (picture := match_sheet(predictions, records)) is not None:
            file = run.workdir / ("matches.png" if number == 1 else f"matches_{number}.png")
            write_image(file, picture)
            log.info("Queries with their top matches: %s", file)
    if is_first_process:
        write_json(run.workdir / ("metrics_before.json" if before else "metrics.json"), metrics)
    return metrics
