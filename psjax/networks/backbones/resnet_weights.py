"""Pretrained weights for a ResNet: reading them, and putting them into a network."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.errors import InputError
from psjax.networks.weights.files import downloaded, read_safetensors
from psjax.networks.weights.filling import MisfitError, Weights, filled, torchvision_name
from psjax.networks.weights.torch_files import read_torch_weights

_MOCO_ENCODER = "encoder_q."  # the rest of a MoCo checkpoint is its running copy and its queue


def read_weights(source: str, depth: int, pixels_known: bool = False) -> Weights:
    """Reads a .safetensors or PyTorch file; the source "imagenet" is torchvision's V1 weights from Hugging Face.

    Without `pixels_known`, a PyTorch file must show by its classifier that it was made for ImageNet's pixels.
    """
    if source == "imagenet" and depth == 10:  # which torchvision lacks
        weights = read_weights(source, 18)
        return {name: value for name, value in weights.items() if not re.match(r"layer\d\.1\.", name)}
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


def with_backbone_weights(variables: dict[str, Any], weights: Weights) -> dict[str, Any]:
    """Fills every branch of the module named `backbone`, and each layer 4 that a stage has of its own.

    Weights that do not fit exactly are an error. A classifier, and a layer 4 that the network does without, are left.
    """
    unneeded = ("fc.",) if "layer4_0" in variables["params"]["backbone"] else ("fc.", "layer4.")
    try:
        return filled(variables, {k: v for k, v in weights.items() if not k.startswith(unneeded)}, torchvision_name)
    except MisfitError as error:
        raise InputError(f"backbone.weights do not fit: {error}. Check backbone.depth and backbone.width.") from error
