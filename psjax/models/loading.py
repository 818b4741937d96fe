"""A model from a run, and a model as a run."""

import os
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError
from psjax.models.model import Model
from psjax.models.reid import ReidModel
from psjax.models.search import SearchModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.editing import with_each
from psjax.ops import devices
from psjax.runs import checkpoints
from psjax.runs.config import read_config, write_config
from psjax.runs.spec import from_spec
from psjax.runs.workdir import check_workdir

MODELS: dict[str, type[Model]] = {model.kind: model for model in (SearchModel, ReidModel)}


def load(run: str | os.PathLike[str], dtype: str = "auto") -> Model:
    """The model of a run's newest checkpoint. It needs the run's folder and nothing else.

    Args:
        run: a training's workdir.
        dtype: of the convolutions: float32, bfloat16, or auto for bfloat16 on accelerators.
    """
    folder = Path(run).expanduser()
    read_config(folder)
    devices.use_compilation_cache()
    return model_of(checkpoints.restore(folder, "model"), folder, dtype=devices.compute_dtype(dtype))


def model_of(checkpoint: checkpoints.Checkpoint, run: Path, **running: Any) -> Model:
    """`running` sets the fields of a ResNet that no spec holds: dtype, remat and freeze_stem."""
    description = checkpoint.info["model"]
    try:
        model_class, network = MODELS[description["kind"]], from_spec(description["network"])
    except (KeyError, ValueError) as error:
        raise InputError(f"{run} holds a model that this psjax does not know ({error}). Upgrade psjax.") from error
    network = with_each(network, ResNet, lambda resnet: resnet.clone(**running))
    return model_class(network, checkpoint.items["model"], description["preprocessing"], description["sources"])


def save(model: Model, run: str | os.PathLike[str], settings: dict[str, Any] | None = None) -> None:
    """Writes a model into a new folder as a run, which loads, indexes and serves as `init_from` like any other.

    Args:
        settings: the config that it was trained with, if there is one.
    """
    folder = Path(run).expanduser()
    check_workdir(folder, "folder")
    if checkpoints.steps(folder):
        raise InputError(f"{folder} already holds a run. Choose another folder.")
    write_config(folder, {"recipe": ""} | (settings or {}))
    checkpoints.save(folder, checkpoints.Checkpoint(0, {"model": model.description()}, {"model": model.variables}))
