"""Numbering the people of a picture from left to right, so that a user can name one."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from psjax.models.model import Detections, Model


@dataclasses.dataclass(frozen=True)
class Found:
    """Someone in one picture."""

    person: int  # from 1, left to right in that picture
    box: list[float]
    score: float
    seconds: float | None = None  # None in an image


def people_in(model: "Model", image: np.ndarray, seconds: float | None = None) -> list[Found]:
    return numbered(model.detect(image), seconds)


def numbered(detections: "Detections", seconds: float | None) -> list[Found]:
    boxes = detections.boxes.astype(float).round(1).tolist()
    scores = detections.scores.astype(float).round(3).tolist()
    time = None if seconds is None else round(seconds, 3)
    return [Found(number, boxes[i], scores[i], time) for number, i in enumerate(left_to_right(detections).tolist(), 1)]


def left_to_right(detections: "Detections") -> np.ndarray:
    """The detections' indices, ordered by the middle of each box."""
    return np.argsort(detections.boxes[:, 0] + detections.boxes[:, 2], kind="stable")
