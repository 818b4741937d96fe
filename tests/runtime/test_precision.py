"""Inference in bfloat16 and int8: the arithmetic, the choice of type, and an index's keeping to one."""

import json
from collections import Counter

import jax
import numpy as np
import pytest
import scipy.signal
from flax import traverse_util

import psjax
from input_pipeline.common.errors import InputError
from psjax.inference.indexing import build_index
from psjax.inference.searching import Index, search
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.rounding import for_inference
from psjax.networks.search.network import SearchNetwork
from psjax.networks.shapes import variable_shapes
from psjax.ops.convolutions import int8
from psjax.recipes.config_files import load_config
from psjax.recipes.starting_point import running_fields
from psjax.runtime import precision
from tests.support import native_formats as native


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_an_int8_convolution_is_close_and_each_map_has_its_own_steps(rng, size, stride):
    x = (rng.normal(-1, 1, (3, 7, 6, 16)) * np.reshape([1e-3, 1e3, 0], (3, 1, 1, 1))).astype(np.float32)
    kernel = (rng.normal(size=(size, size, 16, 2)) * [1e-2, 1e2]).astype(np.float32)
    actual = np.asarray(int8.conv2d(x, *int8.rounded_kernel(kernel), stride))
    for n, o in np.ndindex(3, 2):
        planes = (scipy.signal.correlate2d(x[n, ..., c], kernel[..., c, o], "same") for c in range(16))
        expected = sum(planes)[::stride, ::stride]
        assert np.linalg.norm(actual[n, ..., o] - expected) <= 0.02 * np.linalg.norm(expected)


def test_a_gpu_is_asked_for_no_int8_convolution():
    traced = int8.conv2d.trace(np.ones((1, 8, 8, 4), np.float32), *int8.rounded_kernel(np.ones((3, 3, 4, 4))))
    cpu, gpu = (traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cpu", "cuda"))
    assert "stablehlo.convolution" in cpu and "stablehlo.convolution" not in gpu


@pytest.mark.parametrize(
    ("flags", "version", "variable", "expected"),
    [
        ("avx2", (0, 12, 2), "", "float32"),
        ("avx512_vnni", (0, 12, 2), "", "float32"),
        ("avx512_vnni avx512_bf16", (0, 10, 2), "", "bfloat16"),
        ("avx512_vnni avx512_bf16", (0, 12, 2), "auto", "int8"),
        ("avx512_vnni avx512_bf16", (0, 12, 2), "float32", "float32"),
    ],
)
def test_a_narrow_type_is_the_default_only_where_it_is_faster(monkeypatch, flags, version, variable, expected):
    monkeypatch.setattr(precision, "_cpu_flags", lambda: set(flags.split()))
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(precision, "training_dtype", lambda choice: choice.replace("auto", "float32"))
    monkeypatch.setattr(jax, "__version_info__", version)
    monkeypatch.setenv("PSJAX_DTYPE", variable)
    assert precision.inference_dtype() == expected and precision.inference_dtype("bfloat16") == "bfloat16"
    assert precision.inference_dtype(suits_int8=False) == expected.replace("int8", "bfloat16")


@pytest.mark.parametrize(
    ("config", "network", "flags", "version", "variable", "expected"),
    [
        ("msuda_market", ReidNetwork, "avx512_vnni avx512_bf16", (0, 12, 2), "", "bfloat16"),
        ("adapt_cameras", ReidNetwork, "avx512_vnni avx512_bf16", (0, 12, 2), "", "bfloat16"),
        ("adapt_cameras", ReidNetwork, "avx512_vnni avx512_bf16", (0, 12, 2), "float32", "float32"),
        ("adapt_cameras", ReidNetwork, "avx512_vnni avx512_bf16", (0, 10, 2), "", "float32"),
        ("adapt_cameras", ReidNetwork, "avx2", (0, 12, 2), "", "float32"),
        ("jta_dg", SearchNetwork, "avx512_vnni avx512_bf16", (0, 12, 2), "", "float32"),
        ("adapt_guided", SearchNetwork, "avx512_vnni avx512_bf16", (0, 12, 2), "", "float32"),
    ],
)
def test_a_cpu_trains_only_reid_in_bfloat16(monkeypatch, config, network, flags, version, variable, expected):
    monkeypatch.setattr(precision, "_cpu_flags", lambda: set(flags.split()))
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices("cpu"))
    monkeypatch.setattr(jax, "__version_info__", version)
    monkeypatch.setenv("PSJAX_DTYPE", variable)
    assert running_fields(load_config(config), network)["dtype"] == expected
    assert precision.training_dtype() == "float32"  # in which runs are scored


def test_rounding_reaches_every_layer_that_is_meant():
    network = Detr(ResNet(10, 4), width=8, hidden_width=8, heads=2, encoder_layers=1, decoder_layers=1)
    variables = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), variable_shapes(network))
    rounded = traverse_util.flatten_dict(for_inference(variables, "int8")["params"])
    types = Counter(weights.dtype.name for path, weights in rounded.items() if path[-1] == "kernel")
    # Eight convolutions and three shortcuts; three attentions and two pairs of layers; the stem and five outer layers.
    assert types == {"int8": 11, "bfloat16": 16, "float32": 6}


def test_an_unknown_type_is_refused(monkeypatch):
    monkeypatch.setenv("PSJAX_DTYPE", "half")
    with pytest.raises(InputError, match="PSJAX_DTYPE is 'half'"):
        psjax.load("ready")


@pytest.mark.parametrize(("run", "dtype"), [("search", "int8"), ("reid", "bfloat16")])
def test_a_rounded_model_gives_nearly_the_same_embeddings_and_is_saved_whole(released, rng, tmp_path, run, dtype):
    image, boxes = rng.integers(256, size=(96, 160, 3), dtype=np.uint8), [[10, 5, 40, 80], [90, 20, 120, 90]]
    exact, rounded = psjax.load(released / run), psjax.load(released / run, dtype)
    expected, actual = exact.embed(image, boxes), rounded.embed(image, boxes)
    assert (expected * actual).sum(1).min() > 0.99 and not np.array_equal(expected, actual)
    psjax.save(rounded, tmp_path / "copy")
    assert psjax.load(tmp_path / "copy").fingerprint() == exact.fingerprint()


def test_an_index_keeps_the_type_that_it_began_with(released, tmp_path, monkeypatch):
    for seed, name in enumerate("ab"):
        native.picture(tmp_path / f"{name}.png", (64, 32), seed=seed)
    with monkeypatch.context() as patch:
        patch.setenv("PSJAX_DTYPE", "int8")
        build_index(released / "reid", [tmp_path / "a.png"], index := tmp_path / "index")
    build_index(released / "reid", [tmp_path / "b.png"], index)
    expected = psjax.load(released / "reid", "int8").embed(tmp_path / "b.png")
    for hits in (search(index, embeddings=expected), search(index, tmp_path / "b.png")):
        assert hits[0].source.endswith("b.png") and hits[0].similarity == pytest.approx(1, abs=1e-3)
    assert Index(index).model.dtype == "int8"

    header = json.loads((index / "index.json").read_text())
    (index / "index.json").write_text(json.dumps({k: v for k, v in header.items() if k != "dtype"}))  # as 0.4 wrote it
    monkeypatch.setenv("PSJAX_DTYPE", "int8")
    assert Index(index).model.dtype == precision.training_dtype()
