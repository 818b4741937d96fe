"""DETR (Carion et al., arXiv 2005.12872), for inference: it has no dropout and no auxiliary outputs.

Axes: N images, L cells of the feature map, S slots, D the model's width, K classes.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from psjax.networks.backbones.resnet import ResNet
from psjax.networks.layers import Linear
from psjax.networks.norms import Layout
from psjax.runtime.barrier import barrier

_LONGEST_PERIOD = 10_000


class Slots(NamedTuple):
    """What each slot holds."""

    logits: jax.Array  # [N, S, K + 1]; the last is "no object"
    boxes: jax.Array  # [N, S, 4]: centre x, centre y, width and height, as fractions of the unpadded image


def position_code(height: int, width: int, extents: jax.Array, channels: int) -> jax.Array:
    """[N, height * width, channels]: sines and cosines of a cell's row, then of its column, within extents [N, 2]."""
    periods = _LONGEST_PERIOD ** (np.arange(channels // 4) / (channels // 4))

    def along(cells: int, extent: jax.Array) -> jax.Array:
        angles = (2 * np.pi * np.arange(1, cells + 1) / (extent[:, None] + 1e-6))[..., None] / periods
        return jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(len(extent), cells, -1)

    rows, columns = along(height, extents[:, 0])[:, :, None], along(width, extents[:, 1])[:, None]
    return jnp.concatenate(jnp.broadcast_arrays(rows, columns), -1).reshape(len(extents), -1, channels)


class Attention(nn.Module):
    """Multi-head attention of queries [N, Q, D] to keys and values [N, L, D], of which `valid` [N, L] count."""

    heads: int

    @nn.compact
    def __call__(self, queries: jax.Array, keys: jax.Array, values: jax.Array, valid: jax.Array) -> jax.Array:
        width = queries.shape[-1]

        def by_head(name: str, x: jax.Array) -> jax.Array:
            return Linear(width, name=name)(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

        scaled = by_head("q_proj", queries) * (width // self.heads) ** -0.5
        logits = scaled @ by_head("k_proj", keys).swapaxes(2, 3) + jnp.where(valid, 0, -jnp.inf)[:, None, None]
        mixed = jax.nn.softmax(logits) @ by_head("v_proj", values)
        return Linear(width, name="out_proj")(mixed.swapaxes(1, 2).reshape(queries.shape))


class Tokens(NamedTuple):
    """A sequence [N, L, D], the code that tells its members apart, and which of them are not padding, [N, L]."""

    state: jax.Array
    code: jax.Array
    valid: jax.Array


class Layer(nn.Module):
    """A layer of the encoder or, given the encoder's `memory`, of the decoder. Each norm follows its residual sum."""

    heads: int
    hidden_width: int
    epsilon: float

    @nn.compact
    def __call__(self, tokens: Tokens, memory: Tokens | None = None) -> Tokens:
        def normed(name: str, x: jax.Array) -> jax.Array:
            return barrier(nn.LayerNorm(self.epsilon, use_fast_variance=False, name=f"{name}_layer_norm")(x))

        def attend(name: str, x: jax.Array, to: Tokens) -> jax.Array:
            attention = Attention(self.heads, name=name)
            return normed(name, x + attention(x + tokens.code, to.state + to.code, to.state, to.valid))

        x = attend("self_attn", tokens.state, tokens)
        if memory is not None:
            x = attend("encoder_attn", x, memory)
        hidden = nn.relu(Linear(self.hidden_width, name="fc1")(x))
        return tokens._replace(state=normed("final", x + Linear(x.shape[-1], name="fc2")(hidden)))


class Detr(nn.Module):
    """The defaults are those of facebook/detr-resnet-50. After the backbone, only `Linear` layers are ever rounded.

    Attributes:
        width: D, a multiple of 4 and of `heads`.
        hidden_width: of the feed-forward layers.
        slots: the most objects, of all classes together, that one pass can find.
        classes: K, without "no object".
        epsilon: of the layer norms.
    """

    backbone: ResNet
    width: int = 256
    hidden_width: int = 2048
    heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    slots: int = 100
    classes: int = 91
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, images: jax.Array, sizes: jax.Array) -> Slots:
        """uint8 [N, H, W, 3], padded below and to the right of `sizes` [N, 2]. Padding changes no result."""
        memory = self._cells(images, Layout(extents=sizes))
        for number in range(self.encoder_layers):
            memory = self._layer(f"encoder_layers_{number}")(memory)
        code = self.param("query_position_embeddings", nn.initializers.normal(1), (self.slots, self.width))
        shape = (len(images), *code.shape)
        slots = Tokens(jnp.zeros(shape), code, jnp.ones(shape[:2], bool))
        for number in range(self.decoder_layers):
            slots = self._layer(f"decoder_layers_{number}")(slots, memory)
        x = nn.LayerNorm(self.epsilon, use_fast_variance=False, name="decoder_layernorm")(slots.state)
        logits = nn.Dense(self.classes + 1, name="class_labels_classifier")(x)
        for number in range(2):
            x = nn.relu(nn.Dense(self.width, name=f"bbox_predictor_layers_{number}")(x))
        return Slots(logits, nn.sigmoid(nn.Dense(4, name="bbox_predictor_layers_2")(x)))

    @nn.nowrap
    def _layer(self, name: str) -> Layer:
        return Layer(self.heads, self.hidden_width, self.epsilon, name=name)

    @nn.nowrap
    def _cells(self, images: jax.Array, layout: Layout) -> Tokens:
        features = self.backbone(images, layout).astype(jnp.float32)
        count, height, width, channels = features.shape
        layout = layout.strided(self.backbone.stride * self.backbone.last_stride)
        assert layout.extents is not None
        return Tokens(
            nn.Dense(self.width, name="input_projection")(features.reshape(count, -1, channels)),
            barrier(position_code(height, width, layout.extents, self.width)),
            layout.inside(height, width).reshape(count, -1),
        )
