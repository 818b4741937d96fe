"""HOIM's losses and queues. Its confidence is the share of a softmax that falls on people, not on backgrounds.

Axes: R RoIs, Q queue slots, E features.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from psjax.networks.conversion import SCORE_TABLES, Variables
from psjax.recipes.search.losses import focal

_DECAY = 0.99  # of every slot's importance, in a step


def with_queues(tables: Variables, size: int) -> Variables:
    """An identity loss's empty tables with a queue of backgrounds. Slots have an importance in place of an age.

    Backgrounds get no more rows than people have: with few identities, their number alone would win the softmax.
    """
    size = min(size, sum(len(tables[name]) for name in ("identities", "queue") if name in tables))
    tables = tables | {"background": np.zeros((size, tables["identities"].shape[1]), np.float32)}
    queues = (name for name in ("queue", "background") if name in tables)
    tables |= {f"{name}_importance": np.zeros(len(tables[name]), np.float32) for name in queues}
    return {name: table for name, table in tables.items() if name != "queue_head"}


def identity_shaping(confidence: jax.Array, labelled: jax.Array, person: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """Cross-entropies [R] -> losses: focal, times the confidence squared, with unlabelled people counted as zeros."""
    weights = jnp.square(jax.lax.stop_gradient(confidence)) * labelled.sum() / jnp.maximum(person.sum(), 1)
    return lambda entropies: weights * focal(entropies)


def updated_queues(tables: Variables, features: jax.Array, unlabelled: jax.Array, background: jax.Array) -> Variables:
    """A feature [R, E] is important if it resembles the tables that it must be told from more than its own queue."""
    features = jax.lax.stop_gradient(features)
    best: dict[str, jax.Array] = {
        name: jnp.einsum("re,qe->rq", features, tables[name], precision="highest").max(1)
        for name in ("identities", "queue", "background")
        if name in tables
    }
    to_people = jnp.maximum(best["identities"], best.get("queue", -1))
    new: Variables = {}
    for name, rival, mask in (("queue", best["identities"], unlabelled), ("background", to_people, background)):
        if name in tables:
            importance = jnp.where(mask, rival / (best[name] + 1e-12), -jnp.inf)
            # Replacing the least important slot, one RoI after another, leaves the most important of them all.
            kept, rows = jax.lax.top_k(jnp.concatenate([importance, tables[f"{name}_importance"]]), len(tables[name]))
            new |= {name: jnp.concatenate([features, tables[name]])[rows], f"{name}_importance": _DECAY * kept}
    return new


def scoring_by_own_tables(variables: Variables) -> Variables:
    """The variables with each HOIM stage's lookup tables as those that its confidence reads."""
    stages = {
        stage: {
            "confidence": {
                "people": jnp.concatenate([tables[name] for name in ("identities", "queue") if name in tables]),
                "background": tables["background"],
            }
        }
        for stage, tables in variables["lookup_tables"].items()
        if "background" in tables
    }
    return variables | {SCORE_TABLES: stages} if stages else variables
