"""Grouping embeddings into likely people."""

from psjax.clustering.pseudo_identities import OUTLIER, centroids, jaccard_distances, pseudo_labels, without_small

__all__ = ["OUTLIER", "centroids", "jaccard_distances", "pseudo_labels", "without_small"]
