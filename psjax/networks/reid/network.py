"""The re-identification network: a backbone, average pooling, a BN neck, and MDIF with a neck of its own."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.interface import Backbone
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, Norm
from psjax.networks.reid.colour import ColourHistograms


class ReidOutputs(NamedTuple):
    pooled: jax.Array  # [N, C], for the triplet loss
    heads: tuple[jax.Array, ...]  # each [N, C], for a classifier: the neck's, then MDIF's if there is one
    colour: jax.Array | None


class ReidNetwork(nn.Module):
    """Describes uint8 crops [N, H, W, 3].

    Attributes:
        layer4: false stops at the trunk, whose ImageNet features know more of clothes and less of object classes.
        stripes: the map is averaged over this many horizontal stripes, which must divide its height.
        colour: a part of the embedding that is not learned.
    """

    backbone: Backbone
    fusion: Fusion | None = None
    layer4: bool = True
    stripes: int = 1
    colour: ColourHistograms | None = None

    suits_cpu_bfloat16: ClassVar[bool] = True  # for training

    @nn.nowrap
    def with_fusion(self, fusion: Fusion | None) -> "ReidNetwork":
        return self.clone(fusion=fusion)

    @nn.compact
    def __call__(self, crops: jax.Array, layout: Layout) -> ReidOutputs:
        layout = layout.of_vectors()  # crops are never padded
        norm = self.backbone.norm.plain()
        features = (self.backbone if self.layer4 else self.backbone.trunk)(crops, layout).astype(jnp.float32)
        pooled = features.reshape(len(crops), self.stripes, -1, features.shape[-1]).mean(2).reshape(len(crops), -1)
        heads = [Norm(norm, use_bias=False, name="neck")(pooled, layout)]
        if self.fusion is not None:
            heads.append(Norm(norm, use_bias=False, name="fused_neck")(self.fusion(pooled, layout), layout))
        return ReidOutputs(pooled, tuple(heads), None if self.colour is None else self.colour(crops, layout))
