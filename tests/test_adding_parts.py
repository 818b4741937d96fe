"""A backbone, a loss and a detector, each added only as docs/code.md says, with the code that it shows."""

import re

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import psjax
from input_pipeline.media.images import read_image
from psjax.inference.indexing import build_index
from psjax.inference.searching import search
from psjax.main import main
from psjax.models.detectors.catalogue import DETECTORS
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.catalogue import BACKBONES
from psjax.recipes.reid.losses import METRIC_LOSSES
from tests.support.helpers import ROOT, train_arguments

TOY = {"backbone__name": "toy", "backbone__weights": "", "data__eval": ""}


def shown_under(heading):
    section = (ROOT / "docs/code.md").read_text().partition(f"## {heading}\n")[2]
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    return names


@pytest.fixture
def toy(monkeypatch, in_world):
    monkeypatch.setitem(BACKBONES, "toy", shown_under("Add a backbone")["Toy"])
    return BACKBONES["toy"]


def test_a_new_backbone_and_a_new_loss_train_through_both_stages_of_reid(toy, monkeypatch, tmp_path):
    monkeypatch.setitem(METRIC_LOSSES, "compactness", shown_under("Add a re-ID loss")["compactness"])
    fields = TOY | {"metric_losses": "triplet,compactness", "framework": "baseline"}
    assert main(train_arguments("reid", tmp_path / "run", **fields)) == 0
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    for stage in ("pretrain", "adapt"):
        assert make_ndarray(events.Tensors(f"{stage}/compactness")[-1].tensor_proto) > 0
    model = psjax.load(tmp_path / "run")
    backbone = model.network.backbone
    assert (type(backbone), backbone.width, backbone.norm.name, backbone.norm.branches) == (toy, 4, "rectified", 3)
    assert np.abs(model.variables["params"]["backbone"]["norms_0"]["bias"]).max() > 0  # it starts at 0


def test_a_new_backbone_trains_for_search(toy, tmp_path, rng):
    assert main(train_arguments("search", tmp_path / "run", **TOY, steps=2)) == 0
    model = psjax.load(tmp_path / "run")
    assert type(model.network.backbone) is toy
    assert np.abs(model.variables["params"]["backbone"]["norms_0"]["bias"]).max() > 0
    found = model.detect(rng.integers(256, size=(96, 160, 3), dtype=np.uint8), 0)
    np.testing.assert_allclose(np.linalg.norm(found.embeddings, axis=1), [1] * max(len(found), 1), atol=1e-4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"backbone__weights": "imagenet"}, "Toy has no pretrained weights"),
        ({"backbone__depth": 101}, "toy has no field depth"),
        ({"backbone__name": "tiy"}, "toy"),
    ],
)
def test_what_a_backbone_lacks_is_refused_in_words(toy, tmp_path, capsys, fields, message):
    assert main(train_arguments("search", tmp_path / "run", **TOY | fields)) == 2
    assert message in capsys.readouterr().err


def test_a_new_detector_is_saved_with_its_run_and_indexes(released, monkeypatch, tmp_path):
    whole_image = shown_under("Add a detector")["WholeImage"]
    monkeypatch.setitem(DETECTORS, whole_image.kind, whole_image)
    detector = whole_image({"score": np.array(0.75, np.float32)})
    psjax.save(TwoStepModel(**psjax.load(released / "reid").fields(), detector=detector), tmp_path / "run")
    query = released / "query.png"
    build_index(tmp_path / "run", [query], tmp_path / "index")
    height, width = read_image(query).shape[:2]
    (hit,) = search(tmp_path / "index", query, [0, 0, width, height])
    assert hit.box == [0, 0, width, height]
    assert psjax.load(tmp_path / "run").detect(query).scores.tolist() == [0.75]
