"""Box geometry in NumPy. A box is float x1, y1, x2, y2."""

from collections.abc import Iterable

import numpy as np


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4] that broadcast together."""
    sides = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    return sides[..., 0] * sides[..., 1]


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4] that broadcast together."""
    overlap = shared_area(a, b)
    return overlap / np.maximum(area(a) + area(b) - overlap, 1e-12)


def nested(a: np.ndarray, b: np.ndarray, share: float) -> np.ndarray:
    """Whether more than `share` of the smaller box lies in the other, for boxes [..., 4] that broadcast together."""
    return shared_area(a, b) > share * np.minimum(area(a), area(b))


def are_parts(
    boxes: np.ndarray, scores: np.ndarray, confident: float, share: float, height: float = np.inf, width: float = 0
) -> np.ndarray:
    """[N], for boxes [N, 4] best first: true for one that lies mostly within a better, confident one, or around it.

    NMS spares a box on someone's legs, or on them and their surroundings. One within must also be shorter than
    `height` and wider than `width`, as shares of the better one's.
    """
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    shaped = ((heights / height < heights[:, None]) & (widths > width * widths[:, None])) | (
        area(boxes) > area(boxes)[:, None]
    )
    return np.triu(nested(boxes[:, None], boxes, share) & shaped, 1)[scores >= confident].any(0)


def clip_boxes(boxes: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Boxes [N, 4] clipped to an image, and which of them still have an area."""
    clipped = np.clip(boxes, 0, (width, height, width, height)).astype(np.float32)
    return clipped, (clipped[:, 2:] > clipped[:, :2]).all(1)


def box_text(box: Iterable[float]) -> str:
    return ",".join(f"{value:.0f}" for value in box)
