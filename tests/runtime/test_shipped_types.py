"""The number types that users get by default, from end to end. The other tests compute in float32."""

import jax
import numpy as np
import pytest

import psjax
from psjax.inference.indexing import build_index
from psjax.inference.searching import Index, search
from psjax.main import main
from psjax.runtime import precision
from tests.support.helpers import train_arguments
from tests.support.indexed_site import site  # noqa: F401

HAS_FAST_JAX = jax.__version_info__ >= (0, 12)


@pytest.fixture
def defaults(monkeypatch):
    """Those of a processor with AVX-512. Any other computes the same types, slowly."""
    monkeypatch.delenv("PSJAX_DTYPE")
    monkeypatch.setattr(precision, "_cpu_flags", lambda: {"avx512_bf16", "avx512_vnni"})


def test_an_index_in_the_default_type_finds_whom_float32_finds(site, defaults, tmp_path):
    build_index(site.run, [site.footage], tmp_path / "index")
    rounded, exact = Index(tmp_path / "index"), Index(site.index)
    assert (rounded.model.dtype, exact.model.dtype) == ("int8" if HAS_FAST_JAX else "bfloat16", "float32")
    cosines = (rounded.appearances.sketches @ exact.appearances.sketches.T).max(1)
    assert np.median(cosines) > 0.99 and not np.array_equal(rounded.sightings.means, exact.sightings.means)
    for person in (1, 3, 5):
        query = {"at": 2, "person": person, "cameras": ["yard"], "top": 1}
        (hit,), (expected,) = (search(index, site.footage / "gate.mp4", **query) for index in (rounded, exact))
        assert site.who(vars(hit)) == site.who(vars(expected))


@pytest.mark.skipif(not HAS_FAST_JAX, reason="with this JAX, a CPU trains in float32")
def test_reid_trains_through_both_stages_in_the_default_type(world, in_world, reid_run, defaults, tmp_path, capsys):
    assert main(train_arguments("reid", tmp_path, data__eval="")) == 0
    assert ", in bfloat16." in capsys.readouterr().err
    crops = sorted(world.glob("fog/query/*"))[:8]
    narrow, exact = (psjax.load(run, "float32").embed(crops) for run in (tmp_path, reid_run))
    assert (narrow * exact).sum(1).min() > 0.9 and not np.array_equal(narrow, exact)
