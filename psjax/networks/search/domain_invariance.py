"""The modules of domain-invariant feature learning. Axes: R RoIs of h x w positions and C channels."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.layers import dense
from psjax.networks.norms import Layout, Moments, Norm, NormKind, scale_and_shift
from psjax.ops import unit_vectors


class AttentionEncoder(nn.Module):
    """An RoI's spatial mean [R, C] -> a channel mask [R, C] in (0, 1)."""

    norm: NormKind

    @nn.compact
    def __call__(self, pooled: jax.Array, layout: Layout) -> jax.Array:
        hidden = Norm(self.norm, name="bn")(dense(2 * pooled.shape[-1], "expand")(pooled), layout)
        return nn.sigmoid(dense(pooled.shape[-1], "reduce")(nn.relu(hidden)))


def roi_moments(x: jax.Array) -> Moments:
    """[R, h, w, C] -> each channel's mean and variance, in two passes: a small RoI is nearly constant."""
    x = x.astype("float32")
    mean = x.mean((1, 2), keepdims=True)
    # The variance's gradient through the mean is zero.
    return mean[:, 0, 0], jnp.square(x - jax.lax.stop_gradient(mean)).mean((1, 2))


def domain_guided_norm(
    x: jax.Array, moments: Moments, id_mask: jax.Array, domain_mask: jax.Array, epsilon: float, offset: float
) -> jax.Array:
    """Eq. 5: (X_id - mean X_dom) / (sqrt(var X_dom + epsilon) + offset).

    X_id and X_dom are x [R, h, w, C] times each mask [R, C]. With equal masks this is instance normalisation.
    `moments` are those of x over its positions.
    """
    mean, variance = moments
    deviation = _root(jnp.square(domain_mask) * variance + epsilon) + offset
    return scale_and_shift(x, id_mask / deviation, -domain_mask * mean / deviation)


def _root(variance: jax.Array) -> jax.Array:
    """The square root, with a gradient of 0 for an empty channel, as PyTorch's `std` has."""
    is_empty = variance == 0
    return jnp.where(is_empty, 0, jnp.sqrt(jnp.where(is_empty, 1, variance)))


class DomainEncoder(nn.Module):
    """The spatial mean of X_dom [R, C] -> a unit domain feature [R, features]."""

    features: int
    norm: NormKind

    @nn.compact
    def __call__(self, pooled: jax.Array, layout: Layout) -> jax.Array:
        x = pooled
        for i, factor in enumerate((1, 2, 1)):
            x = dense(factor * pooled.shape[-1], f"dense{i}", use_bias=False)(x)
            x = nn.relu(Norm(self.norm, name=f"bn{i}")(x, layout))
        return unit_vectors(dense(self.features, "output")(x))


class DomainSeparation(nn.Module):
    """RoI maps [R, h, w, C] -> their identity part, and their domain features [R, E] if there is a describer.

    Attributes:
        statistics: what the identity part is normalised by: guided (Eq. 5), instance, or none.
        epsilon: added to that variance. Networks of psjax 0.6 and earlier have one.
        deviation_offset: added to the deviation, as in the authors' code.
        least_variation: the deviation is at least this share of the mean. A tiny box at the map's edge is constant,
            and its rounding errors would otherwise be magnified without limit.
    """

    norm: NormKind
    statistics: str = "guided"
    describer: DomainEncoder | None = None
    epsilon: float = 0.0
    deviation_offset: float = 1e-12
    least_variation: float = 1e-3

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> tuple[jax.Array, jax.Array | None]:
        moments = roi_moments(x)
        id_mask = AttentionEncoder(self.norm, name="id_attention")(moments[0], layout)
        domain_mask = AttentionEncoder(self.norm, name="domain_attention")(moments[0], layout)
        if self.statistics == "none":
            x = scale_and_shift(x, id_mask, jnp.zeros_like(id_mask))
        else:
            guide = domain_mask if self.statistics == "guided" else id_mask
            variance = jnp.maximum(moments[1], jnp.square(self.least_variation * moments[0]))
            x = domain_guided_norm(x, (moments[0], variance), id_mask, guide, self.epsilon, self.deviation_offset)
        return x, None if self.describer is None else self.describer(domain_mask * moments[0], layout)
