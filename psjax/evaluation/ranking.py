"""Average precision and top-k of one ranking, without ordering it."""

from collections.abc import Iterator, Sequence

import numpy as np

TOP_K = (1, 5, 10)
_BLOCK_ELEMENTS = 2**25


def precision_and_rank(scores: np.ndarray, positive_scores: np.ndarray) -> tuple[float, float]:
    """The average precision, and the rank of the first positive (0 and infinity if there is none).

    Tied scores are one threshold, as in scikit-learn, and a tie never flatters the rank.

    Args:
        scores: of every candidate, positives included. A candidate that does not count has -inf.
        positive_scores: of the positives.
    """
    if not len(positive_scores):
        return 0.0, np.inf
    positives = np.sort(positive_scores)
    contenders = np.sort(scores[scores >= positives[0]])
    all_above = len(contenders) - np.searchsorted(contenders, positives)
    positives_above = len(positives) - np.searchsorted(positives, positives)
    return float(np.mean(positives_above / all_above)), float(all_above[-1] - positives_above[-1] + 1)


def summarise(results: Sequence[tuple[float, float]]) -> dict[str, float]:
    """mAP and top-k from each query's average precision and first rank."""
    precisions, ranks = np.array(results).T
    return {"mAP": 100 * float(precisions.mean())} | {f"top{k}": 100 * float(np.mean(ranks <= k)) for k in TOP_K}


def similarity_rows(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """Each query's dot products with the gallery, computed in blocks of bounded size."""
    block = max(_BLOCK_ELEMENTS // max(len(gallery), 1), 64)
    for start in range(0, len(queries), block):
        yield from queries[start : start + block] @ gallery.T


def best_rows(similarity: np.ndarray, count: int) -> np.ndarray:
    """The `count` best rows and those tied with the last, best first; never one at -inf."""
    floor = np.partition(similarity, -count)[-count] if count < len(similarity) else -np.inf
    rows = np.flatnonzero(similarity >= floor if floor > -np.inf else similarity > floor)
    return rows[np.argsort(-similarity[rows], kind="stable")]
