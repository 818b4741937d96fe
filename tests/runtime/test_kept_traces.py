"""Traced programs that outlive their process."""

import jax
import numpy as np
import pytest

import psjax
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import Layout, NormKind
from psjax.runtime import compiling, source

pytestmark = pytest.mark.skipif(jax.device_count() > 1, reason="traces are kept for one device")


@pytest.fixture
def keeping(tmp_path, monkeypatch):
    monkeypatch.setenv("PSJAX_KEEP_TRACES", "1")
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path))
    compiling.compiled.cache_clear()
    yield tmp_path / "traced"
    compiling.compiled.cache_clear()


def test_a_trace_serves_only_the_same_code_network_and_inputs(keeping, monkeypatch):
    traces = []

    def scaled(network, power, x, layout):
        traces.append(x.shape)
        return {"y": network.norm.epsilon * x**power * len(layout.domains)}

    def in_new_process(epsilon=2.0, power=1, size=3, domains=(0,)):
        compiling.compiled.cache_clear()
        x, before = np.arange(size, dtype=np.float32), len(traces)
        result = compiling.compiled(scaled)(ResNet(norm=NormKind(epsilon=epsilon)), power, x, Layout(domains=domains))
        np.testing.assert_array_equal(result["y"], epsilon * x**power * len(domains))
        return "traced" if len(traces) > before else "kept"

    for change in ({}, {"epsilon": 3.0}, {"power": 2}, {"size": 4}, {"domains": (0, 1)}):
        assert [in_new_process(**change), in_new_process(**change)] == ["traced", "kept"]
    for file in keeping.iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert [in_new_process(), in_new_process()] == ["traced", "kept"]
    monkeypatch.setattr(source, "digest", lambda: "edited")  # after this process has imported the old code
    assert [in_new_process(size=5), in_new_process(size=5)] == ["traced", "traced"]
    monkeypatch.setattr(source, "DIGEST_AT_IMPORT", "edited")
    assert [in_new_process(), in_new_process()] == ["traced", "kept"]
    monkeypatch.delenv("PSJAX_KEEP_TRACES")
    assert in_new_process() == "traced"


def test_a_search_run_finds_the_same_through_a_kept_trace(released, request, rng):
    model, image = psjax.load(released / "search"), rng.integers(256, size=(96, 160, 3), dtype=np.uint8)
    expected = model.detect(image, threshold=0)
    folder = request.getfixturevalue("keeping")
    actual = model.detect(image, threshold=0)
    assert len(expected) and len(list(folder.iterdir())) == 1
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=1e-3)
    np.testing.assert_allclose(actual.embeddings, expected.embeddings, atol=1e-5)
