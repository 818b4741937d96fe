"""The layouts of YOLO's ONNX files: what each takes, and how its output holds boxes.

Axes: N candidates, C classes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from psjax.models.detectors.settings import Size

EXPECTED = (
    "one input [1, 3, height, width], and as first output YOLOX's [1, cells, 5 + classes], "
    "Ultralytics' [1, 4 + classes, cells], YOLOv5's [1, 3 * cells, 5 + classes], or [1, boxes, 6] after NMS"
)
_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
_MOST_BOXES_AFTER_NMS = 1000

# An output without its batch axis, the canvas, the person's class and the lowest score -> [N, 5] in canvas pixels.
Decode = Callable[[np.ndarray, Size, int, float], np.ndarray]


class Layout(NamedTuple):
    """Attributes:
    takes_bytes: BGR values from 0 to 255, and not RGB values from 0 to 1.
    usual, confident: its own scores that stand for psjax's 0.5 and 0.9.
    """

    decode: Decode
    takes_bytes: bool
    usual: float
    confident: float


def recognised(output: np.ndarray, canvas: Size) -> str | None:
    """The name of the layout that gives this output for a plain canvas."""
    if output.ndim != 3 or len(output) != 1:
        return None
    rows, columns = output.shape[1:]
    counts = [len(_cells(canvas, strides)) for strides in _STRIDES]
    if rows in counts and columns > 5:
        is_in_pixels = output[0, :, 0].max() > canvas[1] / 2
        return "yolox_decoded" if is_in_pixels else "yolox"
    if columns in counts and rows > 4:
        return "ultralytics"
    if rows / 3 in counts and columns > 5:
        return "yolov5"
    return "after_nms" if columns == 6 and rows <= _MOST_BOXES_AFTER_NMS else None


def class_count(name: str, output: np.ndarray) -> float:
    if name == "after_nms":
        return np.inf
    return output.shape[1] - 4 if name == "ultralytics" else output.shape[2] - 5


@functools.lru_cache(64)
def _cells(canvas: Size, strides: tuple[int, ...]) -> np.ndarray:
    """[N, 3]: each cell's column, row and stride."""
    levels = []
    for stride in strides:
        rows, columns = np.indices((canvas[0] // stride, canvas[1] // stride)).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full(len(rows), stride)]))
    return np.concatenate(levels).astype(np.float32)


def _from_centres(centres: np.ndarray, sides: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.column_stack([centres - sides / 2, centres + sides / 2, scores])


def _in_cells(output: np.ndarray, canvas: Size, person: int, floor: float) -> np.ndarray:
    """A row has the centre's offset and the log of the size in cells, the objectness, and the classes."""
    cells = next(cells for strides in _STRIDES if len(cells := _cells(canvas, strides)) == len(output))
    scores = output[:, 4] * output[:, 5 + person]
    kept = scores >= floor
    rows, places, strides = output[kept], cells[kept, :2], cells[kept, 2:]
    return _from_centres((rows[:, :2] + places) * strides, np.exp(rows[:, 2:4]) * strides, scores[kept])


def _in_pixels(output: np.ndarray, canvas: Size, person: int, floor: float) -> np.ndarray:
    """A row has the centre and the size in pixels, the objectness, and the classes."""
    scores = output[:, 4] * output[:, 5 + person]
    kept = scores >= floor
    return _from_centres(output[kept, :2], output[kept, 2:4], scores[kept])


def _in_columns(output: np.ndarray, canvas: Size, person: int, floor: float) -> np.ndarray:
    """A column has the centre and the size in pixels, and the classes."""
    rows = output[:, output[4 + person] >= floor].T
    return _from_centres(rows[:, :2], rows[:, 2:4], rows[:, 4 + person])


def _after_nms(output: np.ndarray, canvas: Size, person: int, floor: float) -> np.ndarray:
    """A row has the corners, the score and the class."""
    return output[(output[:, 5] == person) & (output[:, 4] >= floor), :5]


LAYOUTS = {
    "yolox": Layout(_in_cells, True, 0.25, 0.6),
    "yolox_decoded": Layout(_in_pixels, True, 0.25, 0.6),
    "yolov5": Layout(_in_pixels, False, 0.25, 0.6),
    "ultralytics": Layout(_in_columns, False, 0.25, 0.6),
    "after_nms": Layout(_after_nms, False, 0.25, 0.6),
}
