"""The copy of its model that an index keeps in INDEX/model."""

from pathlib import Path

from input_pipeline.common.errors import InputError
from psjax.index.header import read_header
from psjax.models.loading import as_checkpoint, load, save, settings_of
from psjax.models.model import Model
from psjax.runs import checkpoints
from psjax.runtime.precision import training_dtype


def dtype_of(index: Path) -> str:
    """That in which everything in an index is embedded, and its queries too; auto if there is no index yet."""
    header = read_header(index)
    if header is None:
        return "auto"
    return header.get("dtype") or training_dtype()  # as 0.4 and earlier chose


def model_of_index(index: Path) -> Model:
    return load(index / "model", dtype_of(index))


def copy_model(model: Model, run: str, index: Path) -> None:
    """Stores the model that `run` names in a new index."""
    save(model, index / "model", settings_of(run))


def check_same_model(model: Model, run: str, index: Path) -> None:
    """Compares with the copy as this release loads it, so that a new field of a network changes nothing.

    An index of a re-ID run gains the detector with its first scenes.
    """
    stored = model_of_index(index)
    if stored.finds_people == model.finds_people:
        same = stored.fingerprint() == model.fingerprint()
    else:
        same = (
            stored.embeds_crops == model.embeds_crops
            and stored.for_crops().fingerprint() == model.for_crops().fingerprint()
        )
    if not same or stored.dtype != model.dtype:
        raise InputError(
            f"{index} was made by another model than {run}, and their embeddings cannot be compared. "
            f"Choose another --out, or add to it with its own model, {index / 'model'}."
        )
    if model.finds_people and not stored.finds_people:
        checkpoints.save(index / "model", as_checkpoint(model, checkpoints.steps(index / "model")[-1] + 1))
