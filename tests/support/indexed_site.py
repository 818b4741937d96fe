"""The demo's figures before two cameras and in a still, indexed once by a two-step model whose detector knows them."""

import functools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import psjax
from input_pipeline.common.boxes import iou
from input_pipeline.datasets import Dataset
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.scenes import write_sequence
from input_pipeline.media.images import write_image
from input_pipeline.media.pixels import scene_images
from input_pipeline.records import ReadOptions
from psjax.inference.indexing import build_index
from psjax.models.detectors import detr
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr
from psjax.networks.norms import Layout, NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from tests.support.helpers import random_variables_of, randomised
from tests.support.sharing import made_once, shared

AWKWARD = "=<img src=x onerror=alert(1)> & 街"


def _render(root):
    for number, style in enumerate(("street", "park", "fog")):  # JTA holds the last out
        camera = Camera(STYLES[style], np.random.default_rng(number))
        write_sequence(
            root / "jta", number, [camera], np.random.default_rng(5), people=10, frames=40 if number < 2 else 1
        )
    (root / "footage" / AWKWARD).mkdir(parents=True)
    for number, name in enumerate(("gate", "yard")):
        shutil.copy(root / f"jta/videos/train/seq_{number}.mp4", root / f"footage/{name}.mp4")


def _index(site):
    write_image(site.footage / AWKWARD / "a.png", site.frames["gate.mp4", 1][1])
    finder = Detr(ResNet(10, 4), 8, 8, 2, 1, 1, slots=4, classes=2)
    network = ReidNetwork(
        ResNet(10, 4), layer4=False, stripes=2, colour=ColourHistograms(NormKind(), 3.0, own_share=0.5)
    )
    variables = random_variables_of(network, np.zeros((1, 32, 16, 3), np.uint8), Layout())
    first_step = detr.DetrDetector(finder, randomised(variable_shapes(finder)))
    psjax.save(TwoStepModel(network, variables, {"height": 32, "width": 16}, [], True, detector=first_step), site.run)
    build_index(site.run, [site.footage], site.index)


@functools.cache
def _site():
    root = shared("site")
    made_once(root, lambda: _render(root))
    scenes = Dataset.parse(f"jta:{root}/jta").read("train", ReadOptions(jta_stride=1)).scenes
    frames = {
        ("gate.mp4" if scene.path.stem == "seq_0" else "yard.mp4", scene.frame): (scene, image)
        for scene, image in zip(scenes, scene_images(scenes), strict=True)
    }
    # Each sequence has the same people in the same places, and numbers them in the same order.
    firsts = {name: min(s.identities.min() for (n, _), (s, _) in frames.items() if n == name) for name, _ in frames}

    def who(seen):
        """Of a sighting, as JSON has it."""
        name, frame = (seen["camera"], seen["frame"]) if seen["frame"] is not None else ("gate.mp4", 1)
        scene = frames[name, frame][0]
        return int(scene.identities[iou(scene.boxes, np.array(seen["box"])).argmax()] - firsts[name])

    return SimpleNamespace(root=root, frames=frames, who=who, **{n: root / n for n in ("footage", "run", "index")})


@pytest.fixture
def site(monkeypatch, tmp_path):
    """To read and not to change. The cache is the test's own."""
    known = {image.tobytes(): scene.boxes for scene, image in _site().frames.values()}

    def find_people(image, *_):
        boxes = known.get(image.tobytes(), np.zeros((0, 4)))
        return np.column_stack([boxes, np.full(len(boxes), 0.95)])

    monkeypatch.setattr(detr, "find_people", find_people)
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "cache"))
    made_once(_site().index, lambda: _index(_site()))
    return _site()
