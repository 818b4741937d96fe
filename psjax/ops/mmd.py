"""Squared maximum mean discrepancy with a Gaussian kernel."""

import jax
import jax.numpy as jnp

from psjax.ops.reductions import squared_distances


def mmd2(
    x: jax.Array, y: jax.Array, sigma: float = 1.0, x_mask: jax.Array | None = None, y_mask: jax.Array | None = None
) -> jax.Array:
    """The biased estimate (diagonals included) for the kernel exp(-d^2 / (2 sigma^2)).

    Args:
        x, y: [..., N, D] and [..., M, D].
        sigma: the kernel's width.
        x_mask, y_mask: [..., N] and [..., M], true for the rows that count.

    Returns:
        [...] in float32; 0 where either set is empty.
    """
    if x.ndim < 2 or y.ndim < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(f"mmd2 needs [..., N, D] and [..., M, D], got {x.shape} and {y.shape}")
    x, x_weights = _weighted(x, x_mask)
    y, y_weights = _weighted(y, y_mask)

    def kernel_mean(a: jax.Array, a_weights: jax.Array, b: jax.Array, b_weights: jax.Array) -> jax.Array:
        kernel = jnp.exp(squared_distances(a, b) / (-2 * sigma**2))
        return ((kernel * b_weights[..., None, :]).sum(-1) * a_weights).sum(-1)

    within = kernel_mean(x, x_weights, x, x_weights) + kernel_mean(y, y_weights, y, y_weights)
    discrepancy = within - 2 * kernel_mean(x, x_weights, y, y_weights)
    return jnp.where(x_weights.any(-1) & y_weights.any(-1), discrepancy, 0)


def _weighted(rows: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """The rows with masked ones zeroed, and weights that sum to 1 over the others."""
    mask = jnp.ones(rows.shape[:-1], bool) if mask is None else jnp.asarray(mask, bool)
    weights = mask / jnp.maximum(mask.sum(-1, keepdims=True), 1)
    return jnp.where(mask[..., None], rows, 0).astype(jnp.float32), weights
