"""The checkpoints of torchreid, which BoxMOT uses too: OSNet and ResNet-50."""

from collections.abc import Callable

import numpy as np

from psjax.models.importing.system import System
from psjax.models.reid import ReidModel
from psjax.networks.backbones.interface import Backbone
from psjax.networks.backbones.osnet import FEATURES, WIDTHS, OSNet
from psjax.networks.backbones.osnet_weights import fields_of, is_osnet, renamed
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.weights.filling import Weights

_SIZE = {"height": 256, "width": 128}
_NAMES = {"backbone.": "", "neck.": "neck."}
_OSNET_NAMES = {"plain": "OSNet", "ibn": "OSNet-IBN", "ain": "OSNet-AIN"}
_RESNET_FEATURES = 2048
_DENSE_FEATURES = 512  # of resnet50_fc512


def torchreid_system(weights: Weights) -> System | None:
    """A ResNet is known by its `classifier`, which torchvision's calls `fc`."""
    if is_osnet(weights) and fields_of(weights)["width"] in WIDTHS:
        osnet = OSNet(**fields_of(weights))
        return _system(f"{_OSNET_NAMES[osnet.form]} x{osnet.width / WIDTHS[-1]}", osnet, FEATURES, renamed)
    if "layer1.0.conv1.weight" not in weights or "classifier.weight" not in weights:
        return None
    if "fc.0.weight" in weights:
        resnet = ResNet(50, last_stride=1, dense_features=_DENSE_FEATURES)
        return _system("ResNet-50 with a dense layer", resnet, _DENSE_FEATURES, dict)
    return _system("ResNet-50", ResNet(50), _RESNET_FEATURES, dict)


def _system(name: str, backbone: Backbone, features: int, with_our_names: Callable[[Weights], Weights]) -> System:
    """torchreid's networks have no neck, so psjax's gets weights that change nothing."""
    neck = {
        "neck.weight": np.ones(features),
        "neck.running_mean": np.zeros(features),
        "neck.running_var": np.full(features, 1 - backbone.norm.epsilon),
    }
    shell = ReidModel(ReidNetwork(backbone), {}, dict(_SIZE), [])
    return System(f"torchreid's {name}", shell, _NAMES, (r"classifier\.",), lambda saved: with_our_names(saved) | neck)
