"""The weights and batches on which psjax is compared with the two papers' public code.

Both networks have ResNet-50's widths and one block in each layer.
"""

import re
import zlib

import numpy as np

from tests.support.answers import questions
from tests.support.helpers import unit

BLOCKS = (1, 1, 1, 1)

SCENE_SIZE = (96, 128)
PROPOSALS, ROIS, ANCHORS = 8, 16, 2000  # so many that every RoI and anchor is sampled, and no choice is random
IDENTITIES, SEQUENCES = 5, 226
BOXES = {
    # About one cell of the map wide, so that many of an RoI's channels are almost empty.
    "narrow": [
        [[9, 8, 24, 47], [50, 30, 64, 68], [98, 41, 115, 88]],
        [[20, 50, 35, 90], [60, 5, 73, 40], [90, 22, 106, 66]],
    ],
    "wide": [
        [[2, 6, 36, 70], [8, 30, 44, 93], [30, 2, 62, 60]],
        [[66, 32, 100, 94], [80, 3, 114, 65], [92, 29, 126, 92]],
    ],
}

DOMAINS, CROPS, CLASSES = 4, 16, 4  # the crops and the classes are of each domain

_SKETCH = 16


def weights(shapes):
    """`peer_weights`, with 0 for the biases that the second paper's code keeps at 0."""
    seeded = questions.peer_weights(shapes)
    return {name: 0 * value if re.search(r"(feat|gcn)_bn.*bias", name) else value for name, value in seeded.items()}


def scenes(kind):
    """A batch in psjax's form. One identity is in both scenes, so its row is written several times."""
    valid = np.ones((2, 3), bool)
    return {
        "images": questions.images(2, *SCENE_SIZE),
        "sizes": np.array([SCENE_SIZE] * 2),
        "boxes": np.float32(BOXES[kind]),
        "valid": valid,
        "ignored": ~valid,
        "identities": np.array([[0, 1, 2], [3, 1, 4]]),
        "brisque": np.float32([[20, 45, 70], [35, 45, 90]]),
        "sequences": np.array([7, 7]),
    }


def tables():
    rng = np.random.RandomState(1)
    return {"identities": unit(rng.randn(IDENTITIES, 256)), "domains": unit(rng.randn(SEQUENCES, 256))}


def crops():
    """Images [crops, 2 views, H, W, 3] with the target's first, and each one's class within its domain."""
    images = questions.images(2 * DOMAINS * CROPS, 64, 32)
    return images.reshape(-1, 2, *images.shape[1:]), np.tile(np.arange(CLASSES).repeat(CROPS // CLASSES), DOMAINS)


def sketch(name, tensor):
    """A few signed sums of a tensor in PyTorch's layout. Sketches are about as far apart as their tensors."""
    values = np.ravel(tensor) * np.random.RandomState(zlib.crc32(name.encode())).choice([-1, 1], np.size(tensor))
    return np.bincount(np.arange(len(values)) % _SKETCH, values, _SKETCH).astype(np.float32)
