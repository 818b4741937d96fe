"""The one backbone: torchvision's ResNet, with its layer names, over any normalisation."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.layers import Conv
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.ops import max_pool, stored

BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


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
            y = Conv(features, size, stride, name=f"conv{number}")(y if number == 1 else nn.relu(y))
            layout = layout.strided(stride)
            y = Norm(self.first_norm if number == 1 else self.norm, name=f"bn{number}")(y, layout)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            x = Norm(self.norm, name="downsample_1")(x, layout)
        return stored(nn.relu(x + y))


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
        remat: recompute each block's activations in the backward pass instead of storing them.
        dtype: the type of the convolutions and the maps between them.
    """

    depth: int = 50
    width: int = 64
    last_stride: int = 2
    norm: NormKind = NormKind()
    freeze_stem: bool = False
    stem_relu: bool = True
    pixel_mean: tuple[float, ...] = IMAGENET_MEAN
    pixel_deviation: tuple[float, ...] = IMAGENET_STD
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

    def trunk(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 [N, H, W, 3] -> [N, ceil(H / 16), ceil(W / 16), C], zero on padding."""
        x = standardise_pixels(images, self.pixel_mean, self.pixel_deviation)
        x = self.conv1(layout.zero_padding(x).astype(self.dtype))
        x = self.bn1(x, layout.strided(2))
        layout = layout.strided(4)
        x = stored(layout.zero_padding(max_pool(nn.relu(x) if self.stem_relu else x)))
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
