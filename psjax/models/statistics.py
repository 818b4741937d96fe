"""Measuring a network's norm statistics on images of a domain."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from psjax.networks.conversion import Variables, network_variables
from psjax.networks.norms import Layout
from psjax.runtime import compiling

TARGET = 0  # the norm branch of the target and of anything unknown; the sources' follow it


def measured_statistics(
    network: Any,
    variables: Variables,
    batches: Iterable[tuple[np.ndarray, Any]],
    groups: int,
    method: str,
    branch: int = TARGET,
) -> Variables:
    """The collection `batch_stats`, with one branch set to its mean over the batches.

    Args:
        batches: images, and their unpadded sizes or None.
        groups: each batch is normalised in this many groups, as in training.
        method: the network's method to run; only the norms that it reaches change.
    """
    variables = jax.device_put(network_variables(variables), jax.local_devices()[0])
    for count, (images, sizes) in enumerate(batches, 1):
        layout = Layout(train=True, domains=(branch,) * groups, extents=sizes, momentum=1 / count)
        variables = variables | compiling.compiled(_updated_statistics)(network, method, variables, images, layout)
    return jax.device_get({"batch_stats": variables["batch_stats"]})


def _updated_statistics(network: Any, method: str, variables: Variables, images: jax.Array, layout: Layout) -> Any:
    _, updated = network.apply(variables, images, layout, method=method, mutable=["batch_stats", "agent_nodes"])
    return {"batch_stats": updated["batch_stats"]}
