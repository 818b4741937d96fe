"""Filling Flax variables from tensors with PyTorch's names."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from flax import traverse_util

from psjax.networks.conversion import SCORE_TABLES

Weights = dict[str, np.ndarray]
VariablePath = tuple[str, ...]  # the collection, the modules and the leaf

LEAF_NAMES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


class MisfitError(Exception):
    """Weights that are not those of the network. The caller knows their file, and what the user can do."""


def dotted_name(path: VariablePath) -> str:
    """A variable's modules and leaf, spelt as in PyTorch."""
    return re.sub(r"_(?=\d)", ".", ".".join(path[1:-1])) + "." + LEAF_NAMES.get(path[-1], path[-1])


def torchvision_name(path: VariablePath) -> str | None:
    """The name of a variable of the module `backbone` or of a stage's own layer 4, if torchvision's ResNet has it."""
    match = re.fullmatch(r"(?:backbone\.|stages\.\d\.body\.(?=layer4))(.+)", dotted_name(path))
    return match[1] if match and path[-1] in LEAF_NAMES else None


def filled(
    variables: dict[str, Any], weights: Weights, name_of: Callable[[VariablePath], str | None]
) -> dict[str, Any]:
    """The variables, of which only shapes are read, with each that has a name replaced by that weight.

    Raises:
        MisfitError: a weight is missing, misshapen or not finite, or has no place and is not a norm's step counter.
    """
    flat = traverse_util.flatten_dict(variables)
    unused = {name for name in weights if "num_batches_tracked" not in name}
    for path, current in flat.items():
        if (name := name_of(path)) is None:
            continue
        if name not in weights:
            raise MisfitError(f"the file has no {name}")
        if not np.isfinite(weights[name]).all() or (path[-1] == "var" and (weights[name] < 0).any()):
            raise MisfitError(f"{name} holds values that no trained network has")
        shape = weights[name].shape if path[0] == SCORE_TABLES else current.shape
        flat[path] = _in_flax_layout(name, weights[name], shape, path[-1])
        unused.discard(name)
    if unused:
        raise MisfitError(f"the network has no place for {min(unused)} and {len(unused) - 1} more")
    return traverse_util.unflatten_dict(flat)


def _in_flax_layout(name: str, value: np.ndarray, shape: tuple[int, ...], leaf: str) -> np.ndarray:
    """A kernel has its outputs last, and may be a 1x1 convolution's in a dense layer. A norm's branches start alike."""
    wanted = shape[-1:] if leaf in LEAF_NAMES else shape
    if leaf == "kernel":
        wanted = (shape[-1], shape[-2], *shape[:-2])
        if value.shape == (*wanted, 1, 1):
            value = value[..., 0, 0]
    if value.shape != wanted:
        raise MisfitError(f"{name} should have shape {wanted}, and the file has {value.shape}")
    if leaf == "kernel":
        value = np.moveaxis(value, (0, 1), (-1, -2))
    return np.broadcast_to(value, shape).astype(np.float32, order="C")
