"""An index's sightings: each track of a video, and each person of a still.

Axes: S sightings.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from input_pipeline.common.errors import InputError
from psjax.index.catalogue import Catalogue, Source
from psjax.index.header import Header
from psjax.index.observations import SIGHTING, STILL, Summary, compact_type

_KEYS_PER_FILE = 2**32  # a sighting's key is its file times this, plus its track
_ID = re.compile(r"s([0-9]{1,9})t([0-9]{1,9})")


class Detection(NamedTuple):
    """One box of a sighting."""

    sighting: int
    frame: int
    seconds: float
    score: float
    box: tuple[float, ...]


def detections_in(rows: np.ndarray, sightings: np.ndarray | int) -> list[Detection]:
    """From ROWs [N], and their sightings [N] or their one sighting."""
    return list(
        map(
            Detection,
            np.broadcast_to(sightings, len(rows)).tolist(),
            rows["frame"].tolist(),
            rows["seconds"].round(3).tolist(),
            rows["score"].astype(float).round(4).tolist(),
            map(tuple, rows["box"].astype(float).round(1).tolist()),
        )
    )


class SightingTable:
    """The sightings as arrays, in the order of their files and tracks. Those that stay in an ignored zone are absent.

    Attributes:
        records, means: [S], as in each file's Summary.
        sources, tracks, counts: [S], each one's file, its number there, and its detections.
        starts, ends: [S], in seconds from its file's start; NaN for a still.
        start_times, end_times: [S], in seconds since the epoch; NaN where there is no clock.
        side_by_side: [S, S], the number of frames that show two apart from each other. They are different people.
    """

    def __init__(self, header: Header, catalogue: Catalogue, summary_of: Callable[[Source], Summary | None]) -> None:
        self.embedding_size = header.embedding_size
        self._score_weighting = header.score_weighting
        most = sum(source.sightings for source in catalogue.sources.values())
        records = np.zeros(most, SIGHTING)
        means = np.zeros(most, compact_type(header.embedding_size))
        sources = np.zeros(most, np.int64)
        file_starts = np.zeros(most)
        pairs = [np.zeros((0, 3), np.int32)]
        count = 0
        for source in catalogue.sources.values():
            if not source.sightings or (summary := summary_of(source)) is None:
                continue
            is_kept = ~_stay_in_zones(summary.sightings, catalogue.camera(source.camera).zones)
            is_kept[source.sightings :] = False  # a video that is being indexed may have gained more
            own = slice(count, count + int(is_kept.sum()))
            records[own] = summary.sightings[is_kept]
            means[own] = summary.means[is_kept]
            sources[own] = source.id
            start = catalogue.start_of(source)
            file_starts[own] = np.nan if start is None else start
            own_pairs = summary.pairs[is_kept[summary.pairs[:, :2]].all(1)]
            own_pairs[:, :2] = (count + np.cumsum(is_kept) - 1)[own_pairs[:, :2]]
            pairs.append(own_pairs)
            count = own.stop

        self.records = records[:count]
        self.means = means[:count]
        self.sources = sources[:count]
        first, last = self.records["first"], self.records["last"]
        self.tracks = first["track"].astype(np.int64)
        self.counts = self.records["detections"].astype(np.int64)
        self.starts = np.where(first["frame"] == STILL, np.nan, first["seconds"])
        self.ends = np.where(last["frame"] == STILL, np.nan, last["seconds"])
        self.start_times = file_starts[:count] + first["seconds"]
        self.end_times = file_starts[:count] + last["seconds"]
        self._keys = self.sources * _KEYS_PER_FILE + self.tracks

        one, other, frames = np.concatenate(pairs).T
        one_way = sparse.csr_array((frames, (one, other)), shape=(count, count))
        self.side_by_side = (one_way + one_way.T).tocsr()

    def __len__(self) -> int:
        return len(self._keys)

    def id_of(self, sighting: int) -> str:
        """It holds until its own file is indexed anew, and is never given to another."""
        return f"s{self.sources[sighting]}t{self.tracks[sighting]}"

    def with_id(self, name: str) -> int:
        if match := _ID.fullmatch(name):
            key = int(match[1]) * _KEYS_PER_FILE + int(match[2])
            place = int(np.searchsorted(self._keys, key))
            if place < len(self) and self._keys[place] == key:
                return place
        raise InputError(f"The index has no sighting {name}. Take an id, such as s1t0, from a new search or `people`.")

    def surest(self, sighting: int) -> Detection:
        return detections_in(self.records["surest"][[sighting]], sighting)[0]

    def of_source(self, source: Source) -> range:
        return range(*np.searchsorted(self.sources, [source.id, source.id + 1]).tolist())

    def factors_of(self, scores: np.ndarray) -> np.ndarray:
        """The detection scores, or ones for a model that ranks by the cosine alone."""
        return scores if self._score_weighting else np.ones_like(scores)


def _stay_in_zones(sightings: np.ndarray, zones: tuple[tuple[float, ...], ...]) -> np.ndarray:
    """[S], true for one whose boxes all have their centre in the same zone."""
    ranges = sightings["range"]
    result = np.zeros(len(sightings), bool)
    for zone in zones:
        result |= (ranges[:, :2] >= zone[:2]).all(1) & (ranges[:, 2:] <= zone[2:]).all(1)
    return result
