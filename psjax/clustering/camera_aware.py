"""The encodings of the camera-aware Jaccard distance (Chen et al., CVPR 2024).

A crop's nearest neighbours are mostly of its own camera, and many of those are other people. So it gets a short list
of neighbours in its own camera, and a long one in the others. The distance is then that of k_reciprocal.py.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

_BLOCK_ELEMENTS = 2**24  # of the Gram matrix at a time
_ABSENT, _ITSELF = -2.0, 2.0  # in place of a cosine


def encode(features: np.ndarray, cameras: np.ndarray, k1: int, k2: int) -> sparse.csr_array:
    """V [N, N], whose rows sum to 1, for unit vectors [N, D].

    A row weights its reciprocal neighbours by exp(2 cosine), and is then averaged with the rows of its nearest.

    Args:
        k1: the neighbours in other cameras. Its own camera gives a quarter as many, itself included.
        k2: the rows that are averaged. A third of them are of its own camera.
    """
    own_count = min(max(k1 // 4, 1), len(features))
    cosines, neighbours = _neighbours(features, cameras, own_count, min(k1, len(features)))
    is_listed = cosines > _ABSENT
    closeness = _as_matrix(np.exp(2 * np.minimum(cosines, 1)) * is_listed, neighbours)
    weights = closeness.multiply(_as_matrix(is_listed, neighbours).T).tocsr()

    own_averaged = max(k2 // 3, 1)
    places = np.arange(neighbours.shape[1])
    is_averaged = np.where(places < own_count, places < own_averaged, places - own_count < k2 - own_averaged)
    return _with_unit_sums(_as_matrix(is_listed & is_averaged, neighbours)) @ _with_unit_sums(weights)


def _neighbours(features: np.ndarray, cameras: np.ndarray, own: int, other: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and indices [N, own + other]: the nearest in its own camera, itself first, and then in the others."""
    size = len(features)
    block = min(max(_BLOCK_ELEMENTS // size, 1), size)
    on_device = jnp.asarray(features), jnp.asarray(cameras)
    cosines = np.empty((size, own + other), np.float32)
    neighbours = np.empty((size, own + other), np.int32)
    for start in np.minimum(np.arange(0, size, block), size - block):
        rows = slice(start, start + block)
        cosines[rows], neighbours[rows] = _search_block(*on_device, start, block, own, other)
    return cosines, neighbours


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _search_block(
    features: jax.Array, cameras: jax.Array, start: jax.Array, block: int, own: int, other: int
) -> tuple[jax.Array, jax.Array]:
    rows = start + jnp.arange(block)
    cosines = jnp.einsum("qd,nd->qn", features[rows], features, precision="highest")
    cosines = jnp.where(rows[:, None] == jnp.arange(len(features)), _ITSELF, cosines)
    is_own = cameras[rows, None] == cameras
    within = jax.lax.top_k(jnp.where(is_own, cosines, _ABSENT), own)
    across = jax.lax.top_k(jnp.where(is_own, _ABSENT, cosines), other)
    return jnp.hstack([within[0], across[0]]), jnp.hstack([within[1], across[1]])


def _as_matrix(values: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    rows, places = np.nonzero(values)
    entries = values[rows, places].astype(np.float32)
    return sparse.csr_array((entries, (rows.astype(np.int32), columns[rows, places])), shape=(len(values),) * 2)


def _with_unit_sums(matrix: sparse.csr_array) -> sparse.csr_array:
    return (sparse.diags_array(1 / matrix.sum(1)) @ matrix).tocsr()
