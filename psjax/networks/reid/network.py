"""The re-identification network: ResNet, average pooling, a BN neck, and MDIF with a neck of its own."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.resnet import ResNet
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, Norm


class ReidOutputs(NamedTuple):
    pooled: jax.Array  # [N, C], for the triplet loss
    heads: tuple[jax.Array, ...]  # each [N, C], for a classifier: the neck's, then MDIF's if there is one


class ReidNetwork(nn.Module):
    """Describes uint8 crops [N, H, W, 3]."""

    backbone: ResNet
    fusion: Fusion | None = None

    @nn.nowrap
    def with_fusion(self, fusion: Fusion | None) -> "ReidNetwork":
        return self.clone(fusion=fusion)

    @nn.compact
    def __call__(self, crops: jax.Array, layout: Layout) -> ReidOutputs:
        layout, norm = layout.of_vectors(), self.backbone.norm.plain()  # crops are never padded
        pooled = self.backbone(crops, layout).astype(jnp.float32).mean((1, 2))
        heads = [Norm(norm, use_bias=False, name="neck")(pooled, layout)]
        if self.fusion is not None:
            heads.append(Norm(norm, use_bias=False, name="fused_neck")(self.fusion(pooled, layout), layout))
        return ReidOutputs(pooled, tuple(heads))
