"""The checkpoints of fast-reid's Bag of Tricks, MMT and SpCL."""

import functools
import re
from typing import Any

import numpy as np

from psjax.models.importing.system import System, weight
from psjax.models.reid import ReidModel
from psjax.networks.backbones.interface import Backbone
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import NormKind
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.weights.filling import MisfitError, Weights

_SIZE = {"height": 256, "width": 128}
_FEATURES = 2048


def reid_system(weights: Weights) -> System | None:
    """By the name of the neck."""
    if "feat_bn.weight" in weights or "feat_bn.BN_T.weight" in weights:
        # Only MMT's plain ResNet lacks the stem's ReLU, so its layers come one place earlier.
        first = 3 if "base.3.0.conv1.weight" in weights else 4
        names = {f"backbone.layer{i + 1}.": f"base.{first + i}." for i in range(4)}
        names |= {"backbone.conv1.": "base.0.", "backbone.bn1.": "base.1."}
        name = "MMT" if first == 3 else "SpCL" if "feat_bn.BN_T.weight" in weights else "MMT or SpCL"
        return _system(name, weights, names, "feat_bn.", (r"classifier\.", r".+\.BN_S\."), stem_relu=first == 4)
    # The published files have the first neck. fast-reid moved its stem's pooling soon after it renamed that.
    for neck, shifted_pool in (("heads.bnneck.", False), ("heads.bottleneck.0.", True)):
        if f"{neck}weight" in weights:
            leftovers = (r"heads\.classifier\.", r"heads\.weight$", "pixel_(mean|std)$")
            fields = {"shifted_pool": shifted_pool} | _saved_pixels(weights)
            return _system("fast-reid's BoT", weights, {"backbone.": "backbone."}, neck, leftovers, **fields)
    return None


def _saved_pixels(weights: Weights) -> dict[str, Any]:
    saved = {"pixel_mean": weights.get("pixel_mean"), "pixel_deviation": weights.get("pixel_std")}
    return {field: tuple((value.ravel()[:3] / 255).tolist()) for field, value in saved.items() if value is not None}


def _system(
    name: str, weights: Weights, names: dict[str, str], neck: str, leftovers: tuple[str, ...], **fields: Any
) -> System:
    has_ibn = any(".IN." in each for each in weights)
    network = ReidNetwork(ResNet(50, last_stride=1, norm=NormKind("ibn" if has_ibn else "bn"), **fields))
    shell, rearranged = ReidModel(network, {}, dict(_SIZE), []), functools.partial(_rearranged, neck, network.backbone)
    return System(f"{name} with IBN" if has_ibn else name, shell, names | {"neck.": neck}, leftovers, rearranged)


def _rearranged(neck: str, backbone: Backbone, saved: Weights) -> Weights:
    """Takes the target's branch, joins IBN's halves, and moves the neck's bias into its mean."""
    for name in saved.keys() & {"pixel_mean", "pixel_std"}:
        if not ((weight(saved, name, 1, 3, 1, 1) > 0) & (saved[name] < 255)).all():
            raise MisfitError(f"{name} is not between 0 and 255")
    weights = {name.replace(".BN_T.", "."): value for name, value in saved.items()}
    for norm in [match[1] for name in weights if (match := re.fullmatch(r"(.+\.)IN\.weight", name))]:
        half = len(weight(weights, f"{norm}IN.weight", -1))
        # The instance half has no running statistics, and reads none.
        weights |= {f"{norm}IN.running_mean": np.zeros(half), f"{norm}IN.running_var": np.ones(half)}
        for leaf in ("weight", "bias", "running_mean", "running_var"):
            parts = f"{norm}IN.{leaf}", f"{norm}BN.{leaf}"
            weights[norm + leaf] = np.concatenate([weight(weights, part, half) for part in parts])
            del weights[parts[0]], weights[parts[1]]
    scale, bias, mean, variance = (
        weight(weights, neck + leaf, _FEATURES) for leaf in ("weight", "bias", "running_mean", "running_var")
    )
    # All three systems hold this bias at 0, where psjax's neck has none.
    shift = np.where(bias == 0, 0, bias * np.sqrt(variance + backbone.norm.epsilon) / scale)
    del weights[neck + "bias"]
    return weights | {neck + "running_mean": mean - shift}
