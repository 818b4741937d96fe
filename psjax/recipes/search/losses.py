"""The first paper's losses and its rivals', on R RoIs. `person` [R] marks the set Omega_p."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from psjax.ops import masked_mean, mmd2


def fidelity_target(brisque: jax.Array, temperature: float) -> jax.Array:
    """exp(-b / tau_fid)."""
    return jnp.exp(-brisque / temperature)


def fidelity_loss(fidelity: jax.Array, target: jax.Array, person: jax.Array) -> jax.Array:
    """Eq. 1."""
    return masked_mean(jnp.square(fidelity - target), person)


def focal(entropies: jax.Array) -> jax.Array:
    """-log p -> -(1 - p)^2 log p / 4."""
    return jnp.square(jnp.expm1(-entropies)) * entropies / 4


def overlap_momentum(overlap: jax.Array) -> jax.Array:
    """OIMNet++'s LOIM: the better an RoI's IoU with its person, the less of that person's row is kept."""
    return 1 - jnp.clip(overlap, 0.7, 0.9)


def classification_loss(
    logits: jax.Array, person: jax.Array, background: jax.Array, fidelity: jax.Array, form: str = "softmax"
) -> jax.Array:
    """The fidelity-weighted detection loss, for logits [R, 2] of background and person."""
    entropies = -(jax.nn.log_sigmoid(logits) if form == "balanced_sigmoid" else jax.nn.log_softmax(logits))
    entropies = focal(entropies) if form == "focal" else entropies
    losses = jnp.where(person, stop_gradient(fidelity) * entropies[:, 1], entropies[:, 0])
    if form != "balanced_sigmoid":
        return masked_mean(losses, person | background)
    return (masked_mean(losses, person) + masked_mean(losses, background)) / 2


def confidence_loss(confidence: jax.Array, fidelity: jax.Array, person: jax.Array) -> jax.Array:
    """Eq. 2."""
    return masked_mean(jnp.square(confidence - stop_gradient(fidelity)), person)


def separation_loss(domain_features: jax.Array, embeddings: jax.Array, mask: jax.Array) -> jax.Array:
    """Eq. 6; 0 for an empty set."""
    return jnp.exp(-mmd2(domain_features, embeddings, x_mask=mask, y_mask=mask)) * mask.any()
