"""Against torchvision's stored answers. The other files hold the same things against loops."""

import jax
import numpy as np
import pytest

from psjax import ops
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.backbones.resnet_weights import with_backbone_weights
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import boxes as box_ops
from tests.support.answers import questions
from tests.support.helpers import random_variables_of

ANSWERS = questions.read("torchvision")


@pytest.mark.parametrize(("depth", "train"), questions.RESNETS)
def test_resnet(depth, train):
    network, images = ReidNetwork(ResNet(depth)), questions.resnet_images()
    weights, expected = questions.seeded_weights(ANSWERS[f"resnet{depth}_shapes"]), ANSWERS[f"resnet{depth}_pooled"]
    variables = with_backbone_weights(random_variables_of(network, images, Layout()), weights)
    outputs, updated = jax.jit(lambda v: network.apply(v, images, Layout(train), mutable="batch_stats"))(variables)
    np.testing.assert_allclose(outputs.pooled, expected, atol=1e-4 * expected.max())
    statistics = updated["batch_stats"]["backbone"]["layer4_1"]["bn2"]
    np.testing.assert_allclose(statistics["var"][0], ANSWERS[f"resnet{depth}_variance"], rtol=1e-4)


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(aligned):
    features, boxes = questions.features_and_rois()
    pooled, pull_back = jax.vjp(lambda f: ops.roi_align(f, boxes, (24, 8), 1 / 16, 2, aligned), features)
    np.testing.assert_allclose(pooled, ANSWERS[f"roi_align_{aligned}"], atol=5e-5)
    np.testing.assert_allclose(pull_back(pooled)[0], ANSWERS[f"roi_align_{aligned}_gradient"], atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("threshold", questions.NMS_THRESHOLDS)
def test_nms(threshold):
    indices, valid = map(np.asarray, ops.nms(*questions.scored_boxes(), threshold, 3000))
    assert indices[valid].tolist() == ANSWERS[f"nms_{threshold}"].tolist()


def test_anchors_and_box_coding():
    anchors = box_ops.anchors(3, 5, 16, questions.ANCHOR_SIZES, questions.ANCHOR_RATIOS)
    np.testing.assert_array_equal(anchors.reshape(-1, 4), ANSWERS["anchors"])
    encoded = box_ops.encode(*questions.box_pairs(), questions.BOX_WEIGHTS)
    np.testing.assert_allclose(encoded, ANSWERS["encoded"], atol=1e-4)
