"""What commit ccf5177 stored still opens, whole. support/released/write_format_2.py says how the archive was made."""

from pathlib import Path

import numpy as np
import pytest

import psjax
from psjax.main import main
from psjax.runs.config import flattened, read_config, read_releases
from psjax.runtime.source import VERSION
from tests.support.format_2 import enter_format_2
from tests.support.helpers import config_file

CHANGED = (
    *("batch.people", "batch.shots", "images.colour", "optimiser.learning_rate", "identity.momentum"),
    *("adapt.teacher_momentum", "adapt.outliers", "clustering.k1", "clustering.k2"),
)


@pytest.fixture
def answers(tmp_path, monkeypatch):
    return enter_format_2(tmp_path, monkeypatch)


def embedding(run, answers):
    return psjax.load(run).embed("query.png", [answers["box"]])[0]


@pytest.mark.parametrize("run", ["search", "reid", "adapt", "cameras", "guided"])
def test_a_run_of_each_recipe_gives_what_it_gave_and_trains_on(world, answers, run):
    expected = answers[run]
    np.testing.assert_allclose(embedding(run, answers), expected["embedding"], atol=1e-4)
    for name in ("scenes", "fog_scenes", "street", "park", "fog"):
        Path(name).symlink_to(world / name)
    config = config_file(run) if expected["config"].startswith("tiny") else expected["config"]
    fields = dict(field.split("=", 1) for field in expected["fields"].split())
    if run == "cameras":
        fields = {name: value for name, value in flattened(read_config(Path(run))).items() if name in CHANGED} | fields
    assert main([f"--config={config}", f"--workdir={run}", *(f"--config.{k}={v}" for k, v in fields.items())]) == 0
    change = np.abs(np.subtract(expected["resumed"], expected["embedding"])).max()
    if run in ("cameras", "guided"):  # whose batches and losses have changed
        assert 0 < np.abs(embedding(run, answers) - expected["embedding"]).max() < 5 * change
    else:
        np.testing.assert_allclose(embedding(run, answers), expected["resumed"], atol=change / 10)
    assert read_releases(Path(run)) == ["before_0.7", VERSION]


def test_a_two_step_run_gives_what_it_gave(answers):
    np.testing.assert_allclose(embedding("two_step", answers), answers["two_step"]["embedding"], atol=1e-4)
    assert len(psjax.load("two_step").detect("query.png")) == len(answers["boxes"]["footage/gate.mp4"][0])
