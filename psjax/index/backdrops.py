"""A file's backdrop: a tiny grey picture of its view, by which a query's scene is known as one of a camera's."""

from collections.abc import Sequence

import cv2
import numpy as np

FRAMES = 16  # of which a video's backdrop is the median
FRAMES_BETWEEN = 8  # at least, from one of those to the next

_SIZE = (24, 16)  # width and height
_PIXELS_AVERAGED = 8  # at least, along each side of one of its pixels
_SAME_VIEW = 0.95  # a correlation
_UNHIDDEN = 0.75  # the share of a backdrop over which that is taken


def backdrop_of(image: np.ndarray) -> np.ndarray:
    step = max(image.shape[1] // (_SIZE[0] * _PIXELS_AVERAGED), 1)
    grey = cv2.cvtColor(np.ascontiguousarray(image[::step, ::step]), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, _SIZE, interpolation=cv2.INTER_AREA).ravel()


def usual_backdrop(backdrops: Sequence[np.ndarray]) -> np.ndarray:
    """Their median, in which passers-by vanish. It is empty if there are none."""
    return np.median(backdrops, 0).astype(np.uint8) if backdrops else np.zeros(0, np.uint8)


def camera_showing(scene: np.ndarray, backdrops: Sequence[tuple[int, np.ndarray]]) -> int | None:
    """The camera whose view this is, if any, among pairs of a camera and a backdrop."""
    own = backdrop_of(scene)
    correlations = [(_correlation(own, backdrop), camera) for camera, backdrop in backdrops if backdrop.size]
    best, camera = max(correlations, default=(0, None))
    return camera if best >= _SAME_VIEW else None


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's r over the three quarters of the pixels whose a - b is nearest its median. People hide the rest."""
    difference = a.astype(float) - b
    kept = np.argsort(np.abs(difference - np.median(difference)))[: int(_UNHIDDEN * len(a))]
    a, b = a[kept] - a[kept].mean(), b[kept] - b[kept].mean()
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-6))
