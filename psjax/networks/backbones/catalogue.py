"""Every backbone, by its name in `backbone.name` and in checkpoints."""

from psjax.networks.backbones.interface import Backbone
from psjax.networks.backbones.osnet import OSNet
from psjax.networks.backbones.resnet import ResNet

BACKBONES: dict[str, type[Backbone]] = {"resnet": ResNet, "osnet": OSNet}


def name_of(backbone: Backbone) -> str:
    return {kind: name for name, kind in BACKBONES.items()}[type(backbone)]
