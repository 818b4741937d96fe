"""Turning a teacher's detections into boxes fit to learn from."""

import numpy as np

from input_pipeline.common.boxes import are_parts, iou
from psjax.models.model import Detections

_SAME_PERSON_IOU = 0.5
_PART_OVERLAP = 0.7  # of the smaller box's area


def consensus(plain: Detections, mirrored: Detections, width: int) -> Detections:
    """The mean of each detection and its partner in the mirrored frame, best first. A missing partner scores 0.

    A teacher that learns its own single view repeats its errors; two views err in different ways.
    """
    unmirrored = (mirrored.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)).astype(np.float32)
    boxes, scores, overlap = plain.boxes.copy(), plain.scores / 2, iou(plain.boxes[:, None], unmirrored)
    if len(mirrored):
        seen_twice = overlap.max(1) >= _SAME_PERSON_IOU
        partners = overlap.argmax(1)[seen_twice]
        boxes[seen_twice] = (boxes[seen_twice] + unmirrored[partners]) / 2
        scores[seen_twice] += mirrored.scores[partners] / 2
    only_mirrored = _rows(
        Detections(unmirrored, mirrored.scores / 2, mirrored.embeddings, mirrored.fidelity),
        overlap.max(0, initial=0) < _SAME_PERSON_IOU,
    )
    both = vars(Detections(boxes, scores, plain.embeddings, plain.fidelity)), vars(only_mirrored)
    found = Detections(**{name: np.concatenate([each[name] for each in both]) for name in both[0]})
    return _rows(found, np.argsort(-found.scores, kind="stable"))


def without_parts(found: Detections, confident: float) -> Detections:
    """Drops the parts of confident people. Kept, one would be taught as a second person or never corrected."""
    return _rows(found, ~are_parts(found.boxes, found.scores, confident, _PART_OVERLAP))


def _rows(found: Detections, rows: np.ndarray) -> Detections:
    return Detections(**{name: values[rows] for name, values in vars(found).items()})
