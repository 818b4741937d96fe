"""Tracks that go on from one file of a camera into its next.

A sighting lies in one file, and keeps its id whatever comes before or after. A track is a chain of sightings: one that
is in view at a file's end, and one that is near and alike at the next file's start, without a close rival.

Axes: S sightings, P pairs of them.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from psjax.index.catalogue import Source
from psjax.index.reader import IndexReader
from psjax.matching.appearances import Corrected

_CLOCK_ERROR = 2.0  # seconds: a file's name gives its start in whole ones
_LONGEST_HIDDEN = 1.0  # seconds, around the cut
_LONGEST_STEP = 0.5  # of a person's height
_MOST_GROWTH = 1.5  # of a box's height
_MIN_COSINE = 0.3
_MIN_COSINE_WITHOUT_CLOCK = 0.5  # where the next file by name may have begun much later
_MIN_LEAD = 0.1  # of a link's merit over that of any rival
_AT_ONCE = 4096


def track_of_each_sighting(index: IndexReader, corrected: Corrected) -> np.ndarray:
    """[S], labels from 0."""
    table = index.sightings
    ending, starting = np.hstack([np.zeros((2, 0), int), *_in_view_at_cuts(index)])
    steps = _steps(table.records["last"]["box"][ending], table.records["first"]["box"][starting])
    is_near = steps <= _LONGEST_STEP
    ending, starting, steps = ending[is_near], starting[is_near], steps[is_near]

    cosines = np.zeros(len(ending))
    for start in range(0, len(ending), _AT_ONCE):
        block = slice(start, start + _AT_ONCE)
        before, after = corrected.centred_means(ending[block]), corrected.centred_means(starting[block])
        cosines[block] = np.einsum("pe,pe->p", before, after)
    least = np.where(np.isnan(table.start_times[starting]), _MIN_COSINE_WITHOUT_CLOCK, _MIN_COSINE)
    merits = cosines - steps
    is_link = (cosines >= least) & _lead(ending, merits) & _lead(starting, merits)
    links = np.ones(np.count_nonzero(is_link)), (ending[is_link], starting[is_link])
    return connected_components(sparse.coo_array(links, (len(table), len(table))), directed=False)[1]


def _in_view_at_cuts(index: IndexReader) -> Iterator[np.ndarray]:
    """For each two files that follow each other, [2, P] of a sighting at the one's end and one at the other's start."""
    table = index.sightings
    for sources in index.sources_of_camera:
        for earlier, later in itertools.pairwise(source for source in sources if source.is_video):
            if not (earlier.sightings and later.sightings and _follows(earlier, later)):
                continue
            before, after = table.of_source(earlier), table.of_source(later)
            hidden_before = earlier.length - table.ends[before.start : before.stop]
            hidden_after = table.starts[after.start : after.stop]
            ending = np.flatnonzero(hidden_before <= _LONGEST_HIDDEN)
            starting = np.flatnonzero(hidden_after <= _LONGEST_HIDDEN)
            rows, columns = np.nonzero(hidden_before[ending, None] + hidden_after[starting] <= _LONGEST_HIDDEN)
            yield np.stack([before.start + ending[rows], after.start + starting[columns]])


def _follows(earlier: Source, later: Source) -> bool:
    if not earlier.complete or earlier.rotation != later.rotation:
        return False
    if earlier.start is None or later.start is None:
        return earlier.start is None and later.start is None
    gap = later.start - (earlier.start + earlier.length)
    return -_CLOCK_ERROR <= gap <= earlier.interval + _CLOCK_ERROR and later.start > earlier.start


def _steps(boxes: np.ndarray, next_boxes: np.ndarray) -> np.ndarray:
    """[P]: how far the middle moves, in heights. It is infinite if the heights are too unlike."""
    heights = np.maximum([boxes[:, 3] - boxes[:, 1], next_boxes[:, 3] - next_boxes[:, 1]], 1e-6)
    change = next_boxes - boxes
    steps = np.linalg.norm((change[:, :2] + change[:, 2:]) / 2, axis=1) / heights.mean(0)
    return np.where(heights.max(0) <= _MOST_GROWTH * heights.min(0), steps, np.inf)


def _lead(sightings: np.ndarray, merits: np.ndarray) -> np.ndarray:
    """[P], true for a pair that is clearly the best of those that have its sighting."""
    order = np.lexsort((-merits, sightings))
    is_best = np.diff(sightings[order], prepend=-1) != 0
    has_rival = np.diff(sightings[order], append=-1) == 0
    is_clear = -np.diff(merits[order], append=0) >= _MIN_LEAD
    result = np.zeros(len(merits), bool)
    result[order] = is_best & (is_clear | ~has_rival)
    return result
