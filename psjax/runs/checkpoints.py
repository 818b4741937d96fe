"""A run's folder: config.json, and Orbax checkpoints under checkpoints/STEP/.

A checkpoint has `model` (the variables that inference needs), `state` (what training needs to go on) and
info.json (how to rebuild the network, where training stood, and checksums). Arrays are stored as NumPy, so they
restore on any devices.
"""

import dataclasses
import logging
import shutil
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from input_pipeline.errors import InputError
from input_pipeline.text import read_json
from psjax.runs.writing import check_format_version, write_json

FORMAT_VERSION = 1
_KEPT = 2

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    step: int
    info: dict[str, Any]
    items: dict[str, Any]


def checksum(tree: Any) -> str:
    value = 0
    for leaf in jax.tree.leaves(tree):
        value = zlib.crc32(np.ascontiguousarray(leaf).reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"


def steps(run: Path) -> list[int]:
    return sorted(int(folder.name) for folder in (run / "checkpoints").glob("*") if folder.name.isdecimal())


def save(run: Path, checkpoint: Checkpoint) -> None:
    """Writes a checkpoint whole or not at all, then keeps only it and the one before. For one process to call."""
    folder = run.absolute() / "checkpoints"
    partial, final = folder / "partial", folder / str(checkpoint.step)
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        with _checkpointer() as checkpointer:
            for name, tree in checkpoint.items.items():
                checkpointer.save(partial / name, tree)
        checksums = {name: checksum(tree) for name, tree in checkpoint.items.items()}
        write_json(partial / "info.json", {"format_version": FORMAT_VERSION, "checksums": checksums} | checkpoint.info)
        partial.rename(final)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        shutil.rmtree(partial, ignore_errors=True)
        raise InputError(
            f"Could not write {final} ({_brief(error)}). Earlier checkpoints are intact: free some space and "
            "run the same command again."
        ) from error
    for step in steps(run)[:-_KEPT]:
        (folder / str(step)).rename(partial)
        shutil.rmtree(partial)


def restore(run: Path, *items: str) -> Checkpoint:
    """The newest checkpoint whose named items are whole. Damaged ones are named and passed over."""
    for step in reversed(steps(run)):
        folder = run.absolute() / "checkpoints" / str(step)
        try:
            info = read_json(folder / "info.json")
        except InputError as error:
            log.warning("Checkpoint %s is damaged (%s); trying the one before it.", folder, _brief(error))
            continue
        check_format_version(info, FORMAT_VERSION, folder)
        try:
            return Checkpoint(step, info, {name: _read_item(folder / name, info["checksums"][name]) for name in items})
        except Exception as error:  # Orbax and TensorStore raise many kinds
            log.warning("Checkpoint %s is damaged (%s); trying the one before it.", folder, _brief(error))
    raise InputError(f"{run} has no whole checkpoint. Train until one is saved, or restore checkpoints/ from a copy.")


def set_aside_after(run: Path, step: int) -> None:
    """Renames the damaged checkpoints past `step`, so that training can write those steps again."""
    for damaged in (run / "checkpoints" / str(later) for later in steps(run) if later > step):
        shutil.rmtree(damaged.with_suffix(".damaged"), ignore_errors=True)
        damaged.rename(damaged.with_suffix(".damaged"))


def _read_item(folder: Path, expected_checksum: str) -> Any:
    with _checkpointer() as checkpointer:
        tree = checkpointer.restore(folder)
    if checksum(tree) != expected_checksum:
        raise ValueError(f"the checksum of {folder.name} does not match")
    return tree


def _checkpointer() -> ocp.Checkpointer:
    """One that involves no other process: every process holds the whole state."""
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=process, active_processes={process}, barrier_sync_key_prefix=f"process{process}"
    )
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _brief(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]
