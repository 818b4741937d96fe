"""Whole runs of each recipe, on tiny rendered data."""

import json
import re
import shutil

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import psjax
from input_pipeline.batches.prepared import PreparedScene
from input_pipeline.demo.scenes import HEIGHT, WIDTH
from psjax import cli
from psjax.main import main
from psjax.models.loading import load_as_trained
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.data import load_data
from psjax.recipes.footage.self_training import pseudo_labelled
from psjax.runs import checkpoints
from psjax.training.step import Stepper
from tests.support.helpers import assert_trees_equal, stored_state, tiny_config, train_arguments

pytestmark = pytest.mark.usefixtures("in_world")


def learner(run):
    return stored_state(run)["training"]["learner"]


def test_a_search_run_holds_what_the_docs_say(search_run, tmp_path, capsys):
    assert checkpoints.steps(search_run) == [3, 6] and list(search_run.glob("events.out.tfevents*"))
    assert (search_run / "matches.png").is_file()
    assert json.loads((search_run / "config.json").read_text())["format_version"] == 1
    metrics = json.loads((search_run / "metrics.json").read_text())["jta:scenes"]
    assert list(metrics) == [
        "mAP",
        "top1",
        "top5",
        "top10",
        "detection_ap",
        "detection_recall",
        "scored_queries",
        "skipped_queries",
    ]
    capsys.readouterr()
    options = ["--dataset", "jta:scenes", "--json"]
    for command in (
        ["evaluate", str(search_run), "--save-predictions", f"{tmp_path}/p.npz"],
        ["score", f"{tmp_path}/p.npz"],
    ):
        assert cli.main(command + options) == 0
        assert json.loads(capsys.readouterr().out) == pytest.approx(metrics)
    for table in learner(search_run)["variables"]["lookup_tables"]["stages_0"].values():
        assert set(np.linalg.norm(table, axis=1).round(4).tolist()) - {0} == {1}


def test_scores_during_training_change_nothing_and_any_kept_checkpoint_can_be_scored(search_run, tmp_path, capsys):
    options = {"score_every": 2, "checkpoint_every": 2, "keep_checkpoints": 0}
    assert main(train_arguments("search", tmp_path, **options)) == 0
    log = capsys.readouterr().err
    assert_trees_equal(stored_state(tmp_path), stored_state(search_run))
    assert (tmp_path / "metrics.json").read_text() == (search_run / "metrics.json").read_text()
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in events.Tensors("jta:scenes/mAP")] == checkpoints.steps(tmp_path) == [2, 4, 6]
    assert "generalise/health/domain_accuracy" in events.Tags()["tensors"] and "mean_embedding" in log
    assert cli.main(["evaluate", str(tmp_path), "--dataset=jta:scenes", "--step=2"]) == 0
    assert f"Step 2, jta:scenes: {capsys.readouterr().out}" in log
    assert cli.main(["evaluate", str(tmp_path), "--dataset=jta:scenes", "--step=3"]) == 2
    assert "It has: 2, 4, 6" in capsys.readouterr().err
    assert main(train_arguments("search", tmp_path, steps=8)) == 2
    assert "would delete checkpoints" in capsys.readouterr().err


def test_scoring_uses_the_runs_dtype(search_run, tmp_path):
    psjax.save(psjax.load(search_run), tmp_path, {"dtype": "bfloat16"})
    assert load_as_trained(tmp_path).network.backbone.dtype == "bfloat16"


def test_init_from_starts_at_that_run_and_a_frozen_stem_stays(search_run, tmp_path):
    assert (
        main(
            train_arguments(
                "search", tmp_path, init_from=search_run, steps=1, backbone__freeze_stem=True, data__eval=""
            )
        )
        == 0
    )
    before, after = (psjax.load(run).variables["params"] for run in (search_run, tmp_path))
    assert_trees_equal(after, before, atol=0.02)
    assert_trees_equal(*({name: each["backbone"][name] for name in ("conv1", "bn1")} for each in (after, before)))
    assert not np.array_equal(after["rpn"]["bias"], before["rpn"]["bias"])


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ("search", {"backbone__width": 8}, "does not fit"),
        ("search", {"backbone__depth": 18}, "does not fit"),
        ("search", {"detector__anchor_sizes": "24,48"}, "detector.anchor_sizes is (20, 36) there and (24, 48) here"),
        ("search", {"detector__roi_size": "6,2"}, "detector.roi_size is (4, 2) there"),
        ("search", {"domain__norm": "instance"}, "domain.norm is 'guided' there"),
        ("adapt", {"detector__anchor_ratios": "2"}, "detector.anchor_ratios is (2.5,) there"),
        ("reid", {}, "holds a SearchNetwork"),
    ],
)
def test_a_run_that_does_not_fit_is_never_partly_loaded(search_run, tmp_path, capsys, recipe, overrides, message):
    assert main(train_arguments(recipe, tmp_path, init_from=search_run, **overrides)) == 2
    assert message in capsys.readouterr().err


def test_a_reid_run_scores_before_and_after_and_each_source_by_its_branch(reid_run, capsys):
    assert all(
        "market1501:fog" in json.loads((reid_run / f"{name}.json").read_text())
        for name in ("metrics", "metrics_before")
    )
    assert len(list(reid_run.glob("clusters/*.jpg"))) == 2
    assert cli.main(["evaluate", str(reid_run), "--dataset", "market1501:park", "--rerank"]) == 0
    assert "branch of market1501:park" in capsys.readouterr().err
    assert (
        cli.main(["separation", str(reid_run), "--dataset=market1501:park", "--dataset=market1501:fog", "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["fused"]["market1501:fog"]["distance to market1501:park"] > 0
    students = learner(reid_run)["variables"]["params"]
    assert (
        students["student0"]["fusion"]["second"]["kernel"].any()
        and students["student0"]["backbone"]["bn1"]["gate"].any()
    )
    assert_trees_equal(psjax.load(reid_run).variables["params"], learner(reid_run)["teacher"]["params"]["student0"])


def test_renaming_the_targets_identities_changes_nothing_and_new_clusters_recompile_nothing(
    reid_run, tmp_path, monkeypatch, capsys, rng
):
    (tmp_path / "fog/bounding_box_train").mkdir(parents=True)
    for i, file in enumerate((reid_run.parents[1] / "fog/bounding_box_train").iterdir()):
        shutil.copy(
            file, tmp_path / f"fog/bounding_box_train/{rng.integers(1, 99):04}_{file.name.split('_')[1]}_{i}.jpg"
        )
    traces, step = [], Stepper._step
    monkeypatch.setattr(
        Stepper, "_step", lambda self, state, batch, seed: traces.append(1) or step(self, state, batch, seed)
    )
    assert (
        main(train_arguments("reid", tmp_path / "run", data__target=f"market1501:{tmp_path}/fog", data__eval="")) == 0
    )
    assert_trees_equal(stored_state(tmp_path / "run"), stored_state(reid_run))
    counts = re.findall(r"(\d+) clusters, (\d+) outliers", capsys.readouterr().err)
    assert len(set(counts)) == len(counts) == 2 and len(traces) == 2  # one for each stage


def test_stage_2_starts_from_a_finished_stage_1_in_its_workdir_after_an_errors_advice_or_in_another(
    tmp_path, reid_run, capsys
):
    first, second = tmp_path / "first", tmp_path / "second"
    assert main(train_arguments("reid", first, clustering__eps=0.001, data__eval="")) == 2
    assert "raise clustering.eps" in capsys.readouterr().err
    assert main(train_arguments("reid", second, pretrain__epochs=0, init_from=first, norm="ibn")) == 2
    assert "norm is 'dsbn' there and 'ibn' here" in capsys.readouterr().err
    assert main(train_arguments("reid", second, pretrain__epochs=0, init_from=first, data__eval="")) == 0
    assert_trees_equal(learner(second), learner(reid_run))

    assert main(train_arguments("reid", first, seed=1, data__eval="")) == 2
    assert main(train_arguments("reid", first, data__eval="")) == 0
    assert "from step 4" in capsys.readouterr().err
    assert_trees_equal(stored_state(first), stored_state(reid_run))
    assert main(train_arguments("reid", first, clustering__eps=0.5)) == 2


@pytest.mark.parametrize(("recipe", "earlier"), [("search", "adapt"), ("adapt", "adapt"), ("reid", "reid")])
def test_any_run_even_a_saved_model_can_be_init_from(request, tmp_path, recipe, earlier):
    model = psjax.load(request.getfixturevalue(f"{earlier}_run"))
    psjax.save(model, tmp_path)
    config = tiny_config(recipe, init_from=tmp_path)
    method = RECIPES[config.recipe]
    method.resolve(config, None)
    origin = method.starting_point(config)
    stage = method.stages(config, origin[0], load_data(config))[0]
    start = stage.models(stage.start(origin))[0]
    branches = slice(0, 1) if recipe != "reid" else slice(1, None)  # stage 1 gives the target its sources' mean
    for name in ("scale", "gate"):
        assert_trees_equal(*(each.variables["params"]["backbone"]["bn1"][name][branches] for each in (start, model)))
    assert start.preprocessing == model.preprocessing


def test_an_adapted_run_is_an_ordinary_run(adapt_run, capsys):
    model = psjax.load(adapt_run)
    assert (
        model.network.backbone.norm.branches == 2
        and model.variables["agent_nodes"]["stages_0"]["fusion"]["agents"].any(1).all()
    )
    assert cli.main(["evaluate", str(adapt_run), "--dataset", "jta:fog_scenes", "--json"]) == 0
    assert "mAP" in json.loads(capsys.readouterr().out)
    labels = stored_state(adapt_run)["labels"]
    pairs = [
        *zip(labels["frames"][labels["identities"] >= 0], labels["identities"][labels["identities"] >= 0], strict=True)
    ]
    assert len(set(pairs)) == len(pairs) > 0 and (adapt_run / "clusters/epoch_002.jpg").is_file()


@pytest.mark.parametrize("scramble", [False, True])
def test_removing_or_scrambling_the_targets_labels_changes_nothing(adapt_run, world, tmp_path, rng, scramble):
    target = shutil.copytree(world / "fog_scenes", tmp_path / "fog")
    for file in target.glob("annotations/train/*.json"):
        rows = [
            [row[0], row[1] + 7 * row[0], row[2], *rng.uniform(0, 99, 2), *row[5:]]
            for row in json.loads(file.read_text())
        ]
        file.write_text(json.dumps(rows))
    if not scramble:
        shutil.rmtree(target / "annotations")
    assert main(train_arguments("adapt", tmp_path / "run", data__target=f"jta:{target}")) == 0
    assert_trees_equal(stored_state(tmp_path / "run"), stored_state(adapt_run))


def test_footage_in_which_nobody_is_found_is_an_error(search_run, tmp_path, capsys):
    assert main(train_arguments("adapt", tmp_path, data__target="footage:fog_scenes/videos", adapt__confident=1.0)) == 2
    assert "Nobody was found in the 6 frames" in capsys.readouterr().err


def test_doubtful_detections_are_ignored_and_confident_ones_are_people():
    empty = PreparedScene(None, (HEIGHT, WIDTH), *[np.zeros(0)] * 4, 0)
    labels = {
        "frames": np.array([1, 1]),
        "boxes": np.eye(2, 4),
        "confident": np.array([False, True]),
        "identities": np.array([-1, 5]),
    }
    first, second = pseudo_labelled([empty, empty], labels)
    assert not len(first.boxes) and not len(first.ignored)
    assert jax.tree.map(np.ndarray.tolist, [second.boxes, second.identities, second.ignored]) == [
        [[0, 1, 0, 0]],
        [5],
        [[1, 0, 0, 0]],
    ]
