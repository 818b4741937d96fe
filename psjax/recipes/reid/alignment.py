"""Two ways to align the domains' features, which Table 5 of the adaptation paper compares its own with.

The paper gives no settings for either. Each reads a student's pooled features [D, N, C], the target's first.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from psjax.recipes import health
from psjax.recipes.stage import Losses

_HIDDEN = 1024


class GradientReversal:
    """Ganin and Lempitsky (2015): a classifier learns to name each crop's domain, and the network to foil it."""

    @staticmethod
    def start(features: int, domains: int, rng: np.random.Generator) -> dict[str, Any]:
        widths = features, *[min(features, _HIDDEN)] * 2, domains
        return {
            f"dense{i}": {
                "kernel": (rng.uniform(-1, 1, (inputs, outputs)) / np.sqrt(inputs)).astype(np.float32),
                "bias": np.zeros(outputs, np.float32),
            }
            for i, (inputs, outputs) in enumerate(itertools.pairwise(widths))
        }

    @staticmethod
    def loss(params: Any, features: jax.Array, progress: jax.Array) -> tuple[jax.Array, Losses]:
        """The sum of each domain's mean cross-entropy. The reversal grows with the share of the stage that is done."""
        x, strength = features.reshape(-1, features.shape[-1]), jnp.tanh(5 * progress)  # 2 / (1 + exp(-10 t)) - 1
        x = jax.lax.stop_gradient(x) - strength * (x - jax.lax.stop_gradient(x))
        for i, (_, layer) in enumerate(sorted(params.items())):
            x = (jax.nn.relu(x) if i else x) @ layer["kernel"] + layer["bias"]
        domains = jnp.arange(len(features)).repeat(features.shape[1])
        metrics = health.metrics(domain_accuracy=health.accuracy(x, domains, jnp.ones(len(x), bool)))
        return len(features) * optax.softmax_cross_entropy_with_integer_labels(x, domains).mean(), metrics


class MomentMatching:
    """Peng et al. (2019): the distances between domains' first and second moments."""

    @staticmethod
    def start(features: int, domains: int, rng: np.random.Generator) -> dict[str, Any]:
        return {}

    @staticmethod
    def loss(params: Any, features: jax.Array, progress: jax.Array) -> tuple[jax.Array, Losses]:
        """The mean over the pairs with the target, plus that over the pairs of sources."""
        moments = jnp.stack([features.mean(1), jnp.square(features).mean(1)], 1)
        a, b = np.triu_indices(len(features), 1)
        distances = jnp.sqrt(jnp.square(moments[a] - moments[b]).sum(-1) + 1e-12).sum(-1)
        return distances[a == 0].mean() + distances[a > 0].sum() / max(int((a > 0).sum()), 1), {}


ALIGNMENTS: dict[str, Any] = {"gradient_reversal": GradientReversal, "moment_matching": MomentMatching}
