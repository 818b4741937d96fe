"""Interruption, damage, mixing and divergence, each provoked for real."""

import json
import resource
import shutil
import signal
import time

import filelock
import jax
import numpy as np
import pytest

import psjax
from psjax import InputError
from psjax.main import main
from psjax.recipes.data import load_data
from psjax.recipes.search import generalise
from psjax.runs import checkpoints
from psjax.training.step import Stepper
from tests.support.helpers import (
    assert_trees_equal,
    config_file,
    finish,
    start_python,
    stored_state,
    tiny_config,
    train_arguments,
)
from tests.support.processes import Training

pytestmark = pytest.mark.usefixtures("in_world")


@pytest.fixture
def copied_run(search_run, tmp_path):
    return shutil.copytree(search_run, tmp_path / "run")


def start_and_wait_for(line, recipe, workdir):
    process = Training(train_arguments(recipe, workdir))
    assert any(line in seen for seen in process.stdout)
    return process


@pytest.mark.parametrize(
    ("recipe", "line", "number"),
    [("search", "Training", signal.SIGTERM), ("reid", "Epoch 1", signal.SIGINT), ("adapt", "Epoch 1", signal.SIGTERM)],
)
def test_a_signal_saves_and_the_same_command_ends_bit_for_bit(request, tmp_path, recipe, line, number):
    undisturbed = request.getfixturevalue(f"{recipe}_run")
    process = start_and_wait_for(line, recipe, tmp_path)
    time.sleep(0.2)
    process.send_signal(number)
    assert "Run the same command to continue" in finish(process, 128 + number)
    assert 0 < checkpoints.steps(tmp_path)[-1] < checkpoints.steps(undisturbed)[-1]
    assert main(train_arguments(recipe, tmp_path)) == 0
    assert_trees_equal(stored_state(tmp_path), stored_state(undisturbed))


def test_kills_in_every_phase_lose_nothing(reid_run, tmp_path, tmp_path_factory, monkeypatch, rng):
    monkeypatch.setenv("PSJAX_CACHE", str(cache := tmp_path_factory.mktemp("cache")))
    process = start_and_wait_for("eval market1501", "reid", tmp_path)
    while process.returncode is None and not any(cache.glob("datasets/.*.psjax-draft-*/*/incomplete*")):
        time.sleep(0.002)
    process.kill()  # while data is prepared
    finish(process, -signal.SIGKILL)
    # While a checkpoint is written, between the stages, after clustering, and before the scores.
    for line in ("pretrain step 3/", "Before,", "Epoch 2", "adapt step 4/"):
        process = start_and_wait_for(line, "reid", tmp_path)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        finish(process, -signal.SIGKILL)
    assert main(train_arguments("reid", tmp_path)) == 0
    assert_trees_equal(stored_state(tmp_path), stored_state(reid_run))


def test_kills_at_random_moments_lose_nothing(search_run, tmp_path):
    script = ["-m", "benchmarks.kill_and_resume", tmp_path / "both", "--kills=2", f"--config={config_file('search')}"]
    output = finish(start_python(*script, "--config.data.eval="))
    assert "kill 2," in output and output.endswith("identical\n")
    assert_trees_equal(stored_state(tmp_path / "both/killed/run"), stored_state(search_run))


@pytest.mark.parametrize("damage", ["truncate", "flip", "no_info"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_used(search_run, copied_run, capsys, damage):
    newest = copied_run / "checkpoints/6"
    for file in newest.glob("state/**/d/*") if damage != "no_info" else [newest / "info.json"]:
        data = np.frombuffer(file.read_bytes(), np.uint8).copy()
        data[len(data) // 2 :: 97] ^= 1
        file.write_bytes(data.tobytes() if damage == "flip" else data[: len(data) // 2].tobytes())
    assert main(train_arguments("search", copied_run, data__eval="")) == 0
    assert f"{newest} is damaged" in capsys.readouterr().err
    assert_trees_equal(stored_state(copied_run), stored_state(search_run))


def test_a_full_disk_leaves_the_last_good_checkpoint(search_run, copied_run, rng):
    limits, too_large = (resource.getrlimit(resource.RLIMIT_FSIZE), {"model": {"kernel": rng.random(2_000_000)}})
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        with pytest.raises(InputError, match="free some space"):
            checkpoints.save(copied_run, checkpoints.Checkpoint(9, {}, too_large))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(folder.name for folder in (copied_run / "checkpoints").iterdir()) == ["3", "6"]
    assert_trees_equal(stored_state(copied_run), stored_state(search_run))


@pytest.mark.parametrize("file", ["config.json", "checkpoints/6/info.json"])
def test_an_unknown_format_version_is_refused(copied_run, file):
    (copied_run / file).write_text(json.dumps(json.loads((copied_run / file).read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        psjax.load(copied_run)


def test_another_experiment_is_refused_and_a_longer_one_is_not(copied_run, capsys):
    assert main(train_arguments("search", copied_run, seed=5)) == 2
    assert "seed: 0 there, 5 now" in capsys.readouterr().err
    assert main(train_arguments("search", copied_run, steps=4)) == 2
    assert "past this schedule's end" in capsys.readouterr().err and (copied_run / "metrics.json").is_file()
    assert main(train_arguments("search", copied_run, steps=7, data__eval="")) == 0
    assert checkpoints.steps(copied_run) == [6, 7]


def test_changed_training_data_is_refused(copied_run, world, tmp_path, monkeypatch, capsys):
    shutil.copytree(world / "fog_scenes", tmp_path / "scenes")
    monkeypatch.chdir(tmp_path)
    assert main(train_arguments("search", copied_run, steps=7)) == 2
    assert "training data has changed" in capsys.readouterr().err


def test_two_trainings_cannot_share_a_workdir(copied_run):
    with filelock.FileLock(copied_run / ".lock"):
        assert "Another process is training" in finish(Training(train_arguments("search", copied_run)), 2)


def test_a_non_finite_step_changes_nothing(search_run):
    config = tiny_config("search")
    (stage,) = generalise.Generalise().stages(config, psjax.load(search_run), load_data(config))
    stepper, batch = Stepper(stage, config), next(stage.batches({}, range(1), (0, 1)))
    before = stepper.restored_state(stored_state(search_run)["training"])
    after, metrics = stepper.step(
        stepper.on_devices(before), stepper.batch_on_devices(batch | {"brisque": batch["brisque"] * np.nan})
    )
    assert np.isnan(metrics["fidelity"]) and (after.step, after.failures) == (7, 1)
    assert_trees_equal(jax.device_get((after.learner, after.optimiser)), (before.learner, before.optimiser))


def test_repeated_non_finite_steps_stop_the_run_and_name_the_term(copied_run, capsys):
    checkpoint = checkpoints.restore(copied_run, "model", "state")
    checkpoint.items["state"]["training"]["learner"]["variables"]["params"]["stages_0"]["estimator"]["output"]["bias"][
        :
    ] = np.nan
    shutil.rmtree(copied_run / "checkpoints")
    checkpoints.save(copied_run, checkpoint)
    assert main(train_arguments("search", copied_run, steps=20)) == 2
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "up to step 11" in last_line and "the fidelity loss" in last_line
