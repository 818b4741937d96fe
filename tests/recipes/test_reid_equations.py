"""Eq. 6-16 of the adaptation paper and MMT's losses. test_backbone.py has Eq. 1-5."""

import math

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from input_pipeline.batches.prepared import PreparedCrops
from psjax.evaluation.separation import class_separation, domain_distances
from psjax.models.reid import ReidModel
from psjax.networks.conversion import convert
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.domains import configured_norm
from psjax.recipes.health import without_metrics
from psjax.recipes.reid import losses as reid_losses
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.reid.alignment import GradientReversal, MomentMatching
from psjax.recipes.reid.pretraining import Pretraining
from psjax.recipes.reid.students import network_of
from psjax.recipes.stage import Learner, follow_student
from psjax.recipes.starting_point import configured_backbone, random_variables, source_names
from tests.support.helpers import assert_trees_equal, random_variables_of, randomised, tiny_config, unit

DOMAINS, Q, C = 3, 4, 5


def graph_layers(nodes, adjacencies, params, released):
    """Eq. 9 and 10."""
    for adjacency, name in zip(adjacencies, ("first", "second"), strict=True):
        scale = np.diag(adjacency.sum(1) ** -0.5)
        nodes = scale @ adjacency @ scale @ nodes @ params[name]["kernel"] + params[name].get("bias", 0)
        if not (released and name == "second"):
            nodes = np.where(nodes > 0, nodes, 0.2 * nodes)
    return nodes


def explicit_mdif(x, agents, params, variant, released):
    """Eq. 8 and 11, with the instances as the first nodes and the agents as the last."""
    among_agents = np.eye(DOMAINS * (Q + 1))
    among_agents[-DOMAINS:, -DOMAINS:] = 1
    with_instances = among_agents.copy()
    for instance in range(DOMAINS * Q):
        with_instances[instance, DOMAINS * Q + instance // Q] = with_instances[
            DOMAINS * Q + instance // Q, instance
        ] = 1
    adjacencies = with_instances if variant == "intra_connections" else among_agents, with_instances
    return x + graph_layers(np.vstack([x, agents]), adjacencies, params, released)[:-DOMAINS]


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("variant", ["weighted_agent", "mean_agent", "intra_connections"])
def test_mdif_equals_the_explicit_graph(rng, variant, released):
    x, layout = rng.normal(size=(DOMAINS * Q, C)).astype(np.float32), Layout(True, (0, 1, 2))
    fusion = Fusion(variant, DOMAINS, Q, released)
    variables = random_variables_of(fusion, x, layout)
    params, by_domain = variables["params"], x.reshape(DOMAINS, Q, C)
    scores = by_domain @ params["scorer"]["kernel"] if "scorer" in params else np.zeros((DOMAINS, Q, 1))
    agents = (softmax(scores, 1) * by_domain).sum(1)  # Eq. 6
    fused, updated = fusion.apply(variables, x, layout, mutable="agent_nodes")
    expected = explicit_mdif(x, agents, params, variant, released)
    np.testing.assert_allclose(fused, expected, atol=1e-5)
    running = 0.9 * variables["agent_nodes"]["agents"] + 0.1 * agents  # Eq. 7
    np.testing.assert_allclose(updated["agent_nodes"]["agents"], running, atol=1e-6)
    # With these agents as the running ones, an instance alone gets what it got in the batch.
    stored = variables | {"agent_nodes": {"agents": agents, "means": by_domain.mean(1)}}
    np.testing.assert_allclose(fusion.apply(stored, x[Q : Q + 1], Layout(domains=(1,))), expected[Q : Q + 1], atol=1e-5)


def test_the_instance_graph_and_the_agentless_form(rng):
    x, layout = rng.normal(size=(6, C)).astype(np.float32), Layout(True, (0, 1, 2))
    variables = random_variables_of(Fusion("instance_graph", 3, 2), x, layout)
    cosines = np.maximum(unit(x) @ unit(x).T, 0)
    expected = x + graph_layers(x, (cosines, cosines), variables["params"], False)
    np.testing.assert_allclose(Fusion("instance_graph", 3, 2).apply(variables, x, layout), expected, atol=1e-5)
    expected = x + graph_layers(x, (np.eye(6), np.eye(6)), variables["params"], False) / 2
    np.testing.assert_allclose(Fusion("no_agent", 3, 2).apply(variables, x, layout), expected, atol=1e-5)


def test_identity_losses_see_only_live_classes():
    logits, live = np.log([[1.0, 3, 1e9]]), np.array([True, True, False])
    hard = -(0.05 * math.log(1 / 4) + 0.95 * math.log(3 / 4))
    assert reid_losses.identity_loss(logits, np.array([1]), live) == pytest.approx(hard, rel=1e-5)
    teacher, soft = np.log([[4.0, 1, 1e9]]), -(0.8 * math.log(1 / 4) + 0.2 * math.log(3 / 4))
    assert reid_losses.soft_identity_loss(logits, teacher, live) == pytest.approx(soft, rel=1e-5)
    assert not jax.grad(reid_losses.soft_identity_loss, 1)(logits, teacher, live).any()


def loop_triplet_loss(features, labels, teacher=None):
    total = 0
    for anchor, label in enumerate(labels):
        distances = np.linalg.norm(features - features[anchor], axis=1)
        pair = [
            max(np.flatnonzero(labels == label), key=distances.item),
            min(np.flatnonzero(labels != label), key=distances.item),
        ]
        target = [0, 1] if teacher is None else softmax(np.linalg.norm(teacher[pair] - teacher[anchor], axis=1))
        total -= np.dot(target, log_softmax(distances[pair]))
    return total / len(labels)


def test_triplet_losses_match_a_loop(rng):
    (features, teacher), labels = rng.normal(size=(2, 12, C)), np.arange(12) // 3
    assert reid_losses.triplet_loss(features, labels) == pytest.approx(loop_triplet_loss(features, labels), rel=1e-5)
    expected = loop_triplet_loss(features, labels, teacher)
    assert reid_losses.triplet_loss(features, labels, teacher) == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(jax.grad(reid_losses.triplet_loss)(features * 0, labels)).all()


def test_the_teacher_is_a_plain_mean_at_first_and_then_a_running_one():
    learner, seen = Learner({}, {"params": 100.0, "batch_stats": 7.0}), []
    for step, student in enumerate([2.0, 4, 6, 8, 15]):
        learner = follow_student(Learner({"params": student}, learner.teacher), step, 0.75, ("params",))
        seen.append(float(learner.teacher["params"]))
    assert seen == pytest.approx([2, 3, 4, 5, 7.5]) and learner.teacher["batch_stats"] == 7


def smoothed_entropy(logits, labels):
    logs = log_softmax(logits, 1)
    return -(0.9 * logs[np.arange(len(labels)), labels] + 0.1 * logs.mean(1)).mean()


def stage_1_model(config):
    network = ReidNetwork(configured_backbone(config, configured_norm(config, rectify=False), ReidNetwork))
    variables = random_variables_of(network, np.zeros((1, 32, 16, 3), np.uint8), Layout())
    return ReidModel(network, variables, {"height": 32, "width": 16}, source_names(config))


def stage_of(stage_class, config, *data):
    return stage_class(config, stage_1_model(config), *data)


def stage_case(stage, rng, domains):
    """A learner of random values, a batch, and a function that runs one of its networks on a view."""
    images = rng.integers(256, size=(8 * domains, len(stage.students), 32, 16, 3), dtype=np.uint8)
    labels = np.tile(np.repeat([0, 2], 4), domains)
    batch = {"images": images.reshape(-1, 32, 16, 3), "labels": labels.repeat(len(stage.students))}
    start = stage.start([stage_1_model(stage.config)] * len(stage.students))
    layout = Layout(True, tuple(range(3 - domains, 3)))
    apply = jax.jit(lambda network, crops: stage.network.apply(network, crops, layout, mutable=True)[0])

    def run(variables, view):
        outputs = jax.device_get(apply(network_of(variables, f"student{view}"), images[:, view]))
        classifiers = variables["params"]["classifiers"][f"student{view}"]
        return outputs.pooled, [head @ classifiers[f"head{i}"].T for i, head in enumerate(outputs.heads)]

    return Learner(randomised(start.variables, 1), randomised(start.teacher, 2)), batch, labels, run


def fake_crops(people):
    return PreparedCrops([None] * 4 * people, np.arange(4 * people) // 4, np.zeros(4 * people))


def test_eq_12_gives_each_source_its_own_softmax(rng):
    stage = stage_of(Pretraining, tiny_config("reid", framework="baseline"), [fake_crops(3), fake_crops(5)])
    learner, batch, labels, run = stage_case(stage, rng, domains=2)
    terms, _ = jax.jit(stage.loss)(learner, batch, None)
    pooled, (logits,) = run(learner.variables, 0)
    identity = (smoothed_entropy(logits[:8, :3], labels[:8]) + smoothed_entropy(logits[8:, 3:], labels[8:])) / 2
    triplet = (loop_triplet_loss(pooled[:8], labels[:8]) + loop_triplet_loss(pooled[8:], labels[8:])) / 2
    assert jax.tree.map(float, without_metrics(terms)) == pytest.approx(
        {"identity": identity, "triplet": triplet}, rel=1e-4
    )


def test_eq_13_with_mmt_learns_from_the_other_students_teacher(rng):
    stage = stage_of(Adaptation, tiny_config("reid"), [fake_crops(3), fake_crops(5)], fake_crops(6))
    learner, batch, labels, run = stage_case(stage, rng, domains=3)
    learner.variables["lookup_tables"]["live"] = np.arange(16) < 12
    terms, _ = jax.jit(stage.loss)(learner, batch, None)
    labels, expected = labels + np.repeat([8, 0, 3], 8), 0
    for view in range(2):
        (pooled, heads), (guide, guide_heads) = run(learner.variables, view), run(learner.teacher, 1 - view)
        expected += 0.2 * loop_triplet_loss(pooled, labels) + 0.8 * loop_triplet_loss(pooled, labels, guide)
        for logits, guide_logits in zip(heads, guide_heads, strict=True):
            soft = -(softmax(guide_logits[:, :12], 1) * log_softmax(logits[:, :12], 1)).sum(1).mean()
            expected += 0.5 * smoothed_entropy(logits[:, :12], labels) + 0.5 * soft
    assert len(heads) == 2 and sum(without_metrics(terms).values()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("overrides", [{}, {"gate_rows": 0, "fusion__released": True}])
def test_stage_2_starts_as_the_stage_1_network(rng, overrides):
    config, crops = tiny_config("reid", **overrides), rng.integers(256, size=(6, 32, 16, 3), dtype=np.uint8)
    first, layout = stage_1_model(config).network, Layout(domains=(0, 1, 2))
    second = stage_of(Adaptation, config, [fake_crops(3)] * 2, fake_crops(6)).network
    variables = random_variables_of(first, crops, layout)
    converted = convert(variables, random_variables(second, 0), [[0], [1], [2]])
    before, after = (jax.jit(first.apply)(variables, crops, layout), jax.jit(second.apply)(converted, crops, layout))
    assert_trees_equal((after.pooled, *after.heads), (before.pooled, *before.heads * 2), atol=1e-5)
    for name in ("scale", "bias"):  # so Adam moves them at the same pace
        np.testing.assert_array_equal(*(each["params"]["backbone"]["bn1"][name] for each in (converted, variables)))


def test_bn_and_dsbn_take_their_statistics_over_equally_many_people(rng):
    """With one crop changed, the crops whose outputs change are those of its statistics group."""
    for norm, expected in (("dsbn", [0, 1]), ("bn", [0, 3])):
        config = tiny_config("reid", norm=norm, framework="baseline", fusion__variant="none")
        stage = stage_of(Adaptation, config, [fake_crops(3)] * 2, fake_crops(6))
        variables = stage.start([stage_1_model(config)]).variables
        pooled = jax.jit(lambda v, x, stage=stage: stage.forward(v, "student0", x, range(3))[0].pooled)
        images = rng.integers(256, size=(24, 32, 16, 3), dtype=np.uint8)
        changed = np.concatenate([255 - images[:1], images[1:]])
        differs = (pooled(variables, images) != pooled(variables, changed)).any(1)
        assert np.unique(np.flatnonzero(differs) // 4).tolist() == expected


def test_gradient_reversal_teaches_the_classifier_and_unteaches_the_features(rng):
    features, params = rng.normal(size=(3, 4, C)).astype(np.float32), GradientReversal.start(C, 3, rng)

    def plain(params, x):
        for name in ("dense0", "dense1", "dense2"):
            x = (x if name == "dense0" else jax.nn.relu(x)) @ params[name]["kernel"] + params[name]["bias"]
        return -sum(jax.nn.log_softmax(x[domain])[:, domain].mean() for domain in range(3))

    loss, (to_params, to_features) = jax.jit(jax.value_and_grad(plain, (0, 1)))(params, features)
    actual = jax.jit(jax.value_and_grad(lambda *a: GradientReversal.loss(*a, 0.1)[0], (0, 1)))(params, features)
    assert_trees_equal(actual, (loss, (to_params, -(2 / (1 + math.exp(-1)) - 1) * to_features)), atol=1e-5)


def test_moment_matching_worked_by_hand():
    features = np.array([[0.0, 0], [1, 3], [-1, 1]])[..., None]  # means 0, 2, 0; mean squares 0, 5, 1
    assert MomentMatching.loss(None, features, 0)[0] == pytest.approx((7 + 1) / 2 + 6, abs=1e-4)
    assert MomentMatching.loss(None, features[:2], 0)[0] == pytest.approx(7)
    assert np.isfinite(jax.grad(lambda x: MomentMatching.loss(None, x, 0)[0])(features * 0)).all()


@pytest.mark.parametrize("norm", ["bn", "dsbn", "ibn", "bin", "sn"])
def test_every_norm_builds_a_stage_2_without_sources(norm):
    config = tiny_config("reid", norm=norm, framework="mean_teacher", adapt__with_sources=False, fusion__variant="none")
    stage, crops = stage_of(Adaptation, config, [fake_crops(3)] * 2, fake_crops(6)), np.zeros((8, 32, 16, 3), np.uint8)
    network = jax.tree.map(
        lambda leaf: {"student0": leaf},
        random_variables_of(stage.network, crops, Layout()),
        is_leaf=lambda t: "backbone" in t,
    )
    learner = stage.with_classes(Learner(network), np.ones((3, 32)))
    terms, _ = jax.eval_shape(stage.loss, learner, {"images": crops, "labels": np.arange(8) // 4}, None)
    assert set(without_metrics(terms)) == {"identity", "triplet"}
    assert len(network["params"]["student0"]["neck"]["scale"]) == (3 if norm == "dsbn" else 1)
    if norm == "dsbn":  # whose idle branches nothing may select
        (model,), scale = stage.models(learner), network["params"]["student0"]["neck"]["scale"]
        assert model.branch_of("market1501:park") == 0
        np.testing.assert_array_equal(model.variables["params"]["neck"]["scale"], scale[:1])


def test_eq_14_to_16_and_figure_3():
    features, identities = np.array([[0.0, 1], [0, -1], [3, 0], [0, 4], [9, 9]]), np.array([0, 0, 1, 2, -1])
    assert class_separation(features, identities) == pytest.approx(
        {"inter_class_distance": (9 + 16 + 25) / 3, "intra_class_variance": 1 / 3}
    )
    assert domain_distances({"a": features[:2], "b": features[2:4]}) == {"a": {"b": 2.5}, "b": {"a": 2.5}}
