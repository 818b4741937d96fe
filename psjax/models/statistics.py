"""Measuring a network's norm statistics on images of a domain, and pooling those of several domains."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import traverse_util

from psjax.networks.conversion import Variables, network_variables
from psjax.networks.norms import Layout
from psjax.runtime import compiling

TARGET = 0  # the norm branch of the target and of anything unknown; the sources' follow it


class Measurement(NamedTuple):
    """What a camera's footage has shown."""

    statistics: Variables  # collections to put in place of a model's own; none if it showed nobody
    people: int  # roughly how many different ones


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


def arrivals(counts: Sequence[int]) -> int:
    """How many people came into view, from the number in each of consecutive frames. One who lingers counts once."""
    return int(np.maximum(np.diff(counts, prepend=0), 0).sum())


def pooled(measurements: Iterable[Measurement]) -> Measurement:
    """The statistics of all their people together: a variance gains that between the cameras' means."""
    seen = [each for each in measurements if each.people]
    if not seen:
        return Measurement({}, 0)
    weights, flat = [each.people for each in seen], [traverse_util.flatten_dict(each.statistics) for each in seen]
    stacked = {path: np.stack([each[path] for each in flat]) for path in flat[0]}
    result = {path: np.average(values, 0, weights) for path, values in stacked.items()}
    for path in (path for path in result if path[-1] == "var"):
        mean = (*path[:-1], "mean")
        result[path] += np.average(np.square(stacked[mean] - result[mean]), 0, weights)
    return Measurement(traverse_util.unflatten_dict({k: v.astype(np.float32) for k, v in result.items()}), sum(weights))
