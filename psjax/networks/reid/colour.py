"""Clothing colour, as histograms of horizontal stripes. It has statistics but no weights.

Colour tells people apart within a camera, and tells cameras apart if their light differs. So a share of each crop's
own mean colour is taken off its pixels first.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from psjax.networks.backbones.interface import standardise_pixels
from psjax.networks.norms import Layout, Norm, NormKind

OWN_SHARE = 0.5  # for new models; stored ones keep theirs

_COLUMNS = 16  # pixels that are sampled across a crop


class ColourHistograms(nn.Module):
    """uint8 crops [N, H, W, 3] -> [N, stripes * bins ** 3], over brightness, red-green and yellow-blue.

    Attributes:
        weight: the length of this part of an embedding, beside 1 for the learned part.
        own_share: of a crop's mean colour, that is put down to the light.
        chroma: in deviations of the pixels, the colour difference that counts as strong.
        spread: of the Gaussian that favours a crop's middle columns, as a share of its width.
    """

    norm: NormKind
    weight: float = 1.0
    stripes: int = 6
    bins: int = 5
    chroma: float = 0.4
    spread: float = 0.2
    own_share: float = 0.0

    @property
    def features(self) -> int:
        return self.stripes * self.bins**3

    @nn.compact
    def __call__(self, crops: jax.Array, layout: Layout) -> jax.Array:
        rows = 6 * self.stripes
        pixels = jax.image.resize(standardise_pixels(crops), (len(crops), rows, _COLUMNS, 3), "nearest")
        pixels = Norm(self.norm, use_scale=False, use_bias=False, name="light")(pixels, layout)
        if self.own_share:
            pixels -= self.own_share * pixels.mean((1, 2), keepdims=True)
        red, green, blue = jnp.moveaxis(pixels.reshape(len(crops), self.stripes, -1, 3), -1, 0)
        axes = (red + green + blue) / 4, (red - green) / self.chroma, ((red + green) / 2 - blue) / self.chroma
        light, first, second = (self._shares(jnp.tanh(axis)) for axis in axes)
        middle = jnp.exp(-0.5 * (jnp.linspace(-0.5, 0.5, _COLUMNS) / self.spread) ** 2)
        light *= jnp.tile(middle / (6 * middle.sum()), 6)[:, None]
        counts = jnp.einsum("nspa,nspb,nspc->nsabc", light, first, second).reshape(len(crops), -1)
        # With so large an epsilon the norm only centres: dividing by a rare bin's deviation would raise noise.
        centring = dataclasses.replace(self.norm, epsilon=1.0)
        return Norm(centring, use_scale=False, use_bias=False, name="mean")(jnp.sqrt(counts), layout)

    def _shares(self, values: jax.Array) -> jax.Array:
        """Values [...] in (-1, 1), each shared between its two nearest bins: [..., bins]."""
        return nn.relu(1 - jnp.abs((values[..., None] + 1) * (self.bins - 1) / 2 - jnp.arange(self.bins)))
