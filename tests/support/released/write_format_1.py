"""Writes format_1.tar.xz. Run it in a checkout of commit 578dbb1, whose modules it uses:

    PYTHONPATH=. python write_format_1.py format_1

The archive holds a run of each recipe, an index, an export, and that release's answers for query.png.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import cv2
import jax
import numpy as np
from psjax.inference.exporting import export_run

import psjax
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.crops import write_crops
from input_pipeline.demo.scenes import write_sequence
from psjax.inference.indexing import build_index
from psjax.inference.searching import search
from psjax.main import main

BOX = [40, 20, 70, 90]
CONFIGS = Path("tests/configs").absolute()
TWO_MORE_STEPS = {"search": "--config.steps=8", "adapt": "--config.adapt.epochs=3", "reid": "--config.adapt.epochs=3"}


def write_world():
    """The same as the tests' `world`."""
    rng = np.random.default_rng(0)
    for name, style in (("scenes", "street"), ("fog_scenes", "fog")):
        for number in range(3):
            write_sequence(Path(name), number, [Camera(STYLES[style], rng)], rng, frames=16)
    for seed, style in enumerate(("street", "park", "fog")):
        write_crops(Path(style), style, people=8, seed=seed, cameras=2)


def train(recipe, run, *more):
    assert main([f"--config={CONFIGS}/tiny_{recipe}.py", f"--workdir={run}", "--config.data.eval=", *more]) == 0


def write_runs(out):
    answers = {}
    for recipe, longer in TWO_MORE_STEPS.items():
        train(recipe, f"runs/{recipe}")
        run = shutil.copytree(f"runs/{recipe}", out / recipe, ignore=shutil.ignore_patterns("events*", "clusters"))
        shutil.rmtree(min(run.glob("checkpoints/*"), key=lambda folder: int(folder.name)))
        model = psjax.load(run)
        answers[recipe] = {"embedding": model.embed(out / "query.png", [BOX])[0].tolist()}
        if recipe != "reid":
            answers[recipe]["found"] = {k: v.tolist() for k, v in vars(model.detect(out / "query.png", 0)).items()}
        train(recipe, shutil.copytree(run, f"longer/{recipe}"), longer)
        answers[recipe]["resumed"] = psjax.load(f"longer/{recipe}").embed(out / "query.png", [BOX])[0].tolist()
    return answers


def write_index(out):
    build_index(out / "adapt", [out / "footage.mp4"], out / "index")
    with contextlib.closing(sqlite3.connect(out / "index/catalogue.sqlite")) as catalogue:
        catalogue.execute("UPDATE sources SET path = ?", (b"/footage.mp4",))
        catalogue.commit()
        catalogue.execute("VACUUM")
    return [vars(hit) for hit in search(out / "index", out / "query.png", BOX, top=3)]


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    jax.config.update("jax_traceback_in_locations_limit", 0)  # keeps source paths out of the export
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_world()
        (out := Path("out")).mkdir()
        shutil.copy("fog_scenes/videos/train/seq_0.mp4", out / "footage.mp4")
        cv2.imwrite(out / "query.png", cv2.VideoCapture(out / "footage.mp4").read()[1])
        answers = {"box": BOX} | write_runs(out) | {"hits": write_index(out)}
        export_run(out / "reid", out / "reid.jax")
        (out / "answers.json").write_text(json.dumps(answers))
        for note in out.rglob("commit_success.txt"):  # Orbax says where it wrote
            note.write_text(note.read_text().partition(" to /")[0])
        shutil.make_archive(archive, "xztar", out)
