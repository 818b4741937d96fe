"""Random subsets of a static-size set."""

import jax
import jax.numpy as jnp


def highest(priority: jax.Array, eligible: jax.Array, count: jax.Array | int, limit: int) -> jax.Array:
    """A mask [N] of the `count` <= `limit` eligible entries with the highest `priority` (>= 0), or all of them."""
    priority = jnp.where(eligible, priority, -1)
    values, indices = jax.lax.top_k(priority, min(limit, len(priority)))
    last = jnp.clip(count, 1, len(values)) - 1
    tied = (priority == values[last]) & (jnp.arange(len(priority)) <= indices[last])
    return eligible & (count > 0) & ((priority > values[last]) | tied)


def balanced_sample(
    priority: jax.Array, positive: jax.Array, negative: jax.Array, total: int, max_positives: int
) -> tuple[jax.Array, jax.Array]:
    """Masks [N] of at most `max_positives` positives, and of the negatives that fill up to `total`."""
    positive = highest(priority, positive, max_positives, max_positives)
    return positive, highest(priority, negative, total - positive.sum(), total)
