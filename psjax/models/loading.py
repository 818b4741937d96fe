"""Opening a run."""

import os
from pathlib import Path

from psjax.models.reid import ReidModel
from psjax.models.search import SearchModel
from psjax.networks.search.network import SearchNetwork
from psjax.ops import devices
from psjax.runs import checkpoints
from psjax.runs.config import read_config
from psjax.runs.spec import rebuild_network


def load(run: str | os.PathLike[str], dtype: str = "auto") -> SearchModel | ReidModel:
    """The model of a run's newest checkpoint. It needs the run's folder and nothing else.

    Args:
        run: a training's workdir.
        dtype: of the convolutions: float32, bfloat16, or auto for bfloat16 on accelerators.
    """
    folder = Path(run).expanduser()
    read_config(folder)
    checkpoint = checkpoints.restore(folder, "model")
    description = checkpoint.info["model"]
    network = rebuild_network(description["network"], devices.compute_dtype(dtype))
    devices.use_compilation_cache()
    model_class = SearchModel if isinstance(network, SearchNetwork) else ReidModel
    return model_class(network, checkpoint.items["model"], description["preprocessing"], description["sources"])
