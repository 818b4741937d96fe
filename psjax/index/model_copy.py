"""The copy of its model that an index keeps in INDEX/model."""

import dataclasses
import os
import shutil
import sys
import tempfile
from pathlib import Path

import jax

from input_pipeline.common.errors import InputError
from psjax.index.header import Header, begin_index, read_header, require_header, write_header
from psjax.index.writer import NO_ROOM, create_index
from psjax.models.loading import as_checkpoint, load, save, settings_of
from psjax.models.model import Model
from psjax.runs import checkpoints
from psjax.runtime.precision import training_dtype

_SPARE_BYTES = 2**20


def dtype_of(index: Path) -> str:
    """That in which everything in an index is embedded, and its queries too; auto if there is no index yet."""
    header = read_header(index)
    if header is None:
        return "auto"
    return header.dtype or training_dtype()  # as 0.4 and earlier chose


def model_of_index(index: Path) -> Model:
    return load(index / "model", dtype_of(index))


def header_for(model: Model) -> Header:
    parts = tuple((int(part.size), float(part.weight), part.is_scaled) for part in model.parts)
    stamp = model.fingerprint()[:16]
    return Header(model.embedding_size, model.dtype, parts, model.per_camera, model.score_weighting, stamp)


def start_index(folder: Path, model: Model, run: str) -> None:
    """Makes an empty index with the model that `run` names, in a folder that is claimed."""
    begin_index(folder, model.embedding_size)
    if (folder / "model").exists():  # an interrupted start's, which may be half made or another model
        shutil.rmtree(folder / "model")
    copy_model(model, run, folder)
    create_index(folder, header_for(model))


def copy_model(model: Model, run: str, index: Path) -> None:
    _check_room(model, index)
    save(model, index / "model", settings_of(run))


def matching_copy(model: Model, run: str, index: Path) -> Model:
    """The index's own model, which must embed as this one does. It may have another detector, or none.

    They are compared as this release loads them, so that a new field of a network changes nothing.
    """
    stored = model_of_index(index)
    if stored.dtype != model.dtype or _embedder(stored).fingerprint() != _embedder(model).fingerprint():
        raise InputError(
            f"{index} was made by another model than {run}, and their embeddings cannot be compared. Choose another "
            f"--out, add to it with its own model, {index / 'model'}, or move it to this one with: "
            f"psjax upgrade {index} --model {run}"
        )
    return stored


def store_detector(model: Model, index: Path) -> None:
    """An index of a re-ID run gains the detector with its first scenes."""
    _check_room(model, index)
    checkpoints.save(index / "model", as_checkpoint(model, checkpoints.steps(index / "model")[-1] + 1))
    write_header(index, header_for(model))


def complete_header(model: Model, index: Path) -> None:
    """One that comes from format 1 or 2 lacks what is needed to correct the embeddings of a new camera."""
    header = require_header(index)
    if not header.model:
        write_header(index, dataclasses.replace(header_for(model), dtype=header.dtype))


def _embedder(model: Model) -> Model:
    return model.for_crops() if model.embeds_crops else model


def _check_room(model: Model, index: Path) -> None:
    """If the disk filled during the copy, Orbax would print a traceback for each array."""
    needed = _SPARE_BYTES + sum(leaf.nbytes for leaf in jax.tree.leaves(model.stored_variables()))
    if shutil.disk_usage(index).free < needed or not _can_reserve(index, needed):
        raise InputError(
            f"{index} has no room for its copy of the model, {needed / 1e6:,.0f} MB: free some space, and run the "
            "same command again."
        )


def _can_reserve(folder: Path, size: int) -> bool:
    """A quota does not show in the disk's free space."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        return error.errno not in NO_ROOM
    return True
