"""This device's ops and train steps against the CPU's, and a short run that must learn: python -m benchmarks.agreement

It needs no TensorFlow, PyTorch or data, and exits with 1 if a check fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.support.measuring import hardware, people_like_boxes, people_like_features
from psjax import ops
from psjax.ops.lookup_tables import update_table
from psjax.recipes.config_files import load_config
from tests.support.toy_tasks import Task, reid_task, search_task

_TOLERANCE = 2e-3  # relative, in the 2-norm
_NARROW_TOLERANCE = 0.25  # for a whole step in bfloat16 and TF32, which may also sample other RoIs
_LEARNT = 0.75  # the most that is left of a loss term, as a share of its start


def toy_tasks(dtype: str) -> dict[str, Task]:
    both = {"dtype": dtype, "backbone.width": "8", "optimiser.name": "adam", "optimiser.learning_rate": "0.005"}
    search = {"steps": "200", "detector.rois_per_image": "8", "detector.anchor_sizes": "24"}
    search |= {"detector.small_scales": "false", "detector.box_weight": "1"}
    reid = {"steps": "50", "framework": "mmt", "batch.people": "2", "images.height": "32", "images.width": "16"}
    return {
        "search": search_task(load_config("demo", both | search)),
        "re-ID": reid_task(load_config("demo_reid", both | reid)),
    }


def op_answers() -> dict[str, Any]:
    """The ops and their gradients in float32, at the first paper's sizes."""
    rng = np.random.default_rng(0)
    boxes, scores = people_like_boxes(rng, 12000), rng.permutation(12000).astype(np.float32)
    maps, kernel = rng.standard_normal((1, 54, 94, 256), np.float32), rng.standard_normal((3, 3, 256, 256), np.float32)
    table, features = np.split(people_like_features(1024, 256), 2)
    found: dict[str, Any] = {
        "NMS": ops.nms(boxes, scores, 0.7, 2000)[0],
        "table update": jax.jit(update_table)(table, rng.integers(40, size=512), features, scores[:512] > 3000, 2 / 3),
    }
    for name, function, inputs in (
        ("ROI-align", lambda x: ops.roi_align(x, boxes[:128], (24, 8), 1 / 16), [maps[0]]),
        ("convolution", ops.conv2d, [maps, kernel]),
        ("MMD", ops.mmd2, [table, features]),
    ):
        found[name], pull_back = jax.vjp(jax.jit(function), *inputs)
        found |= {f"{name}, gradient {i}": each for i, each in enumerate(pull_back(found[name]), 1)}
    return jax.device_get(found)


def step_answers(dtype: str) -> dict[str, Any]:
    """Of each toy task's first step."""
    found: dict[str, Any] = {}
    for name, task in toy_tasks(dtype).items():
        (first,) = task.history(1)
        found |= {f"{name} step, {metric}": first[metric] for metric in ("loss", "gradient_norm")}
    return found


def agrees_with_cpu() -> bool:
    """The ops and the steps as users get them, and the steps once more in exact float32."""
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/answers.npz"
        command = [sys.executable, "-m", "benchmarks.agreement", "--write", file]
        with subprocess.Popen(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}):
            checks = [("defaults", op_answers(), _TOLERANCE), ("defaults", step_answers("auto"), _NARROW_TOLERANCE)]
            with jax.default_matmul_precision("highest"):
                checks.append(("float32", step_answers("float32"), _TOLERANCE))
        expected = dict(np.load(file))
    results = []
    for setting, answers, tolerance in checks:
        for name, value in answers.items():
            error = np.linalg.norm(value - expected[name]) / np.linalg.norm(expected[name])
            results.append(_reported(f"{name}, with {setting}, differs by {error:.1e}", error < tolerance))
    return all(results)


def learns() -> bool:
    """In the device's default type."""
    results = []
    for name, task in toy_tasks("auto").items():
        first, last = (terms["identity"] for terms in task.terms_at_ends())
        results.append(
            _reported(f"{name}: the identity loss goes from {first:.2f} to {last:.2f}", last < _LEARNT * first)
        )
    return all(results)


def _reported(line: str, passed: Any) -> bool:
    print("ok    " if passed else "FAILED", line, flush=True)
    return bool(passed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="FILE.npz", help="only store this device's answers")
    if file := parser.parse_args().write:
        np.savez(file, **op_answers(), **step_answers("float32"))
        return 0
    print(hardware(), flush=True)
    if jax.default_backend() == "cpu" or jax.device_count() > 1:
        sys.exit("This check needs exactly one accelerator. launch/gpu_evidence.sh chooses the first GPU.")
    return int(not all([agrees_with_cpu(), learns()]))


if __name__ == "__main__":
    sys.exit(main())
