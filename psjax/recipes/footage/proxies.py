"""Learning across cameras. A proxy is one cluster as one camera has seen it.

The inter-camera loss is CAP's (Wang et al., AAAI 2021), and the online loss is O2CAP's (Wang et al., TIP 2022).

Axes: R samples, L proxies, E features.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

NO_PROXY = -1  # the cluster and the camera of a row that is a source's, or padding

_HARD_NEGATIVES = 50
_ONLINE_CAMERAS = 3
_SAMPLE_SHARE = 0.15  # in the query for the online positives, beside the sample's own proxy
_FAR = -1e4


class Proxies(NamedTuple):
    table: jax.Array  # [L, E], unit vectors
    clusters: jax.Array  # [L]
    cameras: jax.Array  # [L]


def cross_camera_losses(
    features: jax.Array, rows: jax.Array, proxies: Proxies, scale: float
) -> tuple[jax.Array, jax.Array]:
    """The inter-camera and the online loss, for unit vectors [R, E] and the proxy [R] of each."""
    table = jax.lax.stop_gradient(proxies.table)
    is_proxy = proxies.clusters != NO_PROXY
    cosines = jnp.where(is_proxy, jnp.einsum("re,le->rl", features, table, precision="highest"), _FAR)
    of_same_cluster = proxies.clusters[rows, None] == proxies.clusters

    queries = _SAMPLE_SHARE * jax.lax.stop_gradient(features) + (1 - _SAMPLE_SHARE) * table[rows]
    likeness = jnp.where(is_proxy, jnp.einsum("re,le->rl", queries, table, precision="highest"), _FAR)
    nearest = best_of_each_camera(likeness, proxies.cameras)
    return toward(scale * cosines, of_same_cluster), toward(scale * cosines, nearest)


def toward(logits: jax.Array, positives: jax.Array) -> jax.Array:
    """With P a sample's positives [R, L] and Q its hardest negatives, the mean over the samples of

    -1 / |P| * sum over p in P of log(exp(logit p) / sum over j in P and Q of exp(logit j))
    """
    negatives = jax.lax.stop_gradient(jnp.where(positives, -jnp.inf, logits))
    easiest_kept = jax.lax.top_k(negatives, min(_HARD_NEGATIVES, logits.shape[1]))[0].min(1, keepdims=True)
    totals = jax.nn.logsumexp(logits, 1, where=positives | (negatives >= easiest_kept))
    return (totals - logits.mean(1, where=positives)).mean()


def best_of_each_camera(likeness: jax.Array, cameras: jax.Array) -> jax.Array:
    """[R, L]: true for a sample's best proxy, then for its best in another camera, and so on for three cameras."""
    chosen = jnp.zeros(likeness.shape, bool)
    for _ in range(_ONLINE_CAMERAS):
        best = likeness.argmax(1)[:, None]
        chosen |= (jnp.arange(likeness.shape[1]) == best) & (likeness > _FAR)
        likeness = jnp.where(cameras == cameras[best], _FAR, likeness)
    return chosen
