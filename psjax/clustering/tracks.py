"""The one tracker, for learning and for the index. It would rather break a track than join two people.

Axes: T open tracks, N detections of a frame.
"""

import dataclasses

import numpy as np

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.boxes import iou

PATIENCE = 1.0  # seconds for which someone may be hidden

_MIN_IOU = 0.15
_MIN_WIDTH = 0.75  # of a box's height, for that IoU: a walker may cover their own width between two frames
_MIN_COSINE, _MIN_COSINE_AFTER_HIDING = 0.2, 0.45
_MIN_LEAD = 0.1  # of a link's merit over that of any rival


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

    def __init__(self, patience: float = PATIENCE) -> None:
        self.count, self._patience, self._last_seconds = 0, patience, -np.inf
        self._open: list[_Track] = []

    def cut(self) -> None:
        """Ends every track, as at a gap in the recording."""
        self._open = []

    def follow(self, seconds: float, boxes: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """The track [N] of each of a frame's detections. Those just seen have the first pick, then the hidden."""
        self._open = [track for track in self._open if seconds - track.seconds <= self._patience + 1e-3]
        just_seen = [track for track in self._open if track.seconds == self._last_seconds]
        hidden = [track for track in self._open if track.seconds != self._last_seconds]
        linked: dict[int, _Track] = {}
        for tracks, min_cosine in ((just_seen, _MIN_COSINE), (hidden, _MIN_COSINE_AFTER_HIDING)):
            free = [i for i in range(len(boxes)) if i not in linked]
            linked |= {free[i]: tracks[t] for t, i in _links(tracks, boxes[free], embeddings[free], min_cosine)}
        for i, (box, embedding) in enumerate(zip(boxes, embeddings, strict=True)):
            if track := linked.get(i):
                track.seconds, track.box, track.appearance = seconds, box, unit_rows(track.appearance + embedding)
            else:
                linked[i] = _Track(self.count, seconds, box, embedding)
                self._open.append(linked[i])
                self.count += 1
        self._last_seconds = seconds
        return np.array([linked[i].number for i in range(len(boxes))], np.int32)


def _links(tracks: list[_Track], boxes: np.ndarray, embeddings: np.ndarray, min_cosine: float) -> list[tuple[int, int]]:
    """The pairs of the best assignment that are near, alike and without a close rival."""
    if not tracks or not len(boxes):
        return []
    cosines = np.stack([track.appearance for track in tracks]) @ embeddings.T
    overlaps = iou(_widened(np.stack([track.box for track in tracks]))[:, None], _widened(boxes))
    merits = np.where((overlaps >= _MIN_IOU) & (cosines >= min_cosine), cosines + overlaps / 2, 0)
    from scipy.optimize import linear_sum_assignment  # slow to import, and a search reads stored tracks

    rows, columns = linear_sum_assignment(merits, maximize=True)
    chosen = merits[rows, columns]
    merits[rows, columns] = 0
    clear = chosen >= np.maximum(merits.max(1)[rows], merits.max(0)[columns]) + _MIN_LEAD
    return list(zip(rows[clear].tolist(), columns[clear].tolist(), strict=True))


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
