"""What a backbone must offer. docs/code.md shows how to add one."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from input_pipeline.common.errors import InputError
from psjax.networks.conversion import Variables
from psjax.networks.norms import Layout, NormKind

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
PIXELS = {  # the mean and deviation that each set's weights expect
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
    "luperson": ((0.3525, 0.3106, 0.3140), (0.2660, 0.2522, 0.2505)),
}
RUNNING_FIELDS = ("dtype", "remat", "freeze_stem")  # of one training or one machine, so no checkpoint holds them


def standardise_pixels(
    images: jax.Array, mean: tuple[float, ...] = IMAGENET_MEAN, deviation: tuple[float, ...] = IMAGENET_STD
) -> jax.Array:
    """uint8 RGB -> float32 (pixel / 255 - mean) / deviation."""
    return (images / 255 - jnp.array(mean)) / jnp.array(deviation)


class Backbone(nn.Module, abc.ABC):
    """A convolutional network in two parts. Re-ID runs both on a crop; search runs the head on each RoI of the trunk.

    A subclass defines `stride`, `trunk` and `head`, and uses `Norm(self.norm)` for every norm. It gets each field of
    the config's `backbone` section that it has a field for. A checkpoint holds all its fields but RUNNING_FIELDS.

    Attributes:
        norm: the normalisation, which a recipe may give branches and a gate.
        pixel_mean, pixel_deviation: of the images that the weights were made for, on a scale of 0 to 1.
        freeze_stem: do not train the modules that `is_frozen` names.
        remat: if it can, recompute activations in the backward pass instead of storing them.
        dtype: the type of the convolutions and the maps between them. With int8, the maps are bfloat16, and so is any
            convolution that `for_inference` has not rounded.
        added_fields: fields that are newer than some checkpoints, with the value that keeps those as they are.
    """

    _: dataclasses.KW_ONLY
    norm: NormKind = NormKind()
    pixel_mean: tuple[float, ...] = IMAGENET_MEAN
    pixel_deviation: tuple[float, ...] = IMAGENET_STD
    freeze_stem: bool = False
    remat: bool = False
    dtype: str = "float32"

    added_fields: ClassVar[Mapping[str, Any]] = {}

    @property
    @abc.abstractmethod
    def stride(self) -> int:
        """Pixels for each cell of the trunk's map."""

    @abc.abstractmethod
    def trunk(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 [N, H, W, 3] -> [N, ceil(H / stride), ceil(W / stride), C], zero on padding."""

    @abc.abstractmethod
    def head(self, x: jax.Array, layout: Layout) -> jax.Array:
        """The trunk's maps, or RoIs of them, [N, h, w, C] -> the last maps [N, h', w', C']."""

    def __call__(self, images: jax.Array, layout: Layout) -> jax.Array:
        return self.head(self.trunk(images, layout), layout.strided(self.stride))

    @property
    def map_dtype(self) -> str:
        return "bfloat16" if self.dtype == "int8" else self.dtype

    @nn.nowrap
    def standardised(self, images: jax.Array, layout: Layout) -> jax.Array:
        """uint8 images -> the first layer's input, zero on padding."""
        pixels = standardise_pixels(images, self.pixel_mean, self.pixel_deviation)
        return layout.zero_padding(pixels).astype(self.map_dtype)

    @nn.nowrap
    def check(self) -> None:
        """Raises InputError for a field's value that it cannot work with."""

    @nn.nowrap
    def with_pretrained(self, variables: Variables, source: str, pixels_known: bool) -> Variables:
        """A network's variables, with the weights that `backbone.weights` names in its module `backbone`.

        Args:
            pixels_known: whether the user has said what images the weights were made for.
        """
        raise InputError(f'{type(self).__name__} has no pretrained weights. Add --config.backbone.weights="".')

    @nn.nowrap
    def is_frozen(self, module: str) -> bool:
        """Whether a submodule gets no gradient, and so must get no weight decay."""
        return False

    @nn.nowrap
    def padded(self, layout: Layout) -> Layout:
        """The layout of the images as the trunk sees them."""
        return layout

    @classmethod
    def field_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.name not in ("parent", "name")]
