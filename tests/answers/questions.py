"""The weights and inputs that both the tests and the scripts here use.

They come from RandomState, whose streams NumPy keeps the same from release to release.
"""

import json
import zlib
from pathlib import Path

import numpy as np

from tests.helpers import random_boxes

FOLDER = Path(__file__).parent

RESNETS = [(18, True), (50, False)]  # depth, and whether it trains
NMS_THRESHOLDS = (0.3, 0.5, 0.7)
ANCHOR_SIZES, ANCHOR_RATIOS = (32, 64, 128, 256, 512), (0.5, 1.0, 2.0)
BOX_WEIGHTS = (10, 10, 5, 5)
TINY_DETR = {"width": 16, "hidden_width": 24, "heads": 2, "encoder_layers": 2, "decoder_layers": 2, "slots": 7}
TINY_DETR_DEPTH = 10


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
