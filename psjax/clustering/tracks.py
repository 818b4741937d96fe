"""The one tracker, for learning and for the index. It would rather break a track than join two people.

Axes: T open tracks, N detections of a frame.
"""

import dataclasses

import numpy as np

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.boxes import iou
from psjax.clustering.corrections import Correction, Part

PATIENCE = 1.0  # seconds for which someone may be hidden
NO_LINK = -1

_MIN_IOU = 0.15
_MIN_WIDTH = 0.75  # of a box's height, for that IoU: a walker may cover their own width between two frames
_MIN_COSINE, _MIN_COSINE_AFTER_HIDING = 0.2, 0.45
_MIN_LEAD = 0.1  # of a link's merit over that of any rival
_CLEAR_IOU, _CLEAR_LEAD = 0.5, 0.3  # for a link by the boxes alone


@dataclasses.dataclass
class _Track:
    number: int
    seconds: float
    box: np.ndarray
    appearance: np.ndarray  # a running mean of its embeddings, at length 1


class Tracker:
    """Follows people through the frames of one video, given in order.

    Attributes:
        count: the number of tracks so far.
    """

    def __init__(self, patience: float = PATIENCE, parts: tuple[Part, ...] | None = None) -> None:
        """With their `parts`, the embeddings are taken as raw, and are centred on the people seen so far."""
        self.count = 0
        self._patience = patience
        self._parts = parts
        self._first_embeddings: np.ndarray | float = 0.0  # the sum of each track's
        self._just_seen: list[_Track] = []  # in the order of the last frame's detections
        self._hidden: list[_Track] = []

    def cut(self) -> None:
        """Ends every track, as at a gap in the recording."""
        self._just_seen = []
        self._hidden = []

    def follow(
        self, seconds: float, boxes: np.ndarray, embeddings: np.ndarray, earlier: np.ndarray | None = None
    ) -> np.ndarray:
        """The track [N] of each of a frame's detections. Those just seen have the first pick, then the hidden.

        Args:
            earlier: [N], the detection of the last frame that each is known to go on from, or NO_LINK.
        """
        known = [] if earlier is None else earlier.tolist()
        linked = {i: self._just_seen[place] for i, place in enumerate(known) if place != NO_LINK}
        # However seldom frames come, someone in the last one was not hidden.
        just_seen = [track for place, track in enumerate(self._just_seen) if place not in known]
        hidden = [track for track in self._hidden if seconds - track.seconds <= self._patience + 1e-3]
        for tracks, min_cosine in ((just_seen, _MIN_COSINE), (hidden, _MIN_COSINE_AFTER_HIDING)):
            free = [i for i in range(len(boxes)) if i not in linked]
            if tracks and free:
                cosines = self._cosines(np.stack([track.appearance for track in tracks]), embeddings[free])
                linked |= {free[i]: tracks[t] for t, i in _links(tracks, boxes[free], cosines, min_cosine)}

        for i, (box, embedding) in enumerate(zip(boxes, embeddings, strict=True)):
            if track := linked.get(i):
                track.seconds = seconds
                track.box = box
                if not known or known[i] == NO_LINK:  # else the embedding is not new
                    track.appearance = unit_rows(track.appearance + embedding)
            else:
                linked[i] = _Track(self.count, seconds, box, embedding)
                self._first_embeddings = self._first_embeddings + embedding
                self.count += 1
        self._just_seen = [linked[i] for i in range(len(boxes))]
        numbers = [track.number for track in self._just_seen]
        self._hidden = [track for track in (*hidden, *just_seen) if track.number not in numbers]
        return np.array(numbers, np.int32)

    def _cosines(self, appearances: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        if self._parts is None:
            return appearances @ embeddings.T
        centred = Correction(self._first_embeddings / (self.count + 1), 1, self._parts)  # + 1 spares a lone person
        return centred(appearances) @ centred(embeddings).T


def clear_links(before: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[N]: the box of the frame before that each box surely goes on from, by overlap alone, or NO_LINK."""
    if not len(before) or not len(boxes):
        return np.full(len(boxes), NO_LINK)
    overlaps = iou(_widened(boxes)[:, None], _widened(before))
    nearest, leads = _best_with_lead(overlaps)
    return np.where((overlaps.max(1) >= _CLEAR_IOU) & (leads >= _CLEAR_LEAD), nearest, NO_LINK)


def _links(tracks: list[_Track], boxes: np.ndarray, cosines: np.ndarray, min_cosine: float) -> list[tuple[int, int]]:
    """The pairs that are near and alike, and clearly better than any rival of either."""
    overlaps = iou(_widened(np.stack([track.box for track in tracks]))[:, None], _widened(boxes))
    merits = np.where((overlaps >= _MIN_IOU) & (cosines >= min_cosine), cosines + overlaps / 2, 0)
    best, leads = _best_with_lead(merits)
    return [(row, int(best[row])) for row in np.flatnonzero(leads >= _MIN_LEAD).tolist()]


def _best_with_lead(merits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For merits [R, C] from 0: each row's best column, and its lead over all else in that row and that column."""
    best = merits.argmax(1)
    rivals_in_row = np.where(np.arange(merits.shape[1]) == best[:, None], 0, merits).max(1)
    rivals_in_column = np.where(np.eye(len(merits), dtype=bool), 0, merits[:, best]).max(0)
    return best, merits.max(1) - np.maximum(rivals_in_row, rivals_in_column)


def _widened(boxes: np.ndarray) -> np.ndarray:
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    return boxes + np.maximum(_MIN_WIDTH * heights - widths, 0)[:, None] * (-0.5, 0, 0.5, 0)


def standing_still(frames: np.ndarray, boxes: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """[N]: true for a detection in a place that holds the same box again and again, all through its camera's frames.

    That is a banner or a tree, or someone whose look never changes; neither is anything to learn from. Such a
    thing may be detected only now and then, so a tenth of the frames is enough, if they span most of the footage.

    Args:
        frames: [N], each detection's frame.
        cameras: [F], each frame's camera, empty frames too. Fewer than 15 tell nothing.
    """
    still = np.zeros(len(boxes), bool)
    for camera in np.unique(cameras):
        shown, own = np.flatnonzero(cameras == camera), np.flatnonzero(cameras[frames] == camera)
        # What is in a tenth of the frames is in some of any large sample of them.
        sample = np.random.default_rng(0).permutation(np.unique(frames[own]))[:40]
        for row in own[np.isin(frames[own], sample)]:
            there = own[iou(boxes[own], boxes[row]) >= 0.7]
            span = np.ptp(np.searchsorted(shown, frames[there]))
            still[there] |= len(there) >= max(len(shown) / 10, 15) and span > len(shown) / 2
    return still
