"""OSNet's plain form in PyTorch, with the layers that torchreid uses and the weights of psjax's variables."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.support.timed_row import tensor
from benchmarks.torch_side.layers import BranchNorm

Tree = dict[str, Any]


def _convolution(params: Tree, stride: int = 1, is_depthwise: bool = False) -> nn.Conv2d:
    """From a convolution's parameters, or as a 1x1 one from a dense layer's."""
    kernel = np.asarray(params["kernel"])
    if kernel.ndim == 2:
        kernel = kernel[None, None]
    size, _, inputs, outputs = kernel.shape
    groups = outputs if is_depthwise else 1
    layer = nn.Conv2d(inputs * groups, outputs, size, stride, size // 2, groups=groups, bias="bias" in params)
    layer.weight = nn.Parameter(tensor(kernel.transpose(3, 2, 0, 1)).contiguous(memory_format=torch.channels_last))
    if "bias" in params:
        layer.bias = nn.Parameter(tensor(params["bias"]))
    return layer


def _normed(params: Tree, statistics: Tree, name: str, stride: int = 1) -> nn.Sequential:
    norm = BranchNorm(params[name]["bn"], statistics[name]["bn"])
    return nn.Sequential(_convolution(params[name]["conv"], stride), norm)


def _lite(params: Tree, statistics: Tree, name: str) -> nn.Sequential:
    return nn.Sequential(
        _convolution(params[name]["conv1"]),
        _convolution(params[name]["conv2"], is_depthwise=True),
        BranchNorm(params[name]["bn"], statistics[name]["bn"]),
        nn.ReLU(inplace=True),
    )


class _Block(nn.Module):
    def __init__(self, params: Tree, statistics: Tree) -> None:
        super().__init__()
        self.narrow = _normed(params, statistics, "conv1").append(nn.ReLU(inplace=True))
        self.streams = nn.ModuleList(
            nn.Sequential(*(_lite(params, statistics, f"stream_{stream}_{layer}") for layer in range(stream + 1)))
            for stream in range(4)
        )
        hidden, last = (_convolution(params["gate"][name]) for name in ("fc1", "fc2"))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), hidden, nn.ReLU(inplace=True), last, nn.Sigmoid())
        self.wide = _normed(params, statistics, "conv3")
        self.shortcut = _normed(params, statistics, "downsample") if "downsample" in params else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        narrow = self.narrow(x)
        first, *others = (y * self.gate(y) for y in (stream(narrow) for stream in self.streams))
        return F.relu(self.wide(sum(others, first)) + self.shortcut(x))


def torch_osnet(variables: Tree) -> nn.Module:
    """Standardised crops [N, 3, H, W] -> features [N, 512]."""
    params = variables["params"]["backbone"]
    statistics = variables["batch_stats"]["backbone"]
    network = nn.Sequential()
    stem = _normed(params, statistics, "conv1", stride=2)
    network.add_module("layer1", nn.Sequential(stem, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)))
    for number, last in ((2, "pool2"), (3, "pool3"), (4, "conv5")):
        blocks = [_Block(params[name], statistics[name]) for name in (f"conv{number}_0", f"conv{number}_1")]
        pooling = nn.AvgPool2d(2) if number < 4 else nn.AdaptiveAvgPool2d(1)
        end = _normed(params, statistics, last)
        network.add_module(f"layer{number}", nn.Sequential(*blocks, end, nn.ReLU(inplace=True), pooling))
    norm = BranchNorm(params["fc_1"], statistics["fc_1"])
    network.add_module("head", nn.Sequential(_convolution(params["fc_0"]), nn.Flatten(), norm, nn.ReLU()))
    return network
