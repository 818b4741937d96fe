import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from psjax import ops
from psjax.ops import boxes as box_ops
from psjax.ops import suppression
from psjax.ops.sampling import balanced_sample
from tests.support.helpers import loop_iou, random_boxes


def loop_roi_weights(size, box, bins, scale, samples, aligned):
    """[h, w, H, W]: what each bin takes from each cell, one bilinear sample at a time."""
    x1, y1, x2, y2 = np.float64(box) * scale - 0.5 * aligned
    height, width = (y2 - y1, x2 - x1) if aligned else (max(y2 - y1, 1), max(x2 - x1, 1))
    weights = np.zeros((*bins, *size))
    for i, j, a, b in itertools.product(*map(range, (*bins, samples, samples))):
        y, x = (y1 + (i + (a + 0.5) / samples) * height / bins[0], x1 + (j + (b + 0.5) / samples) * width / bins[1])
        if -1 <= y <= size[0] and -1 <= x <= size[1]:
            y, x = np.clip(y, 0, size[0] - 1), np.clip(x, 0, size[1] - 1)
            weights[i, j] += np.outer(
                *(np.maximum(1 - abs(np.arange(n) - p), 0) for n, p in zip(size, (y, x), strict=True))
            )
    return weights / samples**2


@pytest.mark.parametrize(("samples", "aligned"), [(2, False), (1, True), (3, False)])
def test_roi_align_and_its_gradient_match_a_loop(rng, samples, aligned):
    features = rng.normal(size=(9, 13, 3)).astype(np.float32)
    boxes = np.vstack([random_boxes(rng, 8, 50, (1, 40)) - 9, [[5, 5, 5, 5], [900, 900, 950, 950]]], dtype=np.float32)
    weights = np.stack([loop_roi_weights((9, 13), box, (4, 2), 0.25, samples, aligned) for box in boxes])
    pooled, pull_back = jax.vjp(lambda f: ops.roi_align(f, boxes, (4, 2), 0.25, samples, aligned), features)
    np.testing.assert_allclose(pooled, np.einsum("rhwHW,HWc->rhwc", weights, features), atol=1e-5)
    gradient = rng.normal(size=pooled.shape).astype(np.float32)
    np.testing.assert_allclose(pull_back(gradient)[0], np.einsum("rhwHW,rhwc->HWc", weights, gradient), atol=1e-5)


def test_roi_align_has_no_scatter_and_takes_no_boxes():
    gradient = jax.grad(lambda f, boxes: ops.roi_align(f, boxes, 2, 1.0).sum())
    assert "scatter" not in jax.jit(gradient).lower(np.ones((5, 5, 2)), np.ones((3, 4))).as_text()
    assert ops.roi_align(np.ones((5, 5, 2)), np.ones((0, 4)), 2, 1.0).shape == (0, 2, 2, 2)


def loop_nms(boxes, scores, threshold):
    kept = []
    for i in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        if scores[i] > -np.inf and all(loop_iou(boxes[i], boxes[k]) <= threshold for k in kept):
            kept.append(i)
    return kept


@functools.partial(jax.jit, static_argnums=3)
def accelerators_nms(boxes, scores, threshold, limit):
    return suppression._by_tiles(boxes, scores, threshold, limit, *suppression._ON_ACCELERATOR)


@pytest.mark.parametrize("threshold", [0.3, 0.4, 0.5, 0.6, 0.7])
@pytest.mark.parametrize(("nms", "limit"), [(ops.nms, 20), (ops.nms, 700), (accelerators_nms, 700)])
def test_nms_is_greedy_nms(rng, threshold, nms, limit):
    boxes, scores = (random_boxes(rng, 600, 60, (20, 50)), rng.random(600).round(2).astype(np.float32))  # with ties
    scores[::7] = -np.inf
    indices, valid = map(np.asarray, nms(boxes, scores, threshold, limit))
    assert indices[valid].tolist() == loop_nms(boxes.tolist(), scores, threshold)[:limit]


@pytest.mark.parametrize("nms", [ops.nms, accelerators_nms])
def test_nms_follows_a_long_chain_and_takes_nothing(nms):
    boxes = np.arange(300)[:, None] * [3.0, 0, 3, 0] + [0, 0, 10, 10]  # each suppresses only the next
    indices, valid = map(np.asarray, nms(boxes, -np.arange(300.0), 0.5, 300))
    assert indices[valid].tolist() == list(range(0, 300, 2))
    assert not nms(np.zeros((0, 4)), np.zeros(0), 0.5, 3)[1].any()


def loop_mmd2(x, y, sigma):
    def mean_kernel(a, b):
        return np.mean([math.exp(-np.sum((p - q) ** 2) / (2 * sigma**2)) for p in a for q in b])

    return mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)


def test_mmd_is_batched_and_masked(rng):
    x, y = rng.normal(size=(3, 6, 4)), rng.normal(size=(3, 5, 4))
    x_mask, y_mask = np.arange(6) < np.array([[6], [2], [0]]), np.arange(5) < np.array([[5], [3], [4]])
    x[~x_mask] = np.nan
    expected = [loop_mmd2(x[i, x_mask[i]], y[i, y_mask[i]], 1.5) for i in range(2)]
    np.testing.assert_allclose(ops.mmd2(x, y, 1.5, x_mask, y_mask), [*expected, 0], atol=1e-6)
    assert np.isfinite(jax.grad(lambda x: ops.mmd2(x, y, 1.5, x_mask, y_mask).sum())(x)).all()


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((2, 7, 6, 5), 3, 1),
        ((2, 7, 6, 5), 3, 2),
        ((2, 7, 6, 5), 1, 2),
        ((3, 4, 2, 5), 3, 1),  # narrower than the kernel
        ((1, 11, 9, 3), 7, 2),
        ((4, 19, 18, 256), 3, 1),  # Winograd
        ((6, 31, 30, 64), 3, 1),  # the same, two maps at a time
        ((2, 2, 1, 5), 7, 2),  # most of the kernel lies outside
        ((1, 5, 6, 128), 3, 1),  # too few tiles for that
        ((2, 7, 6, 5), 1, 1),
        ((2, 9, 32, 3), 7, 2),  # a thin stem
        ((2, 32, 16, 5), 1, 1),  # the kernel's gradient in two parts
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-5), ("bfloat16", 1e-2)])
def test_convolution_and_its_gradients_match_xla(rng, shape, size, stride, dtype, tolerance):
    x = rng.normal(size=shape).astype(np.float32)
    kernel = rng.normal(0, 1 / size / shape[3] ** 0.5, (size, size, shape[3], shape[3] - 1)).astype(np.float32)

    def native(x, kernel):
        padding, axes = [(size // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=axes)

    actual, actual_back = jax.vjp(
        lambda x, k: ops.conv2d(x.astype(dtype), k.astype(dtype), stride).astype("float32"),
        jnp.array(x),
        jnp.array(kernel),
    )
    expected, expected_back = jax.vjp(native, x, kernel)
    gradient = rng.normal(size=expected.shape).astype(np.float32)
    for a, b in zip((actual, *actual_back(gradient)), (expected, *expected_back(gradient)), strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance * np.abs(b).max())


def test_global_max_pooling_sends_its_gradient_to_one_maximum(rng):
    x = rng.integers(5, size=(2, 7, 3, 4)).astype(np.float32)  # with ties
    pooled, pull_back = jax.vjp(ops.global_max_pool, x)
    (gradient,) = pull_back(np.ones((2, 4), np.float32))
    np.testing.assert_array_equal(pooled, x.max((1, 2)))
    np.testing.assert_array_equal((gradient * x).sum((1, 2)), pooled)
    assert np.count_nonzero(gradient) == 8


def test_anchors_worked_by_hand():
    anchors = box_ops.anchors(2, 3, 16, sizes=(32, 64), ratios=(0.5, 2))
    at_origin = [[-23, -11, 23, 11], [-45, -23, 45, 23], [-11, -23, 11, 23], [-23, -45, 23, 45]]
    np.testing.assert_array_equal(anchors[0, 0], at_origin)
    np.testing.assert_array_equal(anchors[1, 2], np.add(at_origin, [32, 16, 32, 16]))


def test_box_coding_worked_by_hand():
    reference, box = np.array([0.0, 0, 10, 20]), np.array([5.0, 0, 25, 10])
    expected = [10 * 1.0, 10 * -0.25, 5 * math.log(2), 5 * math.log(0.5)]
    np.testing.assert_allclose(box_ops.encode(box, reference, (10, 10, 5, 5)), expected, rtol=1e-6)
    huge = box_ops.decode(np.array([0, 0, 99.0, 99]), reference)
    np.testing.assert_allclose(box_ops.sides(huge), [625, 1250], rtol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_box_properties(seed):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 12), random_boxes(rng, 12)
    overlaps = box_ops.pairwise_iou(a, b)
    np.testing.assert_allclose(overlaps, [[loop_iou(p, q) for q in b] for p in a], atol=1e-6)
    np.testing.assert_allclose(overlaps, box_ops.pairwise_iou(3 * b + 7, 3 * a + 7).T, atol=1e-5)
    np.testing.assert_allclose(box_ops.decode(box_ops.encode(a, b, (10, 10, 5, 5)), b, (10, 10, 5, 5)), a, atol=1e-3)
    np.testing.assert_array_equal(box_ops.clip(a - 20, jnp.array([60, 80])), np.clip(a - 20, 0, [80, 60, 80, 60]))
    assert not box_ops.pairwise_iou(np.zeros((1, 4)), np.zeros((1, 4))).any()


@pytest.mark.parametrize(
    ("positives", "negatives", "expected"), [(30, 70, (4, 6)), (2, 70, (2, 8)), (9, 1, (4, 1)), (0, 0, (0, 0))]
)
def test_negatives_fill_what_positives_leave(rng, positives, negatives, expected):
    place = np.arange(100)
    positive, negative = place < positives, place >= 100 - negatives
    chosen = balanced_sample(rng.random(100).round(1), positive, negative, 10, 4)  # with ties
    assert tuple(int(mask.sum()) for mask in chosen) == expected
    assert not (chosen[0] & ~positive).any() and not (chosen[1] & ~negative).any()
