"""An index's sightings: each track of a video, and each person of a still.

Axes: N rows, S sightings, E features.
"""

import functools
import itertools
import re

import numpy as np
from scipy import sparse

from input_pipeline.common.boxes import nested
from input_pipeline.common.errors import InputError
from psjax.clustering.tracks import PATIENCE, Tracker
from psjax.index.catalogue import STILL, Source
from psjax.index.store import IndexStore

_MOST_SHARED = 0.3  # of the smaller box. Two that share more may be one person, found twice
_KEYS_PER_FILE = 2**32  # a sighting's key is its file times this, plus its track
_ID = re.compile(r"s([0-9]{1,9})t([0-9]{1,9})")


class SightingTable:
    """The sightings as arrays, in the order of their files and tracks.

    Attributes:
        rows, embeddings: the index's, [N] and [N, E].
        of_row: [N], each row's sighting, or -1 for a row of a file that has been replaced.
        sources, tracks, counts: [S], each one's file, its number there, and its detections.
        starts, ends: [S], in seconds; NaN for a still.
    """

    def __init__(self, store: IndexStore, score_weighting: bool = True) -> None:
        self._score_weighting = score_weighting
        self.rows, self.embeddings = store.arrays()
        sources = np.array(self.rows["source"], np.int64)

        # Where each row's frame starts, and how many rows it has.
        firsts = np.flatnonzero(np.diff(sources, prepend=-1) | np.diff(self.rows["frame"], prepend=0))
        sizes = np.diff(firsts, append=len(sources))
        self._frame_starts = firsts.repeat(sizes)
        self._frame_sizes = sizes.repeat(sizes)

        tracks = np.arange(len(sources)) - self._frame_starts  # in a still, each person is a track
        for video in store.videos():
            tracks[rows_of(video, self.rows)] = tracks_of(store, video)

        # The rows sorted by sighting: sighting s has _members[_bounds[s] : _bounds[s + 1]].
        alive = np.flatnonzero(~np.isin(sources, [source.id for source in store.dead_sources()]))
        keys = (sources * _KEYS_PER_FILE + tracks)[alive]
        self._members = alive[np.argsort(keys, kind="stable")]
        self._keys, self.counts = np.unique(keys, return_counts=True)
        self._bounds = np.append(0, np.cumsum(self.counts))
        self.sources, self.tracks = np.divmod(self._keys, _KEYS_PER_FILE)
        self.of_row = np.full(len(sources), -1)
        self.of_row[self._members] = np.arange(len(self)).repeat(self.counts)
        self.starts = _seconds_of(self.rows[self._members[self._bounds[:-1]]])
        self.ends = _seconds_of(self.rows[self._members[self._bounds[1:] - 1]])

    def __len__(self) -> int:
        return len(self._keys)

    def members(self, sighting: int) -> np.ndarray:
        """Its rows, in the order of time."""
        return self._members[self._bounds[sighting] : self._bounds[sighting + 1]]

    def id_of(self, sighting: int) -> str:
        """It holds until the file is indexed anew, and is never given to another."""
        return f"s{self.sources[sighting]}t{self.tracks[sighting]}"

    def with_id(self, name: str) -> int:
        if match := _ID.fullmatch(name):
            key = int(match[1]) * _KEYS_PER_FILE + int(match[2])
            place = int(np.searchsorted(self._keys, key))
            if place < len(self) and self._keys[place] == key:
                return place
        raise InputError(f"The index has no sighting {name}. Take an id, such as s1t0, from a new search or `people`.")

    @functools.cached_property
    def appearances(self) -> np.ndarray:
        """[S, E], each one's unit(sum over its detections of score * embedding)."""
        sums = self._weights @ self.embeddings
        sums /= np.maximum(np.sqrt(np.einsum("se,se->s", sums, sums)), 1e-12)[:, None]  # in place: it may be large
        return sums

    @functools.cached_property
    def factors(self) -> np.ndarray:
        """[S], what a search multiplies each one's cosine by: the mean of its `row_factors`."""
        return self.row_factors((self._weights.sum(1) / self.counts).astype(np.float32))

    def row_factors(self, scores: np.ndarray) -> np.ndarray:
        """The detection scores, or ones for a model that ranks by the cosine alone."""
        return scores if self._score_weighting else np.ones_like(scores)

    @functools.cached_property
    def surest_rows(self) -> np.ndarray:
        """[S], each one's detection with the best score."""
        order = np.lexsort((-self._weights.data, self.of_row[self._members]))
        return self._members[order[self._bounds[:-1]]]

    @functools.cached_property
    def _weights(self) -> sparse.csr_array:
        parts = self.rows["score"][self._members], self._members, self._bounds
        return sparse.csr_array(parts, shape=(len(self), len(self.rows)))

    @functools.cached_property
    def side_by_side(self) -> sparse.csr_array:
        """[S, S], true for two that some frame shows apart from each other, and so are different people."""
        result = sparse.csr_array((len(self), len(self)), dtype=bool)
        rows = np.flatnonzero(self.of_row >= 0)
        later = self._frame_starts + self._frame_sizes - np.arange(len(self.rows)) - 1  # rows, in each one's frame
        for step in range(1, later.max(initial=0) + 1):
            rows = rows[later[rows] >= step]
            first, second = self._apart(rows, rows + step)
            pairs = self.of_row[first], self.of_row[second]
            result += sparse.csr_array((np.ones(len(first), bool), pairs), shape=result.shape)
        return (result + result.T).tocsr()

    def some_neighbours(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` random pairs of rows that are side by side in one frame."""
        rows = np.flatnonzero((self.of_row >= 0) & (self._frame_sizes > 1))
        if len(rows):
            rows = np.sort(rng.choice(rows, count))
        starts, sizes = self._frame_starts[rows], self._frame_sizes[rows]
        other_places = (rows - starts + rng.integers(1, sizes)) % sizes
        return self._apart(rows, starts + other_places)

    def _apart(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        apart = ~nested(self.rows["box"][first], self.rows["box"][second], _MOST_SHARED)
        return first[apart], second[apart]


def _seconds_of(rows: np.ndarray) -> np.ndarray:
    return np.where(rows["frame"] == STILL, np.nan, rows["seconds"])


def rows_of(source: Source, rows: np.ndarray) -> np.ndarray:
    first = source.first_row or 0
    return first + np.flatnonzero(rows["source"][first : source.end_row or 0] == source.id)


def tracks_of(store: IndexStore, source: Source) -> np.ndarray:
    """The track of each of `rows_of` a video: as stored, or else followed now, which needs no footage."""
    if (stored := store.tracks(source.id)) is not None:
        return stored
    rows, embeddings = store.arrays()
    own = rows_of(source, rows)
    frames, seconds, boxes = (rows[name][own] for name in ("frame", "seconds", "box"))
    frame_steps, time_steps = np.diff(frames), np.diff(seconds)
    advances = frame_steps > 0
    paces = np.sort(time_steps[advances] / frame_steps[advances])
    pace = min(paces[(len(paces) - 1) // 2], PATIENCE) if len(paces) else 0  # seconds a frame
    # Where the gaps were not noted, one is where the rows' times outrun their usual pace.
    starts = store.stretches(source.id) or frames[1:][time_steps - frame_steps * pace > PATIENCE]
    stretches = np.searchsorted(starts, frames, "right")
    tracker = Tracker(max(PATIENCE, 2 * source.stride * pace))
    tracks = np.zeros(len(own), np.int32)
    bounds = [*np.flatnonzero(np.diff(frames, prepend=-1)).tolist(), len(own)]
    for start, stop in itertools.pairwise(bounds):
        if start and stretches[start] != stretches[start - 1]:
            tracker.cut()
        tracks[start:stop] = tracker.follow(float(seconds[start]), boxes[start:stop], embeddings[own[start:stop]])
    return tracks


def store_missing_tracks(store: IndexStore) -> None:
    """For the finished videos of a committed index."""
    for source in store.finished_videos():
        if store.tracks(source.id) is None:
            store.set_tracks(source.id, tracks_of(store, source))
