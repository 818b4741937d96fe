"""Grouping sightings into people: weighted average linkage that never joins two who were seen side by side.

A group is the weighted mean of its members' unit vectors, so the product of two groups is their mean cosine, and groups
can be grouped again. That lets any number be linked a block at a time.

Axes: S sightings, E features, M merges.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from input_pipeline.common.arrays import unit_rows

_AT_ONCE, _BLOCK = 6144, 1024  # groups: that are linked exactly, and in a block when there are more
# Each pass's extra strictness. At first someone's other sightings are in other blocks, and a stranger would be taken.
_MARGINS = (0.3, 0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0, 0, 0, 0, 0)
_LEAST_GAIN = 0.002
_COHESION, _WELL_SEEN = 0.35, 10  # a share of the likeness within, and the weight at which half of that is asked


class Merges(NamedTuple):
    pairs: np.ndarray  # [M, 2], a member of each of the two groups
    cosines: np.ndarray  # [M]

    def groups(self, count: int, join: float = -np.inf) -> np.ndarray:
        """Labels [count] after the merges from the cosine `join` up."""
        first, second = self.pairs[self.cosines >= join].T
        return connected_components(sparse.coo_array((np.ones(len(first)), (first, second)), (count, count)), False)[1]


def merges(means: np.ndarray, weights: np.ndarray, apart: sparse.csr_array, usual: float, floor: float) -> Merges:
    """All merges down to the cosine `floor`, by following chains of nearest neighbours. It needs S x S memory.

    Args:
        means: [S, E].
        weights: [S], how much each counts in a group's mean.
        apart: [S, S], symmetric: the pairs that never share a group.
        usual: the cosine between strangers. Two groups that are each well seen and much more alike within than between
            stay apart, whatever the floor.
    """
    cosines, weights = means @ means.T, weights.astype(float)
    within = cosines.diagonal().copy()
    cosines[apart.nonzero()] = -np.inf
    np.fill_diagonal(cosines, -np.inf)
    closed = np.where(cosines.max(1, initial=-np.inf) < floor, -np.inf, 0).astype(np.float32)
    pairs, heights = [], []
    for start in range(len(means)):
        chain: list[int] = []
        while chain or not closed[start]:
            chain = chain or [start]
            last = chain[-1]
            row = cosines[last] + closed
            nearest = int(row.argmax())
            if row[nearest] < floor:
                closed[chain.pop()] = -np.inf
            elif len(chain) > 1 and (row[chain[-2]] >= row[nearest] or nearest in chain):
                kept, gone = sorted((chain.pop(), chain.pop()))
                between, least = cosines[kept, gone], min(weights[kept], weights[gone])
                needed = _COHESION * least / (least + _WELL_SEEN) * ((within[kept] + within[gone]) / 2 - usual)
                if between - usual < needed:
                    cosines[kept, gone] = cosines[gone, kept] = -np.inf
                    continue
                pairs.append((kept, gone))
                heights.append(between)
                share = weights[kept] / (weights[kept] + weights[gone])
                within[kept] = (
                    share**2 * within[kept] + (1 - share) ** 2 * within[gone] + 2 * share * (1 - share) * between
                )
                cosines[kept] = cosines[:, kept] = share * cosines[kept] + (1 - share) * cosines[gone]
                weights[kept], closed[gone] = weights[kept] + weights[gone], -np.inf
            else:
                chain.append(nearest)
    return Merges(np.array(pairs, int).reshape(-1, 2), np.array(heights))


def linked_groups(
    appearances: np.ndarray, weights: np.ndarray, apart: sparse.csr_array, usual: float, join: float
) -> np.ndarray:
    """Labels [S] from 0. Past a few thousand, passes link blocks of neighbours, which may leave a person in parts."""
    labels = np.arange(len(appearances))
    if not len(labels):
        return labels
    rng = np.random.default_rng(0)
    for margin in _MARGINS:
        count = len(appearances)
        exact = count <= _AT_ONCE
        blocks = [np.arange(count)] if exact else _blocks(appearances, rng)
        floor = join if exact else join + margin * (1 - join)
        pairs = np.concatenate(
            [own[merges(appearances[own], weights[own], apart[own][:, own], usual, floor).pairs] for own in blocks]
        )
        groups = Merges(pairs, np.zeros(len(pairs))).groups(count)
        labels = groups[labels]
        if exact or (not margin and len(pairs) < _LEAST_GAIN * count):
            break
        totals = np.bincount(groups, weights)
        shares = sparse.csr_array(((weights / totals[groups]).astype(np.float32), (groups, np.arange(count))))
        appearances, weights, apart = shares @ appearances, totals, (shares @ apart @ shares.T).tocsr()
    return labels


def _blocks(means: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The cells of two rounds of k-means, from other seeds each time."""
    centres = means[rng.choice(len(means), len(means) // _BLOCK, replace=False)]
    for _ in range(2):
        centres = unit_rows(centres)
        cells = np.concatenate([(part @ centres.T).argmax(1) for part in np.array_split(means, len(centres))])
        members = sparse.csr_array((np.ones(len(means), np.float32), (cells, np.arange(len(means)))))
        centres = members @ means
    for cell in filter(len, np.split(members.indices, members.indptr[1:-1])):
        yield from np.array_split(rng.permutation(cell), -(-len(cell) // (2 * _BLOCK)))
