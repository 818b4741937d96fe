"""A model from a run, and a model as a run."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from psjax.models.model import Model
from psjax.models.ready import DetectorChoice, for_scenes, is_ready, ready_model
from psjax.models.reid import ReidModel
from psjax.models.search import SearchModel
from psjax.models.two_step import TwoStepModel
from psjax.networks.editing import with_backbone_fields
from psjax.runs import checkpoints
from psjax.runs.config import flattened, read_config, write_config
from psjax.runs.spec import from_spec
from psjax.runs.workdir import check_workdir
from psjax.runtime import compiling
from psjax.runtime.precision import inference_dtype, training_dtype

MODELS: dict[str, type[Model]] = {model.kind: model for model in (SearchModel, ReidModel, TwoStepModel)}


def load(
    run: str | os.PathLike[str], dtype: str = "auto", step: int | None = None, detector: DetectorChoice = None
) -> Model:
    """The model of a run's newest checkpoint. It needs the run's folder and nothing else.

    Args:
        run: a training's workdir, or "ready" or "fast" for a model of public weights.
        dtype: of the convolutions: float32, bfloat16, int8, or auto for the fastest on this machine.
        step: an earlier checkpoint that the run has kept.
        detector: detr, yolox or an ONNX file, to find people with in place of the run's own detector.
    """
    compiling.use_compilation_cache()
    if is_ready(run):
        if step is not None:
            raise InputError(f"{run} has no checkpoints to choose from. Leave out the step.")
        return ready_model(os.fspath(run), inference_dtype(dtype), detector)
    settings = flattened(read_config(folder := Path(run).expanduser()))
    checkpoint = checkpoints.restore(folder, "model", step=step)
    model = model_of(checkpoint, folder)
    model = model.in_dtype(inference_dtype(dtype, model.suits_int8))
    if checkpoint.info.get("stage") == "adapt" and not settings.get("adapt.with_sources", True):
        model = dataclasses.replace(model, sources=[])  # 0.3 and earlier stored their idle branches
    return for_scenes(model, detector) if detector else model


def load_as_trained(run: str | os.PathLike[str], step: int | None = None, detector: DetectorChoice = None) -> Model:
    """In the type in which its training scored it."""
    return load(run, training_dtype(settings_of(run).get("dtype", "auto")), step, detector)


def model_of(checkpoint: checkpoints.Checkpoint, run: Path, **running: Any) -> Model:
    """`running` sets the fields of a backbone that no spec holds: dtype, remat and freeze_stem."""

    def build(spec: dict[str, Any]) -> Any:
        return with_backbone_fields(from_spec(spec), **running)

    description = checkpoint.info["model"]
    try:
        return MODELS[description["kind"]].restored(description, checkpoint.items["model"], build)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{run} holds a model that this psjax does not know ({error}). Upgrade psjax.") from error


def kind_of(run: str | os.PathLike[str]) -> str:
    """Without loading it."""
    if is_ready(run):
        return TwoStepModel.kind
    read_config(folder := Path(run).expanduser())
    return checkpoints.restore(folder).info["model"]["kind"]


def settings_of(run: str | os.PathLike[str]) -> dict[str, Any]:
    """The config that a run was trained with; `ready` and `fast` have none."""
    return {} if is_ready(run) else read_config(Path(run).expanduser())


def as_checkpoint(model: Model, step: int = 0) -> checkpoints.Checkpoint:
    return checkpoints.Checkpoint(step, {"model": model.description()}, {"model": model.stored_variables()})


def check_new_run(folder: Path) -> None:
    check_workdir(folder, "folder")
    if checkpoints.steps(folder):
        raise InputError(f"{folder} already holds a run. Choose another folder.")


def save(model: Model, run: str | os.PathLike[str], settings: dict[str, Any] | None = None) -> None:
    """Writes a model into a new folder as a run, which loads, indexes and serves as `init_from` like any other.

    Args:
        settings: the config that it was trained with, if there is one.
    """
    check_new_run(folder := Path(run).expanduser())
    write_config(folder, {"recipe": ""} | (settings or {}))
    checkpoints.save(folder, as_checkpoint(model))
