"""k-reciprocal re-ranking (Zhong et al., CVPR 2017), with that paper's settings."""

from collections.abc import Iterator

import numpy as np

from psjax.clustering import k_reciprocal
from psjax.evaluation.ranking import similarity_rows

_K1, _K2, _ORIGINAL_SHARE = 20, 6, 0.3


def reranked_rows(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """For each query, 1 minus its re-ranked distance to each gallery feature."""
    features = np.concatenate([queries, gallery])
    neighbours, lowest = k_reciprocal.nearest_neighbours(features, _K1 + 1)
    farthest = np.maximum(2 - 2 * lowest, 1e-6)
    encodings = k_reciprocal.encode(features, neighbours, _K1 // 2 + 1, _K2, farthest)
    cosines = enumerate(similarity_rows(queries, gallery))
    for block in k_reciprocal.jaccard_blocks(encodings[: len(queries)], encodings[len(queries) :]):
        for start, stop in zip(block.indptr[:-1], block.indptr[1:], strict=True):
            query, cosine = next(cosines)
            jaccard = np.ones(len(gallery), np.float32)
            jaccard[block.indices[start:stop]] = block.data[start:stop]
            yield 1 - (1 - _ORIGINAL_SHARE) * jaccard - _ORIGINAL_SHARE * (2 - 2 * cosine) / farthest[query]
