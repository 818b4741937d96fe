"""ImageNet weights for the ResNet, from safetensors with torchvision's names."""

import re
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
from flax import traverse_util

from input_pipeline.errors import InputError

_LEAF_NAMES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def read_weights(source: str, depth: int) -> dict[str, np.ndarray]:
    """Reads a .safetensors file; the source "imagenet" is torchvision's V1 weights from Hugging Face."""
    if source == "imagenet":
        repository = f"timm/resnet{depth}.tv_in1k"
        try:
            source = huggingface_hub.hf_hub_download(repository, "model.safetensors")
        except Exception as error:  # The hub's client raises errors of several libraries.
            raise InputError(
                f"Could not download {repository} from Hugging Face ({type(error).__name__}). Fetch its "
                "model.safetensors another way and pass --config.backbone.weights=FILE."
            ) from error
    try:
        return safetensors.numpy.load_file(Path(source).expanduser())
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{source}: cannot be read as safetensors ({error}). backbone.weights must be 'imagenet', '' or a "
            ".safetensors file with torchvision's ResNet names."
        ) from error


def with_backbone_weights(variables: dict[str, Any], weights: dict[str, np.ndarray]) -> dict[str, Any]:
    """Fills every branch of the module named `backbone`. Weights that do not fit exactly are an error."""
    flat = traverse_util.flatten_dict(variables)
    unused = {name for name in weights if not name.startswith("fc.") and "num_batches_tracked" not in name}
    for path, current in flat.items():
        if path[1] != "backbone" or path[-1] not in _LEAF_NAMES:
            continue
        name = re.sub(r"_(?=\d)", ".", ".".join(path[2:-1])) + "." + _LEAF_NAMES[path[-1]]
        is_kernel = path[-1] == "kernel"
        wanted = tuple(current.shape[i] for i in (3, 2, 0, 1)) if is_kernel else current.shape[1:]
        if name not in weights or weights[name].shape != wanted:
            found = weights[name].shape if name in weights else "nothing"
            raise _misfit(f"{name} should have shape {wanted}, and the file has {found}")
        value = weights[name].transpose(2, 3, 1, 0) if is_kernel else weights[name]
        flat[path] = np.broadcast_to(value, current.shape).astype(np.float32, order="C")
        unused.remove(name)
    if unused:
        raise _misfit(f"the network has no place for {min(unused)} and {len(unused) - 1} more")
    return traverse_util.unflatten_dict(flat)


def _misfit(reason: str) -> InputError:
    return InputError(f"backbone.weights do not fit: {reason}. Check backbone.depth and backbone.width.")
