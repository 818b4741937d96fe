"""Writes format_2.tar.xz. Run it in a checkout of commit ccf5177, whose modules it uses:

    PSJAX_DTYPE=float32 PYTHONPATH=. python write_format_2.py format_2

The archive holds three videos, a run of each recipe, a two-step run, an index of two of the videos, and that release's
answers for query.png.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import numpy as np
from tests.helpers import random_variables_of, randomised

import psjax
from input_pipeline.datasets import Dataset
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.crops import write_crops
from input_pipeline.demo.scenes import write_sequence
from input_pipeline.media.images import write_image
from input_pipeline.media.pixels import scene_images
from input_pipeline.records import ReadOptions
from psjax.inference.indexing import build_index
from psjax.inference.people import people
from psjax.inference.searching import search
from psjax.main import main
from psjax.models import detector
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr
from psjax.networks.norms import Layout, NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes

CONFIGS = Path("tests/configs").absolute()
ON_FOOTAGE = "data.target=footage:footage optimiser.name=sgd optimiser.learning_rate=0.01 adapt.epoch_steps=2"
# Each run's config, its fields, and the fields that make it go on for two more steps.
RUNS = {
    "search": ("tiny_search", "data.eval=", "steps=8"),
    "reid": ("tiny_reid", "data.eval= framework=mean_teacher", "adapt.epochs=3"),
    "adapt": ("tiny_adapt", "init_from=search", "adapt.epochs=3"),
    "cameras": (
        "adapt_cameras",
        f"init_from=two_step {ON_FOOTAGE} adapt.epochs=1 adapt.colour_weight=3 "
        "batch.people=4 batch.shots=2 images.pad=1",
        "adapt.epochs=2",
    ),
    "guided": ("adapt_guided", f"init_from=search adapt.guide=two_step {ON_FOOTAGE} adapt.epochs=1", "adapt.epochs=2"),
}


def write_world():
    """The same as the tests' `world`."""
    rng = np.random.default_rng(0)
    for name, style in (("scenes", "street"), ("fog_scenes", "fog")):
        for number in range(3):
            write_sequence(Path(name), number, [Camera(STYLES[style], rng)], rng, frames=16)
    for seed, style in enumerate(("street", "park", "fog")):
        write_crops(Path(style), style, people=8, seed=seed, cameras=2)


def write_footage():
    """Returns each video's boxes, frame by frame. The detector then finds exactly those."""
    for number, style in enumerate(("street", "park", "fog", "fog")):  # JTA holds the last out
        camera = Camera(STYLES[style], np.random.default_rng(number))
        write_sequence(Path("jta"), number, [camera], np.random.default_rng(5), people=14, frames=8)
    videos = {"seq_0": "footage/gate.mp4", "seq_1": "footage/yard.mp4", "seq_2": "later.mp4"}
    Path("footage").mkdir()
    for sequence, name in videos.items():
        shutil.copy(f"jta/videos/train/{sequence}.mp4", name)
    scenes = Dataset.parse("jta:jta").read("train", ReadOptions(jta_stride=1)).scenes
    images = list(scene_images(scenes))
    write_image(Path("query.png"), images[0])
    known = {image.tobytes(): scene.boxes for scene, image in zip(scenes, images, strict=True)}
    detector.find_people = lambda image, *_: np.insert(known[image.tobytes()], 4, 0.95, 1)
    return {name: [s.boxes.tolist() for s in scenes if s.sequence == sequence] for sequence, name in videos.items()}


def write_two_step():
    finder = Detr(ResNet(10, 4), 8, 8, 2, 1, 1, slots=4, classes=2)
    first_step = detector.PeopleDetector(finder, randomised(variable_shapes(finder)))
    network = ReidNetwork(ResNet(10, 4), layer4=False, stripes=2, colour=ColourHistograms(NormKind(), 3.0))
    variables = random_variables_of(network, np.zeros((1, 32, 16, 3), np.uint8), Layout())
    psjax.save(TwoStepModel(network, variables, {"height": 32, "width": 16}, [], True, detector=first_step), "two_step")


def train(config, run, fields):
    file = CONFIGS / f"{config}.py" if config.startswith("tiny") else config
    overrides = dict(field.split("=", 1) for field in fields.split())
    assert main([f"--config={file}", f"--workdir={run}", *(f"--config.{k}={v}" for k, v in overrides.items())]) == 0


def write_runs(box):
    def embedding(run):
        return psjax.load(run).embed("query.png", [box])[0].round(6).tolist()

    answers = {"two_step": {"embedding": embedding("two_step")}}
    for run, (config, fields, longer) in RUNS.items():
        train(config, run, fields)
        train(config, shutil.copytree(run, f"longer/{run}"), f"{fields} {longer}")
        answers[run] = {"config": config, "fields": f"{fields} {longer}"}
        answers[run] |= {"embedding": embedding(run), "resumed": embedding(f"longer/{run}")}
        for older in sorted(Path(run).glob("checkpoints/*"), key=lambda folder: int(folder.name))[:-1]:
            shutil.rmtree(older)
    return answers


def index_answers(index, box):
    hits = [vars(hit) | {"source": Path(hit.source).name} for hit in search(index, "query.png", box, 99)]
    return {"hits": hits, "people": [[each.id for each in person.sightings] for person in people(index)]}


def write_index(box):
    build_index("cameras", ["footage"], "index", stride=1)
    build_index("cameras", ["later.mp4"], shutil.copytree("index", "longer/index"), stride=1)
    answers = {"index": index_answers("index", box), "longer_index": index_answers("longer/index", box)}
    with contextlib.closing(sqlite3.connect("index/catalogue.sqlite")) as catalogue:
        catalogue.create_function("rooted", 1, lambda path: b"/footage/" + path.rpartition(b"/")[2])
        catalogue.executescript(
            "UPDATE sources SET path = rooted(path); UPDATE cameras SET camera = rooted(camera);"
            "UPDATE file_cameras SET path = rooted(path), camera = rooted(camera); VACUUM"
        )
    return answers


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PSJAX_CACHE"] = f"{folder}/cache"
        write_world()
        boxes = write_footage()
        box = boxes["footage/gate.mp4"][0][0]
        write_two_step()
        answers = {"box": box, "boxes": boxes} | write_runs(box) | write_index(box)
        for name in (*RUNS, "two_step", "index", "footage"):
            shutil.copytree(name, f"out/{name}", ignore=shutil.ignore_patterns("events*", "clusters", "*.html"))
        for name in ("query.png", "later.mp4"):
            shutil.copy(name, "out")
        Path("out/answers.json").write_text(json.dumps(answers))
        for note in Path("out").rglob("commit_success.txt"):  # Orbax says where it wrote
            note.write_text(note.read_text().partition(" to /")[0])
        shutil.make_archive(archive, "xztar", "out")
