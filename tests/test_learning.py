"""Each loss term falls well under chance on a task where it can, so that a branch that learns nothing is noticed."""

import math

import jax
import numpy as np
import pytest

from input_pipeline.batches.prepared import PreparedCrops, PreparedScene
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.search.generalise import LabelledScenes
from psjax.training.step import Stepper
from tests.helpers import tiny_config, unit

ADAM = {"optimiser__name": "adam", "optimiser__learning_rate": 0.005}
CLOTHES = np.array([[220, 40, 40], [40, 200, 40], [50, 50, 230], [230, 220, 50]])
LIGHT = np.array([[0, 0, 0], [90, 60, 0], [0, 60, 110]])


def terms_at_ends(stage, config, learner, batches):
    """Their means over the first tenth of the steps, and over the last."""
    stepper = Stepper(stage, config)
    state, history = stepper.on_devices(stepper.fresh_state(learner)), []
    for batch in batches:
        state, terms = stepper.step(state, stepper.batch_on_devices(batch))
        history.append(jax.device_get(terms))
    assert not any(terms["failures"] for terms in history)
    ends = history[: len(history) // 10], history[-len(history) // 10 :]
    return [{name: float(np.mean([terms[name] for terms in end])) for name in history[0]} for end in ends]


def scenes(rng):
    """Four people, each seen by one of three cameras, with legs of that camera's tint. BRISQUE goes by the person."""
    people, cameras, corners = np.arange(4), rng.permutation([0, 1, 2, rng.integers(3)]), rng.integers(4, 20, (4, 2))
    images = rng.integers(20, size=(4, 64, 48, 3))
    for image, person, light, (x, y) in zip(images, people, LIGHT[cameras], corners, strict=True):
        image[y : y + 22, x : x + 16], image[y + 22 : y + 36, x : x + 16] = CLOTHES[person], 80 + 1.5 * light
    boxes = np.hstack([corners, np.add(corners, [16, 36])])[:, None].astype(np.float32)
    batch = {"images": images.astype(np.uint8), "sizes": np.tile([64, 48], (4, 1)), "sequences": cameras}
    batch |= {"boxes": boxes, "valid": np.ones((4, 1), bool), "ignored": np.zeros((4, 1), bool)}
    return batch | {"identities": people[:, None], "brisque": np.where(people % 2, 120.0, 5.0)[:, None]}


def test_every_term_of_the_first_paper_learns_with_the_default_weights(rng):
    options = {"detector__rois_per_image": 8, "detector__anchor_sizes": 24, "detector__small_scales": False}
    options |= {"detector__box_weight": 1}
    config = tiny_config("search", steps=200, backbone__width=8, **options, **ADAM)
    origin = RECIPES[config.recipe].starting_point(config)
    labelled = [
        PreparedScene(None, (64, 48), np.zeros((4, 4)), np.arange(4), None, np.zeros((0, 4)), i) for i in range(3)
    ]
    stage = LabelledScenes(config, origin[0], labelled)
    first, terms = terms_at_ends(stage, config, stage.start(origin), (scenes(rng) for _ in range(200)))
    variance = np.exp(-np.array([120, 5]) / 200).var()
    guessing = {"rpn_class": math.log(2), "class": math.log(2), "identity": math.log(4), "domain": 0.1 * math.log(3)}
    guessing |= {"fidelity": 10 * variance, "confidence": 0.25**2 + variance, "separation": 1}
    guessing |= {"rpn_box": first["rpn_box"], "box": first["box"]}
    assert {name: terms[name] for name, chance in guessing.items() if terms[name] > 0.75 * chance} == {}
    assert terms["health/fidelity_spread"] == pytest.approx(variance**0.5, rel=0.5)


def crops(rng):
    """Two people of each of three domains, in four shots and two views. The colours name a person within a domain."""
    labels = np.tile(np.arange(2).repeat(4), 3).repeat(2)
    images = rng.integers(40, size=(48, 32, 16, 3))
    images[:, :16] += CLOTHES[labels, None, None] // 2
    images[:, 16:] += 2 * LIGHT.repeat(16, 0)[:, None, None] * 3 // 4
    return {"images": images.astype(np.uint8), "labels": labels}


def test_every_term_of_the_second_paper_learns_and_the_gate_comes_to_vary(rng):
    config = tiny_config(
        "reid", alignment__method="gradient_reversal", alignment__weight=0.01, adapt__teacher_momentum=0.8, **ADAM
    )
    origin, domain = (
        RECIPES[config.recipe].starting_point(config),
        PreparedCrops([None] * 8, np.arange(8) // 4, np.zeros(8)),
    )
    stage = Adaptation(config, origin[0], [domain] * 2, domain, steps=50)
    learner = stage.with_classes(stage.start(origin), unit(rng.normal(size=(6, origin[0].embedding_size))))
    _, terms = terms_at_ends(stage, config, learner, (crops(rng) for _ in range(50)))
    # Two students, and each term's weight.
    guessing = {f"{kind}{head}identity": 2 * 0.5 * math.log(6) for kind in ("", "soft_") for head in ("", "fused_")}
    guessing |= {"triplet": 2 * 0.2 * math.log(2), "soft_triplet": 2 * 0.8 * math.log(2)}
    assert {name: terms[name] for name, chance in guessing.items() if terms[name] > 0.75 * chance} == {}
    assert terms["health/fused_identity_accuracy"] > 0.9 and terms["health/gate_spread"] > 0.003
    assert 0 < terms["alignment"] < 2 * 0.01 * 3 * math.log(3)  # its classifier learns too
