"""The weights of torchreid's OSNets, under the names of psjax's layers."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.errors import InputError
from psjax.networks.conversion import Variables
from psjax.networks.weights.filling import MisfitError, Weights, filled, torchvision_name
from psjax.networks.weights.torch_files import read_torch_weights

_STEM = "conv1.conv.weight"
_RENAMED = (
    (r"\.conv2a\.", ".stream.0.0."),
    (r"\.conv2b\.", ".stream.1."),
    (r"\.conv2c\.", ".stream.2."),
    (r"\.conv2d\.", ".stream.3."),
    (r"\.conv2\.(\d)\.layers\.", r".stream.\1."),  # the AIN form's names
    (r"^conv(\d)\.2\.0\.", r"pool\1."),
    (r"^pool(\d)\.0\.", r"pool\1."),
)


def is_osnet(weights: Weights) -> bool:
    return _STEM in weights and weights[_STEM].ndim == 4 and "conv2.0.gate.fc1.weight" in weights


def fields_of(weights: Weights) -> dict[str, Any]:
    """The `width` and `form` of the OSNet that these weights are for."""
    form = "plain"
    if "pool2.0.conv.weight" in weights:
        form = "ain"
    elif "conv2.0.IN.weight" in weights:
        form = "ibn"
    return {"width": len(weights[_STEM]), "form": form}


def renamed(saved: Weights) -> Weights:
    """Without the classifier, and with running statistics for the instance norms, which read none."""
    is_ain = fields_of(saved)["form"] == "ain"
    weights = {}
    for name, value in saved.items():
        for pattern, replacement in _RENAMED:
            name = re.sub(pattern, replacement, name)
        if not name.startswith("classifier."):
            weights[name.replace(".IN.", ".conv3.bn.") if is_ain else name] = value

    instance_norms = {name.removesuffix("weight") for name in saved if name.endswith(".IN.weight")}
    if is_ain:
        instance_norms = {name.replace(".IN.", ".conv3.bn.") for name in instance_norms}
    if instance_norms:
        instance_norms.add("conv1.bn.")
    for norm in instance_norms:
        scale = weights.get(f"{norm}weight", np.ones(1))
        weights |= {f"{norm}running_mean": np.zeros_like(scale), f"{norm}running_var": np.ones_like(scale)}
    return weights


def with_osnet_weights(variables: Variables, source: str) -> Variables:
    """Fills every branch of the module named `backbone` from a file of torchreid's."""
    if source == "imagenet":
        raise InputError(
            "psjax downloads no ImageNet weights for OSNet. Name a file of torchreid's in backbone.weights, "
            'or add --config.backbone.weights="".'
        )
    saved = read_torch_weights(Path(source).expanduser())
    if not is_osnet(saved):
        raise InputError(f"{source} is not an OSNet of torchreid's. Check backbone.name and backbone.weights.")
    try:
        return filled(variables, renamed(saved), torchvision_name)
    except MisfitError as error:
        settings = " and ".join(f"backbone.{name}={value}" for name, value in fields_of(saved).items())
        raise InputError(f"backbone.weights do not fit: {error}. {source} is for {settings}.") from error
