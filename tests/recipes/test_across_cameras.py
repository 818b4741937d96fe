"""The parts of learning across cameras, against plain loops and cases worked by hand, and that it learns."""

import dataclasses
import json
from types import SimpleNamespace

import cv2
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import psjax
from input_pipeline.demo import figures
from input_pipeline.media.images import write_image
from psjax import cli
from psjax.clustering import jaccard_distances
from psjax.models.reid import ReidModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.footage.proxies import NO_PROXY, Proxies, cross_camera_losses
from psjax.recipes.labelling import closeness
from psjax.recipes.labelling.strangers import stranger_score
from psjax.recipes.stage import Schedule
from psjax.recipes.starting_point import random_variables
from psjax.training import budget
from tests.support.helpers import unit


def test_the_losses_across_cameras_equal_a_loop(rng):
    table, features = unit(rng.normal(size=(90, 8))), unit(rng.normal(size=(6, 8)))
    clusters, cameras = np.arange(90) // 3, rng.integers(5, size=90)
    clusters[:4] = clusters[-6:] = cameras[:4] = cameras[-6:] = NO_PROXY
    rows, proxies = rng.integers(4, 84, 6), range(4, 84)

    def toward(feature, positives):
        logits = {j: 14 * feature @ table[j] for j in proxies}
        hardest = sorted((logits[j] for j in proxies if j not in positives), reverse=True)[:50]
        total = np.exp([*hardest, *(logits[j] for j in positives)]).sum()
        return np.mean([np.log(total) - logits[j] for j in positives])

    expected = []
    for feature, row in zip(features, rows, strict=True):
        best = {}
        for j in np.array(proxies)[np.argsort(-table[proxies] @ (0.15 * feature + 0.85 * table[row]))]:
            best.setdefault(cameras[j], j)
        same = [j for j in proxies if clusters[j] == clusters[row]]
        expected.append((toward(feature, same), toward(feature, list(best.values())[:3])))
    given = Proxies(*map(jnp.asarray, (table, clusters, cameras)))
    np.testing.assert_allclose(cross_camera_losses(features, rows, given, 14), np.mean(expected, 0), rtol=1e-4)


@pytest.mark.parametrize("cameras", [np.arange(40) % 3, np.minimum(np.arange(40), 1)])
def test_the_camera_aware_distance_equals_a_loop(cameras, rng):
    features = unit(rng.normal(size=(40, 5)))
    cosines = features @ features.T
    own = [[j for j in np.argsort(-cosines[i]) if cameras[j] == cameras[i]][:2] for i in range(40)]
    other = [[j for j in np.argsort(-cosines[i]) if cameras[j] != cameras[i]][:8] for i in range(40)]
    rows = np.zeros((40, 40))
    for i in range(40):
        mutual = [j for j in own[i] + other[i] if i in own[j] + other[j]]
        rows[i, mutual] = np.exp(2 * cosines[i, mutual]) / np.exp(2 * cosines[i, mutual]).sum()
    rows = np.array([rows[own[i][:2] + other[i][:4]].mean(0) for i in range(40)])
    expected = 1 - np.minimum(rows[:, None], rows).sum(2) / np.maximum(rows[:, None], rows).sum(2)

    stored = sparse.vstack(list(jaccard_distances(features, 8, 6, cameras))).tocoo()
    distances = np.ones((40, 40))
    distances[stored.row, stored.col] = stored.data
    np.testing.assert_allclose(distances, expected, atol=1e-5)


def test_the_trained_weights_get_the_smallest_share_that_the_evidence_allows():
    noise = np.tile([-10.0, 10.0], 13)  # its standard error is 2

    def chosen(*gains):
        return closeness.chosen_share({0: gains[0] + noise, 0.4: gains[1] + noise, 1: np.full(26, gains[2])})

    assert [chosen(0, 1, 3.9), chosen(0, 2.2, 4.1), chosen(0, 2, 4.1), chosen(0, -5, -9)] == [0, 0.4, 1, 0]
    assert [len(closeness.shares_to_try(people)) for people in (29, 30)] == [5, 2]
    assert closeness.harmless_shares({0: 60, 0.4: 63, 0.6: 57.5, 1: 56}) == [0, 0.4, 0.6]
    assert closeness.effective_people(np.array([500] * 9 + [1] * 20)) == 9


def test_strangers_are_told_apart_by_their_clothes_and_not_by_a_model_that_has_collapsed():
    def by_clothes(crops):
        return np.float32(
            [np.concatenate([crop[30:45, 22:26].mean((0, 1)), crop[52:62, 20:28].mean((0, 1))]) for crop in crops]
        )

    scores = [
        stranger_score(SimpleNamespace(embed=embed, learned_size=6))
        for embed in (by_clothes, lambda crops: np.ones((len(crops), 6), np.float32))
    ]
    assert scores[0] > 20 and scores[1] == pytest.approx(100 / 200, abs=0.1)


def test_weights_are_mixed_leaf_by_leaf():
    start = {"b": np.float32([[0, 10]]), "a": {"c": np.float32([100])}}
    trained = {"a": {"c": np.float32([200])}, "b": np.float32([[4, 2]])}
    mixed = closeness.mixed(trained, closeness.flattened(start), 0.25)
    assert (mixed["a"]["c"].tolist(), mixed["b"].tolist()) == ([125], [[1, 8]])


def test_the_rate_rises_stays_and_falls():
    schedule = Schedule(1000, 100, warmup_steps=50, decay_steps=300)
    assert [float(schedule.factor(step)) for step in (24, 700, 850, 997)] == pytest.approx([0.5, 1, 0.5, 0.01])


def test_a_budget_leaves_time_for_each_relabelling_and_for_the_review(monkeypatch):
    monkeypatch.setattr(budget.time, "monotonic", lambda: 0)
    # 600 - 100 spent - 20 for the review are four epochs of 110 seconds, and a relabelling with 60 steps.
    assert budget.Budget(10, seconds_before=100).steps_left(0.5, 10, 200) == 4 * 200 + 60
    assert budget.Budget(1, seconds_before=55).steps_left(0.5, 10, 200) == 0


def write_people_in_uniform(folder, rng):
    """All wear the same dark and light squares, equally many in each row, so their histograms are the same."""
    look = figures.Look((128,) * 3, (128,) * 3, "plain", (128,) * 3, False, (205, 160, 120), (25, 20, 20), 1.3)
    for person in range(1, 61):
        squares = rng.permuted(np.tile(np.uint8([30, 30, 225, 225]), (6, 1)), axis=1)
        pattern = cv2.resize(squares, (24, 48), interpolation=cv2.INTER_NEAREST)[..., None]
        for shot in range(12):
            camera = shot % 3
            image = cv2.resize(rng.integers(60 + 30 * camera, 140 + 30 * camera, (4, 2, 3), np.uint8), (48, 96))
            figures.draw(image, look, figures.pose(24, 92, 88, rng.uniform(0, 6)))
            top, left = 22 + rng.integers(-3, 4), 12 + rng.integers(-3, 4)
            image[top : top + 48, left : left + 24] = pattern
            part = "bounding_box_train" if person <= 40 else "query" if shot < 3 else "bounding_box_test"
            write_image(folder / part / f"{person:04}_c{camera + 1}s1_{shot:06}_00.jpg", image)


def test_adapting_improves_matching_for_new_people_whom_colour_cannot_tell_apart(tmp_path, rng, capsys):
    write_people_in_uniform(tmp_path / "site", rng)
    network = ReidNetwork(ResNet(10, 8), layer4=False, stripes=2, colour=ColourHistograms(NormKind(), 0.5))
    start = ReidModel(network, random_variables(network, 0), {"height": 32, "width": 16}, [], per_camera=True)
    psjax.save(start, tmp_path / "start")
    colour_alone = network.clone(colour=network.colour.clone(weight=100.0))
    psjax.save(dataclasses.replace(start, network=colour_alone), tmp_path / "colour")
    dataset = f"market1501:{tmp_path}/site"
    settings = ["adapt.epochs=5", "adapt.teacher_momentum=0.9", "optimiser.learning_rate=0.003"]
    settings += ["images.flip=0", "images.erase=0", "images.pad=1", "clustering.k1=8", "backbone.freeze_stem=false"]
    flags = [f"--config.{setting}" for setting in settings]
    assert cli.main(["adapt", f"{tmp_path}/start", dataset, "--out", f"{tmp_path}/adapted", *flags]) == 0
    assert "Adapting helped" in capsys.readouterr().err

    def score(run):
        assert cli.main(["evaluate", str(tmp_path / run), "--dataset", dataset, "--json"]) == 0
        return json.loads(capsys.readouterr().out)["mAP"]

    colour, before, after = map(score, ("colour", "start", "adapted"))
    assert colour < 25 and after > before + 20
