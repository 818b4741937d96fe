"""Context bipartite graph matching (CBGM), from SeqNet: people who are with the query vouch for a match."""

from typing import NamedTuple

import numpy as np

from input_pipeline.common.boxes import iou
from psjax.evaluation.ranking import best_rows

_SAME_PERSON_IOU = 0.5


class Reach(NamedTuple):
    detections: int  # k1: the images of so many best detections are revised
    people: int  # k2: of the query's scene, with the query


LISTED_GALLERY, WHOLE_SET = Reach(10, 3), Reach(30, 4)  # SeqNet's for CUHK-SYSU and for PRW


def context_of(query: np.ndarray, box: np.ndarray, boxes: np.ndarray, features: np.ndarray, people: int) -> np.ndarray:
    """The query [E], then the others among its scene's detections, which come best first: [at most people, E]."""
    return np.vstack([query, features[iou(boxes, box) <= _SAME_PERSON_IOU]])[:people]


def revise(similarity: np.ndarray, context: np.ndarray, gallery: np.ndarray, scenes: np.ndarray, count: int) -> None:
    """In each likely image, gives the query's partner in the best assignment that assignment's strongest edge.

    Args:
        similarity: [G], changed in place; -inf outside the query's gallery.
        context: [K, E], the query first.
        gallery: [G, E], with any score weighting.
        scenes: [G], in order.
        count: the best detections whose images are likely.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    for scene in np.unique(scenes[best_rows(similarity, count)[:count]]):
        start, stop = np.searchsorted(scenes, [scene, scene + 1])
        edges = context @ gallery[start:stop].T
        people, partners = linear_sum_assignment(edges, maximize=True)
        if people[0] == 0:
            similarity[start + partners[0]] = edges[people, partners].max()
