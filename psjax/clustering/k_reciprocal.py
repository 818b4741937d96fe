"""The k-reciprocal Jaccard distance of Zhong et al. (CVPR 2017), sparse from end to end.

Each of N features is encoded as a sparse row V_i over its reciprocal neighbours. Two rows overlap by
s = sum_m min(V_im, V_jm), and their distance is 1 - s / (2 - s): exactly 1 where they share nothing.
"""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from input_pipeline.common.parallel import ordered_map

_BLOCK_ELEMENTS = 2**25  # of the Gram matrix at a time
_BLOCK_ROWS = 128  # of the overlaps at a time


def nearest_neighbours(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For unit vectors [N, D]: each one's `count` nearest [N, count], itself first, and its lowest cosine [N]."""
    size = len(features)
    block, on_device = min(max(_BLOCK_ELEMENTS // size, 1), size), jnp.asarray(features)
    neighbours, lowest = np.empty((size, min(count, size)), np.int32), np.empty(size, np.float32)
    for start in np.minimum(np.arange(0, size, block), size - block):
        rows = slice(start, start + block)
        neighbours[rows], lowest[rows] = _search_block(on_device, start, block, neighbours.shape[1])
    # Among identical vectors, a row need not have come first in its own list.
    own = np.arange(size)[:, None]
    others = np.take_along_axis(neighbours, np.argsort(neighbours == own, 1, kind="stable"), 1)
    return np.hstack([own.astype(np.int32), others[:, :-1]]), lowest


@functools.partial(jax.jit, static_argnums=(2, 3))
def _search_block(features: jax.Array, start: jax.Array, block: int, count: int) -> tuple[jax.Array, jax.Array]:
    queries = jax.lax.dynamic_slice_in_dim(features, start, block)
    cosines = jnp.einsum("qd,nd->qn", queries, features, precision="highest")
    return jax.lax.top_k(cosines, count)[1], cosines.min(1)


def encode(
    features: np.ndarray, neighbours: np.ndarray, half: int, k2: int, scales: np.ndarray | None = None
) -> sparse.csr_array:
    """V [N, N], whose rows sum to 1.

    Args:
        features: unit vectors [N, D].
        neighbours: each one's list [N, k], itself first.
        half: the length of the shorter lists that expand a reciprocal set.
        k2: rows are averaged over this many neighbours.
        scales: [N], what each row's squared distances are divided by.
    """
    full_sets, half_sets = _reciprocal_sets(neighbours), _reciprocal_sets(neighbours[:, :half])
    # A member's half-size set joins if more than two thirds of it is there already.
    joins = (full_sets @ half_sets.T).multiply(full_sets).tocsr()
    joins.data = (3 * joins.data > 2 * np.diff(half_sets.indptr)[joins.indices]).astype(np.float32)
    weights = (full_sets + joins @ half_sets).tocsr()
    for row, (start, stop) in enumerate(zip(weights.indptr[:-1].tolist(), weights.indptr[1:].tolist(), strict=True)):
        distances = 2 - 2 * (features[weights.indices[start:stop]] @ features[row])
        closeness = np.exp(-distances if scales is None else -distances / scales[row])
        weights.data[start:stop] = closeness / closeness.sum()
    nearest = neighbours[:, :k2]
    return (_as_matrix(nearest) / np.float32(nearest.shape[1])) @ weights


def jaccard_blocks(rows: sparse.csr_array, columns: sparse.csr_array) -> Iterator[sparse.csr_array]:
    """Consecutive row blocks of the distance between two sets of encodings. What is not stored is 1."""
    holders = columns.T.tocsr()  # for each m, the columns that have it

    def block(start: int) -> sparse.csr_array:
        part = rows[start : start + _BLOCK_ROWS]
        pairs = holders[part.indices]
        np.minimum(pairs.data, np.repeat(part.data, np.diff(pairs.indptr)), out=pairs.data)
        owners = (np.ones(part.nnz, np.float32), np.arange(part.nnz, dtype=part.indptr.dtype), part.indptr)
        overlap = sparse.csr_array(owners, shape=(part.shape[0], part.nnz)) @ pairs
        overlap.data = np.maximum(1 - overlap.data / (2 - overlap.data), 0)
        return overlap

    return ordered_map(block, range(0, rows.shape[0], _BLOCK_ROWS))


def _as_matrix(lists: np.ndarray) -> sparse.csr_array:
    starts = np.arange(0, lists.size + 1, lists.shape[1], dtype=np.int32)
    return sparse.csr_array((np.ones(lists.size, np.float32), lists.flatten(), starts), shape=(len(lists),) * 2)


def _reciprocal_sets(lists: np.ndarray) -> sparse.csr_array:
    listed = _as_matrix(lists)
    return listed.multiply(listed.T).tocsr()
