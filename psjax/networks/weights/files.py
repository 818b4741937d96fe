"""Files of public weights: fetching them from Hugging Face, and reading safetensors."""

from pathlib import Path

import safetensors.numpy

from input_pipeline.common.errors import InputError
from psjax.networks.weights.filling import Weights

_FILE = "model.safetensors"
_REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
}


def downloaded(repository: str, fix: str) -> str:
    """The path of a Hugging Face repository's weights. Once they are in its cache, the network is not asked."""
    import huggingface_hub  # slow to import, and a stored run needs no download

    revision = _REVISIONS.get(repository)
    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(cached, str):
        return cached
    try:
        return huggingface_hub.hf_hub_download(repository, _FILE, revision=revision)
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
