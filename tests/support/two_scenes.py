"""A batch of two small scenes, for the search networks."""

import numpy as np

SIZES = np.array([[70, 90], [61, 96]], np.int32)


def scene_batch(canvas=(80, 96), slots=3):
    """The same two scenes on any canvas. What should not count is filled with noise."""
    images = np.random.default_rng(canvas).integers(256, size=(2, *canvas, 3), dtype=np.uint8)
    for image, (height, width) in zip(images, SIZES, strict=True):
        image[:height, :width] = np.random.default_rng(width).integers(256, size=(height, width, 3))
    boxes = np.tile(np.float32([20, 10, 40, 50]), (2, slots, 1))
    boxes[:, :2] = [[5, 8, 25, 55], [68, 14, 90, 61]]
    valid = np.tile(np.arange(slots) < 2, (2, 1))
    identities = np.where(valid, np.resize([0, -1], slots), 1)
    batch = {"images": images, "sizes": SIZES, "boxes": boxes, "valid": valid, "ignored": valid & False}
    return batch | {"identities": identities, "brisque": np.full((2, slots), 30.0), "sequences": np.arange(2)}
