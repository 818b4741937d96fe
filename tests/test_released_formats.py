"""What a released psjax stored still opens, whole.

The release is taken from git's history, and write_released.py has it store the runs of tiny_adapt.py and tiny_reid.py
and an index.
"""

import json
import shutil
import subprocess

import pytest

import psjax
from psjax.inference.searching import search
from psjax.main import main
from psjax.runs import checkpoints
from tests.helpers import ROOT, finish, start_python, train_arguments

FORMAT_1_RELEASE = "f1bd6c5"  # version 0.1.0


@pytest.fixture(scope="module")
def stored_by_release(world, tmp_path_factory):
    release, out = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    if subprocess.run(["git", "archive", f"--output={release}/code.zip", FORMAT_1_RELEASE], cwd=ROOT).returncode:
        pytest.skip("needs a clone with its history")
    shutil.unpack_archive(release / "code.zip", release)
    shutil.copytree(world, release / "world", ignore=shutil.ignore_patterns("runs"))
    environment = {"PYTHONPATH": str(release), "PSJAX_CACHE": str(release / "cache")}
    finish(start_python(ROOT / "tests/write_released.py", release, out, **environment))
    return out


@pytest.fixture
def released(stored_by_release, tmp_path):
    shutil.copytree(stored_by_release, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("recipe", ["adapt", "reid"])
def test_a_released_run_embeds_as_it_did_and_trains_on(in_world, tmp_path, released, recipe):
    run = tmp_path / recipe
    embedding = psjax.load(run).embed(tmp_path / "query.png", [released["box"]])[0]
    assert embedding.tolist() == pytest.approx(released[recipe], abs=1e-3)
    (last,) = checkpoints.steps(run)
    assert main(train_arguments(recipe, run, adapt__epochs=3, data__eval="")) == 0
    assert checkpoints.steps(run)[-1] == last + 2


def test_a_released_index_gives_the_hits_that_it_gave(tmp_path, released):
    hits = search(tmp_path / "index", tmp_path / "query.png", released["box"], top=3)
    assert [{name: vars(hit)[name] for name in released["hits"][0]} for hit in hits] == released["hits"]
