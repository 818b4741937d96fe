"""The weights and inputs that both the tests and the scripts here use.

They come from RandomState, whose streams NumPy keeps the same from release to release.
"""

import json
import re
import zlib
from pathlib import Path

import numpy as np

from input_pipeline.records import Scene, SceneSet, middle_sighting_queries
from tests.support.helpers import random_boxes, unit

FOLDER = Path(__file__).parent

RESNETS = [(18, True), (50, False)]  # depth, and whether it trains
NMS_THRESHOLDS = (0.3, 0.5, 0.7)
ANCHOR_SIZES, ANCHOR_RATIOS = (32, 64, 128, 256, 512), (0.5, 1.0, 2.0)
BOX_WEIGHTS = (10, 10, 5, 5)
TINY_DETR = {"width": 16, "hidden_width": 24, "heads": 2, "encoder_layers": 2, "decoder_layers": 2, "slots": 7}
TINY_DETR_DEPTH = 10
# The frame's short side of 98 becomes 127 in floating point, and neither side a multiple of 32.
PEER_SIZES = {"min_size": 128, "max_size": 256, "candidates": 200, "proposals": 12}
PEER_QUERY = [30.0, 20.0, 58.0, 90.0]


def write(name, answers):
    np.savez_compressed(FOLDER / f"{name}.npz", **{key: np.asarray(value) for key, value in answers.items()})


def read(name):
    with np.load(FOLDER / f"{name}.npz") as file:
        return dict(file)


def shapes_of(weights):
    """The names and shapes of weights, as text to hold beside the answers."""
    return json.dumps({name: list(value.shape) for name, value in weights.items()}).encode()


def seeded_weights(shapes):
    """Weights for the text of `shapes_of`, none at a harmless value. Each depends on its name and shape alone."""

    def weight(name, shape):
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            return noise * (2 if "query_position" in name else (3 / np.prod(shape[1:])) ** 0.5)
        return 1 + noise / 2 if name.endswith(("weight", "running_var")) else noise / 5

    return {name: np.asarray(weight(name, shape), np.float32) for name, shape in json.loads(bytes(shapes)).items()}


def peer_weights(shapes):
    """`seeded_weights`, with boxes that move a little, scores short of 1, and pixel statistics in fast-reid's range."""
    weights = seeded_weights(shapes)
    weights |= {name: value / 8 for name, value in weights.items() if re.search(r"bbox_pred(\.0)?\.weight", name)}
    weights |= {name: 1e3 * value for name, value in weights.items() if name.endswith("rescaler.running_var")}
    return weights | {name: 60 + 5 * weights[name] for name in ("pixel_mean", "pixel_std") if name in weights}


def peer_crop(frame):
    return frame[20:90, 30:58]


def images(count, height, width):
    """Noise over blocks of colour, so that a feature map's cells differ."""
    rng = np.random.RandomState(0)
    blocks = rng.randint(192, size=(count, height // 16 + 1, width // 16 + 1, 3)).repeat(16, 1).repeat(16, 2)
    return (blocks[:, :height, :width] + rng.randint(64, size=(count, height, width, 3))).astype(np.uint8)


def resnet_images():
    return images(4, 75, 66)


def detr_images():
    return images(2, 75, 110)


def features_and_rois():
    rng = np.random.RandomState(0)
    return rng.normal(size=(20, 30, 4)).astype(np.float32), random_boxes(rng, 30, 450, (2, 200)) - 30


def scored_boxes():
    rng = np.random.RandomState(0)
    return random_boxes(rng, 3000, 300), rng.permutation(3000).astype(np.float32)


def box_pairs():
    rng = np.random.RandomState(0)
    return random_boxes(rng, 9), random_boxes(rng, 9)


def rois_and_tables():
    """24 RoIs: identities 0 to 2, unlabelled people (-1) and backgrounds (-2). And full tables."""
    rng = np.random.RandomState(0)
    rois = {
        "features": unit(rng.normal(1, 2, (24, 8))),
        "labels": rng.randint(-2, 3, 24),
        "ious": rng.uniform(0.5, 1, 24),
    }
    tables = {
        name: unit(rng.normal(1, 2, (rows, 8))) for name, rows in (("identities", 3), ("queue", 6), ("background", 7))
    }
    importances = {f"{name}_importance": rng.uniform(0.5, 1.5, len(tables[name])) for name in ("queue", "background")}
    return rois, tables | {name: values.astype(np.float32) for name, values in importances.items()}


def companions():
    """A test set of people who walk in threes, and noisy predictions for it."""
    rng = np.random.RandomState(0)
    looks, scenes, boxes = rng.normal(size=(24, 12)), [], np.float32([[0, 0, 40, 100]]) + 50 * np.arange(6)[:, None]
    for number in range(40):
        identities = np.concatenate([3 * group + np.arange(3) for group in rng.permutation(8)[:2]])
        identities = identities[: rng.randint(1, 7)]
        scenes.append(Scene(f"{number}.jpg", Path(), boxes[: len(identities)], identities))
    records, everyone = (
        SceneSet(scenes, middle_sighting_queries(scenes)),
        np.concatenate([s.identities for s in scenes]),
    )
    wanted = [scenes[query.scene].identities[int(query.box[0]) // 50] for query in records.queries]
    return records, {
        "gallery_images": np.array([scene.name for scene in scenes for _ in scene.boxes]),
        "gallery_boxes": np.concatenate([scene.boxes for scene in scenes]) + rng.uniform(-3, 3, (len(everyone), 4)),
        "gallery_scores": rng.uniform(0.45, 1, len(everyone)).astype(np.float32),
        "gallery_features": unit(looks[everyone] + 0.8 * rng.normal(size=(len(everyone), 12))),
        "query_features": unit(looks[wanted] + 0.8 * rng.normal(size=(len(wanted), 12))),
    }


def saved_tensors():
    """What the stored PyTorch files hold, by name. `transposed` and `rows` are views of `matrix`."""
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    views = {"matrix": matrix, "transposed": matrix.T, "rows": matrix[1:, ::2], "empty": matrix[:0]}
    return views | {"half": np.float16([0.5, -2]), "counter": np.array(7, np.int64)}
