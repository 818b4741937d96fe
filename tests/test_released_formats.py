"""What a released psjax stored still opens, whole.

released/format_1.zip was written by version 0.1.0: the runs of tiny_adapt.py and tiny_reid.py, an index, and what that
version answered for query.png. Never write it again; a new format gets an archive of its own.
"""

import json
import shutil

import pytest

import psjax
from psjax import checkpoints
from psjax.inference.searching import search
from psjax.main import main
from tests.helpers import ROOT, train_arguments


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/format_1.zip", tmp_path)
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
