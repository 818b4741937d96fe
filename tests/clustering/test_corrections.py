"""Cameras' corrections, against cases worked by hand."""

import jax.numpy as jnp
import numpy as np
import pytest

from input_pipeline.media.light import COLOUR, GREY, light_of
from psjax.clustering.corrections import (
    Correction,
    Corrections,
    Moments,
    Part,
    corrected_by_group,
    corrections_from,
    track_weight,
)
from tests.support.helpers import unit


def constant(value, people):
    return Moments.of(np.full((people, 1), value))


def test_a_mean_shrinks_toward_the_other_cameras_then_toward_the_other_lights_then_toward_nothing():
    moments = {("gate", COLOUR): constant(1, 8), ("hall", COLOUR): constant(4, 16), ("gate", GREY): constant(10, 8)}
    corrections = Corrections(moments, [Part(1)])
    site = (8 + 64 + 80) / (32 + 8)
    by_night = 80 / (8 + 8)
    by_day = (8 + 64 + 8 * by_night) / (24 + 8)
    in_hall = (64 + 8 * by_night) / (16 + 8)
    expected = {(None, None): site, ("new", COLOUR): by_day, ("gate", COLOUR): (1 + in_hall) / 2}
    assert Corrections({("gate", GREY): constant(1, 2)}, [Part(1)]).of("gate", GREY).centre[0] == pytest.approx(0.2)
    assert {group: corrections.of(*group).centre[0] for group in expected} == pytest.approx(expected)


def test_with_nobody_seen_nothing_changes(rng):
    embeddings = unit(rng.normal(size=(5, 4)))
    np.testing.assert_allclose(Corrections({}, [Part(4)]).of("gate", GREY)(embeddings), embeddings, atol=1e-6)


@pytest.mark.parametrize("array", [np.array, jnp.array])
def test_each_part_is_standardised_and_brought_to_its_own_length(array):
    correction = Correction(np.array([1, 1, 0, 2]), np.array([3, 1, 1, 1]), (Part(2, 4), Part(2, 3)))
    np.testing.assert_allclose(correction(array([[2.0, 5, 0, 1]])), [[0.6 * 0.8, 0.8 * 0.8, 0, -0.6]], atol=1e-6)


def test_only_a_learned_part_is_divided_by_its_deviation(rng):
    embeddings = rng.normal(size=(20_000, 4)) * (1, 3, 1, 3)
    scale = Corrections({(0, 0): Moments.of(embeddings)}, [Part(2), Part(2, 1, False)]).of(0, 0).scale
    np.testing.assert_allclose(scale, [1 / (0.5 + 0.1), 1 / (1.5 + 0.1), 1, 1], rtol=0.02)


def test_the_moments_of_two_sets_add_up_to_those_of_both(rng):
    embeddings, weights = rng.normal(size=(9, 3)), rng.random(9)
    whole = Moments.of(embeddings, weights)
    added = Moments.of(embeddings[:4], weights[:4]) + Moments.of(embeddings[4:], weights[4:])
    for name in ("weight", "total", "squares"):
        np.testing.assert_allclose(getattr(added, name), getattr(whole, name), atol=1e-5)


def test_people_match_across_cameras_and_lights_once_corrected(rng):
    people = rng.normal(size=(200, 32))
    groups = [("gate", COLOUR), ("hall", COLOUR), ("hall", GREY)]
    raw = np.concatenate([unit(people + 3 * rng.normal(size=32)) for _ in groups])
    of_rows = [group for group in groups for _ in people]
    gate, *others = np.split(corrected_by_group(raw, of_rows, corrections_from(raw, of_rows, [Part(32)])), 3)
    assert (raw[:200] * raw[400:]).sum(1).mean() < 0.4
    assert all((gate * other).sum(1).mean() > 0.9 for other in others)


def test_what_never_moves_counts_for_nothing_and_a_long_track_for_no_more_than_four():
    box = np.array([0, 0, 40, 100], np.float32)
    walk = box + 5 * np.arange(100)[:, None] * (1, 0, 1, 0)
    disturbed = np.tile(box, (100, 1))
    disturbed[50] += 30
    assert [track_weight(boxes) for boxes in (walk[:1], walk[:9], walk, disturbed)] == [1, 3, 4, 0]


def test_a_tinted_night_is_grey_and_a_dull_day_is_not(rng):
    grey = rng.integers(30, 200, (90, 120, 1)).repeat(3, 2)
    day = grey + np.where(np.arange(120) < 40, 10, 0)[:, None] * (1, 0, 0)
    assert [light_of(image.astype(np.uint8)) for image in (grey, grey + np.array([20, 0, 25]), day)] == [
        GREY,
        GREY,
        COLOUR,
    ]
