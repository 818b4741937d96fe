"""An index that is open for questions. What is worked out for one question stays for the next."""

import functools

import numpy as np

from psjax.clustering.linkage import linked_groups
from psjax.index.reader import IndexReader
from psjax.index.store import PathLike
from psjax.matching.thresholds import Thresholds, estimate_thresholds


class Index(IndexReader):
    """An index as it was when opened. Every function that takes an index's folder takes this too."""

    @functools.cached_property
    def thresholds(self) -> Thresholds:
        return estimate_thresholds(self.sightings, self.camera_of_sighting)

    @functools.cached_property
    def person_of_sighting(self) -> np.ndarray:
        """[S], from 1 for the person with the most detections."""
        table, thresholds = self.sightings, self.thresholds
        groups = linked_groups(table.appearances, table.counts, table.side_by_side, thresholds.usual, thresholds.join)
        most_seen_first = np.argsort(-np.bincount(groups, table.counts), kind="stable")
        rank_of_group = np.argsort(most_seen_first)
        return 1 + rank_of_group[groups]

    @property
    def people_count(self) -> int:
        return int(self.person_of_sighting.max(initial=0))


IndexLike = PathLike | Index


def as_index(index: IndexLike) -> Index:
    return index if isinstance(index, Index) else Index(index)
