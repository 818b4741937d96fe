"""An index that is open for questions. What is worked out for one question stays for the next.

Axes: S sightings, T tracks.
"""

import functools

import numpy as np
from scipy import sparse

from psjax.clustering.linkage import linked_groups
from psjax.index.header import PathLike
from psjax.index.reader import IndexReader
from psjax.matching.appearances import Appearances, Corrected
from psjax.matching.continuations import track_of_each_sighting
from psjax.matching.thresholds import Thresholds, estimate_thresholds, joining_thresholds


class Index(IndexReader):
    """An index as it was when opened. Every function that takes an index's folder takes this too."""

    @functools.cached_property
    def corrected(self) -> Corrected:
        return Corrected(self)

    @functools.cached_property
    def track_of_sighting(self) -> np.ndarray:
        """[S], from 0. Sightings share one if they go on from one file into the next."""
        return track_of_each_sighting(self, self.corrected)

    @functools.cached_property
    def _track_members(self) -> sparse.csr_array:
        """[T, S]."""
        count = len(self.sightings)
        entries = np.ones(count, np.float32), (self.track_of_sighting, np.arange(count))
        return sparse.csr_array(entries, (self.track_of_sighting.max(initial=-1) + 1, count))

    def in_tracks_of(self, sightings: list[int]) -> np.ndarray:
        """These sightings, and the others of their tracks."""
        return self._track_members[np.unique(self.track_of_sighting[sightings])].indices

    @functools.cached_property
    def appearances(self) -> Appearances:
        table = self.sightings
        return Appearances(self.corrected, self.track_of_sighting, table.counts, table.embedding_size)

    @functools.cached_property
    def factors(self) -> np.ndarray:
        """[S], what a search multiplies each one's cosine by: its track's mean detection score, or 1."""
        table, tracks = self.sightings, self.track_of_sighting
        scores = np.bincount(tracks, table.records["score"] * table.counts) / np.bincount(tracks, table.counts)
        return table.factors_of(scores[tracks].astype(np.float32))

    @functools.cached_property
    def thresholds(self) -> Thresholds:
        return estimate_thresholds(self, self.corrected, self.appearances, self.factors)

    @functools.cached_property
    def person_of_sighting(self) -> np.ndarray:
        """[S], from 1 for the person with the most detections."""
        table, members, sketches = self.sightings, self._track_members, self.appearances.sketches
        if not len(table):
            return np.zeros(0, int)
        usual, join = joining_thresholds(table, lambda sightings: sketches[self.track_of_sighting[sightings]])
        apart = (members @ table.side_by_side @ members.T).tocsr()
        groups = linked_groups(sketches, members @ table.counts, apart, usual, join)[self.track_of_sighting]
        most_seen_first = np.argsort(-np.bincount(groups, table.counts), kind="stable")
        rank_of_group = np.argsort(most_seen_first)
        return 1 + rank_of_group[groups]

    @property
    def people_count(self) -> int:
        return int(self.person_of_sighting.max(initial=0))

    def prepare(self) -> None:
        """Works out now all that a search needs, so that several threads can then share it."""
        _ = self.thresholds, self.appearances.sketches, self._track_members, self.omissions, self.file_spans


IndexLike = PathLike | Index


def as_index(index: IndexLike) -> Index:
    return index if isinstance(index, Index) else Index(index)
