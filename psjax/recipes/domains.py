"""What both adaptation recipes do to a network: add domain branches and MDIF, and measure the target."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.media import drawing
from psjax.clustering import OUTLIER
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, NormKind
from psjax.ops import devices
from psjax.recipes.stage import Variables
from psjax.recipes.starting_point import source_names

TARGET = 0  # the target's domain; the sources follow it

_SHEET_CLUSTERS, _SHEET_MEMBERS = 16, 8


def configured_norm(config: ConfigDict, rectify: bool = True) -> NormKind:
    """The kind that `config.norm` names. Without `rectify`, RDSBN is still DSBN."""
    if config.norm not in ("dsbn", "rdsbn"):
        return NormKind(config.norm)
    name = "rectified" if config.norm == "rdsbn" and rectify else "bn"
    return NormKind(name, 1 + len(source_names(config)), config.gate_rows)


def configured_fusion(config: ConfigDict, domains: int, instances: int) -> Fusion | None:
    variant = config.fusion.variant
    return None if variant == "none" else Fusion(variant, domains, instances, config.fusion.released)


def with_target_statistics(
    network: Any, variables: Variables, batches: Iterable[tuple[np.ndarray, Any]], groups: int, method: str
) -> Variables:
    """Sets the target branch's running statistics to their mean over the batches.

    Args:
        batches: images, and their unpadded sizes or None.
        groups: each batch is normalised in this many groups, as in training.
        method: the network's method to run; only the norms that it reaches change.
    """
    variables = jax.device_put(variables, jax.local_devices()[0])
    for count, (images, sizes) in enumerate(batches, 1):
        layout = Layout(train=True, domains=(TARGET,) * groups, extents=sizes, momentum=1 / count)
        variables = variables | devices.compiled(_updated_statistics)(network, method, variables, images, layout)
    return jax.device_get(variables)


def _updated_statistics(network: Any, method: str, variables: Variables, images: jax.Array, layout: Layout) -> Any:
    _, updated = network.apply(variables, images, layout, method=method, mutable=["batch_stats", "agent_nodes"])
    return {"batch_stats": updated["batch_stats"]}


def cluster_counts(labels: np.ndarray) -> dict[str, int]:
    return {"clusters": int(labels.max(initial=OUTLIER)) + 1, "outliers": int((labels == OUTLIER).sum())}


def sample_members(labels: np.ndarray) -> list[np.ndarray]:
    """Evenly spaced members of evenly spaced clusters."""

    def spaced(values: np.ndarray, count: int) -> np.ndarray:
        return values[np.linspace(0, len(values) - 1, min(count, len(values))).astype(int)]

    clusters = spaced(np.unique(labels[labels != OUTLIER]), _SHEET_CLUSTERS)
    return [spaced(np.flatnonzero(labels == cluster), _SHEET_MEMBERS) for cluster in clusters]


def cluster_sheet(clusters: Sequence[Sequence[np.ndarray]]) -> np.ndarray | None:
    """One row of crops for each cluster."""
    rows = [[drawing.tile(crop, (96, 42)) for crop in crops] for crops in clusters]
    return drawing.sheet(rows, columns=min(len(rows), 2)) if rows else None
