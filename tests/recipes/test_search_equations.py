"""Eq. 1-8 of the person search paper, each against a case worked apart from the code."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from psjax.networks.norms import Layout, NormKind
from psjax.networks.search.domain_invariance import DomainSeparation, domain_guided_norm, roi_moments
from psjax.networks.search.network import Rois
from psjax.networks.search.stage import RoiOutputs
from psjax.ops.lookup_tables import enqueue, running_rows, update_table
from psjax.recipes.health import without_metrics
from psjax.recipes.identity import IdentityLoss, table_loss
from psjax.recipes.search import losses, objective
from psjax.recipes.search.settings import search_network
from psjax.recipes.search.targets import match_anchors, sample_rois
from tests.support.helpers import loop_iou, random_boxes, random_variables_of, tiny_config, unit

PERSON = np.array([True, True, False])


def head_losses(config, *case):
    terms, tables = objective.head_losses(config, search_network(config).stages[0], *case)
    return without_metrics(terms), tables


def test_eq_1_fidelity_loss():
    target = losses.fidelity_target(np.array([0, 200 * math.log(2), 50]), 200)
    assert losses.fidelity_loss(np.array([0.8, 0.9, 7]), target, PERSON) == pytest.approx((0.2**2 + 0.4**2) / 2)


def test_eq_2_pulls_confidence_and_not_fidelity():
    arguments = np.array([0.9, 0.5, 0]), np.array([0.7, 0.8, 1]), PERSON
    value, (to_confidence, to_fidelity) = jax.value_and_grad(losses.confidence_loss, (0, 1))(*arguments)
    assert value == pytest.approx((0.04 + 0.09) / 2)
    np.testing.assert_allclose(to_confidence, [0.2, -0.3, 0], atol=1e-6)
    assert not to_fidelity.any()


def test_fidelity_weights_only_people_in_the_detection_loss():
    logits, fidelity = np.log([[1.0, 3], [1, 1], [4, 1], [9, 9]]), np.array([0.5, 1, 0.1, 1])
    masks = np.array([True, True, False, False]), np.array([False, False, True, False])
    softmax = -(0.5 * math.log(3 / 4) + math.log(1 / 2) + math.log(4 / 5)) / 3
    balanced = -((0.5 * math.log(3 / 4) + math.log(1 / 2)) / 2 + math.log(4 / 5)) / 2
    assert losses.classification_loss(logits, *masks, fidelity) == pytest.approx(softmax)
    assert losses.classification_loss(logits, *masks, fidelity, "balanced_sigmoid") == pytest.approx(balanced)
    assert not jax.grad(losses.classification_loss, 3)(logits, *masks, fidelity).any()


@pytest.mark.parametrize("seed", range(5))
def test_eq_3_and_7_apply_one_roi_after_another(seed):
    rng = np.random.default_rng(seed)
    table, features = unit(rng.normal(size=(5, 4))), unit(rng.normal(size=(30, 4)))
    table[0] = 0
    rows, mask, fidelity = rng.integers(4, size=30), rng.random(30) < 0.7, rng.uniform(0.5, 1, 30)
    expected = table.copy()
    for i in np.flatnonzero(mask):
        expected[rows[i]] = unit(2 / 3 * expected[rows[i]] + fidelity[i] / 3 * features[i])
    actual = jax.jit(update_table)(table, rows, features, mask, 2 / 3, fidelity)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("momentum", [0, 1 / 3, 2 / 3, 0.98])
def test_hundreds_of_rois_of_one_row_take_a_few_passes(rng, momentum):
    increments = (1 - momentum) * unit(rng.normal(size=(300, 64)))
    expected = [unit(increments[0])]
    for increment in increments[1:]:
        expected.append(unit(momentum * expected[-1] + increment))
    keep = np.float32([0] + [momentum] * 299)
    actual, passes = jax.jit(running_rows)(np.zeros(300, int), keep, increments)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert passes <= 8


def test_a_row_that_cancels_starts_again_and_a_masked_roi_may_hold_anything():
    features = np.float32([[-1, 0], [np.nan, 1], [0, 1], [0.6, 0.8]])
    actual = update_table(jnp.eye(2), np.array([0, 0, 0, 1]), features, np.array([1, 0, 1, 1], bool), 0.5)
    np.testing.assert_allclose(actual, [[0, 1], unit(np.array([0.3, 0.9]))], atol=1e-6)


def test_the_queue_is_a_ring():
    features = np.arange(1.0, 7)[:, None]
    queue, head = enqueue(jnp.zeros((4, 1)), 3, features, np.array([1, 0, 1, 0, 0, 0], bool))
    assert (queue.ravel().tolist(), head) == ([3, 0, 0, 1], 1)
    queue, head = enqueue(queue, head, features, np.ones(6, bool))
    assert (queue.ravel().tolist(), head) == ([4, 5, 6, 3], 3)


def test_eq_4_and_8_scale_every_logit():
    features, table, rows = np.array([[1.0, 0], [0.6, 0.8], [0, 1]]), np.eye(2), np.array([0, 0, -1])
    expected = (math.log(1 + math.exp(-3)) + math.log(1 + math.exp(0.2 * 15))) / 2
    assert table_loss(features, table, rows, PERSON, 30 * np.array([0.1, 0.5, 1])) == pytest.approx((expected, 0.5))
    expected = (math.log(1 + math.exp(-1)) + math.log(1 + math.exp(0.2))) / 2
    assert table_loss(features, table, rows, PERSON, 1.0) == pytest.approx((expected, 0.5))
    assert not jax.grad(table_loss, 1, has_aux=True)(features, table, rows, PERSON, 1.0)[0].any()


def test_a_sample_is_compared_only_with_what_its_camera_has_seen():
    loss = IdentityLoss(scale=1.0, momentum=0.5)
    tables = loss.with_seen({"identities": jnp.eye(3)}, np.ones((1, 1), bool), np.array([[True, True], [False, True]]))
    assert tables["seen"].tolist() == [[True, False, False], [False, True, True], [False, False, True]]
    terms, _ = loss(
        jax.device_put(tables), [np.eye(3)[[1, 2]]], np.array([1, 2]), np.ones(2, bool), cameras=np.array([1, 2])
    )
    assert terms["identity"] == pytest.approx((math.log(1 + math.exp(-1)) + 0) / 2)


def test_eq_5_normalises_by_the_domain_maps_statistics(rng):
    x, (id_mask, domain_mask) = rng.random((3, 4, 2, 5)), rng.uniform(0.2, 1, (2, 3, 5))
    x[0, :, :, 0] = 0  # a dead channel

    def normalise(x):
        return domain_guided_norm(x, roi_moments(x), id_mask, domain_mask, 1e-5, 0)

    identity, domain = x * id_mask[:, None, None], x * domain_mask[:, None, None]
    expected = (identity - domain.mean((1, 2), keepdims=True)) / np.sqrt(domain.var((1, 2), keepdims=True) + 1e-5)
    np.testing.assert_allclose(normalise(jnp.asarray(x)), expected, atol=1e-4)
    assert np.isfinite(jax.grad(lambda x: (normalise(x) ** 2).sum())(x)).all()


def test_eq_5_is_the_authors_formula_on_faint_channels(rng):
    x = (rng.random((3, 4, 2, 5)) * [1, 1e-2, 1e-6, 1e-10, 0]).astype(np.float32)
    module, layout = DomainSeparation(NormKind(), "instance"), Layout()
    y = module.apply(random_variables_of(module, x, layout), x, layout)[0]
    expected = (x - x.mean((1, 2), keepdims=True)) / (x.std((1, 2), keepdims=True) + 1e-12)
    np.testing.assert_allclose(y[..., :3], expected[..., :3], atol=1e-4)
    np.testing.assert_allclose(y[..., 3:], expected[..., 3:], atol=0.15)  # where the mask's size begins to count


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_eq_5_and_its_gradient_are_finite_on_empty_faint_and_constant_channels(rng, dtype):
    x = rng.random((3, 4, 2, 8)) * [1, 1e-6, 1e-12, 1e-18, 1e-24, 1e-36, 0, 0] + np.eye(8)[7]
    module, layout = DomainSeparation(NormKind()), Layout()
    variables = random_variables_of(module, x, layout)

    def loss(variables, x):
        y = module.apply(variables, x, layout)[0]
        return jnp.square(y + 1).sum(), y

    gradients, y = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables, jnp.asarray(x, dtype))
    assert jnp.abs(y).max() < 1e4
    assert all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_the_signs_of_health_count_only_people(head_case):
    tables, outputs, rois, truth = head_case
    config = tiny_config("search")
    terms, _ = objective.head_losses(config, search_network(config).stages[0], tables, outputs, rois, truth)
    nearest = (outputs.embeddings[:2] @ np.vstack([tables["identities"], tables["queue"]]).T).argmax(1)
    expected = {
        "identity_accuracy": np.mean(nearest == [1, 0]),
        "domain_accuracy": np.mean((outputs.domain_features[:3] @ np.array(tables["domains"]).T).argmax(1) == 1),
        "mean_embedding": np.linalg.norm(outputs.embeddings[:3].mean(0)),
        "fidelity_spread": outputs.fidelity[:3].std(),
    }
    assert {name: float(terms[f"health/{name}"]) for name in expected} == pytest.approx(expected, rel=1e-4)


def test_eq_6_separation():
    domain, identity = np.array([[1.0, 0], [1, 0], [5, 5]]), np.array([[0.0, 1], [0, 1], [7, 7]])
    assert losses.separation_loss(domain, identity, PERSON) == pytest.approx(math.exp(-(2 - 2 / math.e)))
    assert losses.separation_loss(domain, identity, np.zeros(3, bool)) == 0


@pytest.fixture
def head_case(rng):
    """Two labelled people, one unlabelled, one background RoI and one of padding."""
    embeddings, domain_features = unit(rng.normal(size=(2, 5, 4)))
    outputs = RoiOutputs(
        rng.normal(size=(5, 2)), rng.normal(size=(5, 4)), embeddings, None, rng.uniform(0.5, 1, 5), domain_features
    )
    boxes = np.tile([0.0, 0, 10, 20], (5, 1))
    rois = Rois(boxes, np.arange(5) < 3, np.arange(5) == 3, np.zeros(5, int))
    truth = {
        "boxes": boxes,
        "identities": np.array([1, 0, -1, 1, 1]),
        "brisque": np.full(5, 40.0),
        "sequences": np.ones(5, int),
    }
    tables = {name: jnp.asarray(unit(rng.normal(size=(2, 4)))) for name in ("identities", "domains", "queue")}
    return tables | {"queue_head": jnp.int32(0)}, outputs, rois, truth


def test_the_head_combines_the_equations_with_the_papers_weights(head_case):
    tables, outputs, _, _ = head_case
    terms, updated = head_losses(tiny_config("search"), *head_case)
    alpha, eta, x = np.asarray(outputs.confidence), outputs.fidelity, outputs.embeddings

    def cross_entropy(logits, row):
        return math.log(np.exp(logits).sum()) - logits[row]

    candidates = np.vstack([tables["identities"], tables["queue"]])
    expected = {
        "fidelity": 10 * np.mean((eta[:3] - math.exp(-0.2)) ** 2),
        "confidence": np.mean((alpha - eta)[:3] ** 2),
        "class": -(np.sum(eta[:3] * np.log(alpha[:3])) + math.log(1 - alpha[3])) / 4,
        "box": 10 * sum(abs(e) - 0.5 if abs(e) > 1 else e * e / 2 for e in outputs.offsets[:3].ravel()) / 4,
        "identity": np.mean([cross_entropy(30 * alpha[i] * (candidates @ x[i]), 1 - i) for i in range(2)]),
        "domain": 0.1 * np.mean([cross_entropy(40 * tables["domains"] @ d, 1) for d in outputs.domain_features[:3]]),
    }
    assert {name: float(terms[name]) for name in expected} == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(updated["identities"][1], unit(2 * tables["identities"][1] + eta[0] * x[0]), atol=1e-6)
    np.testing.assert_allclose(updated["queue"], [x[2], tables["queue"][1]], atol=1e-6)
    np.testing.assert_array_equal(updated["domains"][0], tables["domains"][0])


def test_only_eq_1_trains_the_estimator_and_eq_4_trains_the_confidence(head_case):
    tables, outputs, rois, truth = head_case
    config = tiny_config("search")
    jacobians = jax.jit(jax.jacrev(lambda outputs: head_losses(config, tables, outputs, rois, truth)[0]))(outputs)
    assert {name for name, of in jacobians.items() if of.fidelity.any()} == {"fidelity"}
    assert {name for name, of in jacobians.items() if of.logits.any()} == {"class", "confidence", "identity"}
    assert not any(leaf[4].any() for leaf in jax.tree.leaves(jacobians))


@pytest.mark.parametrize(
    ("switch", "affected"),
    [
        ("fidelity__weighted_detection", {"class"}),
        ("fidelity__guided_confidence", {"confidence"}),
        ("fidelity__weighted_update", {"identities"}),
        ("identity__adaptive_weighting", {"identity"}),
        ("domain__loss", {"domain", "domains"}),
        ("domain__separation", {"separation"}),
    ],
)
def test_each_switch_changes_its_own_part_alone(head_case, switch, affected):
    on, off = (
        dict.__or__(*head_losses(tiny_config("search", **{switch: value}), *head_case)) for value in (True, False)
    )
    assert {name for name in on if name not in off or not np.array_equal(on[name], off[name])} == affected


def test_fixed_fidelity_is_the_target_of_eq_1(head_case):
    tables, outputs, rois, truth = head_case
    terms, _ = head_losses(tiny_config("search"), tables, outputs._replace(fidelity=None), rois, truth)
    assert "fidelity" not in terms
    assert terms["confidence"] == pytest.approx(
        float(np.mean((outputs.confidence[:3] - math.exp(-0.2)) ** 2)), rel=1e-5
    )


def test_anchor_matching_worked_by_hand():
    def strips(*spans):
        return np.array([[left, 0, right, 10] for left, right in spans], np.float32)

    boxes = strips((0, 10), (100, 110), (200, 210), (300, 310))  # two people, an ignored region, padding
    anchors = strips((0, 9), (0, 5), (0, 2), (100, 102), (200, 210), (300, 310), (0, 10))
    usable = np.arange(7) < 6
    positive, negative, matched = match_anchors(anchors, usable, boxes, np.arange(4) < 2, np.arange(4) == 2)
    assert np.flatnonzero(positive).tolist() == [0, 3]  # the second only as its person's best
    assert np.flatnonzero(negative).tolist() == [2, 5]
    assert matched[3] == 1


def test_anchor_matching_in_a_crowd_is_that_of_a_loop(rng):
    anchors, boxes, kind = (
        random_boxes(rng, 200, sides=(20, 30)),
        random_boxes(rng, 37, sides=(20, 30)),
        rng.integers(3, size=37),
    )
    overlap = np.array([[loop_iou(box, anchor) for anchor in anchors] for box in boxes])
    with_people = overlap * (kind == 0)[:, None]
    expected = (with_people.max(0) >= 0.7) | np.isin(np.arange(200), with_people.argmax(1)[kind == 0])
    positive, negative, matched = match_anchors(anchors, np.ones(200, bool), boxes, kind == 0, kind == 1)
    np.testing.assert_array_equal(positive, expected)
    np.testing.assert_array_equal(negative, ~expected & (overlap[kind < 2].max(0) < 0.3))
    np.testing.assert_array_equal(matched, with_people.argmax(0))


def test_roi_sampling_keeps_people_background_and_the_ignored_apart():
    boxes = np.array([[[0, 0, 10, 10], [50, 0, 60, 10]]], np.float32)
    batch = {"boxes": boxes, "valid": np.array([[True, False]]), "ignored": np.array([[False, True]])}
    proposals = np.array([[[0, 0, 8, 10], [0, 0, 3, 10], [90, 0, 99, 9], [50, 0, 60, 9], [70, 0, 80, 9]]], np.float32)
    rois = sample_rois(proposals, np.arange(5)[None] < 4, batch, jax.random.key(0), 8, 0.5, 0.1)
    assert rois.boxes[rois.person].tolist() == [[0, 0, 8, 10], [0, 0, 10, 10]]
    assert rois.boxes[rois.background].tolist() == [[90, 0, 99, 9]]
