"""Telling the frames of a video in which nothing has moved."""

import cv2
import numpy as np

_BLOCK = 4  # pixels across: averaging evens out noise, and someone 16 pixels tall still fills several blocks
_LEAST_CHANGE = 8  # levels of 255, in any colour of any block
_LONGEST_SECONDS = 3

_CLOCK_BAND = 0.15  # of the height, at the top and at the bottom
_CLOCK_SHARE = 0.01  # of the frame, the most that its ticking digits cover
_CLOCK_TICKS = 3  # changes in one place that make it a clock
_SHORTEST_TICK, _LONGEST_TICK = 0.6, 2.5  # seconds between them
_CLOCK_REACH = np.ones((3, 7), np.uint8)  # blocks around a ticking digit that count as part of it


class Stillness:
    """Compares each frame with the last that counted as new, so that slow changes add up.

    A clock that is burnt into the picture is no change.
    """

    def __init__(self) -> None:
        self._blocks: np.ndarray = np.zeros(0, np.uint8)
        self._seconds = 0.0
        self._clock = _Clock(self._blocks)

    def is_unchanged(self, image: np.ndarray, seconds: float) -> bool:
        """Whatever it shows, a frame counts as new once the last new one is a few seconds old."""
        size = [-(-side // _BLOCK) for side in image.shape[1::-1]]
        blocks = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        if blocks.shape != self._blocks.shape:
            self._clock = _Clock(blocks)
        else:
            changed = _changed(blocks, self._blocks)
            self._clock.watch(blocks, seconds)
            if 0 <= seconds - self._seconds < _LONGEST_SECONDS and self._clock.explains(changed):
                return True
        self._blocks, self._seconds = blocks, seconds
        return False


class _Clock:
    """Finds a small place near the top or the bottom edge that changes once a second. A walker changes every frame."""

    def __init__(self, blocks: np.ndarray) -> None:
        height = len(blocks)
        rows = np.arange(height)
        self._rows = rows[np.minimum(rows, height - 1 - rows) < _CLOCK_BAND * height]
        self._before = blocks[self._rows]
        self._ticks = np.zeros(self._before.shape[:2], np.int32)
        self._last_tick = np.full(self._before.shape[:2], -np.inf, np.float32)

    def watch(self, blocks: np.ndarray, seconds: float) -> None:
        bands = blocks[self._rows]
        near_change = cv2.dilate(_changed(bands, self._before).view(np.uint8), _CLOCK_REACH).view(bool)
        waited = seconds - self._last_tick
        self._ticks[(waited > _LONGEST_TICK) | (near_change & (waited < _SHORTEST_TICK))] = 0
        self._ticks += near_change
        self._last_tick[near_change] = seconds
        self._before = bands

    def explains(self, changed: np.ndarray) -> bool:
        """Whether all of the changed blocks [H, W] are its digits. It explains no change too."""
        count = np.count_nonzero(changed)
        ticking = changed[self._rows] & (self._ticks >= _CLOCK_TICKS)
        return bool(count == np.count_nonzero(ticking) and count <= _CLOCK_SHARE * changed.size)


def _changed(blocks: np.ndarray, before: np.ndarray) -> np.ndarray:
    """[H, W], from [H, W, 3]."""
    return cv2.inRange(cv2.absdiff(blocks, before), (0, 0, 0), (_LEAST_CHANGE - 1,) * 3) == 0  # type: ignore[call-overload]
