"""torchvision's ResNet, with its layer names, over any normalisation."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from input_pipeline.common.errors import InputError
from psjax.networks.backbones.dense_head import dense_head
from psjax.networks.backbones.interface import Backbone
from psjax.networks.backbones.resnet_weights import read_weights, with_backbone_weights
from psjax.networks.conversion import Variables
from psjax.networks.layers import Conv
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.ops import max_pool
from psjax.runtime.barrier import barrier

BLOCKS = {  # by depth, those of each layer
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class Block(nn.Module):
    """A basic or bottleneck residual block. The stride is on the first 3x3 convolution."""

    width: int
    stride: int
    bottleneck: bool
    first_norm: NormKind
    norm: NormKind

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> jax.Array:
        if self.bottleneck:
            convolutions = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            convolutions = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, (features, size, stride) in enumerate(convolutions, 1):
            if number > 1:
                y = nn.relu(y).astype(x.dtype)
            y = Conv(features, size, stride, name=f"conv{number}")(y)
            layout = layout.strided(stride)
            y = Norm(self.first_norm if number == 1 else self.norm, name=f"bn{number}")(y, layout)
        shortcut = x
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            shortcut = Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            shortcut = Norm(self.norm, name="downsample_1")(shortcut, layout)
        return barrier(nn.relu(shortcut + y).astype(x.dtype))


class ResNet(Backbone):
    """The trunk ends with layer 3, and the head is layer 4. IBN applies to each block's first norm in layers 1 to 3.

    Attributes:
        depth: a key of BLOCKS.
        width: the stem's channels; ImageNet weights need 64.
        last_stride: layer 4's stride.
        stem_relu: false leaves out the ReLU before the pooling, as MMT's code does.
        shifted_pool: the stem's pooling windows start one cell later, as in fast-reid since November 2020.
        pad_to: the trunk sees each image padded to a multiple of this with the mean colour, as torchvision's
            detectors do. Any further padding changes nothing.
        dense_features: above 0, the head ends with the map's mean and a dense layer of this size, as in torchreid's
            resnet50_fc512. Its map is then a single cell.
    """

    depth: int = 50
    width: int = 64
    last_stride: int = 2
    stem_relu: bool = True
    shifted_pool: bool = False
    pad_to: int = 1
    dense_features: int = 0

    added_fields: ClassVar[Mapping[str, Any]] = {"shifted_pool": False, "pad_to": 1, "dense_features": 0}

    @property
    def stride(self) -> int:
        return 16

    def setup(self) -> None:
        usual_norm = self.norm.plain() if self.norm.name == "ibn" else self.norm
        self.conv1 = Conv(self.width, 7, 2)
        self.bn1 = Norm(usual_norm)
        block = nn.remat(Block) if self.remat else Block
        for layer, stride in enumerate((1, 2, 2, self.last_stride)):
            first_norm = self.norm if layer < 3 else usual_norm
            blocks = [
                block(self.width << layer, 1 if i else stride, self.depth >= 50, first_norm, usual_norm)
                for i in range(BLOCKS[self.depth][layer])
            ]
            setattr(self, f"layer{layer + 1}", blocks)
        if self.dense_features:
            self.fc_0 = nn.Dense(self.dense_features)
            self.fc_1 = Norm(self.norm.plain())

    @nn.nowrap
    def check(self) -> None:
        if self.depth not in BLOCKS:
            raise InputError(f"backbone.depth must be one of {tuple(BLOCKS)}, not {self.depth}.")

    @nn.nowrap
    def with_pretrained(self, variables: Variables, source: str, pixels_known: bool) -> Variables:
        return with_backbone_weights(variables, read_weights(source, self.depth, pixels_known))

    @nn.nowrap
    def is_frozen(self, module: str) -> bool:
        return self.freeze_stem and module in ("conv1", "bn1")

    @nn.nowrap
    def padded(self, layout: Layout) -> Layout:
        if layout.extents is None or self.pad_to == 1:
            return layout
        return dataclasses.replace(layout, extents=layout.extents + -layout.extents % self.pad_to)

    def trunk(self, images: jax.Array, layout: Layout) -> jax.Array:
        x = self.standardised(images, layout)
        layout = self.padded(layout)
        if self.pad_to > 1:
            x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % self.pad_to), (0, -x.shape[2] % self.pad_to), (0, 0)))
        x = self.bn1(self.conv1(x), layout.strided(2))
        if self.stem_relu:
            x = nn.relu(x)
        x = max_pool(jnp.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0))))[:, 1:, 1:] if self.shifted_pool else max_pool(x)
        layout = layout.strided(4)
        x = barrier(layout.zero_padding(x).astype(self.map_dtype))
        if self.freeze_stem:
            x = jax.lax.stop_gradient(x)
        return _chain([*self.layer1, *self.layer2, *self.layer3], x, layout)

    def head(self, x: jax.Array, layout: Layout) -> jax.Array:
        """[N, H, W, C] -> [N, H / last_stride, W / last_stride, 2 C]."""
        x = _chain(list(self.layer4), x, layout)
        if self.dense_features:
            return dense_head(self.fc_0, self.fc_1, x, layout.strided(self.last_stride))
        return x


def _chain(blocks: list[Block], x: jax.Array, layout: Layout) -> jax.Array:
    for block in blocks:
        x = block(x, layout)
        layout = layout.strided(block.stride)
    return x
