"""Public weights: fetching and reading them, and filling Flax variables from tensors with PyTorch's names."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
from flax import traverse_util

from input_pipeline.errors import InputError
from psjax.networks.conversion import SCORE_TABLES
from psjax.networks.torch_files import read_torch_weights

Weights = dict[str, np.ndarray]
VariablePath = tuple[str, ...]  # the collection, the modules and the leaf

LEAF_NAMES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
_FILE = "model.safetensors"
_MOCO_ENCODER = "encoder_q."  # the rest of a MoCo checkpoint is its running copy and its queue


class MisfitError(Exception):
    """Weights that are not those of the network. The caller knows their file, and what the user can do."""


def downloaded(repository: str, fix: str) -> str:
    """The path of a Hugging Face repository's weights. Once they are in its cache, the network is not asked."""
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, _FILE), str):
        return cached
    try:
        return huggingface_hub.hf_hub_download(repository, _FILE)
    except Exception as error:  # The hub's client raises errors of several libraries.
        raise InputError(
            f"Could not download {repository} from Hugging Face ({type(error).__name__}). Fetch its "
            f"{_FILE} another way and {fix}."
        ) from error


def read_safetensors(path: str, fix: str) -> Weights:
    try:
        return safetensors.numpy.load_file(Path(path).expanduser())
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as safetensors ({error}). {fix}.") from error


def read_weights(source: str, depth: int, pixels_known: bool = False) -> Weights:
    """Reads a .safetensors or PyTorch file; the source "imagenet" is torchvision's V1 weights from Hugging Face.

    Without `pixels_known`, a PyTorch file must show by its classifier that it was made for ImageNet's pixels.
    """
    if source == "imagenet":
        source = downloaded(f"timm/resnet{depth}.tv_in1k", "pass --config.backbone.weights=FILE")
    if not source.endswith((".pth", ".pt", ".tar")):
        return read_safetensors(
            source, "backbone.weights must be 'imagenet', '', or a .safetensors or .pth file with torchvision's names"
        )
    weights = read_torch_weights(Path(source).expanduser())
    if f"{_MOCO_ENCODER}conv1.weight" in weights:
        weights = {k.removeprefix(_MOCO_ENCODER): v for k, v in weights.items() if k.startswith(_MOCO_ENCODER)}
    if not pixels_known and np.shape(weights.get("fc.bias", ())) != (1000,):
        raise InputError(
            f"{source} has no ImageNet classifier, and does not say what images it was made for. Add "
            "--config.backbone.pixels=luperson for LUPerson's weights, or --config.backbone.pixels=imagenet."
        )
    return weights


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
        value = value[..., 0, 0] if value.shape == (*wanted, 1, 1) else value
    if value.shape != wanted:
        raise MisfitError(f"{name} should have shape {wanted}, and the file has {value.shape}")
    value = np.moveaxis(value, (0, 1), (-1, -2)) if leaf == "kernel" else value
    return np.broadcast_to(value, shape).astype(np.float32, order="C")


def with_backbone_weights(variables: dict[str, Any], weights: Weights) -> dict[str, Any]:
    """Fills every branch of the module named `backbone`, and each layer 4 that a stage has of its own.

    Weights that do not fit exactly are an error. A classifier, and a layer 4 that the network does without, are left.
    """
    unneeded = ("fc.",) if "layer4_0" in variables["params"]["backbone"] else ("fc.", "layer4.")
    try:
        return filled(variables, {k: v for k, v in weights.items() if not k.startswith(unneeded)}, torchvision_name)
    except MisfitError as error:
        raise InputError(f"backbone.weights do not fit: {error}. Check backbone.depth and backbone.width.") from error
