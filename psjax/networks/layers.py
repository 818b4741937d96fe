"""Convolution and dense layers with the initialisation that the reference networks use."""

from typing import Any

import flax.linen as nn
import jax

from psjax.ops import conv2d, depthwise_conv2d
from psjax.ops.convolutions import int8, patches

SMALL_NORMAL = nn.initializers.normal(0.01)
TORCH_UNIFORM = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Conv(nn.Module):
    """A square convolution without bias, computed in its input's type, or in int8 if `for_inference` has rounded it."""

    features: int
    size: int
    stride: int = 1
    kernel_init: Any = nn.initializers.variance_scaling(2, "fan_out", "normal")

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.has_variable("params", "steps"):
            return int8.conv2d(x, *(self.get_variable("params", name) for name in ("kernel", "steps")), self.stride)
        kernel = self.param("kernel", self.kernel_init, (self.size, self.size, x.shape[-1], self.features))
        return conv2d(x, kernel.astype(x.dtype), self.stride)


class DepthwiseConv(nn.Module):
    """A 3x3 convolution of each channel by itself, without bias."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.he_normal(), (3, 3, 1, x.shape[-1]))
        return depthwise_conv2d(x, kernel)


def dense(features: int, name: str, use_bias: bool = True, init: Any = TORCH_UNIFORM) -> nn.Dense:
    """A float32 dense layer."""
    return nn.Dense(features, use_bias=use_bias, kernel_init=init, name=name)


class Linear(nn.Module):
    """As `nn.Dense`, but it multiplies in its kernel's type, which `for_inference` may have narrowed."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features))
        return patches.product(x.astype(kernel.dtype), kernel) + self.param(
            "bias", nn.initializers.zeros, self.features
        )
