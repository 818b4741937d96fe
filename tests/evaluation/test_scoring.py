import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from input_pipeline.common.errors import InputError
from input_pipeline.records import Crop, CropSet, Query, Scene, SceneSet, middle_sighting_queries
from psjax.cli import main
from psjax.evaluation.crops import score_crops
from psjax.evaluation.predictions import load_predictions
from psjax.evaluation.ranking import precision_and_rank
from psjax.evaluation.scenes import score_scenes
from tests.support import native_formats as native
from tests.support.helpers import loop_iou, random_boxes, unit


def test_average_precision_worked_by_hand_and_with_ties(rng):
    assert precision_and_rank(np.array([9.0, 8, 7, -np.inf]), np.array([9.0, 7])) == pytest.approx((5 / 6, 1))
    assert precision_and_rank(np.ones(20), np.ones(2)) == pytest.approx((0.1, 19))
    scores, truth = rng.random(200).round(1), rng.random(200) < 0.2
    assert precision_and_rank(scores, scores[truth])[0] == pytest.approx(average_precision_score(truth, scores))


def random_scene_case(rng):
    people, scenes, rows = rng.normal(size=(7, 6)), [], []
    for i in range(16):
        count = rng.integers(5)
        scenes.append(Scene(f"{i}.jpg", None, random_boxes(rng, count), rng.integers(-1, 6, count), f"c{i % 3}"))
        for box, identity in [*zip(scenes[-1].boxes, scenes[-1].identities, strict=True)] * 2 + [
            (random_boxes(rng, 1)[0], -1)
        ]:
            rows.append(
                (
                    f"{i}.jpg",
                    box + rng.normal(0, 1.2, 4),
                    rng.uniform(0.3, 1),
                    unit(people[identity] + rng.normal(size=6)),
                )
            )
    records = SceneSet(scenes, middle_sighting_queries(scenes))
    columns = zip(*(rows[i] for i in rng.permutation(len(rows))), strict=True)
    predictions = {
        f"gallery_{name}": np.array(c)
        for name, c in zip(("images", "boxes", "scores", "features"), columns, strict=True)
    }
    return records, predictions | {"query_features": unit(people[: len(records.queries)])}, rows


def loop_search(records, features, rows, cross_camera):
    precisions, firsts = [], []
    for query, feature in zip(records.queries, features, strict=True):
        targets, truth, scores, wanted = (dict(zip(query.target_scenes, query.target_boxes, strict=True)), [], [], 0)
        for i, scene in enumerate(records.scenes):
            if i == query.scene or (cross_camera and scene.sequence == records.scenes[query.scene].sequence):
                continue
            wanted, found = wanted + (i in targets), False
            here = [(score * (f @ feature), box) for name, box, score, f in rows if name == scene.name and score >= 0.5]
            for similarity, box in sorted(here, key=lambda pair: -pair[0]):
                width, height = targets[i][2:] - targets[i][:2] if i in targets else (1, 1)
                needed = min(0.5, width * height / ((width + 10) * (height + 10)))
                truth.append(i in targets and not found and loop_iou(box, targets[i]) >= needed)
                scores.append(similarity)
                found |= truth[-1]
        if wanted:
            precisions.append(average_precision_score(truth, scores) * sum(truth) / wanted if any(truth) else 0)
            firsts.append(np.array(truth)[np.argsort(scores)[::-1]][:5].any())
    return 100 * np.mean(precisions), 100 * np.mean(firsts)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("cross_camera", [False, True])
def test_search_scores_match_a_loop(seed, cross_camera):
    records, predictions, rows = random_scene_case(np.random.default_rng(seed))
    metrics = score_scenes(predictions, records, cross_camera)
    expected = loop_search(records, predictions["query_features"], rows, cross_camera)
    assert (metrics["mAP"], metrics["top5"]) == pytest.approx(expected)


def hand_case(gallery=None, targets=(1,)):
    box, elsewhere = np.array([0.0, 0, 40, 80]), np.array([100.0, 0, 140, 80])
    scenes = [Scene(f"{i}.jpg", None, box[None], np.array([identity])) for i, identity in enumerate((0, 0, -1))]
    query = Query(0, box, np.array(targets), np.tile(box, (len(targets), 1)), gallery)
    predictions = {
        "gallery_images": np.array(["1.jpg", "1.jpg", "2.jpg", "0.jpg"]),
        "gallery_boxes": np.array([elsewhere, box, box, box]),
        "gallery_scores": np.array([0.99, 0.92, 0.95, 0.49]),
        "gallery_features": np.ones((4, 1)),
        "query_features": np.ones((1, 1)),
    }
    return predictions, SceneSet(scenes, [query])


def test_detection_and_each_protocol_worked_by_hand():
    detection = {"detection_ap": 100 * (1 / 2 + 2 / 3) / 3, "detection_recall": 200 / 3}
    assert score_scenes(*hand_case()) == pytest.approx(
        {"mAP": 100 / 3, "top1": 0, "top5": 100, "top10": 100} | detection
    )
    assert score_scenes(*hand_case(), cleaned_gallery=True)["mAP"] == 100
    assert score_scenes(*hand_case(np.array([1])))["mAP"] == 50
    assert score_scenes(*hand_case(np.array([1, 1]), targets=(1, 1)))["mAP"] == 25


def test_no_detections_score_zero_and_foreign_predictions_are_refused():
    predictions, records = hand_case()
    assert set(score_scenes(predictions | {"gallery_scores": np.zeros(4)}, records).values()) == {0}
    with pytest.raises(InputError, match=r"name 7\.jpg"):
        score_scenes(predictions | {"gallery_images": np.array(["7.jpg"] * 4)}, records)
    with pytest.raises(InputError, match="2 query_features"):
        score_scenes(predictions | {"query_features": np.ones((2, 1))}, records)


def test_market_rules_match_a_loop(rng):
    crops = [Crop(f"d/{i}.jpg", None, int(rng.integers(12)), int(rng.integers(2))) for i in range(60)]
    features = unit(rng.normal(size=(12, 5))[[crop.identity for crop in crops]] + rng.normal(size=(60, 5)))
    precisions, firsts = [], []
    for query, feature in zip(crops[:25], features, strict=False):
        ranked = [crops[25 + i] for i in np.argsort(-features[25:] @ feature)]
        truth = [
            c.identity == query.identity for c in ranked if (c.identity, c.camera) != (query.identity, query.camera)
        ]
        if any(truth):
            precisions.append(np.mean([(i + 1) / (rank + 1) for i, rank in enumerate(np.flatnonzero(truth))]))
            firsts.append(truth[0])
    names, order = (np.array([f"{i}.jpg" for i in range(60)]), rng.permutation(60))  # with surplus rows, in any order
    predictions = {
        "gallery_images": names[order],
        "gallery_features": features[order],
        "query_images": names,
        "query_features": features,
    }
    metrics = score_crops(predictions, CropSet(crops[25:], crops[:25]))
    assert len(precisions) < 25 and (metrics["mAP"], metrics["top1"]) == pytest.approx(
        (100 * np.mean(precisions), 100 * np.mean(firsts))
    )


def test_without_cameras_a_query_never_matches_itself():
    crops = [Crop(str(i), None, identity, -1) for i, identity in enumerate((0, 1, 0))]
    names, features = np.array(["0", "1", "2"]), unit(np.array([[1, 0], [1, 0.1], [1, 0.5]]))
    predictions = {
        "gallery_images": names,
        "gallery_features": features,
        "query_images": names,
        "query_features": features,
    }
    assert score_crops(predictions, CropSet(crops, crops[:1]))["mAP"] == 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gallery_images": np.array(["1.jpg"] * 4, object)}, "not objects"),
        ({"gallery_scores": np.full(4, np.nan)}, "finite"),
        ({"gallery_boxes": np.zeros((3, 4))}, "gallery_boxes has shape"),
        ({"gallery_features": np.full((4, 1), 0.5)}, "unit vectors"),
    ],
)
def test_bad_predictions_files_are_refused(tmp_path, change, message):
    np.savez(tmp_path / "p.npz", **hand_case()[0] | change)
    with pytest.raises(InputError, match=message):
        load_predictions(tmp_path / "p.npz", has_scenes=True)


def test_the_score_command(tmp_path, capsys):
    native.write_prw(tmp_path)
    found = {"gallery_images": ["frames/c2s1_000001.jpg"], "gallery_boxes": [[10, 10, 30, 40]], "gallery_scores": [0.9]}
    np.savez(tmp_path / "p.npz", **found, gallery_features=[[1.0]], query_features=[[1.0], [1.0]])
    command = ["score", f"{tmp_path}/p.npz", "--dataset", f"prw:{tmp_path}", "--json"]
    for options, expected in (([], 50), (["--cross-camera"], 100)):
        assert main(command + options) == 0
        assert json.loads(capsys.readouterr().out)["mAP"] == expected
    assert main([*command, "--gallery-size", "50"]) == 2 and "is for cuhk_sysu" in capsys.readouterr().err
