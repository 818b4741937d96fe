"""Every normalisation layer, as one module.

Each kind reduces to y = a x + b with one a and b per sample and channel, computed in float32 from per-sample
moments. Axes: N samples, C channels, G groups of samples, B branches (one per domain).
"""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from psjax.ops.convolutions.thin_maps import is_thin, thin_affine, thin_sums
from psjax.runtime.barrier import barrier

Moments = tuple[jax.Array, jax.Array]  # mean and variance
_NOT_MEASURED: Any = None, None


@struct.dataclass
class Layout:
    """What a batch holds, as the norms need to know it.

    Attributes:
        train: normalise with the batch's statistics and update the running ones.
        domains: the batch is this many equal, consecutive groups; each entry is a group's domain.
            Statistics are taken per group. A norm without branches deals the samples of several domains out
            among as many groups, so that each group mixes them.
        dealt_together: so many consecutive samples, the crops of one person, are dealt to the same group. A mixed
            group then holds as many people as a group of one domain.
        valid: [N], false for samples that are padding.
        extents: [N, 2], the height and width of each map's unpadded part.
        momentum: the batch's share in the running statistics.
        classes: [N], equal for the samples that a prototype norm averages into one.
        key: for a part that draws at random in training.
    """

    train: bool = struct.field(pytree_node=False, default=False)
    domains: tuple[int, ...] = struct.field(pytree_node=False, default=(0,))
    dealt_together: int = struct.field(pytree_node=False, default=1)
    valid: jax.Array | None = None
    extents: jax.Array | None = None
    momentum: jax.Array | float = 0.1
    classes: jax.Array | None = None
    key: jax.Array | None = None

    def strided(self, stride: int) -> "Layout":
        """The layout after a layer with this stride."""
        return self if self.extents is None else dataclasses.replace(self, extents=-(-self.extents // stride))

    def of_vectors(self, valid: jax.Array | None = None) -> "Layout":
        """The layout of samples pooled from these maps, equally many from each."""
        return dataclasses.replace(self, valid=valid, extents=None)

    def inside(self, height: int, width: int) -> jax.Array:
        """[N, H, W, 1], false on padding."""
        assert self.extents is not None
        rows, columns = jnp.arange(height) < self.extents[:, :1], jnp.arange(width) < self.extents[:, 1:]
        return (rows[:, :, None] & columns[:, None, :])[..., None]

    def zero_padding(self, x: jax.Array) -> jax.Array:
        """Makes padding look to the next convolution like the border of an unpadded map."""
        return x if self.extents is None else jnp.where(self.inside(*x.shape[1:3]), x, 0)


def instance_moments(x: jax.Array, layout: Layout) -> tuple[Moments, jax.Array]:
    """Moments [N, C] over each sample's positions, and the number of positions that count, [N]."""
    cells = math.prod(x.shape[1:-1])
    positions = jnp.full(len(x), cells) if layout.extents is None else layout.extents.prod(-1)
    sums = _position_sums(layout.zero_padding(x).astype(jnp.float32))
    mean, squares = (total / positions[:, None] for total in barrier(sums))
    variance = jnp.maximum(squares - jnp.square(mean), 0) if cells > 1 else jnp.zeros_like(mean)
    return (mean, variance), positions if layout.valid is None else positions * layout.valid


def instance_means(x: jax.Array, layout: Layout) -> jax.Array:
    """[N, ..., C] -> each sample's mean [N, C] over its positions, in float32."""
    (mean, _), _ = instance_moments(x, layout)
    return mean


def _position_sums(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """[N, ..., C] -> the sums [N, C] of x and of its square."""
    if is_thin(x):
        return thin_sums(x)
    x = x.reshape(len(x), -1, x.shape[-1])
    return x.sum(1), jnp.square(x).sum(1)


def pooled_moments(moments: Moments, counts: jax.Array) -> Moments:
    """The moments of the union of n sets: [..., n, C] with sizes [..., n] -> [..., C]."""
    weights = (counts / jnp.maximum(counts.sum(-1, keepdims=True), 1))[..., None]
    mean = (weights * moments[0]).sum(-2)
    return mean, (weights * (moments[1] + jnp.square(moments[0] - mean[..., None, :]))).sum(-2)


def prototype_moments(moments: Moments, counts: jax.Array, classes: jax.Array) -> Moments:
    """OIMNet++'s ProtoNorm: as `pooled_moments`, but about the mean of the means of the `classes` [..., n]."""
    class_sizes = ((classes[..., None] == classes[..., None, :]) * counts[..., None, :]).sum(-1)
    centre, _ = pooled_moments(moments, counts / jnp.maximum(class_sizes, 1))
    mean, variance = pooled_moments(moments, counts)
    return centre, variance + jnp.square(mean - centre)


def scale_and_shift(x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """a x + b in float32 for x [N, ..., C] and a, b [N, C], returned in x's type."""
    if is_thin(x):
        return thin_affine(x.astype(jnp.float32), a, b).astype(x.dtype)
    positions, (a, b) = tuple(range(1, x.ndim - 1)), barrier((a, b))  # else worked out again at every position
    return (x * jnp.expand_dims(a, positions) + jnp.expand_dims(b, positions)).astype(x.dtype)


def rectification(gate: jax.Array, moments: Moments, epsilon: float) -> jax.Array:
    """Eq. 5 of the adaptation paper: [N, C] from r [N, M, 2, 1], or from a per-channel r [N, 1, 2, C]."""
    r = gate.sum(1)
    return jax.nn.sigmoid(r[:, 0] * moments[0] + r[:, 1] * jnp.sqrt(moments[1] + epsilon))


@dataclasses.dataclass(frozen=True)
class NormKind:
    """Which normalisation a network uses.

    Attributes:
        name: bn; rectified (bn times a gate, Eq. 4); ibn (instance norm on half the channels);
            bin (a learned blend of batch and instance norm); sn (switchable norm); prototype (bn in which
            every class of the layout counts once towards the mean); instance (each sample by itself).
        branches: how many domains have their own parameters and statistics. With more than one, bn is DSBN
            and rectified is RDSBN.
        gate_rows: M of Eq. 5, or 0 for one r per channel.
        epsilon: added to each variance.
        gate_gain: the gate's sigmoid is multiplied by this. With 2 a new gate is 1, so it changes neither what
            a trained norm computes nor the pace at which it learns.
        gate_epsilon: added to the variance that the gate reads.
        unbiased_gate: that variance is divided by n - 1 and not by n, for a map of n positions.
    """

    name: str = "bn"
    branches: int = 1
    gate_rows: int = 4
    epsilon: float = 1e-5
    gate_gain: float = 2.0
    gate_epsilon: float = 1e-5
    unbiased_gate: bool = False

    def plain(self) -> "NormKind":
        """The kind for layers that cannot use instance statistics."""
        return NormKind("bn", self.branches, epsilon=self.epsilon)


@dataclasses.dataclass(frozen=True)
class _Groups:
    """G equal groups of N samples. The samples are dealt to the groups in turn, `run` consecutive ones at a time."""

    count: int
    samples: int
    run: int

    def members(self, values: jax.Array) -> jax.Array:
        """[N, ...] -> [G, N / G, ...]."""
        rest = values.shape[1:]
        by_turn = values.reshape(-1, self.count, self.run, *rest)
        return by_turn.swapaxes(0, 1).reshape(self.count, -1, *rest)

    def per_sample(self, values: jax.Array) -> jax.Array:
        """[G, ...] -> [N, ...]."""
        one_turn = jnp.repeat(values, self.run, axis=0)
        turns = self.samples // len(one_turn)
        return one_turn if turns == 1 else jnp.concatenate([one_turn] * turns)


class Norm(nn.Module):
    """Normalises [N, ..., C]. Parameters and `batch_stats` have a leading axis of branches."""

    kind: NormKind = NormKind()
    scale_init: Any = nn.initializers.ones
    use_bias: bool = True
    use_scale: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> jax.Array:
        shape = (self.kind.branches, x.shape[-1])
        branches = np.array(layout.domains) if self.kind.branches > 1 else np.zeros(len(layout.domains), int)

        mixes_domains = layout.train and self.kind.branches == 1 and len(set(layout.domains)) > 1
        group_size = len(x) // len(branches)
        groups = _Groups(len(branches), len(x), layout.dealt_together if mixes_domains else group_size)

        def of_branch(values: jax.Array) -> jax.Array:
            return groups.per_sample(jnp.stack([values[branch] for branch in branches]))

        reads_batch = layout.train or self.kind.name not in ("bn", "prototype")  # else moments only cost tracing time
        instance, counts = instance_moments(x, layout) if reads_batch else _NOT_MEASURED
        classes = layout.classes if self.kind.name == "prototype" else None
        members = jax.tree.map(groups.members, (instance, counts, classes))
        mean, variance = self._group_moments(shape, members, branches, layout)
        a, b = self._standardiser((groups.per_sample(mean), groups.per_sample(variance)), instance)
        if self.use_scale:
            scale = of_branch(self.param("scale", self.scale_init, shape))
            a, b = a * scale, b * scale
        if self.use_bias:
            b += of_branch(self.param("bias", nn.initializers.zeros, shape))
        if self.kind.name == "rectified":
            gate_shape = (self.kind.gate_rows, 2, 1) if self.kind.gate_rows else (1, 2, shape[1])
            gate = self.param("gate", nn.initializers.zeros, (shape[0], *gate_shape))
            gate_moments = self._gate_moments(instance, counts)
            weight = self.kind.gate_gain * rectification(of_branch(gate), gate_moments, self.kind.gate_epsilon)
            if layout.train:
                self.sow("intermediates", "gates", (groups.members(weight), groups.members(counts > 0)))
            a, b = a * weight, b * weight
        return layout.zero_padding(scale_and_shift(x, a, b))

    def _group_moments(
        self,
        shape: tuple[int, int],
        members: tuple[Moments, jax.Array, jax.Array | None],
        branches: np.ndarray,
        layout: Layout,
    ) -> Moments:
        """Moments [G, C]: the running ones or, in training, those of the groups [G, n, C], which then update them."""
        instance, counts, classes = members
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        if not layout.train:
            return running_mean.value[branches], running_variance.value[branches]
        mean, variance = (
            pooled_moments(instance, counts) if classes is None else prototype_moments(instance, counts, classes)
        )
        if not self.is_initializing():
            size = counts.sum(-1, keepdims=True)
            # [B, G, 1]. A branch with no group of two or more values keeps its statistics.
            member = (np.arange(shape[0])[:, None] == branches)[..., None] & (size > 1)
            share = layout.momentum * member / jnp.maximum(member.sum(1, keepdims=True), 1)
            unbiased = variance * size / jnp.maximum(size - 1, 1)
            for running, batch in ((running_mean, mean), (running_variance, unbiased)):
                running.value = (1 - share.sum(1)) * running.value + (share * batch).sum(1)
        return mean, variance

    def _gate_moments(self, instance: Moments, positions: jax.Array) -> Moments:
        if not self.kind.unbiased_gate:
            return instance
        mean, variance = instance
        return mean, variance * (positions / jnp.maximum(positions - 1, 1))[:, None]

    def _standardiser(self, batch: Moments, instance: Moments) -> tuple[jax.Array, jax.Array]:
        """The a and b [N, C] of the normalisation before its scale and bias."""
        channels = batch[0].shape[-1]
        if self.kind.name == "sn":
            layer = pooled_moments(jax.tree.map(lambda m: m[..., None], instance), jnp.ones(channels))
            weights = jax.nn.softmax(self.param("switch", nn.initializers.ones, (2, 3)))
            mean, variance = (w[0] * instance[i] + w[1] * layer[i] + w[2] * batch[i] for i, w in enumerate(weights))
            return self._standardise(mean, variance)
        if self.kind.name == "instance":
            return self._standardise(*instance)
        if self.kind.name == "ibn":
            batch_share = (jnp.arange(channels) >= channels // 2).astype(jnp.float32)
        elif self.kind.name == "bin":
            # Clipped to [0, 1] with a straight-through gradient, so that it can leave its start at 1.
            blend = self.param("blend", nn.initializers.ones, (channels,))
            batch_share = blend + jax.lax.stop_gradient(jnp.clip(blend, 0, 1) - blend)
        else:
            return self._standardise(*batch)
        return jax.tree.map(
            lambda of_batch, of_instance: batch_share * of_batch + (1 - batch_share) * of_instance,
            self._standardise(*batch),
            self._standardise(*instance),
        )

    def _standardise(self, mean: jax.Array, variance: jax.Array) -> tuple[jax.Array, jax.Array]:
        a = jax.lax.rsqrt(variance + self.kind.epsilon)
        return a, -mean * a
