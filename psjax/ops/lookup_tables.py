"""Lookup tables of unit vectors, and the queue of unlabelled people. Axes: L rows, R RoIs, D features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from psjax.ops import unit_vectors
from psjax.runtime.placement import on_whole

_TOLERANCE = 1e-6  # a few rounding errors of float32
_NO_LENGTH = 1e-12


class _Pass(NamedTuple):
    vectors: jax.Array  # v
    inverses: jax.Array  # 1 / n
    passes: jax.Array
    settled: jax.Array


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
    keep = jnp.broadcast_to(momentum, rows.shape)
    increments = (1 - keep)[:, None] * jnp.asarray(weights)[..., None] * features
    increments = jnp.where(mask[:, None], increments, 0)
    return on_whole(_in_turn, table, jnp.where(mask, rows, len(table)), keep, increments)


def _in_turn(table: jax.Array, rows: jax.Array, keep: jax.Array, increments: jax.Array) -> jax.Array:
    """Sorts the RoIs by row, and writes what each row is after its last RoI."""
    order = jnp.argsort(rows, stable=True)
    rows, keep, increments = rows[order], keep[order], increments[order]
    is_first = rows != jnp.append(-1, rows[:-1])
    is_last = rows != jnp.append(rows[1:], -1)
    # A row's first RoI takes the stored row into its increment, and keeps nothing of the RoI before it.
    stored = table.at[rows].get(mode="fill", fill_value=0)
    increments += jnp.where(is_first[:, None], keep[:, None] * stored, 0)
    written, _ = running_rows(rows, jnp.where(is_first, 0, keep), increments)
    return _write(table, rows, written, is_last & (rows < len(table)))


def running_rows(rows: jax.Array, keep: jax.Array, increments: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Solves v[k] = (keep[k] v[k - 1] + increments[k]) / n[k], where n[k] is the length that makes v[k] a unit vector.

    A loop over the RoIs would launch several GPU kernels for each. But given every n, the rule is linear:

        v[k] = sum over j <= k of increments[j] / n[j] * product over j < i <= k of keep[i] / n[i]

    So each pass computes all v from all n, and then all n from all v. After p passes the first p RoIs of every row are
    exact, so R passes always suffice. In practice a few do.

    Args:
        rows: [R], sorted.
        keep: [R], 0 for a row's first RoI.
        increments: [R, D].

    Returns:
        v [R, D], and the number of passes.
    """
    k, j = jnp.indices((len(rows), len(rows)))
    counts = (rows[:, None] == rows) & (j <= k)

    def inverse_lengths(vectors: jax.Array) -> jax.Array:
        lengths = jnp.linalg.norm(keep[:, None] * jnp.roll(vectors, 1, axis=0) + increments, axis=1)
        return jnp.where(lengths > _NO_LENGTH, 1 / lengths, 0)

    def one_pass(state: _Pass) -> _Pass:
        decay = jnp.cumprod(jnp.where(j < k, (keep * state.inverses)[:, None], 1), axis=0)
        weights = jnp.where(counts, decay * state.inverses, 0)
        vectors = unit_vectors(jnp.matmul(weights, increments, precision="highest"))
        vectors = jnp.where(jnp.isfinite(vectors), vectors, 0)  # an early guess may overflow
        inverses = inverse_lengths(vectors)
        settled = jnp.allclose(inverses, state.inverses, rtol=_TOLERANCE, atol=0)
        return _Pass(vectors, inverses, state.passes + 1, settled)

    guess = unit_vectors(increments)
    start = _Pass(guess, inverse_lengths(guess), jnp.int32(0), jnp.bool_(False))
    end = jax.lax.while_loop(lambda state: ~state.settled & (state.passes < len(rows)), one_pass, start)
    return end.vectors, end.passes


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
