"""Pictures for people to look at: boxes on scenes, and sheets of crops."""

from collections.abc import Sequence

import cv2
import numpy as np

from input_pipeline.media.images import resize_crop

Colour = tuple[int, int, int]

BLUE, RED, GREY, WHITE = (30, 110, 255), (230, 40, 40), (120, 120, 120), (255, 255, 255)
_GAP = 4


def with_boxes(
    image: np.ndarray, boxes: np.ndarray, labels: Sequence[str] = (), colour: Colour = BLUE, thickness: int = 0
) -> np.ndarray:
    """A copy of the image with outlines, and a label in each if given."""
    drawn, thickness = image.copy(), thickness or max(round(max(image.shape) / 400), 1)
    for i, (left, top, right, bottom) in enumerate(np.round(boxes).astype(int).reshape(-1, 4).tolist()):
        cv2.rectangle(drawn, (left, top), (right, bottom), colour, thickness)
        if labels:
            corner = (left + 2 * thickness, top + 11 * thickness)
            cv2.putText(drawn, labels[i], corner, cv2.FONT_HERSHEY_SIMPLEX, 0.35 * thickness, WHITE, thickness)
    return drawn


def tile(image: np.ndarray, size: tuple[int, int] = (128, 56), frame: Colour = GREY) -> np.ndarray:
    """The image fitted into `size` without distortion, in a coloured frame."""
    scale = min(size[0] / image.shape[0], size[1] / image.shape[1])
    height, width = (max(int(side * scale), 1) for side in image.shape[:2])
    framed = np.full((size[0] + 6, size[1] + 6, 3), frame, np.uint8)
    framed[3:-3, 3:-3] = WHITE
    top, left = 3 + (size[0] - height) // 2, 3 + (size[1] - width) // 2
    framed[top : top + height, left : left + width] = resize_crop(image, (height, width))
    return framed


def sheet(rows: Sequence[Sequence[np.ndarray]], columns: int = 1) -> np.ndarray:
    """Rows of equally sized tiles on white, set in `columns` blocks side by side."""
    height, width = (side + _GAP for side in rows[0][0].shape[:2])
    block_width, per_block = max(map(len, rows)) * width + 4 * _GAP, -(-len(rows) // columns)
    picture = np.full((per_block * height + _GAP, columns * block_width - 3 * _GAP, 3), 255, np.uint8)
    for i, row in enumerate(rows):
        for j, image in enumerate(row):
            top, left = i % per_block * height + _GAP, i // per_block * block_width + j * width + _GAP
            picture[top : top + height - _GAP, left : left + width - _GAP] = image
    return picture
