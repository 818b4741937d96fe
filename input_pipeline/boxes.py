"""Box geometry in NumPy. A box is float x1, y1, x2, y2."""

import numpy as np


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4] that broadcast together."""
    sides = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    overlap = sides[..., 0] * sides[..., 1]
    areas = sum((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (a, b))
    return overlap / np.maximum(areas - overlap, 1e-12)


def clip_boxes(boxes: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Boxes [N, 4] clipped to an image, and which of them still have an area."""
    clipped = np.clip(boxes, 0, (width, height, width, height)).astype(np.float32)
    return clipped, (clipped[:, 2:] > clipped[:, :2]).all(1)
