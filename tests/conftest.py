import contextlib
import os
import tempfile
from types import SimpleNamespace

from psjax.cli.process import collect_garbage_seldom
from tests.support.quick_compiling import FLAGS

# Before JAX loads, and inherited by the other workers: they share the cache, the datasets and the trained runs.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _SHARED = tempfile.TemporaryDirectory(prefix="psjax-tests-")
    os.environ["PSJAX_TESTS_FOLDER"] = _SHARED.name
    os.environ["PSJAX_CACHE"] = f"{_SHARED.name}/cache"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_SHARED.name}/compiled")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    # The tests' programs are tiny, so compiling them fast matters more than running them fast.
    os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=0 {FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    os.environ["PSJAX_DTYPE"] = "float32"  # the same answers on any processor; test_precision.py has the other types
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

import numpy as np
import pytest

from tests.support.sharing import made_once, shared, unpack_released

collect_garbage_seldom()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def world():
    """A folder with the datasets of tests/support/configs."""
    from input_pipeline.demo.cameras import STYLES, Camera
    from input_pipeline.demo.crops import write_crops
    from input_pipeline.demo.scenes import write_sequence

    def write():
        for name, style in (("scenes", "street"), ("fog_scenes", "fog")):
            for number in range(3):
                write_sequence(folder / name, number, [Camera(STYLES[style], rng)], rng, frames=16)
        for seed, style in enumerate(("street", "park", "fog")):
            write_crops(folder / style, style, people=8, seed=seed, cameras=2)

    folder, rng = shared("world"), np.random.default_rng(0)
    return made_once(folder, write)


@pytest.fixture
def in_world(world, monkeypatch):
    monkeypatch.chdir(world)


def _trained(world, recipe):
    from psjax.main import main
    from tests.support.helpers import train_arguments

    def train():
        with contextlib.chdir(world):
            assert main(train_arguments(recipe, f"runs/{recipe}")) == 0

    return made_once(world / "runs" / recipe, train)


@pytest.fixture(scope="session")
def search_run(world):
    return _trained(world, "search")


@pytest.fixture(scope="session")
def reid_run(world):
    return _trained(world, "reid")


@pytest.fixture(scope="session")
def adapt_run(world, search_run):
    return _trained(world, "adapt")


@pytest.fixture(scope="session")
def released():
    """The folder of support/released/format_1.tar.xz, to read and not to change."""
    return made_once(shared("released"), lambda: unpack_released("format_1", shared("released")))


def pytest_collection_modifyitems(items):
    """Each worker starts on a different run, so that neither waits for the other's, and ends on the quick tests."""

    def needs(item):
        names = {*item.fixturenames, *map(str, getattr(item, "callspec", SimpleNamespace(params={})).params.values())}
        if names & {"reid", "reid_run"}:
            return "reid"
        return "search" if names & {"search", "adapt", "search_run", "adapt_run"} else ""

    reid, search, quick = ([item for item in items if needs(item) == name] for name in ("reid", "search", ""))
    half = len(items) // 2 - len(search)
    items[:] = search + quick[: max(half, 0)] + reid + quick[max(half, 0) :]
