"""The end of torchreid's networks: a map's mean, a dense layer, a norm and a ReLU."""

import flax.linen as nn
import jax

from psjax.networks.norms import Layout, Norm, instance_means


def dense_head(dense: nn.Dense, norm: Norm, x: jax.Array, layout: Layout) -> jax.Array:
    """[N, H, W, C] -> a map of one cell, [N, 1, 1, F]."""
    features = norm(dense(instance_means(x, layout)), layout.of_vectors(layout.valid))
    return nn.relu(features)[:, None, None]
