"""The losses of Eq. 12 and 13 of the adaptation paper, and MMT's soft ones. Axes: N crops, L classes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from psjax.ops.reductions import squared_distances

_LABEL_SMOOTHING = 0.1
_NEVER = -1e30


def identity_loss(logits: jax.Array, labels: jax.Array, live: jax.Array) -> jax.Array:
    """Cross-entropy with label smoothing, over the classes [L] that are `live`."""
    targets = (1 - _LABEL_SMOOTHING) * jax.nn.one_hot(labels, len(live)) + _LABEL_SMOOTHING / live.sum()
    return _cross_entropy(logits, targets, live)


def soft_identity_loss(logits: jax.Array, teacher_logits: jax.Array, live: jax.Array) -> jax.Array:
    """Cross-entropy against the teacher's distribution."""
    return _cross_entropy(logits, jax.nn.softmax(jnp.where(live, jax.lax.stop_gradient(teacher_logits), _NEVER)), live)


def triplet_loss(features: jax.Array, labels: jax.Array, teacher_features: jax.Array | None = None) -> jax.Array:
    """Softplus of (hardest positive's distance - hardest negative's).

    With a teacher, the cross-entropy of that two-way choice against the teacher's, on the student's triplets.
    """
    distances, same = _distances(features), labels[:, None] == labels
    farthest_positive = jax.nn.one_hot(jnp.where(same, distances, -jnp.inf).argmax(1), len(labels))
    nearest_negative = jax.nn.one_hot(jnp.where(same, jnp.inf, distances).argmin(1), len(labels))
    gaps = (distances * (farthest_positive - nearest_negative)).sum(1)
    if teacher_features is None:
        return jax.nn.softplus(gaps).mean()
    teacher_distances = jax.lax.stop_gradient(_distances(teacher_features))
    target = jax.nn.sigmoid((teacher_distances * (farthest_positive - nearest_negative)).sum(1))
    return (jax.nn.softplus(gaps) - target * gaps).mean()


# Losses on a batch's pooled features [N, C] and labels [N], by their names in the config's `metric_losses`.
METRIC_LOSSES: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {"triplet": triplet_loss}


def metric_loss_names(config: ConfigDict) -> list[str]:
    return [name.strip() for name in config.metric_losses.split(",") if name.strip()]


def metric_losses(config: ConfigDict, features: jax.Array, labels: jax.Array) -> dict[str, jax.Array]:
    """Both stages add these to the identity loss."""
    return {name: METRIC_LOSSES[name](features, labels) for name in metric_loss_names(config)}


def _distances(features: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.maximum(squared_distances(features, features), 1e-12))


def _cross_entropy(logits: jax.Array, targets: jax.Array, live: jax.Array) -> jax.Array:
    return -jnp.where(live, targets * jax.nn.log_softmax(jnp.where(live, logits, _NEVER)), 0).sum(1).mean()
