"""Guarding a workdir: it is psjax's own, and holds one process and one experiment."""

import contextlib
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jax

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import check_folder
from input_pipeline.common.writing import locked
from psjax.runs.config import flattened, read_config, write_config

_CONTENTS = (
    "checkpoints",
    "clusters",
    "metrics.json",
    "metrics_before.json",
    "matches.png",
    "matches_[0-9]*.png",
    "adaptation.json",
    "adaptation.html",
)
# They change no weight.
REPORTING = (
    *("checkpoint_every", "keep_checkpoints", "log_every", "score_every", "score_start", "remat"),
    *("data.eval", "data.render"),
)
_MAY_CHANGE = ("steps", "schedule.epochs", "adapt.epochs", "adapt.minutes", *REPORTING)
_ADVISED = "stopped_asking_for"  # in config.json, until training goes on


def check_workdir(workdir: Path, option: str = "--workdir") -> None:
    check_folder(workdir, "config.json", ["recipe"], _CONTENTS, option)


def exclusive(workdir: Path) -> contextlib.AbstractContextManager[None]:
    """The workdir's lock, which the first process holds for all."""
    if jax.process_index():
        return contextlib.nullcontext()
    workdir.mkdir(parents=True, exist_ok=True)
    return locked(workdir, "training in", "Stop it, or choose another --workdir")


def allow_changes(workdir: Path, fields: Collection[str]) -> None:
    """Lets the next start change the fields that an error has advised changing."""
    write_config(workdir, read_config(workdir) | {_ADVISED: list(fields)})


def check_same_experiment(workdir: Path, config: Mapping[str, Any], implied: Mapping[str, Any]) -> None:
    """Refuses to go on from checkpoints that other settings made.

    Args:
        implied: by dotted field, what a run did if its config.json is older than that field; None for anything.
    """
    stored = {**implied, **flattened(read_config(workdir))}
    free = {*_MAY_CHANGE, *stored.get(_ADVISED, ())}
    lines = [
        f"  {field}: {stored[field]!r} there, {value!r} now"
        for field, value in flattened(config).items()
        if field not in free and stored[field] not in (None, value)
    ]
    if lines:
        advice = "Choose another --workdir, or give that run's values as --config.FIELD=VALUE."
        raise InputError("\n".join([f"{workdir} holds a different experiment. {advice}", *lines]))
    if 0 < config["keep_checkpoints"] < (stored["keep_checkpoints"] or math.inf):
        raise InputError(
            f"Going on would delete checkpoints that {workdir} keeps. "
            f"Add --config.keep_checkpoints={stored['keep_checkpoints']}."
        )
