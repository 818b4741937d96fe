"""COAT's RoI body: attention between an RoI's cells, at several patch sizes, in place of layer 4.

Axes: R RoIs of h x w cells and C channels.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.detr import Attention
from psjax.networks.layers import TORCH_UNIFORM, Conv, dense
from psjax.networks.norms import Layout
from psjax.runtime.barrier import barrier


def exchange_tokens(x: jax.Array, valid: jax.Array, key: jax.Array) -> jax.Array:
    """Occludes each RoI of x [R, h, w, C] with one row or column of another, the same stripe for all.

    The stripe is never the last one. Nothing is taken from an RoI that is not `valid` [R].
    """
    partner_key, axis_key, place_key = jax.random.split(key, 3)
    own, partners = jnp.arange(len(x)), jax.random.permutation(partner_key, len(x))
    chosen = jax.nn.one_hot(jnp.where(valid[partners], partners, own), len(x), dtype=x.dtype)  # no scatter backwards
    direction, result = jax.random.randint(axis_key, (), 1, 3), x
    for axis in (1, 2):
        place = jax.random.randint(place_key, (), 0, max(x.shape[axis] - 1, 1))
        stripes = jnp.tensordot(chosen, jax.lax.dynamic_index_in_dim(x, place, axis), 1)
        is_stripe = jax.lax.broadcasted_iota(int, (1, *x.shape[1:3], 1), axis) == place
        result = jnp.where(is_stripe & (direction == axis), stripes, result)
    return result


class PatchBlock(nn.Module):
    """[R, h, w, C] -> the same. Each cell's patch is a token, and gives a patch back; overlaps are summed."""

    patch: int
    heads: int
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array | None, key: jax.Array | None) -> jax.Array:
        def normed(name: str, tokens: jax.Array) -> jax.Array:
            return barrier(nn.LayerNorm(self.epsilon, use_fast_variance=False, name=name)(tokens))

        (count, height, width, channels), size = x.shape, x.shape[-1] // 2
        tokens = Conv(size, self.patch, kernel_init=TORCH_UNIFORM, name="to_tokens")(x)
        tokens = tokens + self.param("bias", nn.initializers.zeros, (size,))
        if valid is not None and key is not None:
            tokens = exchange_tokens(tokens, valid, key)
        tokens = normed("norm1", tokens.reshape(count, -1, size))  # the first residual is the normalised one
        attention = Attention(math.gcd(self.heads, size), name="attention")
        tokens += attention(tokens, tokens, tokens, jnp.ones((1, height * width), bool))
        tokens += dense(size, "reduce")(nn.relu(dense(4 * size, "expand")(normed("norm2", tokens))))
        tokens = tokens.reshape(count, height, width, size).astype(x.dtype)
        # A patch has a bias for each of its cells, and fewer patches reach a cell at the border.
        biases = Conv(channels, self.patch, kernel_init=nn.initializers.zeros, name="patch_biases")
        patches = Conv(channels, self.patch, kernel_init=TORCH_UNIFORM, name="to_patches")(tokens)
        return x + patches + biases(jnp.ones((1, height, width, 1), x.dtype))


class PatchTransformer(nn.Module):
    """RoI maps [R, h, w, C] -> a shallow map [R, h, w, C] and a deep one [R, h, w, 2 C], for the heads to pool.

    Attributes:
        embeds: the stage describes people, so its shallow map is learned, and training exchanges tokens.
        patches: the patch size of each equal share of the channels.
    """

    embeds: bool
    patches: tuple[int, ...] = (1, 3)
    heads: int = 8
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> tuple[jax.Array, jax.Array]:
        def pointwise(features: int, name: str) -> Conv:
            return Conv(features, 1, kernel_init=TORCH_UNIFORM, name=name)

        channels, shallow, token_key = x.shape[-1], x, None
        if self.embeds:
            shallow = pointwise(channels, "shallow")(x)
            if layout.key is not None and layout.valid is not None:
                shallow_key, token_key = jax.random.split(layout.key)
                shallow = exchange_tokens(shallow, layout.valid, shallow_key)
        narrow = pointwise(channels // 2, "narrow")(x)
        shares = [
            PatchBlock(patch, self.heads, self.epsilon, name=f"block{i}")(share, layout.valid, token_key)
            for i, (patch, share) in enumerate(zip(self.patches, jnp.split(narrow, len(self.patches), -1), strict=True))
        ]
        return shallow, pointwise(2 * channels, "widen")(barrier(jnp.concatenate(shares, -1) + narrow))
