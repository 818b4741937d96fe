"""Telling the frames of a video in which nothing has moved."""

import cv2
import numpy as np

_BLOCK = 4  # pixels across: averaging evens out noise, and someone 16 pixels tall still fills several blocks
_LEAST_CHANGE = 8  # levels of 255, in any colour of any block
_LONGEST_SECONDS = 3


class Stillness:
    """Compares each frame with the last that counted as new, so that slow changes add up."""

    def __init__(self) -> None:
        self._blocks: np.ndarray = np.zeros(0, np.uint8)
        self._seconds = 0.0

    def is_unchanged(self, image: np.ndarray, seconds: float) -> bool:
        """Whatever it shows, a frame counts as new once the last new one is a few seconds old."""
        size = [-(-side // _BLOCK) for side in image.shape[1::-1]]
        blocks = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        is_comparable = blocks.shape == self._blocks.shape and 0 <= seconds - self._seconds < _LONGEST_SECONDS
        if is_comparable and cv2.norm(blocks, self._blocks, cv2.NORM_INF) < _LEAST_CHANGE:
            return True
        self._blocks, self._seconds = blocks, seconds
        return False
