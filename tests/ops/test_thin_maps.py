"""Depthwise convolution and the CPU's forms for thin maps, against NumPy loops and JAX's own gradients."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from psjax import ops
from psjax.ops.convolutions import depthwise
from psjax.ops.convolutions.thin_maps import thin_affine, thin_sums
from psjax.ops.convolutions.thin_pooling import thin_max_pool


def with_gradients(function, inputs, gradient):
    def run(inputs, gradient):
        result, pull_back = jax.vjp(function, *inputs)
        return result, *pull_back(gradient)

    return jax.tree.leaves(jax.jit(run)(inputs, gradient))


def depthwise_by_loop(x, kernel, gradient):
    result, of_x, of_kernel = np.zeros_like(x), np.zeros_like(x), np.zeros_like(kernel)
    height, width = x.shape[1:3]
    size = len(kernel)
    for row, column, i, j in itertools.product(range(height), range(width), range(size), range(size)):
        top, left = row + i - size // 2, column + j - size // 2
        if 0 <= top < height and 0 <= left < width:
            result[:, row, column] += x[:, top, left] * kernel[i, j, 0]
            of_x[:, top, left] += gradient[:, row, column] * kernel[i, j, 0]
            of_kernel[i, j, 0] += (gradient[:, row, column] * x[:, top, left]).sum(0)
    return result, of_x, of_kernel


@pytest.mark.parametrize(
    ("shape", "size", "dtype", "tolerance"),
    [((2, 16, 5, 3), 3, "float32", 1e-5), ((1, 3, 1, 70), 5, "float32", 1e-5), ((2, 6, 4, 3), 3, "bfloat16", 2e-2)],
)
@pytest.mark.parametrize("platform", ["cpu", "accelerator"])
def test_depthwise_convolution_and_its_gradients_match_a_loop(rng, shape, size, dtype, tolerance, platform):
    x, gradient = rng.normal(size=(2, *shape)).astype(np.float32)
    kernel = rng.normal(size=(size, size, 1, shape[-1])).astype(np.float32)
    form = ops.depthwise_conv2d if platform == "cpu" else depthwise.grouped
    actual = with_gradients(lambda x, k: form(x.astype(dtype), k.astype(dtype)).astype("f4"), (x, kernel), gradient)
    for a, b in zip(actual, depthwise_by_loop(x, kernel, gradient), strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance * np.abs(b).max())


def test_a_gpu_gets_xlas_own_depthwise_convolution_and_gradients():
    gradients = jax.jit(jax.value_and_grad(lambda x, kernel: ops.depthwise_conv2d(x, kernel).sum(), (0, 1)))
    traced = gradients.trace(jnp.ones((2, 8, 4, 16), "bfloat16"), jnp.ones((3, 3, 1, 16)))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("stablehlo.convolution") >= 3 and "stablehlo.pad" not in text


def test_the_sums_and_the_affine_map_of_a_thin_map_match_their_plain_forms(rng):
    def thin(x, a, b):
        return thin_sums(thin_affine(x, a, b))

    def plain(x, a, b):
        y = x * a[:, None, None] + b[:, None, None]
        return y.sum((1, 2)), jnp.square(y).sum((1, 2))

    x = rng.normal(size=(2, 12, 5, 3)).astype(np.float32)
    a, b, *gradients = rng.normal(size=(4, 2, 3)).astype(np.float32)
    results = (with_gradients(function, (x, a, b), tuple(gradients)) for function in (thin, plain))
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_thin_pooling_sends_each_gradient_to_one_maximum(rng):
    def plain(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    x = rng.normal(size=(2, 8, 6, 3)).astype(np.float32) - 2
    gradient = rng.normal(size=(2, 4, 3, 3)).astype(np.float32)
    results = (with_gradients(function, (x,), gradient) for function in (thin_max_pool, plain))
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)

    ties = np.rint(x)
    pooled, of_ties = with_gradients(thin_max_pool, (ties,), gradient)
    np.testing.assert_allclose(of_ties.sum((1, 2)), gradient.sum((1, 2)), atol=1e-5)
    np.testing.assert_allclose((of_ties * ties).sum((1, 2)), (gradient * pooled).sum((1, 2)), atol=1e-4)
