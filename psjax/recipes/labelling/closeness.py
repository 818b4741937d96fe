"""How close to its starting model an adapted one stays.

A network that has learnt a few people forgets how to tell others apart. A mean of the trained and the starting weights
keeps most of both (Wortsman et al., CVPR 2022). The trained weights get no larger share than the evidence asks for.
"""

from collections.abc import Mapping

import jax
import numpy as np

from psjax.networks.conversion import Variables

FEW_PEOPLE = 30
MIN_HELD_OUT = 20  # tracks; fewer are no evidence

_MOST_LOST = 3  # points of mAP on strangers


def shares_to_try(people: int) -> list[float]:
    """A network that has learnt many people is best left whole, and steadiness is too coarse to see that."""
    return [0.0, 0.4, 0.6, 0.8, 1.0] if people < FEW_PEOPLE else [0.0, 1.0]


def harmless_shares(stranger_scores: Mapping[float, float]) -> list[float]:
    """Those that tell strangers apart about as well as the start does."""
    return [share for share, score in stranger_scores.items() if score >= stranger_scores[0.0] - _MOST_LOST]


def chosen_share(scores: Mapping[float, np.ndarray]) -> float:
    """The smallest share whose scores [H] on held-out tracks are within the noise of the best.

    The start itself is left only for a gain of two standard errors. Any other share has to be within one of the best.
    """
    best = scores[max(scores, key=lambda share: scores[share].mean())]

    def is_as_good(share: float) -> bool:
        errors = 1 if share else 2
        return bool((best - scores[share]).mean() <= errors * standard_error(best - scores[share]))

    return min(filter(is_as_good, scores))


def standard_error(values: np.ndarray) -> float:
    """Of their mean: deviation / sqrt(count - 1)."""
    return float(values.std() / np.sqrt(max(len(values) - 1, 1)))


def effective_people(sizes: np.ndarray) -> int:
    """exp(entropy) of the clusters' shares of all detections. Small fragments of a person then count little."""
    shares = sizes[sizes > 0] / max(sizes.sum(), 1)
    return round(float(np.exp(-(shares * np.log(shares)).sum())))


def flattened(variables: Variables) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(variables)], dtype=np.float32)


def mixed(trained: Variables, start: np.ndarray, share: float) -> Variables:
    """share * trained + (1 - share) * start, where `start` is `flattened`."""
    leaves, tree = jax.tree.flatten(trained)
    starts = np.split(start, np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    means = [
        (share * leaf + (1 - share) * first.reshape(np.shape(leaf))).astype(leaf.dtype)
        for leaf, first in zip(leaves, starts, strict=True)
    ]
    return jax.tree.unflatten(tree, means)
