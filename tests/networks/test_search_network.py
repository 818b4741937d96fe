import dataclasses
import functools
import json

import flax.linen as nn
import jax
import numpy as np
import pytest

from input_pipeline.batches.prepared import PreparedScene
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.conversion import convert
from psjax.networks.editing import with_each
from psjax.networks.mdif import Fusion
from psjax.networks.norms import Layout, NormKind
from psjax.networks.search.stage import RoiStage
from psjax.ops import boxes as box_ops
from psjax.recipes.config_files import load_config
from psjax.recipes.domains import with_domains
from psjax.recipes.health import without_metrics
from psjax.recipes.search.objective import empty_tables, search_loss
from psjax.recipes.search.settings import search_network
from psjax.recipes.starting_point import random_variables
from psjax.runs.spec import all_parts, from_spec, to_spec
from tests.support.helpers import assert_trees_equal, random_variables_of, tiny_config, unit
from tests.support.two_scenes import SIZES, scene_batch


def with_tables(config, network):
    variables = random_variables_of(network, scene_batch()["images"], Layout(extents=SIZES))
    scene = PreparedScene(None, (70, 90), None, np.array([2, -1]), None, None, 0)  # 3 rows, and a queue
    tables = empty_tables(config, network, [scene], sequences=2)
    for own in tables.values():
        own["identities"] = unit(np.random.default_rng(0).normal(size=own["identities"].shape))
    return jax.device_put(variables | {"lookup_tables": tables})


@functools.cache
def default_case():
    config = tiny_config("search", identity__queue_size=8)
    network = search_network(config)
    return with_tables(config, network), functools.partial(search_loss, config, network, key=jax.random.key(1))


def test_padding_changes_no_loss_statistic_or_table():
    variables, loss = default_case()
    tight, loose = (jax.jit(loss)(variables, scene_batch(*shape)) for shape in (((80, 96), 3), ((112, 144), 9)))
    assert_trees_equal(loose, tight, atol=2e-4, rtol=2e-4)
    assert all(value > 0 for value in without_metrics(tight[0]).values())


def test_gradients_are_finite_without_people_and_on_flat_images():
    variables, loss = default_case()

    @jax.jit
    def gradients(batch):
        def total(params):
            terms, updated = loss(variables | {"params": params}, batch)
            return sum(without_metrics(terms).values()), updated

        return jax.value_and_grad(total, has_aux=True)(variables["params"])

    batch = scene_batch()
    nobody = {"valid": batch["valid"] & False, "boxes": batch["boxes"] * 0}
    for change in (nobody, {"images": batch["images"] * 0}, {"identities": batch["identities"] * 0 - 1}):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients(batch | change)))
    assert_trees_equal(gradients(batch | nobody)[0][1]["lookup_tables"], variables["lookup_tables"])


@pytest.mark.parametrize(
    ("variant", "overrides", "extra_terms"),
    [
        (":released", {}, {"fidelity", "confidence", "domain", "separation"}),
        (":baseline", {"detector.confidence": "norm"}, set()),
        (":fat", {"fidelity.learned": "false"}, {"confidence"}),
        (":dil", {"domain.norm": "none", "domain.separation": "false"}, {"domain"}),
        (":dil", {"domain.norm": "instance"}, {"domain", "separation"}),
    ],
)
def test_the_rows_of_the_ablation_tables_have_their_terms(variant, overrides, extra_terms):
    config = load_config(f"jta_dg{variant}", overrides | {"backbone.depth": "10", "backbone.width": "4"})
    network = search_network(config)
    loss = functools.partial(search_loss, config, network)
    terms, _ = jax.eval_shape(loss, with_tables(config, network), scene_batch(), jax.random.key(0))
    assert set(without_metrics(terms)) == {"rpn_class", "rpn_box", "class", "box", "identity"} | extra_terms
    assert from_spec(json.loads(json.dumps(to_spec(network)))) == with_each(
        network, ResNet, lambda resnet: resnet.clone(freeze_stem=False)
    )


def test_conversion_to_rdsbn_and_mdif_changes_no_detection():
    plain, images = search_network(tiny_config("search")), scene_batch()["images"]
    adapted = with_domains(plain, NormKind("rectified", 2), Fusion("weighted_agent", 2, 32))
    variables = random_variables_of(plain, images, Layout(extents=SIZES))
    converted = convert(variables, random_variables(adapted, 0), [[0], [0]])
    expected = jax.jit(plain.apply)(variables, images, Layout(extents=SIZES))
    actual = jax.jit(adapted.apply)(converted, images, Layout(extents=SIZES))
    assert_trees_equal(actual, expected, atol=1e-3)
    assert "gate" in converted["params"]["backbone"]["bn1"] and expected.valid.any()


def test_a_second_stage_learns_from_the_first_ones_boxes_and_refines_them():
    config = tiny_config("search")
    single = search_network(config)
    (full,) = single.stages
    finder = RoiStage(full.roi_size, full.confidence.clone(), full.regressor.clone())
    network = single.clone(stages=(finder, full.clone(body=single.backbone.clone())))
    variables, images, layout = with_tables(config, network), scene_batch()["images"], Layout(extents=SIZES)
    terms, _ = jax.eval_shape(
        functools.partial(search_loss, config, network), variables, scene_batch(), jax.random.key(0)
    )
    assert {"stages_0/class", "stages_0/box", "class", "box", "identity"} <= set(terms)
    assert list(variables["lookup_tables"]) == ["stages_1"] and list(variables["params"]["stages_1"]["body"]) == [
        "layer4_0"
    ]

    def by_hand(network):
        features = network.features(images, layout)
        rois, valid = network.rpn.select(network.score_anchors(features, layout), SIZES, 32, 8)
        first = network.stages[0](network.backbone, features, rois, valid, layout)
        boxes = jax.vmap(box_ops.clip)(box_ops.decode(first.offsets, rois, (10, 10, 5, 5)), SIZES)
        return network(images, layout), network.describe(features, boxes, layout).embeddings

    found, of_moved_boxes = jax.jit(lambda v: network.apply(v, method=by_hand))(variables)
    cosines = np.einsum("nre,nse->nrs", found.embeddings, of_moved_boxes).max(-1)
    assert found.valid.any() and cosines[found.valid] == pytest.approx(1, abs=1e-5)


def test_a_spec_holds_every_field_but_the_machines_and_refuses_what_it_does_not_know():
    for part in all_parts().values():
        own = {"parent", "name", "dtype", "remat", "freeze_stem"} if issubclass(part.cls, nn.Module) else set()
        assert {field.name for field in dataclasses.fields(part.cls)} - own == set(part.stored)
    spec = to_spec(search_network(tiny_config("search")))
    assert from_spec(spec | {"rpn": spec["rpn"] | {"nms_iou": 0.3}}).rpn.nms_iou == 0.3
    for change in ({"version": 99}, {"kind": "other"}, {"rpn": spec["rpn"] | {"levels": 3}}):
        with pytest.raises(ValueError, match="its "):
            from_spec(spec | change)
