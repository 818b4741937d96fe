"""The two-step models of public weights alone, `ready` and `fast`, and the choice of a detector.

`ready` is DETR from COCO and a ResNet-18 from ImageNet. `fast` is YOLOX-nano from COCO and OSNet x0.25 from MSMT17.
"""

import os
from pathlib import Path

import jax
import numpy as np

from input_pipeline.common.errors import InputError
from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.interface import Detector
from psjax.models.detectors.yolo_files import read_yolo
from psjax.models.model import Model
from psjax.models.reid import ReidModel
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.osnet import OSNet
from psjax.networks.backbones.osnet_weights import fields_of, is_osnet, renamed
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.backbones.resnet_weights import with_backbone_weights
from psjax.networks.conversion import Variables
from psjax.networks.detr import Detr
from psjax.networks.norms import NormKind
from psjax.networks.reid.colour import OWN_SHARE, ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from psjax.networks.weights import files
from psjax.networks.weights.detr import detr_variables
from psjax.networks.weights.filling import MisfitError, filled, torchvision_name
from psjax.networks.weights.makers import OSNET, YOLOX, fetched
from psjax.networks.weights.torch_files import read_torch_weights

DETECTOR_OF = {"ready": "detr", "fast": "yolox"}

DetectorChoice = str | os.PathLike[str] | None  # detr, yolox or an ONNX file


def is_ready(run: str | os.PathLike[str]) -> bool:
    """Whether it names `ready` or `fast`. A folder of that name wins."""
    return os.fspath(run) in DETECTOR_OF and not Path(run).is_dir()


def ready_model(name: str, dtype: str = "float32", detector: DetectorChoice = None) -> Model:
    """`ready` or `fast`, with its own detector or another."""
    embedder = _fast_embedder(dtype) if name == "fast" else _ready_embedder(dtype)
    return for_scenes(embedder, detector or DETECTOR_OF[name])


def for_scenes(model: Model, detector: DetectorChoice = None) -> Model:
    """The model with this detector. Without a choice it keeps its own, or gets DETR if it has none."""
    if model.finds_people and not detector:
        return model
    if not model.embeds_crops:
        raise InputError(
            "A one-step search run finds people with its own network, and takes no other detector. "
            "Leave out --detector."
        )
    return TwoStepModel(**model.fields(), detector=_detector(os.fspath(detector or "detr"), model.dtype))


def _detector(choice: str, dtype: str) -> Detector:
    if choice == "detr":
        network = Detr(ResNet(50, dtype=dtype))
        return DetrDetector(network, detr_variables(network, os.environ.get("PSJAX_DETR_WEIGHTS")))
    return read_yolo(fetched(YOLOX) if choice == "yolox" else Path(choice).expanduser())


def _ready_embedder(dtype: str) -> ReidModel:
    colour = ColourHistograms(NormKind(), own_share=OWN_SHARE)
    network = ReidNetwork(ResNet(18, dtype=dtype), layer4=False, stripes=4, colour=colour)
    file = os.environ.get("PSJAX_RESNET_WEIGHTS") or files.downloaded(
        "timm/resnet18.tv_in1k", "name it in PSJAX_RESNET_WEIGHTS"
    )
    weights = files.read_safetensors(file, "PSJAX_RESNET_WEIGHTS must name torchvision's ResNet-18")
    trunk = {name: value for name, value in weights.items() if not name.startswith("layer4.")}
    variables = with_backbone_weights(_neutral_variables(network), trunk)
    return ReidModel(network, variables, {"height": 128, "width": 64}, [], per_camera=True)


def _fast_embedder(dtype: str) -> ReidModel:
    file = fetched(OSNET)
    weights = read_torch_weights(file)
    fix = f"{OSNET.variable} must name an OSNet of torchreid's or BoxMOT's"
    if not is_osnet(weights):
        raise InputError(f"{file} holds another network. {fix}.")
    backbone = OSNet(**fields_of(weights), dtype=dtype)
    network = ReidNetwork(backbone, colour=ColourHistograms(NormKind(), weight=0.4, own_share=OWN_SHARE))
    try:
        variables = filled(_neutral_variables(network), renamed(weights), torchvision_name)
    except MisfitError as error:
        raise InputError(f"{file} does not fit: {error}. {fix}.") from error
    return ReidModel(network, variables, {"height": 256, "width": 128}, [], per_camera=True)


def _neutral_variables(network: ReidNetwork) -> Variables:
    """With these, a norm changes nothing."""
    shapes = variable_shapes(network)
    return jax.tree.map_with_path(lambda path, x: np.full(x.shape, path[-1].key != "mean", np.float32), shapes)
