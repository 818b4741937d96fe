"""A run's Orbax checkpoints, under checkpoints/STEP/.

A checkpoint has `model` (the variables that inference needs), `state` (what training needs to go on) and
info.json (the network's spec, where training stood, and checksums). Arrays are stored as NumPy, so they restore on
any devices.
"""

import contextlib
import dataclasses
import logging
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.common.writing import check_format_version
from psjax.runs import migrations

FORMAT_VERSION = 2

_REPLACING = "replacing"

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    step: int
    info: dict[str, Any]
    items: dict[str, Any]


class _InfoHandler(ocp.JsonCheckpointHandler):
    """Writes the item `info` twice: as info.json, which psjax reads, and where a plain CheckpointManager looks."""

    def __init__(self) -> None:
        super().__init__(multiprocessing_options=_alone())
        self._beside_the_items = ocp.JsonCheckpointHandler("../info.json", multiprocessing_options=_alone())

    async def async_save(self, *arguments: Any, **options: Any) -> Any:
        own = await super().async_save(*arguments, **options)
        beside = await self._beside_the_items.async_save(*arguments, **options)
        return [*(own or ()), *(beside or ())]

    @classmethod
    def typestr(cls) -> str:
        """The handler that a checkpoint names for this item. Orbax's own can read it."""
        return ocp.JsonCheckpointHandler.typestr()


class Writer:
    """Saves checkpoints in the background, each whole or not at all, and keeps the newest `keep`, or all if that is 0.

    For one process to use. Close it to wait for the last.
    """

    def __init__(self, run: Path, keep: int = 2) -> None:
        self._folder = run.absolute() / "checkpoints"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._remove_unfinished()
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(keep or None),
            multiprocessing_options=_alone(),
            create=False,
            save_root_metadata=False,
            lightweight_initialize=True,
        )
        handlers = ocp.handlers.DefaultCheckpointHandlerRegistry()
        handlers.add("model", ocp.args.PyTreeSave, _tree_handler())
        handlers.add("state", ocp.args.PyTreeSave, _tree_handler())
        handlers.add("info", ocp.args.JsonSave, _InfoHandler())
        self._manager = ocp.CheckpointManager(self._folder, options=options, handler_registry=handlers)

    def save(self, checkpoint: Checkpoint) -> None:
        items = jax.tree.map(np.asarray, checkpoint.items)  # Orbax would restore a scalar in another type
        checksums = {name: checksum(tree) for name, tree in items.items()}
        info = ocp.args.JsonSave(checkpoint.info | {"format_version": FORMAT_VERSION, "checksums": checksums})
        trees = {name: ocp.args.PyTreeSave(tree) for name, tree in items.items()}
        with self._explained():
            self._manager.save(checkpoint.step, args=ocp.args.Composite(info=info, **trees), force=True)

    def wait(self) -> None:
        with self._explained():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._explained():
            self._manager.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            self._remove_unfinished()
            raise InputError(
                f"Could not write a checkpoint in {self._folder} ({_brief(error)}). Earlier ones are intact: free "
                "some space and run the same command again."
            ) from error

    def _remove_unfinished(self) -> None:
        for folder in self._folder.glob("*.orbax-checkpoint-tmp*"):
            shutil.rmtree(folder, ignore_errors=True)


def save(run: Path, checkpoint: Checkpoint) -> None:
    with contextlib.closing(Writer(run)) as writer:
        writer.save(checkpoint)


def replace(run: Path, checkpoint: Checkpoint) -> None:
    """Saves in place of the run's checkpoint of the same step."""
    folder = run / "checkpoints"
    beside = folder / _REPLACING
    shutil.rmtree(beside, ignore_errors=True)
    save(beside, checkpoint)
    step = str(checkpoint.step)
    with contextlib.suppress(FileNotFoundError):
        (folder / step).rename(beside / "replaced")
    (beside / "checkpoints" / step).rename(folder / step)
    shutil.rmtree(beside)


def drop_training_state(run: Path, keep_models: bool) -> None:
    """Of all checkpoints but the newest, damaged ones too. With `keep_models`, the whole ones keep their models."""
    newest = str(steps(run)[-1])
    for folder in (run / "checkpoints").iterdir():
        if folder.name != newest:
            is_kept = keep_models and folder.name.isdecimal()
            shutil.rmtree(folder / "state" if is_kept else folder, ignore_errors=True)


def checksum(tree: Any) -> str:
    value = 0
    for leaf in jax.tree.leaves(tree):
        value = zlib.crc32(np.ascontiguousarray(leaf).reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"


def steps(run: Path) -> list[int]:
    return sorted(int(folder.name) for folder in (run / "checkpoints").glob("*") if folder.name.isdecimal())


def restore(run: Path, *items: str, step: int | None = None) -> Checkpoint:
    """The newest checkpoint that is whole in those of the named items that it has, in today's format.

    Damaged ones are named and passed over. With `step`, it is that one or an error.
    """
    if step is not None and step not in steps(run):
        kept = ", ".join(map(str, steps(run))) or "none"
        raise InputError(f"{run} has no checkpoint of step {step}. It has: {kept}. keep_checkpoints keeps more.")

    def damaged(folder: Path, error: Exception) -> None:
        if step is not None:
            raise InputError(f"Checkpoint {folder} is damaged ({_brief(error)}). Choose another step.") from error
        log.warning("Checkpoint %s is damaged (%s); trying the one before it.", folder, _brief(error))

    for number in reversed(steps(run) if step is None else [step]):
        folder = run.absolute() / "checkpoints" / str(number)
        try:
            info = read_json(folder / "info.json")
        except InputError as error:
            damaged(folder, error)
            continue
        check_format_version(info, FORMAT_VERSION, folder)
        try:
            found = {name: _read_item(folder / name, sum_) for name, sum_ in info["checksums"].items() if name in items}
        except Exception as error:  # Orbax and TensorStore raise many kinds
            damaged(folder, error)
            continue
        if info["format_version"] == 1:
            info, found = migrations.from_format_1(info, found)
        return Checkpoint(number, info, found)
    raise InputError(f"{run} has no whole checkpoint. Train until one is saved, or restore checkpoints/ from a copy.")


def set_aside_after(run: Path, step: int) -> None:
    """Renames the damaged checkpoints past `step`, so that training can write those steps again."""
    for damaged in (run / "checkpoints" / str(later) for later in steps(run) if later > step):
        shutil.rmtree(damaged.with_suffix(".damaged"), ignore_errors=True)
        damaged.rename(damaged.with_suffix(".damaged"))


def _read_item(folder: Path, expected_checksum: str) -> Any:
    with ocp.Checkpointer(_tree_handler(), multiprocessing_options=_alone()) as checkpointer:
        tree = checkpointer.restore(folder)
    if checksum(tree) != expected_checksum:
        raise ValueError(f"the checksum of {folder.name} does not match")
    return tree


def _tree_handler() -> Any:
    """Weights hardly shrink, so compressing them would only take time."""
    return ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=_alone())


def _alone() -> ocp.options.MultiprocessingOptions:
    """Involves no other process: every process holds the whole state."""
    process = jax.process_index()
    return ocp.options.MultiprocessingOptions(
        primary_host=process, active_processes={process}, barrier_sync_key_prefix=f"process{process}"
    )


def _brief(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]
