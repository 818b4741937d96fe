"""The tracks of a video for which an older index stored none.

Those releases followed people when the index was read, and ids came from that. This is their tracker as it was.
Do not improve it: psjax/clustering/tracks.py is the one for new footage.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.boxes import iou

_PATIENCE = 1.0  # seconds
_MIN_IOU = 0.15
_MIN_WIDTH = 0.75  # of a box's height, for that IoU
_MIN_COSINE, _MIN_COSINE_AFTER_HIDING = 0.2, 0.45
_MIN_LEAD = 0.1  # of a link's merit over that of any rival


@dataclasses.dataclass
class _Track:
    number: int
    seconds: float
    box: np.ndarray
    appearance: np.ndarray


def tracks_of(rows: np.ndarray, embeddings: np.ndarray, stride: int, stretches: Sequence[int]) -> np.ndarray:
    """The track [N] of each of a video's rows. `stretches` are the first frames after its gaps, if they were noted."""
    frames, seconds = rows["frame"], rows["seconds"]
    frame_steps, time_steps = np.diff(frames), np.diff(seconds)
    advances = frame_steps > 0
    paces = np.sort(time_steps[advances] / frame_steps[advances])
    pace = min(paces[(len(paces) - 1) // 2], _PATIENCE) if len(paces) else 0  # seconds a frame
    # Where the gaps were not noted, one is where the rows' times outrun their usual pace.
    stretch = np.searchsorted(stretches or frames[1:][time_steps - frame_steps * pace > _PATIENCE], frames, "right")
    patience = max(_PATIENCE, 2 * stride * pace) + 1e-3

    tracks = np.zeros(len(rows), np.int32)
    numbers = itertools.count()
    open_tracks: list[_Track] = []
    for start, stop in itertools.pairwise([*np.flatnonzero(np.diff(frames, prepend=-1)).tolist(), len(rows)]):
        now = float(seconds[start])
        if stretch[start] != stretch[start - 1]:
            open_tracks = []
        open_tracks = [track for track in open_tracks if now - track.seconds <= patience]
        linked = _linked(open_tracks, float(seconds[start - 1]), rows["box"][start:stop], embeddings[start:stop])
        for row in range(start, stop):
            if track := linked.get(row - start):
                track.seconds = now
                track.box = rows["box"][row]
                track.appearance = unit_rows(track.appearance + embeddings[row])
            else:
                track = _Track(next(numbers), now, rows["box"][row], embeddings[row])
                open_tracks.append(track)
            tracks[row] = track.number
    return tracks


def _linked(tracks: list[_Track], last_seconds: float, boxes: np.ndarray, embeddings: np.ndarray) -> dict[int, _Track]:
    """The tracks of those of a frame's boxes that have one. Tracks just seen have the first pick, then the hidden."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    just_seen = [track for track in tracks if track.seconds == last_seconds]
    hidden = [track for track in tracks if track.seconds != last_seconds]
    linked: dict[int, _Track] = {}
    for own, min_cosine in ((just_seen, _MIN_COSINE), (hidden, _MIN_COSINE_AFTER_HIDING)):
        free = [i for i in range(len(boxes)) if i not in linked]
        if not own or not free:
            continue
        cosines = np.stack([track.appearance for track in own]) @ embeddings[free].T
        overlaps = iou(_widened(np.stack([track.box for track in own]))[:, None], _widened(boxes[free]))
        merits = np.where((overlaps >= _MIN_IOU) & (cosines >= min_cosine), cosines + overlaps / 2, 0)
        rows, columns = linear_sum_assignment(merits, maximize=True)
        chosen = merits[rows, columns]
        merits[rows, columns] = 0
        clear = chosen >= np.maximum(merits.max(1)[rows], merits.max(0)[columns]) + _MIN_LEAD
        linked |= {free[column]: own[row] for row, column in zip(rows[clear], columns[clear], strict=True)}
    return linked


def _widened(boxes: np.ndarray) -> np.ndarray:
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    return boxes + np.maximum(_MIN_WIDTH * heights - widths, 0)[:, None] * (-0.5, 0, 0.5, 0)
