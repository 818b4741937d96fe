"""Guarding a workdir: one process trains in it, and one experiment."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
from ml_collections import ConfigDict

from input_pipeline.errors import InputError
from psjax.runs import checkpoints
from psjax.runs.config import flattened, read_config

# They change how long a run trains or what it reports, not what a step does.
_MAY_CHANGE = (
    *("steps", "schedule.epochs", "adapt.epochs", "checkpoint_every", "log_every", "score_start", "remat"),
    *("data.eval", "data.render"),
)


@contextlib.contextmanager
def exclusive(workdir: Path) -> Iterator[None]:
    """Holds the workdir's lock, which the system releases however the process ends."""
    if jax.process_index():
        yield
        return
    workdir.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(workdir / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is training in {workdir}. Stop it, or choose another --workdir.") from error
    try:
        yield
    finally:
        lock.release()


def check_same_experiment(workdir: Path, config: ConfigDict) -> None:
    """Refuses a workdir whose checkpoints belong to other settings, or whose config.json is someone else's."""
    if not (workdir / "config.json").exists() and not checkpoints.steps(workdir):
        return
    stored, given = flattened(read_config(workdir)), flattened(config.to_dict())
    fields = [
        field for field in given if field in stored and field not in _MAY_CHANGE and stored[field] != given[field]
    ]
    if fields and checkpoints.steps(workdir):
        lines = [f"  {field}: {stored[field]!r} there, {given[field]!r} now" for field in fields]
        raise InputError("\n".join([f"{workdir} holds a different experiment. Choose another --workdir.", *lines]))
