"""The one backbone: torchvision's ResNet, with its layer names, over any normalisation."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.layers import Conv
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.ops import max_pool, stored

BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
PIXELS = {  # the mean and deviation that each set's weights expect
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
    "luperson": ((0.3525, 0.3106, 0.3140), (0.2660, 0.2522, 0.2505)),
}


def standardise_pixels(
    images: jax.Array, mean: tuple[float, ...] = IMAGENET_MEAN, deviation: tuple[float, ...] = IMAGENET_STD
) -> jax.Array:
    """uint8 RGB -> float32 with the mean and deviation removed."""
    return (images / 255 - jnp.array(mean)) / jnp.array(deviation)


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
            y = Conv(features, size, stride, name=f"conv{number}")(y if number == 1 else nn.relu(y).astype(x.dtype))
            layout = layout.strided(stride)
            y = Norm(self.first_norm if number == 1 else self.norm, name=f"bn{number}")(y, layout)
        shortcut = x
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            shortcut = Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            shortcut = Norm(self.norm, name="downsample_1")(shortcut, layout)
        return stored(nn.relu(shortcut + y).astype(x.dtype))


class ResNet(nn.Module):
    """ResNet in two parts: `trunk` to the end of layer 3, and `res5`, which is layer 4.

    Attributes:
        depth: a key of BLOCKS.
        width: the stem's channels; ImageNet weights need 64.
        last_stride: layer 4's stride.
        norm: the normalisation. IBN applies where IBN-a has it: each block's first norm in layers 1 to 3.
        freeze_stem: compute no gradient for the first convolution and norm.
        stem_relu: false leaves out the ReLU before the pooling, as MMT's code does.
        pixel_mean, pixel_deviation: of the images that the weights were made for, on a scale of 0 to 1.
        shifted_pool: the stem's pooling windows start one cell later, as in fast-reid since November 2020.
        pad_to: the trunk sees each image padded to a multiple of this with the mean colour, as torchvision's
            detectors do. Any further padding changes nothing.
        remat: recompute each block's activations in the backward pass instead of storing them.
        dtype: the type of the convolutions and the maps between them. With int8, the maps are bfloat16, and so is any
            convolution that `for_inference` has not rounded.
    """

    depth: int = 50
    width: int = 64
    last_stride: int = 2
    norm: NormKind = NormKind()
    freeze_stem: bool = False
    stem_relu: bool = True
    pixel_mean: tuple[float, ...] = IMAGENET_MEAN
    pixel_deviation: tuple[float, ...] = IMAGENET_STD
    shifted_pool: bool = False
    pad_to: int = 1
    remat: bool = False
    dtype: str = "float32"

    @property
    def stride(self) -> int:
        """Pixels for each cell of the trunk's map."""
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

    @nn.nowrap
    def is_frozen(self, module: str) -> bool:
        return self.freeze_stem and module in ("conv1", "bn1")

    @nn.nowrap
    def padded(self, layout: Layout) -> Layout:
        """The layout of the images as the trunk sees them."""
        if layout.extents is None or self.pad_to == 1:
            return layout
        return dataclasses.replace(layout, extents=layout.extents + -layout.extents % self.pad_to)

    def trunk(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 [N, H, W, 3] -> [N, ceil(H / 16), ceil(W / 16), C], zero on padding."""
        x = standardise_pixels(images, self.pixel_mean, self.pixel_deviation)
        dtype = "bfloat16" if self.dtype == "int8" else self.dtype
        x, layout = layout.zero_padding(x).astype(dtype), self.padded(layout)
        if self.pad_to > 1:
            x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % self.pad_to), (0, -x.shape[2] % self.pad_to), (0, 0)))
        x = self.bn1(self.conv1(x), layout.strided(2))
        x, layout = nn.relu(x) if self.stem_relu else x, layout.strided(4)
        x = max_pool(jnp.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0))))[:, 1:, 1:] if self.shifted_pool else max_pool(x)
        x = stored(layout.zero_padding(x).astype(dtype))
        if self.freeze_stem:
            x = jax.lax.stop_gradient(x)
        return _chain([*self.layer1, *self.layer2, *self.layer3], x, layout)

    def res5(self, x: jax.Array, layout: Layout) -> jax.Array:
        """[N, H, W, C] -> [N, H / last_stride, W / last_stride, 2 C]."""
        return _chain(list(self.layer4), x, layout)

    def __call__(self, images: jax.Array, layout: Layout) -> jax.Array:
        return self.res5(self.trunk(images, layout), layout.strided(self.stride))


def _chain(blocks: list[Block], x: jax.Array, layout: Layout) -> jax.Array:
    for block in blocks:
        x, layout = block(x, layout), layout.strided(block.stride)
    return x
