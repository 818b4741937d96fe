"""What commits 578dbb1 and d6d91d4 stored still opens, whole. support/released has the scripts that wrote it."""

import json
import shutil

import jax
import numpy as np
import pytest

import psjax
from input_pipeline.media.images import cut_out, read_image, resize_crop
from psjax.main import main
from psjax.runs import checkpoints
from tests.support.helpers import assert_trees_equal, train_arguments

TWO_MORE_STEPS = {
    "search": {"steps": 8, "domain__scale": 1, "domain__momentum": 2 / 3},
    "adapt": {"adapt__epochs": 3},
    "reid": {"adapt__epochs": 3},
}


@pytest.fixture
def answers(released, tmp_path):
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "answers.json").read_text())


def embedding(run, answers):
    return psjax.load(run).embed(run.parent / "query.png", [answers["box"]])[0]


@pytest.mark.parametrize("recipe", TWO_MORE_STEPS)
def test_a_released_run_gives_what_it_gave_and_trains_on_as_it_would_have(in_world, tmp_path, answers, recipe):
    run, expected = tmp_path / recipe, answers[recipe]
    np.testing.assert_allclose(embedding(run, answers), expected["embedding"], atol=1e-4)
    if "found" in expected:
        found = vars(psjax.load(run).detect(tmp_path / "query.png", 0))
        assert_trees_equal(found, {name: np.array(values) for name, values in expected["found"].items()}, atol=1e-2)
    (last,), before = checkpoints.steps(run), psjax.load(run).variables["params"]
    assert main(train_arguments(recipe, run, data__eval="", **TWO_MORE_STEPS[recipe])) == 0
    assert checkpoints.steps(run)[-1] == last + 2
    if recipe == "adapt":  # whose labels and centre are now made differently
        assert_trees_equal(after := psjax.load(run).variables["params"], before, atol=0.02)
        assert not np.array_equal(after["rpn"]["bias"], before["rpn"]["bias"])
        return
    assert np.abs(np.subtract(expected["resumed"], expected["embedding"])).max() > 0.01
    np.testing.assert_allclose(embedding(run, answers), expected["resumed"], atol=2e-3)


def test_a_released_export_gives_what_its_run_does(tmp_path, answers):
    call = jax.export.deserialize(bytearray((tmp_path / "reid.jax").read_bytes())).call
    crop = resize_crop(cut_out(read_image(tmp_path / "query.png"), np.array(answers["box"])), (32, 16))
    np.testing.assert_allclose(call(crop[None])["embeddings"][0], embedding(tmp_path / "reid", answers), atol=1e-4)


def test_a_config_older_than_a_field_stands_for_what_that_release_did(in_world, tmp_path, answers, capsys):
    assert "mot_stride" not in (tmp_path / "search/config.json").read_text()
    assert main(train_arguments("search", tmp_path / "search", data__mot_stride=3)) == 2
    assert "data.mot_stride: 1 there, 3 now" in capsys.readouterr().err
