"""How far apart domains and identities lie: Figure 3 and Eq. 14-16 of the adaptation paper."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.distance import pdist

from input_pipeline.common.parallel import progress
from input_pipeline.media.pixels import crop_images
from input_pipeline.records import UNLABELLED, CropSet

if TYPE_CHECKING:
    from psjax.models.reid import ReidModel


def domain_distances(features: Mapping[str, np.ndarray]) -> dict[str, dict[str, float]]:
    """Figure 3: the Euclidean distance between the mean features of each two domains."""
    means = {name: rows.mean(0) for name, rows in features.items()}
    return {a: {b: float(np.linalg.norm(means[a] - means[b])) for b in means if b != a} for a in means}


def class_separation(features: np.ndarray, identities: np.ndarray) -> dict[str, float]:
    """The mean squared distance between identities' mean features (Eq. 14), and their mean variance (Eq. 15 and 16).

    The equations have a plain distance and a sum over crops, but Table 8's figures fit this reading better: many unit
    vectors cannot be 1.9 apart on average. Fewer than two identities give nothing.
    """
    people = [features[identities == identity] for identity in np.unique(identities[identities != UNLABELLED])]
    if len(people) < 2:
        return {}
    return {
        "inter_class_distance": float(pdist([rows.mean(0) for rows in people], "sqeuclidean").mean()),
        "intra_class_variance": float(np.mean([np.square(rows - rows.mean(0)).sum(1).mean() for rows in people])),
    }


def gallery_features(model: "ReidModel", sets: Mapping[str, CropSet], fused: bool) -> dict[str, np.ndarray]:
    """Each dataset's embeddings through its own branch, before MDIF or after."""
    return {
        name: model.embed(
            progress(crop_images(records.crops), "Embedding", len(records.crops)), None, model.branch_of(name), fused
        )
        for name, records in sets.items()
    }


def separation_report(model: Any, sets: Mapping[str, CropSet]) -> dict[str, Any]:
    """Both measures for the backbone's features and, if the model has MDIF, for the fused ones."""
    model, report = model.for_crops(), {}
    for part in ("backbone", "fused") if model.network.fusion else ("backbone",):
        features = gallery_features(model, sets, fused=part == "fused")
        distances = domain_distances(features)
        report[part] = {
            name: class_separation(features[name], np.array([crop.identity for crop in records.crops]))
            | {f"distance to {other}": value for other, value in distances[name].items()}
            for name, records in sets.items()
        }
    return report
