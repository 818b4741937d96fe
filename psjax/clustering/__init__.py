"""Grouping embeddings into likely people."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psjax.clustering.pseudo_identities import (
        OUTLIER,
        centroids,
        jaccard_distances,
        linkage_labels,
        pseudo_labels,
        without_small,
    )

__all__ = ["OUTLIER", "centroids", "jaccard_distances", "linkage_labels", "pseudo_labels", "without_small"]


def __getattr__(name: str) -> Any:
    """Imports JAX and scikit-learn only when they are needed: a search uses this package's tracks and linkage alone."""
    if name in __all__:
        return getattr(importlib.import_module("psjax.clustering.pseudo_identities"), name)
    raise AttributeError(f"module 'psjax.clustering' has no attribute {name!r}")
