"""What the adaptation recipes do to a network: add domain branches and MDIF, and measure the target."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from psjax.networks.backbones.resnet import ResNet
from psjax.networks.editing import with_each
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, NormKind
from psjax.ops import devices
from psjax.recipes.stage import Variables
from psjax.recipes.starting_point import source_names

TARGET = 0  # the target's domain; the sources follow it


def configured_norm(config: ConfigDict, rectify: bool = True) -> NormKind:
    """The kind that `config.norm` names. Without `rectify`, RDSBN is still DSBN."""
    if config.norm not in ("dsbn", "rdsbn"):
        return NormKind(config.norm)
    name = "rectified" if config.norm == "rdsbn" and rectify else "bn"
    return NormKind(name, 1 + len(source_names(config)), config.gate_rows)


def configured_fusion(config: ConfigDict, domains: int, instances: int) -> Fusion | None:
    variant = config.fusion.variant
    return None if variant == "none" else Fusion(variant, domains, instances, config.fusion.released)


def with_domains(network: Any, norm: NormKind, fusion: Fusion | None) -> Any:
    """The network with this norm in its ResNets, as many branches in its other norms, and this MDIF on its result."""
    network = with_each(network, NormKind, lambda old: dataclasses.replace(old, branches=norm.branches))
    network = with_each(
        network, ResNet, lambda resnet: resnet.clone(norm=dataclasses.replace(norm, epsilon=resnet.norm.epsilon))
    )
    return network.with_fusion(fusion)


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
