"""Each paper's stage with tables of its real size, and a made-up batch."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from benchmarks.support.measuring import people_like_boxes
from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops, PreparedScene
from psjax.models.model import Model
from psjax.recipes.config_files import load_config
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.reid.recipe import AdaptReid
from psjax.recipes.search import generalise
from psjax.recipes.stage import Learner, Stage

_IDENTITIES, _SEQUENCES, _PEOPLE = 10_912, 226, 16
_FRAME = (848, 1504)  # 1080p after resizing and padding
_SOURCE_IDENTITIES, _TARGET_CROPS = (767, 1041), 12_936  # of CUHK03 and MSMT17, and of Market-1501


class Case(NamedTuple):
    config: ConfigDict
    stage: Stage
    learner: Learner
    batch: Batch


def steadied(model: Model) -> Model:
    """Scales each residual branch down, which keeps a random ResNet-50 as stable as a trained one."""
    scaled = traverse_util.path_aware_map(
        lambda path, x: 0.2 * x if path[-2:] == ("bn3", "scale") else x, model.variables
    )
    return dataclasses.replace(model, variables=dict(scaled))


def search_case(fields: Mapping[str, str]) -> Case:
    """jta_dg.py, with these fields changed."""
    config = load_config("jta_dg", {"backbone.weights": "", **fields})
    images = config.batch_size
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
    return Case(config, stage, stage.start([steadied(origin)]), batch)


def reid_case(fields: Mapping[str, str]) -> Case:
    """Stage 2 of msuda_market.py, with these fields changed."""
    config = load_config("msuda_market", {"backbone.weights": "", **fields})

    def unread_crops(count: int) -> PreparedCrops:
        return PreparedCrops([None] * count, np.arange(count), np.zeros(count))  # type: ignore[list-item]

    origin = AdaptReid().starting_point(config)
    stage = Adaptation(config, origin[0], list(map(unread_crops, _SOURCE_IDENTITIES)), unread_crops(_TARGET_CROPS))
    views = len(origin) * (1 + len(_SOURCE_IDENTITIES)) * stage.per_domain
    images = np.zeros((views, config.images.height, config.images.width, 3), np.uint8)
    return Case(config, stage, stage.start(origin), {"images": images, "labels": np.zeros(views, np.int32)})
