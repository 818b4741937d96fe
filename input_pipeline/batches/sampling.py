"""Which examples make up each step's batch. A batch is a function of the seed and the step."""

import functools
from collections.abc import Sequence

import numpy as np

from input_pipeline.records import UNLABELLED

Seed = tuple[int, ...]


class EpochSampler:
    """Every example once an epoch, in batches of one group. A group's last batch is filled from its first."""

    def __init__(self, groups: Sequence[object], batch_size: int, seed: Seed) -> None:
        labels = np.asarray(groups)
        self._members = [np.flatnonzero(labels == group) for group in np.unique(labels)]
        self._batch_size, self._seed = batch_size, seed
        self.steps_per_epoch = sum(-(-len(members) // batch_size) for members in self._members)
        self._epoch = functools.lru_cache(2)(self._shuffled)

    def _shuffled(self, epoch: int) -> np.ndarray:
        rng, size = np.random.default_rng((*self._seed, epoch)), self._batch_size
        batches = [np.resize(rng.permutation(group), (-(-len(group) // size), size)) for group in self._members]
        return rng.permutation(np.concatenate(batches))

    def __call__(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[place]


class IdentitySampler:
    """`people` different identities a batch, with `shots` consecutive crops of each; unlabelled crops sit out.

    A person's first crop is random, and the others come from other cameras where there are any.
    """

    def __init__(self, identities: np.ndarray, cameras: np.ndarray, people: int, shots: int, seed: Seed) -> None:
        self._crops_of = _crops_by_identity(identities)
        self._cameras, self._shots, self._seed = cameras, shots, seed
        self._people = EpochSampler(np.zeros(len(self._crops_of)).tolist(), people, (*seed, 0))

    def __call__(self, step: int) -> np.ndarray:
        rng = np.random.default_rng((*self._seed, 1, step))
        batch = []
        for person in self._people(step):
            crops = self._crops_of[person]
            first = crops[rng.integers(len(crops))]
            pools = (crops[self._cameras[crops] != self._cameras[first]], crops[crops != first], crops)
            pool = next(pool for pool in pools if len(pool))
            batch += [first, *rng.choice(pool, self._shots - 1, replace=len(pool) < self._shots - 1)]
        return np.array(batch)


class ProxySampler:
    """`people` groups a batch, with `shots` consecutive crops of each; unlabelled crops sit out.

    A group's chance is its size to the power `power`.
    """

    def __init__(self, identities: np.ndarray, power: float, people: int, shots: int, seed: Seed) -> None:
        self._crops_of = _crops_by_identity(identities)
        weights = np.array([len(crops) for crops in self._crops_of]) ** power
        self._chances = weights / weights.sum()
        self._people, self._shots, self._seed = people, shots, seed

    def __call__(self, step: int) -> np.ndarray:
        rng = np.random.default_rng((*self._seed, step))
        count = len(self._crops_of)
        groups = rng.choice(count, self._people, replace=count < 4 * self._people, p=self._chances)
        return np.concatenate([np.resize(rng.permutation(self._crops_of[group]), self._shots) for group in groups])


def _crops_by_identity(identities: np.ndarray) -> list[np.ndarray]:
    order = np.flatnonzero(identities != UNLABELLED)
    order = order[np.argsort(identities[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(identities[order])) + 1)
