import contextlib
import os
import tempfile
from pathlib import Path

# Before JAX loads. The tests' programs are tiny, so compiling them fast matters more than running them fast.
_CACHE = tempfile.TemporaryDirectory(prefix="psjax-tests-")
os.environ["PSJAX_CACHE"] = _CACHE.name
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_CACHE.name}/compiled")
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 " + os.environ.get("XLA_FLAGS", "")
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

import numpy as np  # noqa: E402
import pytest  # noqa: E402


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A folder with the datasets of tests/configs."""
    from input_pipeline.demo.cameras import STYLES, Camera
    from input_pipeline.demo.crops import write_crops
    from input_pipeline.demo.scenes import write_sequence

    folder, rng = tmp_path_factory.mktemp("world"), np.random.default_rng(0)
    for name, style in (("scenes", "street"), ("fog_scenes", "fog")):
        for number in range(3):
            write_sequence(folder / name, number, [Camera(STYLES[style], rng)], rng, frames=16)
    for seed, style in enumerate(("street", "park", "fog")):
        write_crops(folder / style, style, people=8, seed=seed, cameras=2)
    return folder


@pytest.fixture
def in_world(world, monkeypatch):
    monkeypatch.chdir(world)


def _trained(world, recipe):
    from psjax.main import main
    from tests.helpers import train_arguments

    with contextlib.chdir(world):
        assert main(train_arguments(recipe, f"runs/{recipe}")) == 0
    return Path(world / "runs" / recipe)


@pytest.fixture(scope="session")
def search_run(world):
    return _trained(world, "search")


@pytest.fixture(scope="session")
def reid_run(world):
    return _trained(world, "reid")


@pytest.fixture(scope="session")
def adapt_run(world, search_run):
    return _trained(world, "adapt")
