"""Telling a picture in colour from a grey one, as a camera gives at night."""

import numpy as np

COLOUR, GREY = 0, 1

_SAMPLES = 48  # along the longer side
_LEAST_COLOUR = 2  # levels of 255


def light_of(image: np.ndarray) -> int:
    """GREY if red - green and blue - green are nearly the same everywhere. An even tint does not count as colour."""
    step = max(max(image.shape[:2]) // _SAMPLES, 1)
    pixels = image[::step, ::step].reshape(-1, 3).astype(np.float32)
    differences = pixels[:, ::2] - pixels[:, 1:2]
    return GREY if differences.std(0).max() < _LEAST_COLOUR else COLOUR
