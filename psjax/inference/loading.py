"""Opening a run."""

import os
from pathlib import Path

from psjax import checkpoints, devices
from psjax.models.description import rebuild_network
from psjax.models.search_network import SearchNetwork
from psjax.prediction.reid_model import ReidModel
from psjax.prediction.search_model import SearchModel


def load(run: str | os.PathLike[str], dtype: str = "auto") -> SearchModel | ReidModel:
    """The model of a run's newest checkpoint. It needs the run's folder and nothing else.

    Args:
        run: a training's workdir.
        dtype: of the convolutions: float32, bfloat16, or auto for bfloat16 on accelerators.
    """
    folder = Path(run).expanduser()
    checkpoints.read_config(folder)
    checkpoint = checkpoints.restore(folder, "model")
    description = checkpoint.info["model"]
    network = rebuild_network(description["network"], devices.compute_dtype(dtype))
    devices.use_compilation_cache()
    model_class = SearchModel if isinstance(network, SearchNetwork) else ReidModel
    return model_class(network, checkpoint.items["model"], description["preprocessing"], description["sources"])
