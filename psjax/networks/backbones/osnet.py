"""OSNet (Zhou et al., ICCV 2019), with its IBN form and its AIN form (TPAMI 2021), over any normalisation."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from input_pipeline.common.errors import InputError
from psjax.networks.backbones.dense_head import dense_head
from psjax.networks.backbones.interface import Backbone
from psjax.networks.backbones.osnet_weights import with_osnet_weights
from psjax.networks.conversion import Variables
from psjax.networks.layers import Conv, DepthwiseConv
from psjax.networks.norms import Layout, Norm, NormKind, instance_means, scale_and_shift
from psjax.ops import max_pool
from psjax.ops.convolutions import thin_pooling
from psjax.ops.convolutions.thin_maps import map_barrier
from psjax.runtime.barrier import barrier

WIDTHS = (16, 32, 48, 64)  # the stem's channels in OSNet x0.25, x0.5, x0.75 and x1.0
FEATURES = 512

_STAGE_WIDTHS = (4, 6, 8)  # as multiples of the stem's
_STREAMS = 4
_BOTTLENECK = 4
_GATE_REDUCTION = 16
# By form, where each of the six blocks has an instance norm: inside its residual, or after the sum.
_INSTANCE_NORMS = {
    "plain": ("", "", "", "", "", ""),
    "ibn": ("after", "after", "", "", "", ""),
    "ain": ("inside", "inside", "", "inside", "inside", ""),
}


class ConvNorm(nn.Module):
    features: int
    norm: NormKind
    size: int = 1
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> jax.Array:
        y = Conv(self.features, self.size, self.stride, name="conv")(x)
        return Norm(self.norm, name="bn")(y, layout.strided(self.stride))


class LiteConv(nn.Module):
    """The paper's Lite 3x3: a 1x1 convolution and a depthwise one, with a norm and ReLU."""

    norm: NormKind

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> jax.Array:
        y = DepthwiseConv(name="conv2")(Conv(x.shape[-1], 1, name="conv1")(x))
        return _activated(Norm(self.norm, name="bn")(y, layout), x.dtype)


class Gate(nn.Module):
    """The aggregation gate: a weight [..., C] for each channel of a stream, from that stream's mean [..., C]."""

    @nn.compact
    def __call__(self, means: jax.Array) -> jax.Array:
        channels = means.shape[-1]
        hidden = nn.relu(nn.Dense(channels // _GATE_REDUCTION, name="fc1")(means))
        return nn.sigmoid(nn.Dense(channels, name="fc2")(hidden))


class Block(nn.Module):
    """The omni-scale block: streams of one to four Lite 3x3 layers, each weighted by one shared gate."""

    features: int
    first_norm: NormKind
    norm: NormKind
    instance_norm: str

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> jax.Array:
        narrow = _activated(ConvNorm(self.features // _BOTTLENECK, self.first_norm, name="conv1")(x, layout), x.dtype)
        streams = []
        for stream in range(_STREAMS):
            y = narrow
            for layer in range(stream + 1):
                y = LiteConv(self.norm, name=f"stream_{stream}_{layer}")(y, layout)
            streams.append(y)
        gates = barrier(Gate(name="gate")(jnp.stack([instance_means(y, layout) for y in streams])))
        y = map_barrier(functools.reduce(jnp.add, map(_gated, streams, gates)).astype(x.dtype))

        residual_norm = _instance(self.norm) if self.instance_norm == "inside" else self.norm
        y = ConvNorm(self.features, residual_norm, name="conv3")(y, layout)
        shortcut = x
        if x.shape[-1] != self.features:
            shortcut = ConvNorm(self.features, self.norm, name="downsample")(x, layout)
        y += shortcut
        if self.instance_norm == "after":
            y = Norm(_instance(self.norm), name="IN")(y, layout)
        return _activated(y, x.dtype)


class OSNet(Backbone):
    """The trunk ends after the second stage. The head ends with OSNet's dense layer, so its map is a single cell.

    Attributes:
        width: the stem's channels, one of WIDTHS.
        form: plain, ibn or ain. The last two add instance norms, which help on cameras that were not trained on.
    """

    width: int = 64
    form: str = "plain"

    @property
    def stride(self) -> int:
        return 16

    def setup(self) -> None:
        usual_norm = self.norm.plain() if self.norm.name == "ibn" else self.norm
        self.conv1 = ConvNorm(self.width, usual_norm if self.form == "plain" else _instance(self.norm), 7, 2)
        block = nn.remat(Block) if self.remat else Block
        places = iter(_INSTANCE_NORMS[self.form])
        for number, multiple in enumerate(_STAGE_WIDTHS, 2):
            first_norm = self.norm if number < 4 else usual_norm
            blocks = [block(multiple * self.width, first_norm, usual_norm, next(places)) for _ in range(2)]
            setattr(self, f"conv{number}", blocks)
        self.pool2 = ConvNorm(_STAGE_WIDTHS[0] * self.width, usual_norm)
        self.pool3 = ConvNorm(_STAGE_WIDTHS[1] * self.width, usual_norm)
        self.conv5 = ConvNorm(_STAGE_WIDTHS[2] * self.width, usual_norm)
        self.fc_0 = nn.Dense(FEATURES)
        self.fc_1 = Norm(self.norm.plain())

    @nn.nowrap
    def check(self) -> None:
        if self.width not in WIDTHS:
            raise InputError(f"OSNet's backbone.width must be one of {WIDTHS}, for x0.25 to x1.0, not {self.width}.")
        if self.form not in _INSTANCE_NORMS:
            raise InputError(f"backbone.form must be one of {tuple(_INSTANCE_NORMS)}, not {self.form!r}.")

    @nn.nowrap
    def with_pretrained(self, variables: Variables, source: str, pixels_known: bool) -> Variables:
        return with_osnet_weights(variables, source)

    @nn.nowrap
    def is_frozen(self, module: str) -> bool:
        return self.freeze_stem and module == "conv1"

    def trunk(self, images: jax.Array, layout: Layout) -> jax.Array:
        x = self.conv1(self.standardised(images, layout), layout)
        x = thin_pooling.thin_max_pool(x) if thin_pooling.suits(x) else max_pool(x)
        layout = layout.strided(4)
        x = _activated(layout.zero_padding(x), self.map_dtype)  # the same as a ReLU before the pooling, with less work
        if self.freeze_stem:
            x = jax.lax.stop_gradient(x)
        for blocks, transition in ((self.conv2, self.pool2), (self.conv3, self.pool3)):
            for block in blocks:
                x = block(x, layout)
            x = barrier(_halved(nn.relu(transition(x, layout))).astype(x.dtype))
            layout = layout.strided(2)
        return x

    def head(self, x: jax.Array, layout: Layout) -> jax.Array:
        """[N, H, W, C] -> [N, 1, 1, FEATURES]."""
        for block in self.conv4:
            x = block(x, layout)
        return dense_head(self.fc_0, self.fc_1, nn.relu(self.conv5(x, layout)), layout)


def _instance(norm: NormKind) -> NormKind:
    return dataclasses.replace(norm.plain(), name="instance")


def _gated(x: jax.Array, gate: jax.Array) -> jax.Array:
    """[N, H, W, C] times [N, C], in float32."""
    return scale_and_shift(x.astype(jnp.float32), gate, jnp.zeros_like(gate))


def _activated(x: jax.Array, dtype: DTypeLike) -> jax.Array:
    """The ReLU of a map, kept in memory in this type."""
    return map_barrier(nn.relu(x).astype(dtype))


def _halved(x: jax.Array) -> jax.Array:
    """The mean of each 2x2 cells. An odd side gets a row or a column of zeros."""
    count, height, width, channels = x.shape
    if height % 2 or width % 2:
        x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)))
    cells = x.reshape(count, -(-height // 2), 2, -(-width // 2), 2, channels)
    columns = jnp.add(*jnp.unstack(cells, axis=2))  # not by index, whose gradient is slow
    return jnp.add(*jnp.unstack(columns, axis=3)) / 4
