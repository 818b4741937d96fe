"""The network that a recipe starts from: random, with ImageNet's backbone, or an earlier run's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.datasets import parse_datasets
from input_pipeline.errors import InputError
from psjax.networks.backbones.pretrained import read_weights, with_backbone_weights
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import Layout, NormKind
from psjax.ops.devices import compute_dtype
from psjax.recipes.stage import Variables
from psjax.runs import checkpoints
from psjax.runs.config import read_config


def configured_backbone(config: ConfigDict, norm: NormKind) -> ResNet:
    fields = {name: value for name, value in config.backbone.items() if name != "weights"}
    return ResNet(**fields, norm=norm, remat=config.remat, dtype=compute_dtype(config.dtype))


def source_names(config: ConfigDict) -> list[str]:
    return [str(dataset) for dataset in parse_datasets(config.data.train)]


def random_variables(network: Any, seed: int) -> Variables:
    images, layout = np.zeros((1, 64, 64, 3), np.uint8), Layout(extents=np.array([[64, 64]]))  # type: ignore[arg-type]
    # The rbg generator compiles several times faster than the default one.
    return jax.device_get(jax.jit(lambda key: network.init(key, images, layout))(jax.random.key(seed, impl="rbg")))


def pretrained_variables(config: ConfigDict, network: Any, seed: int) -> Variables:
    """Random variables, with `backbone.weights` in the backbone."""
    if not config.backbone.weights:
        return random_variables(network, seed)
    weights = read_weights(config.backbone.weights, config.backbone.depth)
    return with_backbone_weights(random_variables(network, seed), weights)


def earlier_run(config: ConfigDict, network: Any, item: str) -> checkpoints.Checkpoint:
    """The newest checkpoint of `init_from`, which must hold a network of the same class."""
    run = Path(config.init_from).expanduser()
    read_config(run)
    checkpoint = checkpoints.restore(run, item)
    if (found := checkpoint.info["model"]["network"]["class"]) != type(network).__name__:
        raise InputError(f"init_from: {run} holds a {found}, and this recipe needs a {type(network).__name__}.")
    return checkpoint


def branch_origins(earlier_sources: Sequence[str], sources: Sequence[str]) -> list[list[int]]:
    """For the target's branch and each source's: the earlier run's branch of that source, or else its branch 0."""
    return [[0]] + [[earlier_sources.index(name) + 1 if name in earlier_sources else 0] for name in sources]
