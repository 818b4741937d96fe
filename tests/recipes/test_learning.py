"""Each loss term falls well under chance on a task where it can, so that a branch that learns nothing is noticed."""

import math

import numpy as np
import pytest

from tests.support.helpers import tiny_config
from tests.support.toy_tasks import reid_task, search_task

ADAM = {"optimiser__name": "adam", "optimiser__learning_rate": 0.005}


def test_every_term_of_the_first_paper_learns_with_the_default_weights():
    options = {"detector__rois_per_image": 8, "detector__anchor_sizes": 24, "detector__small_scales": False}
    options |= {"detector__box_weight": 1}
    options |= ADAM | {"optimiser__learning_rate": 0.002}  # at 0.005 the domain features of some seeds collapse
    config = tiny_config("search", steps=400, backbone__width=8, **options)
    first, terms = search_task(config).terms_at_ends()
    variance = np.exp(-np.array([120, 5]) / 200).var()
    guessing = {"rpn_class": math.log(2), "class": math.log(2), "identity": math.log(4), "domain": 0.1 * math.log(3)}
    guessing |= {"fidelity": 10 * variance, "confidence": 0.25**2 + variance, "separation": 1}
    guessing |= {"rpn_box": first["rpn_box"], "box": first["box"]}
    assert {name: terms[name] for name, chance in guessing.items() if terms[name] > 0.75 * chance} == {}
    assert terms["health/fidelity_spread"] == pytest.approx(variance**0.5, rel=0.5)


def test_every_term_of_the_second_paper_learns_and_the_gate_comes_to_vary():
    config = tiny_config(
        "reid",
        steps=50,
        alignment__method="gradient_reversal",
        alignment__weight=0.01,
        adapt__teacher_momentum=0.8,
        **ADAM,
    )
    _, terms = reid_task(config).terms_at_ends()
    # Two students, and each term's weight.
    guessing = {f"{kind}{head}identity": 2 * 0.5 * math.log(6) for kind in ("", "soft_") for head in ("", "fused_")}
    guessing |= {"triplet": 2 * 0.2 * math.log(2), "soft_triplet": 2 * 0.8 * math.log(2)}
    assert {name: terms[name] for name, chance in guessing.items() if terms[name] > 0.75 * chance} == {}
    assert terms["health/fused_identity_accuracy"] > 0.9 and terms["health/gate_spread"] > 0.003
    assert 0 < terms["alignment"] < 2 * 0.01 * 3 * math.log(3)  # its classifier learns too
