"""PyTorch layers that take their weights from psjax's variables."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from benchmarks.support.timed_row import DEVICE, tensor
from psjax.networks.backbones.interface import IMAGENET_MEAN, IMAGENET_STD


def standardised(images: torch.Tensor) -> torch.Tensor:
    """uint8 [N, H, W, 3] -> float [N, 3, H, W], channels last."""
    mean, deviation = (torch.tensor(values, device=DEVICE) for values in (IMAGENET_MEAN, IMAGENET_STD))
    return ((images / 255 - mean) / deviation).permute(0, 3, 1, 2)


class BranchNorm(nn.Module):
    """BN, DSBN or RDSBN. In training, `domains` has the branch of each equal group of the batch."""

    def __init__(self, params: dict[str, Any], statistics: dict[str, Any], domains: tuple[int, ...] = (0,)) -> None:
        super().__init__()
        self.domains, self.params = domains, nn.ParameterDict({name: tensor(value) for name, value in params.items()})
        self.means, self.variances = (nn.Buffer(tensor(statistics[name])) for name in ("mean", "var"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        domains = self.domains if self.training else (0,)
        if len(domains) == 1:
            return self._group(x, domains[0])
        return torch.cat([self._group(*pair) for pair in zip(x.chunk(len(domains)), domains, strict=True)])

    def _group(self, x: torch.Tensor, branch: int) -> torch.Tensor:
        scale, bias = (self.params[name][branch] if name in self.params else None for name in ("scale", "bias"))
        running = (each[branch].data if self.training else each[branch] for each in (self.means, self.variances))
        y = F.batch_norm(x, *running, scale, bias, self.training)
        if "gate" not in self.params:
            return y
        r, mean = self.params["gate"][branch].sum(0), x.mean((2, 3), keepdim=True)
        deviation = (x.square().mean((2, 3), keepdim=True) - mean.square() + 1e-5).sqrt()
        return y * (2 * torch.sigmoid(r[0] * mean + r[1] * deviation)).to(y.dtype)


def _modules(params: dict[str, Any], statistics: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each innermost module's dotted name, parameters and statistics."""
    for name, value in params.items():
        if isinstance(value, dict) and any(isinstance(child, dict) for child in value.values()):
            yield from _modules(value, statistics.get(name, {}), f"{prefix}{name}.")
        elif isinstance(value, dict):
            yield prefix + name, value, statistics.get(name)


def torch_resnet(
    variables: dict[str, Any], last_stride: int, domains: tuple[int, ...] = (0,), depth: int = 50
) -> nn.Module:
    network = torchvision.models.get_model(f"resnet{depth}").to(DEVICE)
    network.fc = nn.Identity()
    network.layer4[0].conv2.stride = network.layer4[0].downsample[0].stride = (last_stride, last_stride)
    for name, params, statistics in _modules(variables["params"]["backbone"], variables["batch_stats"]["backbone"]):
        name = re.sub(r"_(?=\d)", ".", name)
        if statistics:
            network.set_submodule(name, BranchNorm(params, statistics, domains))
        else:
            kernel = tensor(np.transpose(params["kernel"], (3, 2, 0, 1)))
            network.get_submodule(name).weight.data = kernel.contiguous(memory_format=torch.channels_last)
    return network


class Heads(nn.Module):
    """The dense layers and norms outside the backbone, called by their dotted names."""

    def __init__(self, variables: dict[str, Any], domains: tuple[int, ...] = (0,)) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        outside = {name: tree for name, tree in variables["params"].items() if name != "backbone"}
        for name, params, statistics in _modules(outside, variables["batch_stats"]):
            layer: Any = BranchNorm(params, statistics, domains) if statistics else None
            if layer is None:
                layer = nn.Linear(*params["kernel"].shape, bias="bias" in params, device=DEVICE)
                layer.load_state_dict({{"kernel": "weight"}.get(k, k): tensor(v.T) for k, v in params.items()})
            self.layers[name.replace(".", "/")] = layer

    def forward(self, x: torch.Tensor, *names: str) -> torch.Tensor:
        for name in names:
            x = F.relu(x) if name == "relu" else self.layers[name.replace(".", "/")](x)
        return x
