"""Results do not depend on the number of devices or processes, and every step lowers for CUDA."""

import json
import os
import re
import shutil
import socket
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from psjax import cli, ops
from psjax.models.reid import ReidModel, embed_crops
from psjax.models.search import detect_padded
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.data import load_data
from psjax.runs import checkpoints
from psjax.runtime import compiling
from psjax.runtime.barrier import barrier
from psjax.runtime.precision import training_dtype
from psjax.training.step import Stepper
from tests.support.helpers import assert_trees_equal, finish, stored_state, tiny_config, train_arguments
from tests.support.processes import Training, on_devices

pytestmark = pytest.mark.usefixtures("in_world")

RUNS = ["search", "reid", "adapt"]


def assert_same_run(run, expected):
    assert_trees_equal(
        stored_state(run)["training"]["learner"], stored_state(expected)["training"]["learner"], atol=2e-3, rtol=2e-3
    )
    assert_trees_equal(*(json.loads((each / "metrics.json").read_text()) for each in (run, expected)), atol=1)
    losses, expected_losses = logged_losses(run), logged_losses(expected)
    assert losses and losses == pytest.approx({key: expected_losses[key] for key in losses}, rel=2e-3)


def logged_losses(run):
    from input_pipeline.batches.tensorflow_cpu import tf

    events = (event for file in run.glob("events*") for event in tf.compat.v1.train.summary_iterator(str(file)))
    return {
        (e.step, v.tag): float(tf.make_ndarray(v.tensor))
        for e in events
        for v in e.summary.value
        if v.tag.endswith("/loss")
    }


@pytest.mark.parametrize("recipe", ["search", "adapt"])
def test_four_devices_continue_one_devices_checkpoint_to_the_same_end(request, tmp_path, recipe):
    expected = request.getfixturevalue(f"{recipe}_run")
    run = shutil.copytree(
        expected, tmp_path / "run", ignore=shutil.ignore_patterns("events*", str(checkpoints.steps(expected)[-1]))
    )
    finish(Training(train_arguments(recipe, run), devices=4))
    assert_same_run(run, expected)


def compiled_search_step():
    config = tiny_config("search", data__eval="")
    origin = RECIPES[config.recipe].starting_point(config)
    (stage,) = RECIPES[config.recipe].stages(config, origin[0], load_data(config))
    stepper, batch = Stepper(stage, config), next(stage.batches({}, range(1), (0, 1)))
    inputs = stepper.on_devices(stepper.fresh_state(stage.start(origin))), stepper.batch_on_devices(batch)
    return stepper.program.lower(*inputs, stepper.seed).compile().as_text()


def test_only_nms_and_tables_loop_for_an_unknown_time_and_devices_never_confer_in_a_loop_or_gather_proposals(
    search_run,
):
    text = on_devices(4, compiled_search_step)
    loops = [line for line in text.splitlines() if " while(" in line]
    in_nms = ["jit(nms)" in line for line in loops if "known_trip_count" not in line]
    assert sorted(in_nms) == [False, False, True, True]
    collectives = re.findall(r"= (.*?) (all-\w+|all-to-all|collective-permute|reduce-scatter)\((.*)", text)
    assert 0 < len(collectives) <= 120 and not any("while" in details for _, _, details in collectives)
    gathered = {shape.partition("[")[2].partition("]")[0] for shape, kind, _ in collectives if kind == "all-gather"}
    assert gathered <= {"64", "64,1", "64,16"}  # the RoIs' labels and embeddings, for MMD and the tables


@pytest.mark.parametrize("recipe", ["reid", "adapt"])  # a norm group of re-ID then spans the devices too
def test_two_processes_train_as_one(request, tmp_path, recipe):
    expected = request.getfixturevalue(f"{recipe}_run")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = {
        "JAX_COORDINATOR_ADDRESS": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
        "JAX_NUM_PROCESSES": "2",
    }
    arguments = ["--distributed", *train_arguments(recipe, tmp_path)]
    processes = [Training(arguments, **cluster, JAX_PROCESS_ID=str(i)) for i in range(2)]
    try:
        for process in processes:
            finish(process)
    finally:
        for process in processes:
            process.kill()
    assert_same_run(tmp_path, expected)


def assert_fit_for_cuda(function, *arguments):
    text = function.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in text and not re.search(r"[<x]f64>", text)
    convolutions = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    assert convolutions and all(line.rstrip().endswith("xbf16>") for line in convolutions)


@pytest.mark.parametrize("recipe", RUNS)
def test_steps_and_inference_lower_for_cuda_in_bfloat16(search_run, recipe):
    config = tiny_config(recipe, dtype="bfloat16", remat=True, data__eval="")
    method = RECIPES[config.recipe]
    method.resolve(config, None)
    origin = method.starting_point(config)
    crop_labels = {"identities": np.arange(48) // 6}
    scene_labels = {
        "frames": np.zeros(1),
        "boxes": np.eye(1, 4),
        "confident": np.ones(1, bool),
        "identities": np.zeros(1),
    }
    for stage in method.stages(config, origin[0], load_data(config)):
        learner, stepper = stage.start(origin), Stepper(stage, config)
        batch = next(stage.batches(crop_labels if recipe == "reid" else scene_labels, range(1), (0, 1)))
        assert_fit_for_cuda(stepper.program, stepper.fresh_state(learner), batch, stepper.seed)
        state, metrics = stepper.program.eval_shape(stepper.fresh_state(learner), batch, stepper.seed)
        assert {leaf.dtype.name for leaf in jax.tree.leaves((state, metrics))} <= {"float32", "int32", "bool"}
        origin = stage.models(learner)
    model = origin[0]
    if isinstance(model, ReidModel):
        assert_fit_for_cuda(compiling.compiled(embed_crops), model.network, 0, model.variables, batch["images"])
    else:
        assert_fit_for_cuda(
            compiling.compiled(detect_padded), model.network, 0, model.variables, batch["images"], batch["sizes"]
        )


@pytest.mark.parametrize(
    ("card", "dtype"), [("6.1", "float32"), ("7.5", "float32"), ("8.0", "bfloat16"), ("12.0", "bfloat16")]
)
def test_only_cards_that_compute_in_bfloat16_get_it(monkeypatch, card, dtype):
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(platform="gpu", compute_capability=card)])
    assert training_dtype() == dtype and training_dtype("bfloat16") == "bfloat16"


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_barriers_are_only_for_a_cpu(monkeypatch, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert ("barrier" in str(jax.make_jaxpr(lambda x: barrier(x))(1.0))) == (backend == "cpu")


def test_a_float32_convolution_is_not_rounded_to_tf32():
    with jax.default_matmul_precision(None):
        traced = ops.conv2d.trace(np.ones((1, 5, 5, 2), np.float32), np.ones((3, 3, 2, 2), np.float32))
        assert "precision HIGHEST" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(("command", "value"), [("compare nowhere", "false"), ("adapt nowhere x --out y", None)])
def test_only_training_reserves_a_gpus_memory(monkeypatch, command, value):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "XLA_PYTHON_CLIENT_PREALLOCATE"})
    assert cli.main(command.split()) == 2
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == value
