"""jta_dg.py's stage with tables of JTA's size, and a made-up batch. Run it for the compiled step's memory:

python -m benchmarks.search_case
"""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from benchmarks.measuring import hardware, people_like_boxes, working_bytes
from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedScene
from psjax.models.model import Model
from psjax.recipes.config_files import load_config
from psjax.recipes.search import generalise
from psjax.recipes.stage import Learner
from psjax.training.step import Stepper

_IDENTITIES, _SEQUENCES, _PEOPLE = 10_912, 226, 16
_FRAME = (848, 1504)  # 1080p after resizing and padding


def steadied(model: Model) -> Model:
    """Scales each residual branch down, which keeps a random ResNet-50 as stable as a trained one."""
    scaled = traverse_util.path_aware_map(
        lambda path, x: 0.2 * x if path[-2:] == ("bn3", "scale") else x, model.variables
    )
    return dataclasses.replace(model, variables=dict(scaled))


def paper_size_case(
    images: int, remat: bool = False, dtype: str = "auto"
) -> tuple[ConfigDict, generalise.LabelledScenes, Learner, Batch]:
    config = load_config(
        "jta_dg", {"batch_size": str(images), "backbone.weights": "", "remat": str(remat), "dtype": dtype}
    )
    rng, slots = np.random.default_rng(0), (images, _PEOPLE)
    boxes = people_like_boxes(rng, *slots)
    batch: Batch = {
        "images": rng.integers(256, size=(images, *_FRAME, 3), dtype=np.uint8),
        "sizes": np.tile(np.array(_FRAME, np.int32), (images, 1)),
        "boxes": boxes,
        "valid": np.ones(slots, bool),
        "ignored": np.zeros(slots, bool),
        "identities": rng.integers(_IDENTITIES, size=slots, dtype=np.int32),
        "brisque": np.full(slots, 50, np.float32),
        "sequences": np.arange(images, dtype=np.int32),
    }
    last = np.array([_IDENTITIES - 1])
    scene = PreparedScene(None, (1080, 1920), boxes[0, :1], last, last, last[:0], _SEQUENCES - 1)  # type: ignore[arg-type]
    (origin,) = generalise.Generalise().starting_point(config)
    stage = generalise.LabelledScenes(config, origin, [scene])
    return config, stage, stage.start([steadied(origin)]), batch


def main() -> None:
    print(hardware())
    for remat in (False, True):
        config, stage, learner, batch = paper_size_case(4, remat)
        stepper = Stepper(stage, config)
        program: Any = stepper.program.lower(stepper.fresh_state(learner), batch, stepper.seed).compile()
        total = working_bytes(program) + program.memory_analysis().argument_size_in_bytes
        print(f"batch of 4 on {jax.device_count()} device(s), {remat=}: {total / 1e9:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
