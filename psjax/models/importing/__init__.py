"""Other systems' PyTorch checkpoints as models and runs."""

import os
from pathlib import Path

from input_pipeline.common.errors import InputError
from psjax.models.importing.reid_systems import reid_system
from psjax.models.importing.search_systems import search_system
from psjax.models.importing.torchreid import torchreid_system
from psjax.models.loading import check_new_run, save
from psjax.models.model import Model
from psjax.networks.weights.filling import MisfitError, Weights
from psjax.networks.weights.torch_files import read_torch_weights


def import_run(file: str | os.PathLike[str], out: str | os.PathLike[str]) -> str:
    """Writes the checkpoint into a new folder as a run, and returns the name of its system."""
    path = Path(file).expanduser()
    check_new_run(Path(out).expanduser())
    system, model = imported(read_torch_weights(path), path)
    save(model, out, {"imported": {"system": system, "file": path.name}})
    return system


def imported(weights: Weights, path: Path) -> tuple[str, Model]:
    """The system that the names belong to, and its model. `path` is the file that the weights came from."""
    system = torchreid_system(weights)
    if system is None and ("conv1.weight" in weights or "encoder_q.conv1.weight" in weights):
        raise InputError(f"{path} is a backbone, not a whole model. Train from it: --config.backbone.weights={path}")
    system = system or search_system(weights, path) or reid_system(weights)
    if system is None:
        raise InputError(
            f"{path}: its names, such as {min(weights)[:80]!r}, are those of no system that psjax imports: SeqNet, "
            "NAE, HOIM, OIMNet++, COAT, fast-reid's BoT, MMT, SpCL, and torchreid's OSNet and ResNet-50."
        )
    try:
        return system.name, system.model(weights)
    except MisfitError as error:
        raise InputError(
            f"{path} looks like {system.name}, but {error}. Only that system's published network is imported."
        ) from error
