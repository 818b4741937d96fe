"""Thresholds on similarity, estimated from the index itself and without labels.

Two people who stand side by side in a frame are strangers. With Q the quantile function of strangers' similarities, and
c the number of people in the index:

    threshold = Q(1 - expected / c)

So `expected` strangers of the whole index pass it. To stand out, a hit must also reach

    (the median stranger's similarity + the median best hit of someone who is in the index) / 2
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from psjax.clustering.linkage import merges
from psjax.index.reader import IndexReader
from psjax.index.sighting_table import SightingTable
from psjax.matching.appearances import Appearances, Corrected

Vectors = Callable[[np.ndarray], np.ndarray]  # sightings [N] -> their unit vectors [N, E]

# The strangers, of all in the index, who are expected above each threshold. Chosen on Terrace's tuning part.
_ABOVE_JOIN, _ABOVE_STANDING_OUT = 1.0, 0.2
_LOWEST_QUANTILE = 0.7
_MIN_PAIRS, _DRAWN_PAIRS = 20, 20_000
_PROBES = 300  # detections that are searched for, to see what the best hit of someone present is like
_COUNTED = 1500  # sightings, among which people are counted
_FILES_FOR_VIEWS = 200  # that are read for single embeddings
_AT_ONCE = 1000  # pairs


class StandingOut(NamedTuple):
    """The similarity above which a hit stands out."""

    own_camera: float  # where a shared background and light make strangers more alike
    elsewhere: float


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """They are None if too few people were seen together."""

    one_view: StandingOut | None = None  # for a query of one picture
    many_views: StandingOut | None = None  # several resemble everyone a little more


def joining_thresholds(table: SightingTable, vectors_of: Vectors) -> tuple[float, float]:
    """The median cosine between strangers, and the mean cosine down to which groups are joined."""
    rng = np.random.default_rng(0)
    sample = _sample(table, rng)
    first, second = np.triu_indices(len(sample), 1)
    if len(first) < _MIN_PAIRS:
        return 0.0, 1.0
    own, other = _neighbours(table, rng)
    sampled = vectors_of(sample)
    if len(own):
        strangers = _products(vectors_of, own, vectors_of, other)
    else:
        strangers = _lower_half_mirrored((sampled @ sampled.T)[first, second])
    return float(np.median(strangers)), _join_and_crowd(table, sample, sampled, strangers)[0]


def estimate_thresholds(
    index: IndexReader, corrected: Corrected, appearances: Appearances, factors: np.ndarray
) -> Thresholds:
    """`factors` [S] are what a search multiplies each sighting's cosine by."""
    table, cameras = index.sightings, index.camera_of_sighting
    rng = np.random.default_rng(0)
    sample = _sample(table, rng)
    own, other = _neighbours(table, rng)
    if not len(own):
        return Thresholds()
    sampled = appearances.of(sample)
    first, second = np.triu_indices(len(sample), 1)
    anyone = (sampled @ sampled.T)[first, second]
    in_one_camera = cameras[sample[first]] == cameras[sample[second]]
    strangers = _products(appearances.of, own, appearances.of, other)
    crowd = _join_and_crowd(table, sample, sampled, strangers)[1]
    usual = float(np.median(strangers))

    def standing_out(query_of: Vectors, own: np.ndarray, other: np.ndarray) -> StandingOut:
        level = _level(_products(query_of, own, appearances.of, other) * factors[other], _ABOVE_STANDING_OUT, crowd)
        level_elsewhere = _across(level, anyone[in_one_camera], anyone[~in_one_camera])
        probes = own[:_PROBES]
        hits = np.where(probes[:, None] == sample, -1, query_of(probes) @ sampled.T * factors[sample])
        at_home = cameras[probes, None] == cameras[sample]

        def halfway(searched: np.ndarray) -> float:
            return (usual + float(np.median(np.where(searched, hits, -1).max(1)))) / 2

        return StandingOut(max(level, halfway(at_home)), max(level_elsewhere, halfway(~at_home)))

    files = list(dict.fromkeys(table.sources[own].tolist()))[:_FILES_FOR_VIEWS]
    is_read = np.isin(table.sources[own], files)
    views = {each: corrected.views(index.views_of(each)[1], each) for each in np.unique(own[is_read]).tolist()}

    def a_view_of(sightings: np.ndarray) -> np.ndarray:
        return np.stack([views[each][rng.integers(len(views[each]))] for each in sightings.tolist()])

    return Thresholds(standing_out(a_view_of, own[is_read], other[is_read]), standing_out(appearances.of, own, other))


def _sample(table: SightingTable, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(len(table))[:_COUNTED])


def _neighbours(table: SightingTable, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs of sightings, as often as frames show them side by side. There are none if too few are known."""
    pairs = table.side_by_side
    if pairs.nnz < 2 * _MIN_PAIRS:
        return np.zeros(0, int), np.zeros(0, int)
    frames = np.cumsum(pairs.data, dtype=np.int64)
    drawn = np.searchsorted(frames, rng.integers(frames[-1], size=_DRAWN_PAIRS), "right")
    return np.searchsorted(pairs.indptr, drawn, "right") - 1, pairs.indices[drawn].astype(int)


def _products(left_of: Vectors, left: np.ndarray, right_of: Vectors, right: np.ndarray) -> np.ndarray:
    """Of pairs of sightings. A pair that is drawn often is worked out once."""
    pairs, places = np.unique(np.column_stack([left, right]), axis=0, return_inverse=True)
    blocks = np.split(pairs, range(_AT_ONCE, len(pairs), _AT_ONCE))
    products = [np.einsum("ne,ne->n", left_of(block[:, 0]), right_of(block[:, 1])) for block in blocks]
    return np.concatenate(products)[places]


def _level(strangers: np.ndarray, expected_above: float, crowd: float) -> float:
    return float(np.quantile(strangers, max(1 - expected_above / crowd, _LOWEST_QUANTILE)))


def _lower_half_mirrored(cosines: np.ndarray) -> np.ndarray:
    """A guess at strangers, where none are known: most pairs are, and the less alike half surely."""
    lower = cosines[cosines <= np.median(cosines)]
    return np.concatenate([lower, 2 * lower.max() - lower])


def _across(level: float, within: np.ndarray, across: np.ndarray) -> float:
    """A level for pairs within a camera, carried to pairs across cameras.

    level' = mean' + (level - mean) * deviation' / deviation, with the moments of each kind's mirrored lower half.
    """
    if min(len(within), len(across)) < _MIN_PAIRS:
        return level
    old, new = _lower_half_mirrored(within), _lower_half_mirrored(across)
    return float(new.mean() + (level - old.mean()) * new.std() / max(old.std(), 1e-6))


def _join_and_crowd(
    sightings: SightingTable, sample: np.ndarray, vectors: np.ndarray, strangers: np.ndarray
) -> tuple[float, float]:
    """The cosine down to which sightings are joined, and the effective number of people.

        crowd = pairs of detections / pairs within one group
        unmet = pairs whose groups were never seen side by side / pairs within one group
        join  = Q(1 - 1 / unmet)

    The groups depend on `join`, so it starts at its lowest and is raised until `unmet` stops growing.
    """
    weights, apart = sightings.counts[sample].astype(float), sightings.side_by_side[sample][:, sample]
    tree = merges(vectors, weights, apart, float(np.median(strangers)), _level(strangers, _ABOVE_JOIN, 1))
    excess = np.square(weights).sum() * (1 - len(sample) / len(sightings))  # a sample has more pairs within a sighting
    pairs, unmet = weights.sum() ** 2 - excess, 1.0
    while True:
        groups = tree.groups(len(sample), join := _level(strangers, _ABOVE_JOIN, unmet))
        totals, members = np.bincount(groups, weights), sparse.csr_array((weights, (groups, np.arange(len(sample)))))
        same, met = totals @ totals - excess, totals @ (members @ apart @ members.T).astype(bool) @ totals
        if (more := (pairs - met) / same) <= unmet:
            return join, float(pairs / same)
        unmet = float(more)
