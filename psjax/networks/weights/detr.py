"""DETR's variables from safetensors with the names of facebook/detr-resnet-50."""

import re
from typing import Any

from input_pipeline.common.errors import InputError
from psjax.networks.detr import Detr
from psjax.networks.shapes import variable_shapes
from psjax.networks.weights.files import downloaded, read_safetensors
from psjax.networks.weights.filling import LEAF_NAMES, MisfitError, VariablePath, filled, torchvision_name

REPOSITORY = "facebook/detr-resnet-50"


def detr_variables(network: Detr, path: str | None = None) -> dict[str, Any]:
    """From a .safetensors file or, with none, from Hugging Face. Weights that do not fit exactly are an error."""
    path = path or downloaded(REPOSITORY, "name it in PSJAX_DETR_WEIGHTS")
    fix = f"The detector's weights must be the model.safetensors of {REPOSITORY}, or a file with its names and shapes"
    weights = read_safetensors(path, fix)
    try:
        return filled(variable_shapes(network), weights, transformers_name)
    except MisfitError as error:
        raise InputError(f"{path}: these weights do not fit DETR: {error}. {fix}.") from error


def transformers_name(path: VariablePath) -> str:
    """A variable's name in the file."""
    if name := torchvision_name(path):
        return f"model.backbone.conv_encoder.model.{name}"
    if len(path) == 2:
        return f"model.{path[1]}.weight"
    module = re.sub(r"_(?=layers|layernorm|\d)", ".", ".".join(path[1:-1]))
    prefix = "" if module.startswith(("class_labels_classifier", "bbox_predictor")) else "model."
    return f"{prefix}{module}.{LEAF_NAMES[path[-1]]}"
