"""Heads on the pooled vectors of R RoIs."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.layers import SMALL_NORMAL, dense
from psjax.networks.norms import Layout, Norm, NormKind


class Projection(nn.Module):
    """Maps each input [R, C] to an equal share of `features` by a dense layer and a norm: [R, features]."""

    features: int
    norm: NormKind
    small_scales: bool  # start the norms' scales near 0, not at 1

    @nn.compact
    def __call__(self, inputs: list[jax.Array], layout: Layout) -> jax.Array:
        parts, scale_init = [], SMALL_NORMAL if self.small_scales else nn.initializers.ones
        for i, x in enumerate(inputs):
            x = dense(self.features // len(inputs), f"dense{i}", init=SMALL_NORMAL)(x)
            parts.append(Norm(self.norm, scale_init=scale_init, name=f"bn{i}")(x, layout))
        return jnp.concatenate(parts, -1)


class BranchConfidence(nn.Module):
    """Background and person logits [R, 2] from a projection of their own."""

    features: int
    norm: NormKind
    small_scales: bool

    @nn.compact
    def __call__(self, pooled: list[jax.Array], embedding: jax.Array | None, layout: Layout) -> jax.Array:
        projected = Projection(self.features, self.norm, self.small_scales, name="projection")(pooled, layout)
        return dense(2, "logits", use_bias=False, init=SMALL_NORMAL)(projected)


class NormAwareConfidence(nn.Module):
    """NAE's confidence, the sigmoid of the embedding's standardised length, as logits [R, 2]."""

    norm: NormKind

    @nn.compact
    def __call__(self, pooled: list[jax.Array], embedding: jax.Array, layout: Layout) -> jax.Array:
        length = jnp.sqrt(jnp.maximum(jnp.square(embedding).sum(-1, keepdims=True), 1e-24))
        return Norm(self.norm, name="bn")(length, layout) * jnp.array([-0.5, 0.5])


class FidelityEstimator(nn.Module):
    """[R, C] -> the fidelity eta [R], in (0, 2)."""

    norm: NormKind

    @nn.compact
    def __call__(self, pooled: jax.Array, layout: Layout) -> jax.Array:
        x, channels = pooled, pooled.shape[-1]
        for i in range(3):
            x = nn.relu(Norm(self.norm, name=f"bn{i}")(dense(channels >> i + 1, f"dense{i}")(x), layout))
        return jnp.tanh(dense(1, "output")(dense(channels // 16, "dense3")(x)))[:, 0] + 1
