"""Thresholds on similarity, estimated from the index itself and without labels.

Two people who stand side by side in a frame are strangers. With Q the quantile function of strangers' similarities, and
c the number of people in the index:

    threshold = Q(1 - expected / c)

So `expected` strangers of the whole index pass it. To stand out, a hit must also reach

    (the median stranger's similarity + the median best hit of someone who is in the index) / 2
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import sparse

from psjax.clustering.linkage import merges
from psjax.index.sighting_table import SightingTable

# The strangers, of all in the index, who are expected above each threshold. Chosen on Terrace's tuning part.
_ABOVE_JOIN, _ABOVE_STANDING_OUT = 1.0, 0.2
_LOWEST_QUANTILE = 0.7
_MIN_PAIRS, _DRAWN_PAIRS = 20, 20_000
_PROBES = 300  # detections that are searched for, to see what the best hit of someone present is like
_COUNTED = 1500  # sightings, among which people are counted


class StandingOut(NamedTuple):
    """The similarity above which a hit stands out."""

    own_camera: float  # where a shared background and light make strangers more alike
    elsewhere: float


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """Those for standing out are None if too few people were seen together."""

    usual: float  # the median cosine between strangers
    join: float  # the mean cosine down to which sightings are grouped
    one_view: StandingOut | None = None  # for a query of one picture
    many_views: StandingOut | None = None  # several resemble everyone a little more


def estimate_thresholds(sightings: SightingTable, cameras: np.ndarray) -> Thresholds:
    """`cameras` [S] has each sighting's."""
    rng = np.random.default_rng(0)
    appearances = sightings.appearances
    sample = np.sort(rng.permutation(len(sightings))[:_COUNTED])
    first, second = np.triu_indices(len(sample), 1)
    if len(first) < _MIN_PAIRS:
        return Thresholds(0.0, 1.0)
    anyone = (appearances[sample] @ appearances[sample].T)[first, second]
    rows, others = sightings.some_neighbours(_DRAWN_PAIRS, rng)
    own, other = sightings.of_row[rows], sightings.of_row[others]
    if len(np.unique(np.minimum(own, other) << 32 | np.maximum(own, other))) < _MIN_PAIRS:
        guessed = _lower_half_mirrored(anyone)
        return Thresholds(float(np.median(guessed)), _join_and_crowd(sightings, sample, guessed)[0])
    strangers = _products(appearances, own, appearances, other)
    join, crowd = _join_and_crowd(sightings, sample, strangers)
    in_one_camera = cameras[sample[first]] == cameras[sample[second]]
    usual = float(np.median(strangers))
    probes = rng.permutation(len(rows))[:_PROBES]
    thresholds = []
    at_home = cameras[own[probes], None] == cameras[sample]
    for views, of in ((sightings.embeddings, rows), (appearances, own)):
        level = _level(_products(views, of, appearances, other) * sightings.factors[other], _ABOVE_STANDING_OUT, crowd)
        levels = level, _across(level, anyone[in_one_camera], anyone[~in_one_camera])
        hits = np.where(
            own[probes, None] == sample, -1, views[of[probes]] @ appearances[sample].T * sightings.factors[sample]
        )
        halfway = ((usual + float(np.median(np.where(there, hits, -1).max(1)))) / 2 for there in (at_home, ~at_home))
        thresholds.append(StandingOut(*map(max, levels, halfway)))
    return Thresholds(usual, join, *thresholds)


def _products(left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    parts = zip(np.array_split(left_rows, 20), np.array_split(right_rows, 20), strict=True)
    return np.concatenate([np.einsum("ne,ne->n", left[a], right[b]) for a, b in parts])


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


def _join_and_crowd(sightings: SightingTable, sample: np.ndarray, strangers: np.ndarray) -> tuple[float, float]:
    """The cosine down to which sightings are joined, and the effective number of people.

        crowd = pairs of detections / pairs within one group
        unmet = pairs whose groups were never seen side by side / pairs within one group
        join  = Q(1 - 1 / unmet)

    The groups depend on `join`, so it starts at its lowest and is raised until `unmet` stops growing.
    """
    weights, apart = sightings.counts[sample].astype(float), sightings.side_by_side[sample][:, sample]
    tree = merges(
        sightings.appearances[sample], weights, apart, float(np.median(strangers)), _level(strangers, _ABOVE_JOIN, 1)
    )
    excess = np.square(weights).sum() * (1 - len(sample) / len(sightings))  # a sample has more pairs within a sighting
    pairs, unmet = weights.sum() ** 2 - excess, 1.0
    while True:
        groups = tree.groups(len(sample), join := _level(strangers, _ABOVE_JOIN, unmet))
        totals, members = np.bincount(groups, weights), sparse.csr_array((weights, (groups, np.arange(len(sample)))))
        same, met = totals @ totals - excess, totals @ (members @ apart @ members.T).astype(bool) @ totals
        if (more := (pairs - met) / same) <= unmet:
            return join, float(pairs / same)
        unmet = float(more)
