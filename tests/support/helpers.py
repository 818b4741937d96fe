"""Running psjax as a user would, and comparing what it stores."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from psjax.recipes.config_files import load_config
from psjax.runs import checkpoints

ROOT = Path(__file__).parents[2]


def config_file(recipe):
    return ROOT / f"tests/support/configs/tiny_{recipe}.py"


def tiny_config(recipe, **overrides):
    """In an override's name, __ stands for a dot."""
    return load_config(str(config_file(recipe)), {k.replace("__", "."): str(v) for k, v in overrides.items()})


def train_arguments(recipe, workdir, **overrides):
    fields = [f"--config.{name.replace('__', '.')}={value}" for name, value in overrides.items()]
    return [f"--config={config_file(recipe)}", f"--workdir={workdir}", *fields]


def start_python(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def stored_state(run):
    return checkpoints.restore(Path(run), "state").items["state"]


def assert_trees_equal(actual, expected, **tolerances):
    """Exactly, unless tolerances are given."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, a), b in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, float), np.asarray(b, float)
        options = {"rtol": 0, "atol": 0} | tolerances
        np.testing.assert_allclose(a, b, equal_nan=False, err_msg=jax.tree_util.keystr(path), **options)


def randomised(shapes, seed=0):
    """Variables of these shapes in which nothing is at its harmless initial value."""
    rng = np.random.default_rng(seed)

    def leaf(path, value):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.5, 1.5, value.shape).astype(np.float32)
        deviation = np.prod(value.shape[:-1]) ** -0.5 if path[-1].key == "kernel" else 0.2
        return rng.normal(0, deviation, value.shape).astype(np.float32)

    return jax.tree.map_with_path(leaf, shapes)


def random_variables_of(module, *arguments, seed=0):
    return randomised(jax.eval_shape(lambda: module.init(jax.random.key(0), *arguments)), seed)


def random_boxes(rng, count, size=100, sides=(5, 50)):
    corners = rng.uniform(0, size, (count, 2))
    return np.hstack([corners, corners + rng.uniform(*sides, (count, 2))]).astype(np.float32)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def loop_iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    overlap = max(width, 0) * max(height, 0)
    return overlap / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap)
