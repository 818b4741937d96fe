"""Signs that each part of a network is learning. They travel with a step's loss terms, and are only logged."""

from typing import Any

import jax
import jax.numpy as jnp

from psjax.networks.conversion import Variables
from psjax.networks.norms import pooled_moments
from psjax.ops import masked_mean

HEALTH = "health/"  # in the name of a value that is no part of the loss


def metrics(**values: jax.Array) -> dict[str, jax.Array]:
    return {HEALTH + name: jax.lax.stop_gradient(value) for name, value in values.items()}


def without_metrics(terms: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in terms.items() if HEALTH not in name}


def training_pass(network: Any, variables: Variables, *inputs: Any, **method: str) -> tuple[Any, Variables, Any]:
    """A network's outputs, its new statistics and agents, and its metrics.

    `gate_spread` is the deviation of RDSBN's gate between a group's samples. At 0 the norm is only DSBN.
    """
    outputs, updated = network.apply(
        variables, *inputs, **method, mutable=["batch_stats", "agent_nodes", "intermediates"]
    )
    sown = jax.tree.leaves(updated.pop("intermediates", {}))
    return outputs, updated, metrics(gate_spread=_gate_spread(sown[::2], sown[1::2])) if sown else {}


def _gate_spread(gates: list[jax.Array], valid: list[jax.Array]) -> jax.Array:
    """From each norm's gates [G, n, C] and real samples [G, n]. Norms are joined, so that devices seldom confer."""
    deviations = []
    for shape in dict.fromkeys(each.shape for each in valid):
        alike = [jnp.broadcast_arrays(g, v[..., None]) for g, v in zip(gates, valid, strict=True) if v.shape == shape]
        joined, counted = (jnp.concatenate(parts, -1).mT for parts in zip(*alike, strict=True))
        deviations.append(jnp.sqrt(pooled_moments((joined[..., None], jnp.zeros(())), counted)[1]).mean((0, 2)))
    return jnp.concatenate(deviations).mean()


def accuracy(logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """The share of the masked samples whose own logit [R, L] is above every other."""
    own = jnp.arange(logits.shape[1]) == labels[:, None]
    return masked_mean(jnp.where(own, logits, -jnp.inf).max(1) > jnp.where(own, -jnp.inf, logits).max(1), mask)


def mean_length(units: jax.Array, mask: jax.Array) -> jax.Array:
    """Of the mean of the masked unit vectors [R, E]. Near 1 they all point one way."""
    return jnp.linalg.norm(jax.vmap(masked_mean, (1, None))(units, mask))


def spread(values: jax.Array, mask: jax.Array) -> jax.Array:
    """The deviation of the masked values [R]."""
    return jnp.sqrt(masked_mean(jnp.square(values - masked_mean(values, mask)), mask))
