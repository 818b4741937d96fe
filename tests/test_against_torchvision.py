"""Runs only with the `compare` extra. The other files hold the same things against plain loops."""

import jax
import numpy as np
import pytest

from psjax import ops
from psjax.networks.backbones.pretrained import with_backbone_weights
from psjax.networks.backbones.resnet import ResNet, standardise_pixels
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import boxes as box_ops
from tests.helpers import random_boxes, random_variables_of

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")


@pytest.mark.parametrize(("depth", "train"), [(18, True), (50, False)])
def test_resnet(rng, depth, train):
    torch.manual_seed(0)
    reference = getattr(torchvision.models, f"resnet{depth}")().train(train)
    weights = {name: value.numpy().copy() for name, value in reference.state_dict().items()}
    network, images = ReidNetwork(ResNet(depth)), rng.integers(256, size=(4, 75, 66, 3), dtype=np.uint8)
    variables = with_backbone_weights(random_variables_of(network, images, Layout()), weights)
    outputs, updated = jax.jit(lambda v: network.apply(v, images, Layout(train), mutable="batch_stats"))(variables)
    reference.fc = torch.nn.Identity()
    expected = reference(torch.tensor(np.array(standardise_pixels(images))).permute(0, 3, 1, 2)).detach().numpy()
    np.testing.assert_allclose(outputs.pooled, expected, atol=1e-4 * expected.max())
    statistics = updated["batch_stats"]["backbone"]["layer4_1"]["bn2"]
    np.testing.assert_allclose(statistics["var"][0], reference.layer4[1].bn2.running_var, rtol=1e-4)


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(rng, aligned):
    features, boxes = (rng.normal(size=(20, 30, 4)).astype(np.float32), random_boxes(rng, 30, 450, (2, 200)) - 30)
    pooled, pull_back = jax.vjp(lambda f: ops.roi_align(f, boxes, (24, 8), 1 / 16, 2, aligned), features)
    source = torch.tensor(features, requires_grad=True)
    expected = torchvision.ops.roi_align(
        source.permute(2, 0, 1)[None], [torch.tensor(boxes)], (24, 8), 1 / 16, 2, aligned
    )
    (expected.square().sum() / 2).backward()
    np.testing.assert_allclose(pooled, expected.detach().permute(0, 2, 3, 1), atol=5e-5)
    np.testing.assert_allclose(pull_back(pooled)[0], source.grad, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
def test_nms(rng, threshold):
    boxes, scores = random_boxes(rng, 3000, 300), rng.permutation(3000).astype(np.float32)
    indices, valid = map(np.asarray, ops.nms(boxes, scores, threshold, 3000))
    assert indices[valid].tolist() == torchvision.ops.nms(torch.tensor(boxes), torch.tensor(scores), threshold).tolist()


def test_anchors_and_box_coding(rng):
    detection, sizes, ratios = torchvision.models.detection, (32, 64, 128, 256, 512), (0.5, 1.0, 2.0)
    images = detection.image_list.ImageList(torch.zeros(1, 3, 48, 80), [(48, 80)])
    (expected,) = detection.anchor_utils.AnchorGenerator((sizes,), (ratios,))(images, [torch.zeros(1, 1, 3, 5)])
    np.testing.assert_array_equal(box_ops.anchors(3, 5, 16, sizes, ratios).reshape(-1, 4), expected)
    a, b, coder = random_boxes(rng, 9), random_boxes(rng, 9), detection._utils.BoxCoder((10, 10, 5, 5))
    expected = coder.encode_single(torch.tensor(a), torch.tensor(b))
    np.testing.assert_allclose(box_ops.encode(a, b, (10, 10, 5, 5)), expected, atol=1e-4)
