"""Folders of crops by split, camera and person, and how their test sets are scored."""

import json

import numpy as np
import pytest

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.galleries import scorable
from input_pipeline.records import ReadOptions
from psjax.cli import main
from tests.support import native_formats as native


def write(root, names, kind="crops"):
    for seed, name in enumerate(names.split()):
        native.picture(root / f"{name}.png", (8, 4), seed)
    return Dataset(kind, str(root))


def labels(crops):
    return [(crop.identity, crop.camera) for crop in crops]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("cam1/001/a cam1/002/a cam2/001/a", [(0, 1), (1, 1), (0, 2)]),
        ("cam_gate/ann/a cam_gate/bo/a cam_yard/ann/a", [(0, 1), (1, 1), (0, 2)]),
        ("ann/c3/a ann/c7/a bo/Cam03/a", [(0, 3), (0, 7), (1, 3)]),
        ("cam1/a cam1/2026-01-01/a cam2/images/a", [(-1, 1), (-1, 1), (-1, 2)]),
        ("0002_c1s1_01 0002_c3s1_01 0007_c1s2_01", [(0, 1), (0, 3), (1, 1)]),
        ("cam1/0002_c1_a cam2/0002_c2_a", [(0, 1), (0, 2)]),
        ("b1/a c1/a val/a", [(0, -1), (1, -1), (2, -1)]),
        ("0000/a 0001/a", [(0, -1), (1, -1)]),
        ("-1/a 0000/a 0001/a", [(0, -1)]),
        ("0001/0001C5T0001F001 0002/6fa459ea-ee8a-3ca4-c123-db77e160355e", [(0, 5), (1, -1)]),
        ("20260101_c2_a person_1/1/a person_1/2/a person_2/1/a", [(-1, 2), (0, -1), (0, -1), (1, -1)]),
    ],
)
def test_people_and_cameras(tmp_path, names, expected):
    assert labels(write(tmp_path, names).read("train").crops) == expected


@pytest.mark.parametrize(
    ("query", "gallery"), [("query", "gallery"), ("test/query", "test/gallery"), ("probe", "test")]
)
def test_split_folders(tmp_path, query, gallery):
    dataset = write(tmp_path, f"{query}/2/a {gallery}/001/b {gallery}/002/b")
    test = dataset.read_for_use("test")
    assert (labels(test.queries), labels(test.crops)) == ([(1, -1)], [(0, -1), (1, -1)])
    with pytest.raises(InputError, match="has no train images"):
        dataset.read_for_use("train")
    assert [crop.name for crop in write(tmp_path, "train/9/a").read("train").crops] == ["train/9/a.png"]


def test_distractors_are_only_in_the_gallery(tmp_path):
    test = write(tmp_path, "-1_c1s1_0 0000_c1s1_0 0000_c2s1_0 0001_c1s1_0 0001_c2s1_0").read("test")
    assert labels(test.crops) == [(-1, 1), (-1, 2), (0, 1), (0, 2)] and labels(test.queries) == [(0, 1), (0, 2)]


@pytest.mark.parametrize(
    "names",
    [
        "gate/001/a gate/002/a yard/001/a",
        "1/001/a 1/002/a 2/001/a",
        "cam1/a cam2/a lobby/a",
        "day1/0001_c1_a day1/0001_c2_a day1/0002_c1_a day2/0003_c1_a",
    ],
)
def test_folders_that_may_not_be_people_are_refused_but_serve_as_a_target(tmp_path, names):
    dataset = write(tmp_path, names)
    with pytest.raises(InputError, match=r"the folder .* like cam1"):
        dataset.read("train")
    assert [crop.identity for crop in dataset.read("train", ReadOptions(labels=False)).crops] == [-1] * len(
        names.split()
    )


def test_a_benchmark_as_target_needs_no_identities(tmp_path):
    market = write(tmp_path / "m", "bounding_box_train/x_c4_0 bounding_box_train/y", "market1501")
    assert labels(market.read("train", ReadOptions(labels=False)).crops) == [(-1, 4), (-1, -1)]
    native.write_msmt17(tmp_path / "s")
    file = tmp_path / "s/list_val.txt"
    file.write_text(file.read_text().replace(" 0", ""))
    msmt = Dataset("msmt17", str(tmp_path / "s")).read("train", ReadOptions(labels=False))
    assert labels(msmt.crops) == [(-1, 1), (-1, 12)]


def score(root, names, capsys, *options):
    """With features that put person 2 first for every query."""
    dataset, arrays = write(root / "set", names, "market1501"), {}
    records = dataset.read("test")
    for part, crops in (("query", records.queries), ("gallery", records.crops)):
        arrays[f"{part}_images"] = [crop.name for crop in crops]
        arrays[f"{part}_features"] = np.eye(2)[[int(part == "query" or crop.identity == 2) for crop in crops]]
    np.savez(root / "p.npz", **arrays)
    assert main(["score", f"{root}/p.npz", "--dataset", str(dataset), *options]) == 0
    return capsys.readouterr()


def test_scores_count_the_skipped_queries(tmp_path, capsys):
    names = "query/1_c1 query/2_c1 query/3_c1 bounding_box_test/1_c2 bounding_box_test/2_c1_b"
    metrics = json.loads(score(tmp_path, names, capsys, "--json").out)
    assert [metrics[key] for key in ("mAP", "scored_queries", "skipped_queries")] == [50, 1, 2]
    assert "2 of 3 queries skipped" in score(tmp_path, names, capsys).out


def test_one_camera_is_scored_by_a_stated_rule(tmp_path, capsys):
    output = score(tmp_path, "query/1_c1 bounding_box_test/1_c1_b bounding_box_test/2_c1", capsys)
    assert "mAP 50.0" in output.out and "one camera" in output.err


def test_a_copy_of_the_query_is_no_match_and_a_set_without_matches_is_refused(tmp_path):
    dataset = write(tmp_path, "query/1/a gallery/1/a gallery/2/a")
    assert list(scorable(dataset.read_for_use("test"))) == [True]
    (tmp_path / "gallery/1/a.png").write_bytes((tmp_path / "query/1/a.png").read_bytes())
    with pytest.raises(InputError, match="no query with a match"):
        dataset.read_for_use("test")
