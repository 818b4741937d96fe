"""The rival systems' training, and CBGM, against their own code's answers and cases worked by hand."""

import functools
import json

import jax
import numpy as np
import pytest

from input_pipeline.batches.prepared import PreparedScene
from psjax.evaluation.predictions import load_predictions, save_predictions
from psjax.evaluation.scenes import score_scenes
from psjax.models.search import SearchModel
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.networks.search.heads import TableConfidence
from psjax.networks.search.network import Rois
from psjax.networks.search.stage import RoiOutputs
from psjax.networks.search.transformer import exchange_tokens
from psjax.recipes.config_files import load_config
from psjax.recipes.domains import with_domains
from psjax.recipes.health import without_metrics
from psjax.recipes.identity import IdentityLoss
from psjax.recipes.search import objective
from psjax.recipes.search.classifiers import classifier_loss
from psjax.recipes.search.generalise import LabelledScenes
from psjax.recipes.search.hoim import scoring_by_own_tables, with_queues
from psjax.recipes.search.settings import search_network
from psjax.recipes.search.targets import sample_rois
from psjax.runs.spec import from_spec, to_spec
from tests.support.answers import questions
from tests.support.helpers import config_file, random_variables_of, unit
from tests.support.two_scenes import SIZES, scene_batch

ANSWERS = questions.read("peers")
ROIS, TABLES = questions.rois_and_tables()


def tiny(variant, **overrides):
    return load_config(f"{config_file('search')}:{variant}", overrides)


def head_losses(variant, tables, features, logits):
    """Of the stored RoIs, each at its IoU with a true box."""
    config, labels, count = tiny(variant), ROIS["labels"], len(features)
    boxes = np.tile(np.float32([0, 0, 10, 10]), (count, 1))
    rois = Rois(
        boxes * np.where([0, 0, 1, 0], ROIS["ious"][:, None], 1), labels > -2, labels == -2, np.zeros(count, int)
    )
    truth = {
        "boxes": boxes,
        "identities": labels.clip(-1),
        "brisque": np.ones(count),
        "sequences": np.zeros(count, int),
    }
    outputs = RoiOutputs(logits, np.zeros((count, 4)), features, None, None, None)
    return objective.head_losses(config, search_network(config).stages[0], tables, outputs, rois, truth)


def test_hoims_confidence_losses_gradient_and_queues_are_its_own_codes():
    scoring = scoring_by_own_tables({"lookup_tables": {"stage": TABLES}})["score_tables"]["stage"]["confidence"]

    def total(features):
        logits = TableConfidence(30.0).apply({"score_tables": scoring}, [], features, Layout())
        terms, tables = head_losses("hoim", jax.device_put(TABLES), features, logits)
        return terms["class"] + terms["identity"], terms | tables | {"confidence": jax.nn.softmax(logits)[:, 1]}

    gradient, ours = jax.jit(jax.grad(total, has_aux=True))(ROIS["features"])
    for name in ("confidence", "class", "identity", "identities"):
        np.testing.assert_allclose(ours[name], ANSWERS[f"hoim/{name}"], atol=1e-5, err_msg=name)
    along = (gradient - ANSWERS["hoim/gradient"]) * ROIS["features"]  # scaling to length 1 removes this part
    np.testing.assert_allclose(gradient - along.sum(1)[:, None] * ROIS["features"], ANSWERS["hoim/gradient"], atol=1e-5)
    for name in ("queue", "background"):
        order = np.argsort(-(importance := ANSWERS[f"hoim/{name}_importance"].ravel()))
        np.testing.assert_allclose(ours[f"{name}_importance"], importance[order], rtol=1e-5)
        np.testing.assert_allclose(ours[name], ANSWERS[f"hoim/{name}"][order], atol=1e-6)
        assert not np.allclose(np.sort(ours[name], 0), np.sort(TABLES[name], 0))


def test_hoims_backgrounds_never_outnumber_its_people():
    def rows(identities, has_unlabelled):
        tables = with_queues(IdentityLoss(30.0, 0.5, 50).empty_tables(identities, 4, has_unlabelled), 50)
        return len(tables["background"]), len(tables["background_importance"])

    assert [rows(7, False), rows(7, True), rows(70, False)] == [(7, 7), (50, 50), (50, 50)]


def test_oimnets_table_update_is_its_own_codes():
    tables = {name: TABLES[name] for name in ("identities", "queue")} | {"queue_head": np.int32(0)}
    terms, tables = jax.jit(functools.partial(head_losses, "oimnetpp"))(tables, ROIS["features"], np.zeros((24, 2)))
    np.testing.assert_allclose(terms["identity"], ANSWERS["loim/identity"], rtol=1e-5)
    np.testing.assert_allclose(tables["identities"], ANSWERS["loim/identities"], atol=1e-5)


def test_protonorm_is_its_own_codes_whatever_the_padding():
    labels, x = np.append(ROIS["labels"], [0, -2]), np.vstack([ROIS["features"], np.full((2, 8), 9, np.float32)])
    layout = Layout(train=True, valid=np.arange(26) < 24, classes=objective.roi_classes(labels.clip(-1), labels > -2))
    norm = Norm(NormKind("prototype"), use_bias=False, use_scale=False)
    outputs, updated = jax.jit(lambda: norm.apply(norm.init(jax.random.key(0), x, layout), x, layout, mutable=True))()
    np.testing.assert_allclose(outputs[:24], ANSWERS["protonorm/outputs"], atol=1e-5)
    for name, running in updated["batch_stats"].items():
        np.testing.assert_allclose(running[0], ANSWERS[f"protonorm/{name}"], atol=1e-6)


def test_token_exchange_gives_every_roi_the_same_stripe_of_a_different_real_one():
    x, valid = np.broadcast_to(np.arange(6.0)[:, None, None, None], (6, 4, 3, 1)), np.arange(6) < 5
    keys, stripes = jax.random.split(jax.random.key(0), 60), set()
    for result in np.asarray(jax.jit(jax.vmap(exchange_tokens, (None, None, 0)))(x, valid, keys))[..., 0]:
        changed = (result != x[..., 0]).any(0)
        taken = result[:, changed][(result != x[..., 0]).any((1, 2))]
        assert (taken == taken[:, :1]).all() and len(np.unique(taken)) == len(taken) and 5 not in taken
        stripes |= {tuple(np.flatnonzero(changed))} - {()}
    assert stripes == {(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6, 9), (1, 4, 7, 10)}


def test_coats_classifier_normalises_over_all_people_and_scores_the_labelled():
    x, params = np.float32([[1], [-1], [1], [-1], [50]]), {"scale": np.float32([2]), "kernel": np.float32([[1, 0]])}
    loss = jax.jit(classifier_loss)(params, x, np.array([0, 0, -1, -1, 1]), np.arange(5) < 4, np.arange(5) < 2)
    assert loss == pytest.approx((np.log1p(np.exp(-2)) + np.log1p(np.exp(2))) / 2, rel=1e-4)


def test_a_later_head_of_coat_calls_a_loose_box_background():
    batch = {"boxes": np.float32([[[0, 0, 10, 10]]]), "valid": np.ones((1, 1), bool), "ignored": np.zeros((1, 1), bool)}
    loose = np.float32([[[0, 0, width, 10] for width in (5.5, 6.5, 7.5)]])
    sample = functools.partial(sample_rois, loose, np.ones((1, 3), bool), batch, jax.random.key(0), 8, 0.5, 0.5)
    rois = jax.jit(jax.vmap(sample))(np.float32([0, 0.1, 0.2]))
    assert (rois.person.sum((1, 2)).tolist(), rois.background.sum((1, 2)).tolist()) == ([4, 3, 2], [0, 1, 2])


FIRST = {"stages_0/class", "stages_0/box"}
SECOND = {f"stages_1/{term}" for term in ("class", "box", "identity", "classifier")}


@pytest.mark.parametrize(
    ("variant", "extra_terms", "features"),
    [
        ("hoim", set(), 16),
        ("oimnetpp", set(), 16),
        ("seqnet_fat_dil", FIRST | {"stages_0/confidence", "confidence", "fidelity", "domain", "separation"}, 16),
        ("coat", FIRST | SECOND | {"classifier"}, 32),
    ],
)
def test_a_rivals_step_has_its_terms_and_keeps_its_shapes_and_its_model_has_no_more_than_it_needs(
    variant, extra_terms, features
):
    config, batch = tiny(variant), scene_batch()
    network = search_network(config)
    variables = random_variables_of(network, batch["images"], Layout(extents=SIZES))
    scene = PreparedScene(None, (70, 90), np.ones((2, 4)), np.array([2, -1]), np.ones(2), np.ones((0, 4)), 1)
    origin = SearchModel(network, variables, {}, [])
    stage = LabelledScenes(config, origin, [scene] * 4)
    learner = stage.start([origin])
    terms, after = jax.eval_shape(stage.loss, learner, batch, jax.random.key(0))
    assert set(without_metrics(terms)) == {"rpn_class", "rpn_box", "class", "box", "identity"} | extra_terms
    assert jax.tree.map(np.shape, after) == jax.tree.map(np.shape, learner)
    (model,) = stage.models(learner)
    assert jax.tree.structure(model.variables) == jax.tree.structure(variables) and model.embedding_size == features
    adapted = with_domains(network, NormKind("rectified", 2), Fusion("weighted_agent", 2, 32))
    assert from_spec(json.loads(json.dumps(to_spec(adapted)))) == adapted


def test_a_targets_rows_are_shared_out_among_coats_heads(rng):
    halves, empty = unit(rng.normal(size=(2, 3, 4))), {"identities": np.zeros((4, 4), np.float32)}
    joined = unit(np.hstack(halves))
    tables = objective.with_identity_rows(tiny("coat"), {"stages_2": empty, "stages_1": empty}, 1, joined)
    np.testing.assert_allclose([tables[f"stages_{i}"]["identities"][1:] for i in (1, 2)], halves, atol=1e-6)
    np.testing.assert_allclose(objective.identity_rows({"lookup_tables": tables})[1:], joined, atol=1e-6)


@pytest.mark.parametrize("cbgm", [False, True])
def test_cbgm_gives_seqnets_scores(cbgm):
    records, predictions = questions.companions()
    scores = score_scenes(predictions, records, cbgm=cbgm)
    assert [scores[name] for name in ("mAP", "top1", "top5", "top10")] == pytest.approx(ANSWERS[f"scores/{cbgm}"])
    assert abs(ANSWERS["scores/True"][0] - ANSWERS["scores/False"][0]) > 1


def test_predictions_without_score_weighting_rank_as_if_every_score_were_1(tmp_path):
    records, predictions = questions.companions()
    save_predictions(tmp_path / "p.npz", predictions | {"score_weighting": np.array(False)})
    certain = predictions | {"gallery_scores": np.round(predictions["gallery_scores"])}
    plain, weighted, expected = (
        score_scenes(each, records)["mAP"]
        for each in (load_predictions(tmp_path / "p.npz", True), predictions, certain)
    )
    assert plain == pytest.approx(expected) and abs(plain - weighted) > 1
