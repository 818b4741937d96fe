import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import DBSCAN

from psjax import clustering
from psjax.clustering import k_reciprocal
from psjax.evaluation.reranking import reranked_rows
from tests.support.helpers import unit


def blobs(rng, people=12, shots=10, spread=0.5):
    return unit(np.repeat(rng.normal(size=(people, 16)), shots, 0) + spread * rng.normal(size=(people * shots, 16)))


def dense_jaccard(distances, full, half, k2):
    """The definition, with sets and dense arrays."""
    ranks = np.argsort(distances, 1)

    def reciprocal(i, length):
        return {j for j in ranks[i, :length] if i in ranks[j, :length]}

    weights = np.zeros_like(distances)
    for i in range(len(distances)):
        own = reciprocal(i, full)
        halves = [reciprocal(member, half) for member in own]
        members = list(own.union(*(other for other in halves if len(other & own) > 2 / 3 * len(other))))
        weights[i, members] = np.exp(-distances[i, members]) / np.exp(-distances[i, members]).sum()
    weights = weights[ranks[:, :k2]].mean(1)
    overlap = np.minimum(weights[:, None], weights).sum(-1)
    return np.maximum(1 - overlap / (2 - overlap), 0)


@pytest.mark.parametrize(("seed", "k1", "k2"), [(0, 12, 4), (1, 7, 1), (2, 20, 6)])
def test_distances_and_labels_match_the_dense_definition(monkeypatch, seed, k1, k2):
    monkeypatch.setattr(k_reciprocal, "_BLOCK_ELEMENTS", 120 * 50)
    monkeypatch.setattr(k_reciprocal, "_BLOCK_ROWS", 32)
    features = blobs(np.random.default_rng(seed))
    expected = dense_jaccard(2 - 2 * features @ features.T, k1, round(k1 / 2) + 1, k2)
    stored, actual = (
        sparse.vstack(list(clustering.jaccard_distances(features, k1, k2))).tocoo(),
        np.ones_like(expected),
    )
    actual[stored.row, stored.col] = stored.data
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    labels = DBSCAN(0.55, min_samples=4, metric="precomputed").fit_predict(expected)
    np.testing.assert_array_equal(clustering.pseudo_labels(7 * features, k1, k2, 0.55), labels)


def test_reranking_matches_the_dense_definition(rng):
    features = rng.permutation(blobs(rng))
    distances = 2 - 2 * features @ features.T
    distances /= distances.max(1, keepdims=True)
    expected = 0.7 * dense_jaccard(distances, 21, 11, 6) + 0.3 * distances
    np.testing.assert_allclose(
        1 - np.array(list(reranked_rows(features[:9], features[9:]))), expected[:9, 9:], atol=1e-5
    )


def test_tiny_sets_and_identical_features():
    assert clustering.pseudo_labels(np.zeros((0, 3))).tolist() == []
    assert clustering.pseudo_labels(np.eye(3)).tolist() == [-1] * 3
    assert clustering.pseudo_labels(np.eye(2).repeat(5, 0), k1=5, k2=2).tolist() == [0] * 5 + [1] * 5
    with pytest.raises(ValueError, match="finite"):
        clustering.pseudo_labels(np.full((5, 2), np.nan))


def test_two_people_in_one_frame_are_never_one_identity(rng):
    twins = unit(np.repeat([[1, 0.05, 0], [1, -0.05, 0]], 10, 0) + 0.005 * rng.normal(size=(20, 3)))
    assert clustering.pseudo_labels(twins, 20).tolist() == [0] * 20
    labels = clustering.pseudo_labels(twins, 20, frames=np.tile(np.arange(10), 2))
    assert len(set(labels[:10])) == len(set(labels[10:])) == 1 and set(labels) == {0, 1}
    frames = rng.integers(15, size=120)
    labels = clustering.pseudo_labels(blobs(rng), 12, frames=frames)
    assert len({*zip(labels[labels >= 0], frames[labels >= 0], strict=True)}) == (labels >= 0).sum() > 60


def test_centroids_are_weighted():
    features, labels = np.array([[1.0, 0], [0, 1], [9, 9], [0, 2]]), np.array([0, 0, -1, 1])
    np.testing.assert_allclose(clustering.centroids(features, labels, np.array([3.0, 4, 1, 1])), [[0.6, 0.8], [0, 1]])
