"""COAT's extra identity loss: a batch norm without bias and a linear classifier, which only training has."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from psjax.networks.conversion import Variables
from psjax.networks.norms import pooled_moments
from psjax.ops import masked_mean

CLASSIFIERS = "classifiers"  # their place among a learner's parameters


def with_classifiers(variables: Variables, seed: int) -> Variables:
    """The variables with a new classifier for each stage's table of identities."""
    rng, classifiers = np.random.default_rng(seed), {}
    for stage, tables in variables["lookup_tables"].items():
        identities, features = tables["identities"].shape
        kernel = rng.normal(0, 0.001, (features, identities)).astype(np.float32)
        classifiers[stage] = {"scale": np.ones(features, np.float32), "kernel": kernel}
    return variables | {"params": variables["params"] | {CLASSIFIERS: classifiers}}


def without_classifiers(variables: Variables) -> Variables:
    return variables | {"params": {name: tree for name, tree in variables["params"].items() if name != CLASSIFIERS}}


def classifier_loss(
    params: Variables, embeddings: jax.Array, rows: jax.Array, person: jax.Array, labelled: jax.Array
) -> jax.Array:
    """For embeddings [R, E] and identities [R]. Every person counts in the statistics."""
    mean, variance = pooled_moments((embeddings, jnp.zeros(())), person)
    logits = ((embeddings - mean) * jax.lax.rsqrt(variance + 1e-5) * params["scale"]) @ params["kernel"]
    return masked_mean(optax.softmax_cross_entropy(logits, jax.nn.one_hot(rows, logits.shape[1])), labelled)
