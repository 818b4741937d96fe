"""Reductions that stay finite, with finite gradients, on empty sets and zero vectors."""

import jax
import jax.numpy as jnp


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean of `values` where `mask` is true; 0 if it is true nowhere."""
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def unit_vectors(vectors: jax.Array) -> jax.Array:
    """Scales [..., D] to length 1. A zero vector stays zero."""
    return vectors * jax.lax.rsqrt(jnp.maximum(jnp.square(vectors).sum(-1, keepdims=True), 1e-24))


def squared_distances(x: jax.Array, y: jax.Array) -> jax.Array:
    """[..., N, D], [..., M, D] -> [..., N, M], never negative."""
    products = jnp.einsum("...nd,...md->...nm", x, y, precision="highest")
    lengths = jnp.square(x).sum(-1)[..., :, None] + jnp.square(y).sum(-1)[..., None, :]
    return jnp.maximum(lengths - 2 * products, 0)
