"""Lookup tables of unit vectors, and the queue of unlabelled people. Axes: L rows, R RoIs, D features."""

import jax
import jax.numpy as jnp

from psjax.ops import unit_vectors


def update_table(
    table: jax.Array,
    rows: jax.Array,
    features: jax.Array,
    mask: jax.Array,
    momentum: jax.Array | float,
    weights: jax.Array | float = 1.0,
) -> jax.Array:
    """Eq. 3 and 7, one RoI after another: row <- unit(momentum row + weight (1 - momentum) feature).

    Different rows advance side by side, so the loop is only as long as the commonest row's count.

    Args:
        table: [L, D].
        rows: [R], each RoI's row.
        features: [R, D].
        mask: [R], the RoIs that write.
        momentum: the old row's share, or one for each RoI, [R].
        weights: [R], the fidelity in Eq. 3.
    """
    position = jnp.arange(len(rows))
    same_row = (rows[:, None] == rows) & mask[:, None] & mask
    previous = jnp.where(jnp.tril(same_row, -1), position, -1).max(1)
    stored = table[jnp.where(mask, rows, 0)]
    keep = jnp.asarray(momentum)[..., None]
    increments = (1 - keep) * jnp.asarray(weights)[..., None] * features

    def advance(_: jax.Array, written: jax.Array) -> jax.Array:
        return unit_vectors(keep * jnp.where(previous[:, None] < 0, stored, written[previous]) + increments)

    written = jax.lax.fori_loop(0, same_row.sum(1).max(), advance, stored)
    is_last = mask & ~jnp.triu(same_row, 1).any(1)
    return _write(table, rows, written, is_last)


def enqueue(queue: jax.Array, head: jax.Array, features: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Writes the masked features [R, D] over the oldest rows of a ring [Q, D]; returns it and its next head."""
    if not len(queue):
        return queue, head
    place, total = jnp.cumsum(mask) - 1, mask.sum()
    survives = mask & (place >= total - len(queue))
    return _write(queue, (head + place) % len(queue), features, survives), (head + total) % len(queue)


def _write(table: jax.Array, rows: jax.Array, values: jax.Array, mask: jax.Array) -> jax.Array:
    nowhere = len(table) + jnp.arange(len(rows))
    return table.at[jnp.where(mask, rows, nowhere)].set(values, mode="drop", unique_indices=True)
