"""The `released` variants against what each paper's public code answers, for the same weights and batch."""

import dataclasses
import functools
import re

import jax
import numpy as np
import pytest
from flax import traverse_util

from input_pipeline.batches.prepared import PreparedCrops
from psjax.models.reid import ReidModel
from psjax.networks.backbones import resnet
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from psjax.networks.weights.filling import dotted_name
from psjax.ops.convolutions import forms
from psjax.recipes.config_files import load_config
from psjax.recipes.domains import configured_norm
from psjax.recipes.health import without_metrics
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.reid.students import network_of, with_network
from psjax.recipes.search.objective import search_loss
from psjax.recipes.search.settings import search_network
from psjax.recipes.stage import Learner
from psjax.recipes.starting_point import configured_backbone
from tests.support.answers import paper_questions, questions
from tests.support.helpers import unit

ANSWERS = questions.read("papers")
SHALLOW = 51  # a depth that only these tests have

# The start of psjax's name for a tensor, as a pattern, and the start of theirs.
SEARCH_NAMES = {
    r"backbone.layer4": "roi_heads.box_head.layer4",
    r"rpn.conv.": "rpn.head.conv.0.0.",
    r"rpn.bias": "rpn.head.conv.0.0.bias",
    r"rpn.logits": "rpn.head.cls_logits",
    r"rpn.offsets": "rpn.head.bbox_pred",
    r"stages.0.regressor.dense0": "roi_heads.box_predictor.bbox_pred.0",
    r"stages.0.regressor.bn0": "roi_heads.box_predictor.bbox_pred.1",
    r"stages.0.confidence.logits": "roi_heads.embedding_head.pred_class",
    **{
        f"stages.0.{ours}.{layer}{level}": f"roi_heads.embedding_head.{theirs}.feat_res{level + 4}.{place}"
        for ours, theirs in (("embedder", "projectors_reid"), ("confidence.projection", "projectors"))
        for place, layer in enumerate(("dense", "bn"))
        for level in (0, 1)
    },
    **{f"stages.0.estimator.dense{i}": f"roi_heads.FE_b.conv_{i + 1}" for i in range(4)},
    **{f"stages.0.estimator.bn{i}": f"roi_heads.FE_b.bn{i + 1}" for i in range(3)},
    r"stages.0.estimator.output": "roi_heads.FE_b.fc",
    **{
        f"stages.0.separation.{ours}_attention.{layer}": f"roi_heads.disnet.mask_generator_{theirs}.{place}"
        for ours, theirs in (("id", "id"), ("domain", "dom"))
        for layer, place in (("expand", 1), ("bn", 2), ("reduce", 4))
    },
    **{f"stages.0.separation.describer.dense{i}": f"roi_heads.domnet.net.{3 * i}" for i in range(3)},
    **{f"stages.0.separation.describer.bn{i}": f"roi_heads.domnet.net.{3 * i + 1}" for i in range(3)},
    r"stages.0.separation.describer.output": "roi_heads.domnet.net.9",
}
SEARCH_LOSSES = {
    "rpn_class": "objectness",
    "rpn_box": "rpn_box_reg",
    "class": "detection",
    "box": "box_reg",
    "identity": "reid",
    "fidelity": "fid",
    "confidence": "con",
    "domain": "dom",
    "separation": "sep",
}
REID_NAMES = {
    r"backbone.": "",
    r"neck": "feat_bn",
    r"fused_neck": "gcn_bn",
    r"fusion.first": "gcn.gc1",
    r"fusion.second": "gcn.gc2",
    r"fusion.scorer": "adj_2.attention",
    r"fusion.(agents|means)": "adj_2.running_mean",
}


@pytest.fixture(autouse=True)
def shallow_resnet(monkeypatch):
    monkeypatch.setitem(resnet.BLOCKS, SHALLOW, paper_questions.BLOCKS)


def their_name(path, names):
    name = dotted_name(path)
    start = next((start for start in names if re.match(start, name)), None)
    return name if start is None else re.sub(start, names[start], name, count=1)


def relative_error(ours, theirs):
    return np.linalg.norm(np.asarray(ours) - theirs) / np.linalg.norm(theirs)


def assert_sketches_agree(tensors, case, parts, tolerance):
    """`tensors` have their names and layouts. Those whose names hold one of the `parts` are compared together."""
    theirs = dict(zip(bytes(ANSWERS[f"{case}/names"]).decode().split(), ANSWERS[f"{case}/sketches"], strict=True))
    for part in parts:
        names = [name for name in tensors if part in name and name in theirs]
        ours = [paper_questions.sketch(name, tensors[name]) for name in names]
        assert relative_error(ours, np.stack([theirs[name] for name in names])) < tolerance, part


def search_variables(network, weights):
    def ours(path, shape):
        value = weights[their_name(path, SEARCH_NAMES)]
        if "regressor" in path:
            value = value[4:]  # they also move boxes for the background class, which no loss reads
        if path[-1] == "kernel":
            value = np.moveaxis(value, (0, 1), (-1, -2))
        return value.reshape(shape.shape)

    return traverse_util.path_aware_map(ours, variable_shapes(network))


def search_tensors(variables):
    tensors = {}
    for path, value in traverse_util.flatten_dict(jax.device_get(variables)).items():
        value = np.moveaxis(value, (-1, -2), (0, 1)) if path[-1] == "kernel" else value.ravel()
        if "regressor" in path:
            value = np.concatenate([np.zeros_like(value), value])
        tensors[their_name(path, SEARCH_NAMES)] = value
    return tensors


def search_programs():
    fields = {"backbone.depth": SHALLOW, "dtype": "float32", "detector.train_proposals": paper_questions.PROPOSALS}
    fields |= {"detector.rois_per_image": paper_questions.ROIS, "detector.anchors_per_image": paper_questions.ANCHORS}
    config = load_config("jta_dg:released", {name: str(value) for name, value in fields.items()})
    network = search_network(config)

    def loss(params, variables, batch):
        terms, after = search_loss(config, network, variables | {"params": params}, batch, jax.random.key(0))
        return sum(without_metrics(terms).values()), (without_metrics(terms), after | {"params": {}})

    def embed(network, batch):
        layout = Layout(extents=batch["sizes"])
        return network.embed(network.features(batch["images"], layout), batch["boxes"], layout)

    return network, jax.jit(jax.grad(loss, has_aux=True)), jax.jit(functools.partial(network.apply, method=embed))


def test_the_first_papers_losses_gradients_tables_and_embeddings_are_its_codes(monkeypatch):
    # Winograd's method rounds more, which flips a few ReLUs, and Eq. 5 magnifies that to 2% of the trunk's gradient.
    monkeypatch.setattr(forms, "_suits_winograd", lambda *_: False)
    network, gradient, embed = search_programs()
    variables = search_variables(network, paper_questions.weights(ANSWERS["wide/shapes"]))
    for kind in paper_questions.BOXES:
        batch, tables = paper_questions.scenes(kind), {"lookup_tables": {"stages_0": paper_questions.tables()}}
        gradients, (terms, after) = gradient(variables["params"], variables | tables, batch)

        assert terms.keys() == SEARCH_LOSSES.keys()
        for ours, theirs in SEARCH_LOSSES.items():
            assert relative_error(terms[ours], ANSWERS[f"{kind}/loss_{theirs}"]) < 1e-4, (kind, ours)
        parts = "backbone", "rpn", "disnet", "domnet", "box_head", "embedding_head", "box_predictor", "FE_b"
        assert_sketches_agree(search_tensors({"params": gradients}), kind, parts, 1e-2)
        statistics = search_tensors({"batch_stats": after["batch_stats"]})
        assert_sketches_agree(statistics, kind, ("backbone", "disnet", "domnet", "box_head", "embedding_head"), 1e-4)
        written = after["lookup_tables"]["stages_0"]
        assert relative_error(written["identities"], ANSWERS[f"{kind}/identities"]) < 1e-4
        assert relative_error(written["domains"][7], ANSWERS[f"{kind}/domain"]) < 1e-4
        assert relative_error(embed(variables, batch).reshape(6, -1), ANSWERS[f"{kind}/embeddings"]) < 1e-4


def is_branched(path):
    return path[-1] in ("scale", "bias", "mean", "var", "gate") and "fusion" not in path


def branch_name(path, branch):
    module, _, leaf = their_name(path, REID_NAMES).rpartition(".")
    return f"{module}.bns.{branch}.{leaf.replace('gate', 'cfc')}"


def reid_variables(network, prefix):
    """A network's variables and classifiers. Their classifiers have the target's rows first, and ours last."""
    weights = paper_questions.weights(ANSWERS[f"reid/{prefix}shapes"])
    weights = {name.removeprefix(prefix): value for name, value in weights.items()}

    def ours(path, shape):
        if is_branched(path):
            value = np.stack([weights[branch_name(path, branch)].T for branch in range(paper_questions.DOMAINS)])
            return value.reshape(shape.shape)
        value = weights[their_name(path, REID_NAMES)]
        is_transposed = path[-1] == "kernel" and path[-2] not in ("first", "second")
        return np.moveaxis(value, (0, 1), (-1, -2)) if is_transposed else value

    heads = {"head0": weights["classifier.weight"], "head1": weights["gcn_classifier.weight"]}
    heads = {name: np.roll(rows, -paper_questions.CLASSES, 0) for name, rows in heads.items()}
    return traverse_util.path_aware_map(ours, variable_shapes(network)), heads


def reid_tensors(variables, student):
    tensors = {}
    for path, value in traverse_util.flatten_dict(jax.device_get(variables)).items():
        if is_branched(path):
            for branch, own in enumerate(value):
                tensors[f"{student}.{branch_name(path, branch)}"] = own.T
        else:
            is_transposed = path[-1] == "kernel" and path[-2] not in ("first", "second")
            value = np.moveaxis(value, (-1, -2), (0, 1)) if is_transposed else value
            tensors[f"{student}.{their_name(path, REID_NAMES)}"] = value
    return tensors


def reid_stage():
    fields = {"backbone.depth": SHALLOW, "dtype": "float32", "batch.people": paper_questions.CLASSES}
    fields["data.train"] = "crops:a,crops:b,crops:c"
    config = load_config("msuda_market:released", {name: str(value) for name, value in fields.items()})
    origin = ReidModel(
        ReidNetwork(configured_backbone(config, configured_norm(config, rectify=False), ReidNetwork)), {}, {}, []
    )
    labels = paper_questions.crops()[1][: paper_questions.CROPS]
    crops = PreparedCrops([None] * len(labels), labels, labels)
    return Adaptation(config, origin, [crops] * 3, crops)


def mmt_variables(network, role):
    variables = {"params": {"classifiers": {}}}
    for number in range(2):
        own, heads = reid_variables(network, f"{role}{number}.")
        variables = with_network(variables, f"student{number}", own)
        variables["params"]["classifiers"][f"student{number}"] = heads
    return variables


def test_the_second_papers_losses_gradients_agents_and_embeddings_are_its_codes():
    stage = reid_stage()
    live = {"lookup_tables": {"live": np.ones(paper_questions.DOMAINS * paper_questions.CLASSES, bool)}}
    learner = Learner(mmt_variables(stage.network, "student") | live, mmt_variables(stage.network, "teacher"))
    learner.variables["params"]["student0"]["fusion"]["scorer"]["kernel"] *= 0  # as in write_papers.py
    images, labels = paper_questions.crops()
    batch = {"images": images.reshape(-1, *images.shape[2:]), "labels": labels.repeat(2)}

    def loss(params, learner, batch):
        learner = dataclasses.replace(learner, variables=learner.variables | {"params": params})
        terms, after = stage.loss(learner, batch, None)
        return sum(without_metrics(terms).values()), (without_metrics(terms), after.variables | {"params": {}})

    gradients, (terms, after) = jax.jit(jax.grad(loss, has_aux=True))(learner.variables["params"], learner, batch)

    theirs = {name: ANSWERS[f"reid/loss_{name}"] for name in ("ce", "ce_soft", "tri", "tri_soft")}
    expected = {"triplet": 0.2 * theirs["tri"].sum(), "soft_triplet": 0.8 * theirs["tri_soft"].sum()}
    for ours, name in (("", "ce"), ("soft_", "ce_soft")):
        expected[f"{ours}identity"] = 0.5 * theirs[name][:2].sum()
        expected[f"{ours}fused_identity"] = 0.5 * theirs[name][2:].sum()
    assert terms.keys() == expected.keys()
    for name, value in expected.items():
        assert relative_error(terms[name], value) < 1e-4, name
    for student in stage.students:
        tensors = reid_tensors({"params": gradients[student]}, student)
        for name, head in (("classifier", "head0"), ("gcn_classifier", "head1")):
            rows = gradients["classifiers"][student][head]
            tensors[f"{student}.{name}.weight"] = np.roll(rows, paper_questions.CLASSES, 0)
        assert_sketches_agree(tensors, "reid", ("conv", ".bn", "cfc", "gcn.gc", "feat_bn", "classifier"), 1e-2)
    statistics = reid_tensors({"batch_stats": after["batch_stats"]["student0"]}, "student0")
    assert_sketches_agree(statistics, "reid", ("layer", "feat_bn", "gcn_bn"), 1e-4)
    assert relative_error(after["agent_nodes"]["student0"]["fusion"]["agents"][:, :64], ANSWERS["reid/agents"]) < 1e-4

    outputs = jax.jit(stage.network.apply)(network_of(learner.teacher, "student0"), images[:4, 0], Layout())
    assert relative_error(unit(outputs.heads[-1]), ANSWERS["reid/embeddings"]) < 1e-4
