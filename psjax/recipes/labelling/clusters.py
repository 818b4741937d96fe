"""What a round's clusters look like: their counts for the log, and a sheet of samples."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.arrays import spread
from input_pipeline.media import drawing
from psjax.clustering import OUTLIER

_SHEET_CLUSTERS, _SHEET_MEMBERS = 16, 8


def cluster_counts(labels: np.ndarray) -> dict[str, int]:
    return {"clusters": int(labels.max(initial=OUTLIER)) + 1, "outliers": int((labels == OUTLIER).sum())}


def sample_members(labels: np.ndarray) -> list[list[int]]:
    """Evenly spaced members of evenly spaced clusters."""
    clusters = spread(np.unique(labels[labels != OUTLIER]), _SHEET_CLUSTERS)
    return [spread(np.flatnonzero(labels == cluster), _SHEET_MEMBERS) for cluster in clusters]


def cluster_sheet(clusters: Sequence[Sequence[np.ndarray]]) -> np.ndarray | None:
    """One row of crops for each cluster."""
    rows = [[drawing.tile(crop, (96, 42)) for crop in crops] for crops in clusters]
    return drawing.sheet(rows, columns=min(len(rows), 2)) if rows else None
