"""From a file's detections and their embeddings to what is stored of each sighting.

Axes: N detections, S sightings, E features.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.common.boxes import nested
from psjax.clustering.corrections import track_weight
from psjax.index.observations import SIGHTING, STILL, Observations, compact_type, compacted, expanded

MOST_VIEWS = 4  # of a sighting
_DETECTIONS_FOR_A_VIEW = 6
_MOST_SHARED = 0.3  # of the smaller box. Two that share more may be one person, found twice


class Appearance:
    """One track's embeddings so far, in bounded memory: their sum in each light, and a few that are evenly spread."""

    def __init__(self) -> None:
        self._sums: dict[int, np.ndarray] = {}
        self._weights: dict[int, float] = defaultdict(float)
        self._views: list[tuple[int, np.ndarray, int]] = []  # a frame, its compact embedding, and its light
        self._last = np.zeros(0), 0  # the latest embedding, and its light
        self._weight_since = 0.0  # of the boxes after that
        self._offered = 0
        self._every = 1

    def add(self, embedding: np.ndarray, weight: float, light: int) -> None:
        """A box's own embedding. The boxes since the last one count half for that, and half for this."""
        half = self._weight_since / 2
        self._weight_since = 0.0
        if half:
            self._count(*self._last, half)
        self._count(embedding, light, max(weight, 1e-6) + half)
        self._last = embedding.copy(), light

    def add_without_embedding(self, weight: float) -> None:
        """A box that was not embedded. Without these, the crowded frames, which all are, would outweigh clear ones."""
        self._weight_since += weight

    def _count(self, embedding: np.ndarray, light: int, weight: float) -> None:
        self._sums[light] = self._sums.get(light, 0) + weight * embedding
        self._weights[light] += weight

    def offer_view(self, frame: int, embedding: np.ndarray, light: int) -> None:
        if self._offered % self._every == 0:
            self._views.append((frame, compacted(embedding[None]), light))
            if len(self._views) == 2 * MOST_VIEWS:
                self._views = self._views[::2]
                self._every *= 2
        self._offered += 1

    @property
    def light(self) -> int:
        """That in which it was seen most. Embeddings in another need another correction, and are left out."""
        return max(self._weights, key=lambda light: self._weights[light])

    @property
    def mean(self) -> np.ndarray:
        embedding, light = self._last
        since = self._weight_since if light == self.light else 0
        return (self._sums[self.light] + since * embedding) / (self._weights[self.light] + since)

    def views(self, detections: int) -> list[tuple[int, np.ndarray]]:
        """Those to store. A short sighting has none, as one would say no more than its mean."""
        in_its_light = [(frame, view) for frame, view, light in self._views if light == self.light]
        views = spread(in_its_light, min(detections // _DETECTIONS_FOR_A_VIEW, MOST_VIEWS))
        return views if len(views) > 1 else []


def appearances_in(observations: Observations) -> dict[int, Appearance]:
    """By track, to go on from."""
    result = {}
    for sighting, mean in zip(observations.sightings, expanded(observations.means), strict=True):
        track = int(sighting["first"]["track"])
        result[track] = Appearance()
        result[track].add(mean, float(sighting["score"] * sighting["detections"]), int(sighting["light"]))
        own = observations.views_of(track)
        frames = observations.rows["frame"][observations.view_rows[own]]
        for frame, view in zip(frames.tolist(), expanded(observations.views[own]), strict=True):
            result[track].offer_view(frame, view, int(sighting["light"]))
    return result


def without_embeddings(rows: np.ndarray, key_frames: Iterable[tuple[int, ...]], cached: Iterable[str]) -> Observations:
    """All that follows from one or more rows [N], which are in the order of `Observations.rows`."""
    _, firsts, counts = np.unique(rows["track"], return_index=True, return_counts=True)
    sightings = np.zeros(len(firsts), SIGHTING)
    sightings["first"] = rows[firsts]
    sightings["last"] = rows[firsts + counts - 1]
    sightings["surest"] = rows[np.lexsort((-rows["score"], rows["track"]))[firsts]]
    sightings["detections"] = counts
    sightings["score"] = np.add.reduceat(rows["score"].astype(float), firsts) / counts
    centres = (rows["box"][:, :2] + rows["box"][:, 2:]) / 2
    sightings["range"] = np.hstack([np.minimum.reduceat(centres, firsts), np.maximum.reduceat(centres, firsts)])
    if rows["frame"][0] == STILL:
        sightings["weight"] = 1
    else:
        sightings["weight"] = [track_weight(boxes) for boxes in np.split(rows["box"], firsts[1:])]
    nothing = np.zeros(0, np.uint8)
    return Observations(
        sightings=sightings,
        means=nothing,
        pairs=_side_by_side(rows, np.arange(len(firsts)).repeat(counts)),
        rows=rows,
        view_rows=nothing,
        views=nothing,
        key_frames=np.array(sorted(key_frames), np.int64).reshape(-1, 3),
        backdrop=nothing,
        cached_frames=np.frombuffer(bytes.fromhex("".join(sorted(cached))), np.uint8).reshape(-1, 16),
    )


def with_appearances(observations: Observations, appearances: dict[int, Appearance]) -> Observations:
    """With the means, views and lights of these, which are by track."""
    sightings = observations.sightings.copy()
    own = [appearances[track] for track in sightings["first"]["track"].tolist()]
    means = compacted(np.stack([appearance.mean for appearance in own]))
    view_rows = []
    views = [np.zeros(0, compact_type(len(own[0].mean)))]
    first_row = 0
    for number, (appearance, count) in enumerate(zip(own, sightings["detections"].tolist(), strict=True)):
        frames = observations.rows["frame"][first_row : first_row + count]
        kept = [(frame, view) for frame, view in appearance.views(count) if frame <= frames[-1]]
        view_rows += [first_row + int(np.searchsorted(frames, frame)) for frame, _ in kept]
        views += [view for _, view in kept]
        sightings["views"][number] = len(kept)
        sightings["light"][number] = appearance.light
        first_row += count
    return dataclasses.replace(
        observations,
        sightings=sightings,
        means=means,
        view_rows=np.array(view_rows, np.int32),
        views=np.concatenate(views),
    )


def _side_by_side(rows: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    """`Observations.pairs`, from the rows [N] and each one's sighting [N]."""
    order = np.argsort(rows["frame"], kind="stable")
    frames, boxes, sightings = rows["frame"][order], rows["box"][order], sightings[order]
    count = int(sightings.max()) + 1
    keys = [np.zeros(0, np.int64)]
    for step in range(1, len(rows)):
        first = np.flatnonzero(frames[step:] == frames[:-step])
        if not len(first):
            break
        first = first[~nested(boxes[first], boxes[first + step], _MOST_SHARED)]
        keys.append(sightings[first] * count + sightings[first + step])
    pairs, shared_frames = np.unique(np.concatenate(keys), return_counts=True)
    return np.column_stack([*np.divmod(pairs, count), shared_frames]).astype(np.int32)
