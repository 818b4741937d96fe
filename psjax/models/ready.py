"""`ready`: the two-step model of public weights alone, DETR's from COCO and a ResNet-18's from ImageNet."""

import os
from pathlib import Path

import jax
import numpy as np

from psjax.models.detectors.detr import DetrDetector
from psjax.models.model import Model
from psjax.models.reid import ReidModel
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.backbones.resnet_weights import with_backbone_weights
from psjax.networks.detr import Detr
from psjax.networks.norms import NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from psjax.networks.weights.detr import detr_variables
from psjax.networks.weights.files import downloaded, read_safetensors

NAME = "ready"
_SIZE = {"height": 128, "width": 64}


def is_ready(run: str | os.PathLike[str]) -> bool:
    """A folder of that name wins."""
    return os.fspath(run) == NAME and not Path(NAME).is_dir()


def ready_embedder(dtype: str = "float32") -> ReidModel:
    """The second step alone. It has seen no camera, so its embeddings are not centred until it measures one."""
    network = ReidNetwork(ResNet(18, dtype=dtype), layer4=False, stripes=4, colour=ColourHistograms(NormKind()))
    file = os.environ.get("PSJAX_RESNET_WEIGHTS") or downloaded(
        "timm/resnet18.tv_in1k", "name it in PSJAX_RESNET_WEIGHTS"
    )
    weights = read_safetensors(file, "PSJAX_RESNET_WEIGHTS must name torchvision's ResNet-18")
    shapes = variable_shapes(network)
    neutral = jax.tree.map_with_path(lambda path, x: np.full(x.shape, path[-1].key != "mean", np.float32), shapes)
    trunk = {name: value for name, value in weights.items() if not name.startswith("layer4.")}
    return ReidModel(network, with_backbone_weights(neutral, trunk), dict(_SIZE), [], per_camera=True)


def for_scenes(model: Model) -> Model:
    """The model if it finds people, or else with the ready detector in front of it."""
    if model.finds_people:
        return model
    network = Detr(ResNet(50, dtype=model.network.backbone.dtype))
    detector = DetrDetector(network, detr_variables(network, os.environ.get("PSJAX_DETR_WEIGHTS")))
    return TwoStepModel(**model.fields(), detector=detector)
