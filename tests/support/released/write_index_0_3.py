"""Writes index_0_3.tar.xz. Run it in a checkout of commit d6d91d4, whose modules it uses:

    PYTHONPATH=. python write_index_0_3.py index_0_3

The archive holds two cameras' videos, their index by a two-step model, and that release's hits for query.png.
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
from tests.helpers import random_variables_of
from tests.test_cameras import tiny_detector

import psjax
from input_pipeline.datasets import Dataset
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.scenes import write_sequence
from input_pipeline.media.images import write_image
from input_pipeline.media.pixels import scene_images
from input_pipeline.records import ReadOptions
from psjax.inference.indexing import build_index
from psjax.inference.searching import search
from psjax.models import detector
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork


def write_footage(out):
    """Returns each frame's boxes by its pixels, and the query's box."""
    for number, style in enumerate(("street", "park", "fog")):  # JTA holds the last out
        rng = np.random.default_rng(number)
        write_sequence(Path("jta"), number, [Camera(STYLES[style], rng)], rng, people=14, frames=6)
    shutil.copytree("jta/videos/train", out / "footage", ignore=shutil.ignore_patterns("seq_2.mp4"))
    scenes = Dataset.parse("jta:jta").read("train", ReadOptions(jta_stride=1)).scenes
    images = list(scene_images(scenes))
    write_image(out / "query.png", images[0])
    return {image.tobytes(): scene.boxes for scene, image in zip(scenes, images, strict=True)}, scenes[0].boxes[0]


def write_index(out, boxes):
    detector.find_people = lambda image, *_: np.insert(boxes[image.tobytes()], 4, 0.95, 1)
    network = ReidNetwork(ResNet(10, 4), layer4=False, stripes=2)
    variables = random_variables_of(network, np.zeros((1, 32, 16, 3), np.uint8), Layout())
    psjax.save(TwoStepModel(network, variables, {"height": 32, "width": 16}, [], True, detector=tiny_detector()), "run")
    build_index("run", [out / "footage"], out / "index")
    with contextlib.closing(sqlite3.connect(out / "index/catalogue.sqlite")) as catalogue:
        catalogue.create_function("rooted", 1, lambda path: b"/footage/" + path.rpartition(b"/")[2])
        catalogue.executescript(
            "UPDATE sources SET path = rooted(path); UPDATE cameras SET camera = rooted(camera);"
            "UPDATE file_cameras SET path = rooted(path), camera = rooted(camera); VACUUM"
        )


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PSJAX_CACHE"] = folder
        boxes, box = write_footage(out := Path("out"))
        write_index(out, boxes)
        hits = [
            vars(hit) | {"source": Path(hit.source).name} for hit in search(out / "index", out / "query.png", box, 99)
        ]
        (out / "answers.json").write_text(json.dumps({"box": box.tolist(), "hits": hits}))
        for note in out.rglob("commit_success.txt"):  # Orbax says where it wrote
            note.write_text(note.read_text().partition(" to /")[0])
        shutil.make_archive(archive, "xztar", out)
