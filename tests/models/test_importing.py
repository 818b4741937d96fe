"""Imported checkpoints against what each system's own code answers for the same weights."""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import psjax
from psjax import InputError, cli
from psjax.models import search
from psjax.models.importing import imported
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config_files import load_config
from psjax.recipes.search.settings import model_settings, network_settings, search_network
from psjax.recipes.search.tables import RIVALS
from tests.support.answers import questions
from tests.support.helpers import unit
from tests.support.torch_writing import write_weights

ANSWERS = questions.read("peers")
FRAME, NOWHERE = ANSWERS["frame"], Path("nowhere/checkpoint.pth")
SEARCH = {"seqnet": "SeqNet", "nae": "NAE", "hoim": "HOIM", "oimnetpp": "OIMNet++", "coat": "COAT"}
REID = {  # each set of names, pooling and norm at least once
    "bot_published": "fast-reid's BoT",
    "bot_ibn": "fast-reid's BoT with IBN",
    "mmt": "MMT",
    "mmt_ibn": "MMT or SpCL with IBN",
    "spcl_ibn": "SpCL with IBN",
}


def weights_of(name):
    return questions.peer_weights(ANSWERS[f"{name}/shapes"])


def ones_of(name):
    return {
        key: np.broadcast_to(np.float32(1), shape)
        for key, shape in json.loads(bytes(ANSWERS[f"{name}/shapes"])).items()
    }


@pytest.mark.parametrize("name", SEARCH)
def test_a_search_system_finds_and_describes_what_its_own_code_does(name, monkeypatch):
    monkeypatch.setattr(search, "_BOXES_AT_ONCE", 4)
    system, model = imported(weights_of(name), NOWHERE)
    published = load_config(name)
    assert system == SEARCH[name] and network_settings(model.network) == network_settings(search_network(published))
    assert all(published.get(field, value) == value for field, value in model_settings(model).items())
    assert RIVALS[name].items() <= model_settings(model).items()

    sizes = questions.PEER_SIZES
    rpn = model.network.rpn.clone(candidates=sizes["candidates"], proposals=sizes["proposals"])
    model = dataclasses.replace(model, network=model.network.clone(rpn=rpn), preprocessing=model.preprocessing | sizes)
    found, expected = model.detect(FRAME, threshold=0), ANSWERS[f"{name}/embeddings"]
    np.testing.assert_allclose(found.boxes, ANSWERS[f"{name}/boxes"], atol=0.02)
    np.testing.assert_allclose(found.scores, ANSWERS[f"{name}/scores"], atol=2e-4)
    searched = found.embeddings * (found.scores[:, None] if model.score_weighting else 1)
    np.testing.assert_allclose(searched, expected / (2**0.5 if name == "coat" else 1), atol=1e-4)
    if name == "seqnet":  # whose second stage takes only what can reach the threshold
        np.testing.assert_allclose(model.detect(FRAME, found.scores[2]).boxes, found.boxes[:3], atol=1e-3)
    if len(model.network.stages) > 1:  # with one stage, a query takes the detections' path
        np.testing.assert_allclose(
            model.embed(FRAME, [questions.PEER_QUERY]), unit(ANSWERS[f"{name}/query"]), atol=1e-5
        )


@pytest.mark.parametrize("name", REID)
def test_a_reid_system_describes_a_crop_as_its_own_code_does(name, monkeypatch):
    system, model = imported(weights_of(name), NOWHERE)
    monkeypatch.setattr(type(model), "crops_per_device", (1,))
    assert system == REID[name]
    np.testing.assert_allclose(model.embed(questions.peer_crop(FRAME)), unit(ANSWERS[f"{name}/embeddings"]), atol=2e-6)


def test_the_command_writes_a_run_that_loads_and_is_a_start_for_adapting(tmp_path, capsys):
    weights = {name.replace("conv.0.0.", "conv."): value for name, value in ones_of("hoim").items()}  # the older name
    file, run = write_weights(tmp_path / "checkpoint.pth", weights), tmp_path / "run"
    (tmp_path / "args.json").write_text(
        json.dumps({"anchor_scales": [16, 32, 64, 128, 256], "anchor_ratios": [1, 2, 3]})
    )
    assert cli.main(["import", str(file), "--out", str(run)]) == 0
    assert "a checkpoint of HOIM" in capsys.readouterr().out
    model = psjax.load(run)
    assert (model.network.rpn.anchor_ratios, model.score_weighting, model.network.backbone.pad_to) == (
        (1, 2, 3),
        False,
        32,
    )
    assert jax.tree.map(len, model.variables["score_tables"]) == {
        "stages_0": {"confidence": {"people": 30, "background": 30}}
    }

    config = load_config("adapt_guided", {"init_from": str(run), "data.target": "footage:x"})
    RECIPES[config.recipe].resolve(config, None)
    RECIPES[config.recipe].validate(config, devices=1)
    assert (config.detector.class_loss, config.detector.roi_size, config.domain.loss) == ("focal", (14, 14), False)
    assert cli.main(["import", str(file), "--out", str(run)]) == 2
    assert "already holds a run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "bot",
            {"heads.pool_layer.p": np.ones(1)},
            "looks like fast-reid's BoT, but .* no place for heads.pool_layer.p",
        ),
        ("bot", {"backbone.bn1.bias": None}, "the file has no backbone.bn1.bias"),
        ("bot", {"backbone.bn1.bias": np.full(64, np.nan)}, "no trained network has"),
        ("bot", {"heads.bottleneck.0.bias": np.ones(512)}, r"should have shape \(2048,\)"),
        ("bot", {"pixel_std": np.zeros((1, 3, 1, 1))}, "pixel_std is not between"),
        ("mmt_ibn", {"base.4.0.bn1.BN.bias": None}, "the file has no base.4.0.bn1.BN.bias"),
        ("mmt", {"feat_bn.weight": None}, "no system that psjax imports"),
        ("mmt", {"conv1.weight": np.ones(1)}, "is a backbone"),
        ("hoim", {"roi_heads.reid_loss.cq": np.ones((3, 128))}, "reid_loss.cq should have shape"),
    ],
)
def test_nothing_is_loaded_in_part(name, change, message):
    weights = {key: value for key, value in (ones_of(name) | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        imported(weights, NOWHERE)
