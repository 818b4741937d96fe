"""Pictures for people to look at: boxes on scenes, and sheets of crops."""

from collections.abc import Sequence

import cv2
import numpy as np

from input_pipeline.common.boxes import shared_area
from input_pipeline.media.images import resize_crop

Colour = tuple[int, int, int]

BLUE, RED, GREY, WHITE = (30, 110, 255), (230, 40, 40), (120, 120, 120), (255, 255, 255)
_GAP = 4
_TAG_COLOURS = (BLUE, RED, (0, 140, 70), (150, 60, 220), (205, 105, 0), (0, 135, 160), (210, 40, 140), (115, 125, 0))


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


def with_tags(image: np.ndarray, boxes: np.ndarray, tags: Sequence[str], hues: Sequence[int]) -> np.ndarray:
    """A copy with outlines, and a tag on each that can be read on any background. A hue is any whole number."""
    drawn, colours = image, [_TAG_COLOURS[hue % len(_TAG_COLOURS)] for hue in hues]
    for box, colour in zip(boxes, colours, strict=True):
        drawn = with_boxes(drawn, box, colour=colour, thickness=max(round(max(image.shape) / 700), 1))
    drawn = drawn.copy()
    taken = np.zeros((0, 4))
    for box, tag, colour in zip(boxes, tags, colours, strict=True):
        taken = np.vstack([taken, draw_tag(drawn, tag, int(box[0]), int(box[1]), colour, taken)])
    return drawn


def draw_tag(
    image: np.ndarray, text: str, left: int, bottom: int, colour: Colour = (0, 0, 0), taken: np.ndarray | None = None
) -> np.ndarray:
    """White text on a patch of colour, kept within the image and below any patch that is `taken`. Returns its box."""
    scale = max(max(image.shape) / 2000, 0.4)
    font = cv2.FONT_HERSHEY_SIMPLEX, scale
    thickness, margin = max(round(1.6 * scale), 1), round(5 * scale)
    width, height = (side + 2 * margin for side in cv2.getTextSize(text, *font, thickness)[0])
    left, bottom = max(min(left, image.shape[1] - width), 0), max(bottom, height)
    while taken is not None and shared_area(taken, np.array([left, bottom - height, left + width, bottom])).any():
        bottom += height
    cv2.rectangle(image, (left, bottom - height), (left + width, bottom), colour, cv2.FILLED)
    cv2.putText(image, text, (left + margin, bottom - margin), *font, WHITE, thickness, cv2.LINE_AA)
    return np.array([left, bottom - height, left + width, bottom])


def shrunk(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """The image, made to fit if it is larger."""
    scale = min(height / image.shape[0], width / image.shape[1], 1)
    return cv2.resize(image, [max(round(side * scale), 1) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA)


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
