"""Heads on the pooled vectors of R RoIs."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.conversion import SCORE_TABLES
from psjax.networks.layers import SMALL_NORMAL, dense
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.ops import unit_vectors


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


class StandardisedProjection(nn.Module):
    """OIMNet++'s: maps the last input [R, C] to [R, features], with no bias and no scale."""

    features: int
    norm: NormKind

    @nn.compact
    def __call__(self, inputs: list[jax.Array], layout: Layout) -> jax.Array:
        x = dense(self.features, "dense", use_bias=False, init=SMALL_NORMAL)(inputs[-1])
        return Norm(self.norm, use_bias=False, use_scale=False, name="bn")(x, layout)


class LinearRegressor(nn.Module):
    """Faster R-CNN's: box offsets [R, 4] from the last input."""

    @nn.compact
    def __call__(self, inputs: list[jax.Array], layout: Layout) -> jax.Array:
        return dense(4, "dense", init=SMALL_NORMAL)(inputs[-1])


class LinearConfidence(nn.Module):
    """Faster R-CNN's: background and person logits [R, 2] from the last pooled vector."""

    @nn.compact
    def __call__(self, pooled: list[jax.Array], embedding: jax.Array | None, layout: Layout) -> jax.Array:
        return dense(2, "dense", init=SMALL_NORMAL)(pooled[-1])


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


class TableConfidence(nn.Module):
    """HOIM's: logits [R, 2] that share one softmax over the rows of two tables between background and people."""

    scale: float

    @nn.compact
    def __call__(self, pooled: list[jax.Array], embedding: jax.Array, layout: Layout) -> jax.Array:
        def mass(name: str) -> jax.Array:
            table = self.variable(SCORE_TABLES, name, jnp.zeros, (1, embedding.shape[-1])).value
            cosines = jnp.einsum("re,le->rl", unit_vectors(embedding), table, precision="highest")
            return jax.nn.logsumexp(self.scale * cosines, -1)

        return jnp.stack([mass("background"), mass("people")], -1)


class FidelityEstimator(nn.Module):
    """[R, C] -> the fidelity eta [R], in (0, 2)."""

    norm: NormKind

    @nn.compact
    def __call__(self, pooled: jax.Array, layout: Layout) -> jax.Array:
        widths = [max(pooled.shape[-1] // divisor, 1) for divisor in (2, 4, 8, 16)]
        x = pooled
        for i in range(3):
            x = nn.relu(Norm(self.norm, name=f"bn{i}")(dense(widths[i], f"dense{i}")(x), layout))
        return jnp.tanh(dense(1, "output")(dense(widths[3], "dense3")(x)))[:, 0] + 1
