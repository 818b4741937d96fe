"""Lookup tables of unit vectors, and the queue of unlabelled people. Axes: L rows, R RoIs, D features."""

import jax
import jax.numpy as jnp

from psjax.ops import unit_vectors
from psjax.ops.placement import on_whole


def update_table(
    table: jax.Array,
    rows: jax.Array,
    features: jax.Array,
    mask: jax.Array,
    momentum: jax.Array | float,
    weights: jax.Array | float = 1.0,
) -> jax.Array:
    """Eq. 3 and 7, one RoI after another: row <- unit(momentum row + weight (1 - momentum) feature).

    Args:
        table: [L, D].
        rows: [R], each RoI's row.
        features: [R, D].
        mask: [R], the RoIs that write.
        momentum: the old row's share, or one for each RoI, [R].
        weights: [R], the fidelity in Eq. 3.
    """
    keep = jnp.broadcast_to(momentum, rows.shape)[:, None]
    increments = (1 - keep) * jnp.asarray(weights)[..., None] * features
    return on_whole(_in_turn, table, jnp.where(mask, rows, len(table)), keep, increments)


def _in_turn(table: jax.Array, rows: jax.Array, keep: jax.Array, increments: jax.Array) -> jax.Array:
    """One pass over the RoIs, sorted by row. Its length is fixed, so a GPU runs it without waiting for the host."""
    order = jnp.argsort(rows, stable=True)
    rows = rows[order]
    is_first, is_last = rows != jnp.append(-1, rows[:-1]), rows != jnp.append(rows[1:], -1)

    def advance(latest: jax.Array, roi: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        starts_row, stored, share, increment = roi
        latest = unit_vectors(share * jnp.where(starts_row, stored, latest) + increment)
        return latest, latest

    rois = is_first, table.at[rows].get(mode="clip"), keep[order], increments[order]
    _, written = jax.lax.scan(advance, jnp.zeros_like(table[0]), rois)
    return _write(table, rows, written, is_last & (rows < len(table)))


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
