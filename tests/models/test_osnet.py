"""OSNet and torchreid's ResNet-50: imported from files that NumPy networks make up, and exported."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
import safetensors.numpy

import psjax
from psjax import InputError, cli
from psjax.models.exporting.plans import embedder_plan
from psjax.models.exporting.to_onnx import files
from psjax.models.importing import imported, torchreid
from psjax.models.reid import ReidModel
from psjax.networks.backbones import resnet
from psjax.networks.backbones.osnet import Block, OSNet
from psjax.networks.norms import Layout, NormKind
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from psjax.networks.weights.torch_files import read_torch_weights
from tests.support.helpers import random_variables_of, randomised, unit
from tests.support.numpy_networks import NumpyOSNet, NumpyResNet
from tests.support.torch_writing import write_weights

CROPS = np.random.default_rng(0).integers(256, size=(2, 64, 32, 3), dtype=np.uint8)
SMALL = {"height": 64, "width": 32}
CLASSIFIER = {"classifier.weight": np.ones((7, 512)), "classifier.bias": np.ones(7)}


def in_onnx(model):
    """The file, and the unit vectors that it gives."""
    content = files.serialised(embedder_plan(model, None).function, {"crops": CROPS[:1]}, "", "N")
    return onnx.load_from_string(content), files.outputs_of(content, {"crops": CROPS})["embeddings"]


@pytest.fixture(scope="module")
def plain():
    """The weights of an OSNet x0.25, and its features of CROPS."""
    reference = NumpyOSNet(np.random.default_rng(0))
    features = reference(CROPS, 16, "plain")
    return reference.weights | CLASSIFIER, features


def test_an_imported_osnet_computes_what_numpy_does_and_exports(plain, tmp_path, capsys):
    weights, expected = plain
    file = write_weights(tmp_path / "osnet.pt", {f"module.{name}": value for name, value in weights.items()})
    assert cli.main(["import", str(file), "--out", str(tmp_path / "run")]) == 0
    assert "torchreid's OSNet x0.25" in capsys.readouterr().out
    model = psjax.load(tmp_path / "run")
    assert model.crop_size == (256, 128)
    model = dataclasses.replace(model, preprocessing=SMALL)

    exported = jax.export.export(jax.jit(embedder_plan(model, None).function), platforms=("cpu", "cuda"))(CROPS)
    from_jax = jax.export.deserialize(exported.serialize()).call(CROPS)["embeddings"]
    np.testing.assert_allclose(from_jax, unit(expected), atol=1e-5)

    content, from_onnx = in_onnx(model)
    np.testing.assert_allclose(from_onnx, unit(expected), atol=1e-5)
    groups = [each.i for node in content.graph.node for each in node.attribute if each.name == "group"]
    assert sum(group > 1 for group in groups) == 60
    assert sum(node.op_type == "Transpose" for node in content.graph.node) < 10  # the maps stay in NCHW


@pytest.mark.parametrize(("form", "width", "name"), [("ibn", 64, "IBN x1.0"), ("ain", 32, "AIN x0.5")])
def test_the_forms_with_instance_norms_compute_what_numpy_does(rng, form, width, name):
    reference = NumpyOSNet(rng)
    expected = reference(CROPS, width, form)
    system, model = imported(reference.weights, Path("osnet.pth"))
    assert system == f"torchreid's OSNet-{name}"
    _, embeddings = in_onnx(dataclasses.replace(model, preprocessing=SMALL))  # sooner done than compiling
    np.testing.assert_allclose(embeddings, unit(expected), atol=1e-4)


def test_pretrained_weights_fill_each_domains_norm(plain, tmp_path):
    weights, _ = plain
    file = str(write_weights(tmp_path / "osnet.pth", weights))
    backbone = OSNet(width=16, norm=NormKind("rectified", branches=2))
    variables = randomised(variable_shapes(ReidNetwork(backbone)))
    means = backbone.with_pretrained(variables, file, False)["batch_stats"]["backbone"]["conv3_1"]["stream_2_1"]["bn"]
    np.testing.assert_allclose(means["mean"], [weights["conv3.1.conv2c.1.bn.running_mean"]] * 2, rtol=1e-6)

    wider = NumpyOSNet(np.random.default_rng(0))
    wider(CROPS, 32, "ain")
    with pytest.raises(InputError, match=r"is for backbone\.width=32 and backbone\.form=ain"):
        backbone.with_pretrained(variables, str(write_weights(tmp_path / "wider.pth", wider.weights)), False)


def test_a_blocks_gradient_in_training_is_the_slope_of_its_loss(rng):
    norm = NormKind("rectified", branches=2)
    block = Block(64, norm, norm, "inside")
    layout = Layout(train=True, domains=(0, 1))
    x, target = rng.normal(size=(2, 4, 8, 4, 64)).astype(np.float32)
    variables = random_variables_of(block, x, layout)

    @jax.jit
    @jax.value_and_grad
    def loss(params):
        y, _ = block.apply(variables | {"params": params}, x, layout, mutable=["batch_stats"])
        return ((y - target) ** 2).mean()

    _, gradient = loss(variables["params"])
    gradient = jax.device_get(gradient)
    below, above = (
        loss(jax.tree.map(lambda p, g, step=step: p + step * g, variables["params"], gradient))[0]
        for step in (-0.01, 0.01)
    )
    assert (above - below) / 0.02 == pytest.approx(sum((g**2).sum() for g in jax.tree.leaves(gradient)), rel=0.01)


@pytest.mark.parametrize("has_dense_layer", [False, True])
def test_torchreids_resnet_computes_what_numpy_does(rng, monkeypatch, has_dense_layer):
    monkeypatch.setattr(torchreid, "ResNet", lambda depth, **fields: resnet.ResNet(depth, width=4, **fields))
    monkeypatch.setattr(torchreid, "_RESNET_FEATURES", 128)
    reference = NumpyResNet(rng)
    expected = reference(CROPS, 50, 4, last_stride=1 if has_dense_layer else 2)
    if has_dense_layer:
        expected = reference.dense_head(expected)
    system, model = imported(reference.weights | CLASSIFIER, Path("resnet50.pt"))
    assert system.startswith("torchreid's ResNet-50")
    np.testing.assert_allclose(in_onnx(dataclasses.replace(model, preprocessing=SMALL))[1], unit(expected), atol=1e-5)


def test_a_network_that_pads_its_maps_exports():
    network = ReidNetwork(resnet.ResNet(10, 4, shifted_pool=True), layer4=False)
    model = ReidModel(network, random_variables_of(network, CROPS, Layout()), SMALL, [])
    np.testing.assert_allclose(in_onnx(model)[1], model.embed(CROPS), atol=1e-5)


def test_a_safetensors_file_is_read_like_a_checkpoint(tmp_path):
    safetensors.numpy.save_file({"module.fc.bias": np.float16([1, 2])}, tmp_path / "model.bin")
    ((name, value),) = read_torch_weights(tmp_path / "model.bin").items()
    assert (name, value.dtype, value.tolist()) == ("fc.bias", np.float32, [1, 2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n", "Git LFS pointer.*git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "web page.*browser"),
        (b'\xff\0\0\0\0\0\0\0{"fc.bias"', "cannot be read as safetensors"),
    ],
)
def test_what_a_download_gave_instead_of_weights_is_named(tmp_path, content, message):
    (tmp_path / "model.pth").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_torch_weights(tmp_path / "model.pth")
