"""Turning a teacher's detections into boxes fit to learn from."""

import numpy as np

from input_pipeline.boxes import iou
from psjax.models.search import Detections

_SAME_PERSON_IOU = 0.5
_PART_OVERLAP = 0.7  # of the smaller box's area


def consensus(plain: Detections, mirrored: Detections, width: int) -> Detections:
    """The mean of each detection and its partner in the mirrored frame, best first. A missing partner scores 0.

    A teacher that learns its own single view repeats its errors; two views err in different ways.
    """
    boxes, scores = plain.boxes.copy(), plain.scores / 2
    if len(plain) and len(mirrored):
        unmirrored = mirrored.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
        overlap = iou(boxes[:, None], unmirrored)
        seen_twice = overlap.max(1) >= _SAME_PERSON_IOU
        partners = overlap.argmax(1)[seen_twice]
        boxes[seen_twice] = (boxes[seen_twice] + unmirrored[partners]) / 2
        scores[seen_twice] += mirrored.scores[partners] / 2
    return _rows(Detections(boxes, scores, plain.embeddings, plain.fidelity), np.argsort(-scores, kind="stable"))


def without_parts(found: Detections, confident: float) -> Detections:
    """Drops each box that lies mostly within a better, confident one, or around it.

    NMS spares a box on someone's legs, or on them and their surroundings. Kept, it would be taught as a second person
    or never corrected.
    """
    starts, ends = found.boxes[:, :2], found.boxes[:, 2:]
    shared = np.maximum(np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts), 0).prod(-1)
    areas = (ends - starts).prod(-1)
    nested = np.triu(shared > _PART_OVERLAP * np.minimum(areas[:, None], areas), 1)
    return _rows(found, ~nested[found.scores >= confident].any(0))


def _rows(found: Detections, rows: np.ndarray) -> Detections:
    return Detections(**{name: values[rows] for name, values in vars(found).items()})
