"""A round's clusters: the method that makes them, their counts for the log, and a sheet of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.common.arrays import spread
from input_pipeline.media import drawing
from psjax.clustering import OUTLIER, linkage_labels, pseudo_labels

_SHEET_CLUSTERS, _SHEET_MEMBERS = 16, 8


def uses_linkage(options: ConfigDict, in_scenes: bool) -> bool:
    """Whether the config's `clustering` means average linkage and not DBSCAN. A `join` of 1 turns linkage off.

    Crops do not show who was seen with whom, so nothing would stop linkage from joining look-alikes.
    """
    return in_scenes and options.join < 1


def cluster(
    features: np.ndarray, frames: Any, options: ConfigDict, in_scenes: bool = True, cameras: np.ndarray | None = None
) -> np.ndarray:
    """Labels [N] for features [N, E], by the config's `clustering`. Two of one frame never share a label."""
    if uses_linkage(options, in_scenes):
        return linkage_labels(features, options.join, options.min_samples, frames)
    cameras = cameras if options.camera_aware else None
    return pseudo_labels(features, options.k1, options.k2, options.eps, options.min_samples, frames, cameras)


def cluster_counts(labels: np.ndarray) -> dict[str, int]:
    return {"clusters": int(labels.max(initial=OUTLIER)) + 1, "outliers": int((labels == OUTLIER).sum())}


def sample_members(labels: np.ndarray) -> list[list[int]]:
    """Evenly spaced members of evenly spaced clusters."""
    clusters = spread(np.unique(labels[labels != OUTLIER]), _SHEET_CLUSTERS)
    return [spread(np.flatnonzero(labels == label), _SHEET_MEMBERS) for label in clusters]


def cluster_sheet(clusters: Sequence[Sequence[np.ndarray]]) -> np.ndarray | None:
    """One row of crops for each cluster."""
    rows = [[drawing.tile(crop, (96, 42)) for crop in crops] for crops in clusters]
    return drawing.sheet(rows, columns=min(len(rows), 2)) if rows else None
