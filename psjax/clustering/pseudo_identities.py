"""Pseudo-identities: DBSCAN on the k-reciprocal Jaccard distance, with no N x N array; or average linkage of tracks."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn.cluster import DBSCAN
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import sort_graph_by_row_values

from input_pipeline.common.arrays import unit_rows
from psjax.clustering import camera_aware, k_reciprocal

OUTLIER = -1
_NEVER = 1e12


def pseudo_labels(
    features: np.ndarray,
    k1: int = 30,
    k2: int = 6,
    eps: float = 0.6,
    min_samples: int = 4,
    frames: np.ndarray | sparse.csr_array | None = None,
    cameras: np.ndarray | None = None,
) -> np.ndarray:
    """Labels [N] by DBSCAN on the k-reciprocal Jaccard distance: from 0, and -1 for outliers.

    Args:
        features: [N, D]. Only their directions count.
        k1: the length of a neighbour list, the feature itself included.
        k2: encodings are averaged over this many neighbours.
        eps: DBSCAN's radius, below 1.
        min_samples: the neighbours, itself included, that make a feature the core of a cluster.
        frames: [N], where each was seen. Two features of one frame never share a label. For the features of tracks,
            a sparse [N, F] of ones; a track then counts towards `min_samples` once for each of its frames.
        cameras: [N], for the camera-aware distance.
    """
    features = _checked(features)
    if not 0 < eps < 1 or min(k1, k2, min_samples) < 1:
        raise ValueError(f"pseudo_labels needs 0 < eps < 1 and positive counts, got {eps=} {k1=} {k2=} {min_samples=}")
    if not len(features):
        return np.zeros(0, np.int64)
    graph = sparse.vstack([_within(block, eps) for block in jaccard_distances(features, k1, k2, cameras)], "csr")
    graph = sort_graph_by_row_values(graph, warn_when_not_sorted=False)
    labels = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit_predict(graph)
    if frames is None:
        return labels
    seen = _frames_seen(frames)
    return without_small(_split_by_frame(labels, graph, seen), min_samples, np.diff(seen.indptr))


def linkage_labels(
    features: np.ndarray, join: float, min_samples: int = 4, frames: np.ndarray | sparse.csr_array | None = None
) -> np.ndarray:
    """Labels [N] by average linkage: two clusters are joined while the mean cosine between them is at least `join`.

    DBSCAN's neighbour lists cut someone who is seen far more than k1 times into many clusters, and linkage does not.
    It leans on `frames` to keep look-alikes apart, and needs N x N memory. The rest is as in `pseudo_labels`.
    """
    features = _checked(features)
    if not len(features):
        return np.zeros(0, np.int64)
    seen = _frames_seen(np.arange(len(features)) if frames is None else frames)
    return without_small(_linked(features, seen, join), min_samples, np.diff(seen.indptr))


def jaccard_distances(
    features: np.ndarray, k1: int, k2: int, cameras: np.ndarray | None = None
) -> Iterator[sparse.csr_array]:
    """Row blocks of the distance in SpCL's form, or camera-aware with `cameras`. What is not stored is 1."""
    lengths = np.sqrt(np.einsum("nd,nd->n", features, features))
    if not np.allclose(lengths, 1, atol=1e-4):
        features = features / np.maximum(lengths, 1e-12)[:, None]
    if cameras is not None and np.ptp(cameras) > 0:
        encodings = camera_aware.encode(features, cameras, k1, k2)
    else:
        neighbours, _ = k_reciprocal.nearest_neighbours(features, k1)
        encodings = k_reciprocal.encode(features, neighbours, round(k1 / 2) + 1, k2)
    return k_reciprocal.jaccard_blocks(encodings, encodings)


def without_small(labels: np.ndarray, min_size: int, counts: np.ndarray | None = None) -> np.ndarray:
    """Makes outliers of clusters under `min_size`, and numbers the rest from 0. A member counts 1, or its `counts`."""
    values, inverse = np.unique(labels, return_inverse=True)
    kept = (values != OUTLIER) & (np.bincount(inverse, counts) >= min_size)
    return np.where(kept, np.cumsum(kept) - 1, OUTLIER)[inverse]


def centroids(features: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The unit (weighted) mean of each label's features, [labels.max() + 1, D]."""
    members = np.flatnonzero(labels != OUTLIER)
    shares = np.ones(len(members), np.float32) if weights is None else weights[members]
    shape = (labels.max(initial=OUTLIER) + 1, len(labels))
    sums = sparse.csr_array((shares, (labels[members], members)), shape=shape) @ features
    return unit_rows(sums)


def _checked(features: np.ndarray) -> np.ndarray:
    features = np.asarray(features, np.float32)
    if features.ndim != 2 or not np.isfinite(features).all():
        raise ValueError(f"Clustering needs finite features [N, D], got shape {features.shape}")
    return features


def _frames_seen(frames: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    """[N, F] of ones."""
    return frames if isinstance(frames, sparse.csr_array) else _members(frames).T.tocsr()


def _within(distances: sparse.csr_array, eps: float) -> sparse.csr_array:
    """Only the pairs within `eps`. Zero distances are raised a little, so that they stay stored."""
    distances.data = np.where(distances.data <= eps, np.maximum(distances.data, 1e-12), 0)
    distances.eliminate_zeros()
    return distances.copy()  # frees the space of the rest


def _members(groups: np.ndarray) -> sparse.csr_array:
    """[G, N] of ones, with a row for each value of `groups` [N] in order."""
    rows = np.unique(groups, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))))


def _split_by_frame(labels: np.ndarray, graph: sparse.csr_array, seen: sparse.csr_array) -> np.ndarray:
    """Regrows each cluster that holds a frame twice: nearest pairs first, never joining parts that share a frame."""
    mixed = np.unique(labels)[(_members(labels) @ seen).max(axis=1).toarray().ravel() > 1]
    regrown = np.isin(labels, mixed) & (labels != OUTLIER)
    edges = sparse.triu(graph, 1).tocoo()
    usable = np.flatnonzero(regrown[edges.row] & (labels[edges.row] == labels[edges.col]))
    usable = usable[np.argsort(edges.data[usable], kind="stable")]
    part_of = list(range(len(labels)))
    parts = {  # frame -> member
        i: dict.fromkeys(seen.indices[seen.indptr[i] : seen.indptr[i + 1]].tolist(), i)
        for i in np.flatnonzero(regrown).tolist()
    }
    for a, b in zip(edges.row[usable].tolist(), edges.col[usable].tolist(), strict=True):
        small, large = sorted((part_of[a], part_of[b]), key=lambda part: len(parts[part]))
        if small != large and parts[large].keys().isdisjoint(parts[small].keys()):
            for member in parts[small].values():
                part_of[member] = large
            parts[large] |= parts.pop(small)
    return np.where(regrown, labels.max() + 1 + np.array(part_of), labels)


def _linked(features: np.ndarray, seen: sparse.csr_array, min_cosine: float) -> np.ndarray:
    """Average linkage, in which two features that share a frame are too far apart for their clusters ever to join."""
    if len(features) == 1:
        return np.zeros(1, int)
    distances = cosine_distances(features)
    distances[(seen @ seen.T).nonzero()] = _NEVER
    tree = hierarchy.linkage(distance.squareform(distances, checks=False), "average")
    return hierarchy.fcluster(tree, 1 - min_cosine, "distance")
