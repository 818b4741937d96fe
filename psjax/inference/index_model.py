"""The copy of its model that an index keeps in INDEX/model."""

from pathlib import Path

from input_pipeline.errors import InputError
from psjax.models.loading import load, save
from psjax.models.model import Model
from psjax.runs.config import read_config


def copy_model(model: Model, run: str, index: Path) -> None:
    """Stores the model that `run` names in a new index."""
    save(model, index / "model", read_config(Path(run).expanduser()))


def check_same_model(model: Model, run: str, index: Path) -> None:
    """Compares with the copy as this release loads it, so that a new field of a network changes nothing."""
    if load(index / "model").fingerprint() != model.fingerprint():
        raise InputError(
            f"{index} was made by another model than {run}, and their embeddings cannot be compared. "
            f"Choose another --out, or add to it with its own model, {index / 'model'}."
        )
