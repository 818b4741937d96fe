"""A video's sightings: the tracks of its rows."""

import itertools

import numpy as np

from psjax.clustering.tracks import PATIENCE, Tracker
from psjax.inference.index_store import IndexStore, Source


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
    counts, steps = np.diff(frames), np.diff(seconds)
    paces = np.sort(steps[counts > 0] / counts[counts > 0])
    pace = min(paces[(len(paces) - 1) // 2], PATIENCE) if len(paces) else 0  # seconds a frame
    # Where the gaps were not noted, one is where the rows' times outrun their usual pace.
    starts = store.stretches(source.id) or frames[1:][steps - counts * pace > PATIENCE]
    stretches = np.searchsorted(starts, frames, "right")
    tracker, tracks = Tracker(max(PATIENCE, 2 * source.stride * pace)), np.zeros(len(own), np.int32)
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
