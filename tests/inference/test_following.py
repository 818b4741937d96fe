"""Detecting, queries, people, tracks and upkeep, as a user runs them on the demo's footage."""

import contextlib
import csv
import json
import shutil
import sqlite3
from collections import Counter

import av
import numpy as np
import pytest

import psjax
from input_pipeline.common.cache import note_origins
from input_pipeline.datasets import Dataset
from input_pipeline.media.images import cut_out, read_image, write_image
from input_pipeline.media.video import Video
from psjax import InputError
from psjax.cli import main
from psjax.inference.detecting import detect
from psjax.inference.indexing import build_index
from psjax.inference.people import people
from psjax.inference.report import write_report
from psjax.inference.searching import Index, View, search
from psjax.inference.track_files import write_tracks
from psjax.inference.upkeep import forget, relocate
from psjax.models import ready
from psjax.models.detectors.detr import DetrDetector
from tests.support.helpers import randomised
from tests.support.indexed_site import (
    AWKWARD,
    site,  # noqa: F401
)
from tests.support.recordings import number_in, record


@pytest.fixture
def run(capsys):
    def command(*words, status=0):
        capsys.readouterr()
        try:
            assert main(list(map(str, words))) == status
        except SystemExit as stop:
            assert stop.code == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in words else out

    return command


def left_to_right(boxes):
    return boxes[np.argsort(boxes[:, [0, 2]].sum(1))]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.avi", "libx264"), ("a.mkv", "mjpeg"), ("a.h264", "libx264")],
)
def test_a_moment_is_the_nearest_frame_and_comes_by_seeking(tmp_path, monkeypatch, name, codec):
    video = Video(record(tmp_path / name, codec=codec))
    for seconds, number in ((0, 0), (0.47, 12), (1.01, 25), (1.91, 48), (2.4, 59)):
        if number > 12 and name in ("a.mp4", "a.ts", "a.mkv"):
            monkeypatch.setattr(Video, "_pass", None)
        time, image = video.at(seconds)
        assert (number_in(image), time) == (number, pytest.approx(number / 25))
    with pytest.raises(InputError, match=r"ends at 0:02\.4"):
        video.at(3)


def test_detect_numbers_people_as_a_query_does_and_draws_them(site, run, tmp_path):
    (scene, image), video = site.frames["gate.mp4", 10], site.footage / "gate.mp4"
    found = run("detect", site.index, video, "--at", "0:02", "--draw", tmp_path / "a.png", "--json")
    np.testing.assert_allclose([each["box"] for each in found], left_to_right(scene.boxes), atol=0.06)
    changed = (read_image(tmp_path / "a.png") != image).any(2)
    assert all(cut_out(changed, box).any() for box in scene.boxes) and changed.mean() < 0.2
    best = run("search", site.index, "--query", video, "--at", "2", "--person", 4, "--json")[0]
    assert best["camera"] == "gate.mp4" and best["start_seconds"] <= 2 <= best["end_seconds"]
    assert site.who(best) == site.who({"camera": "gate.mp4", "frame": 10, "box": found[3]["box"]})
    model = Index(site.index).model
    for _ in range(2):  # it replaces its own
        whole = detect(model, video, draw=tmp_path / "a.mp4", stride=10)
    assert [vars(each) for each in whole if each.seconds == 2] == found
    with av.open(tmp_path / "a.mp4") as file:
        assert [frame.time for frame in file.decode()] == [0, 2, 4, 6]
    for arguments, message in (
        ({"draw": video}, "left alone"),
        ({"draw": "a.png"}, "--at"),
        ({"at": "1:70"}, "not a time"),
    ):
        with pytest.raises(InputError, match=message):
            detect(model, video, **arguments)


def test_views_feedback_and_filters_follow_one_person(site):
    index, video = Index(site.index), site.footage / "gate.mp4"
    own = search(index, video, at=2, person=4)[0]
    elsewhere = search(index, video, at=2, person=4, other_cameras=True, top=99)
    assert {hit.camera for hit in elsewhere} == {"yard.mp4", AWKWARD}
    assert site.who(vars(elsewhere[0])) == site.who(vars(own)) and elsewhere[0].stands_out
    assert not elsewhere[-1].stands_out
    views = [View(video, own.box, at=own.seconds), View(elsewhere[0].source, elsewhere[0].box, at=elsewhere[0].seconds)]
    both = search(index, views=views)
    by_vectors = search(index, embeddings=[3 * look.embedding for look in both.query.views])
    assert [hit.id for hit in both] == [hit.id for hit in by_vectors]
    assert {own.id, elsewhere[0].id} <= {hit.id for hit in both[:3]}
    late = search(index, like=own.id, cameras=["yard"], start="0:06", end=7, top=99)
    assert late and all(hit.camera == "yard.mp4" and hit.start_seconds <= 7 and hit.end_seconds >= 6 for hit in late)
    assert all(6 <= hit.seconds <= 7 for hit in late)


def test_a_report_of_some_hits_shows_their_query(site, tmp_path):
    hits, file = search(site.index, site.footage / "gate.mp4", at=2, person=3), tmp_path / "report.html"
    pages = []
    for arguments in ((None, None, hits[:3]), (hits[:3],), ([hit for hit in hits if hit in hits[:3]],)):
        write_report(file, site.index, *arguments)
        pages.append(file.read_text())
    write_report(file, site.index, hits=hits[:3])
    assert pages == [file.read_text()] * 3 and pages[0].count("<h2>Query</h2>") == 1
    assert [f'id="{hit.id}"' in pages[0] for hit in hits[:4]] == [True, True, True, False]


def test_no_query_is_misread_in_silence(site, run, tmp_path):
    (scene, image), video, index = site.frames["yard.mp4", 10], site.footage / "gate.mp4", Index(site.index)
    for words, message in [
        (["--query", video], "Choose a moment"),
        (["--query", video, "--at", 2, "--box", "1,1,9,9", "--box", "2,2,9,9"], "given twice"),
        (["--query", video, "--at", 2, "--box", "1,1,9,9", "--person", 1], "in one way"),
        (["--at", 2, "--query", video, "--query", video], "after it"),
        (["--like", "s1t0", "--top", 1, "--top", 2], "given twice"),
        (["--like", "s1t0", "--person", 1], "Add --query"),
        (["--like", "s9t0"], "no sighting s9t0"),
        (["--like", "s1t0", "--unlike", "s1t0"], "both"),
        (["--like", "s1t0", "--camera", "roof"], "gate.mp4, yard.mp4"),
        (["--like", "s1t0", "--from", 5, "--to", 4], "Swap"),
        (["--unlike", "s1t0"], "Say whom"),
    ]:
        assert message in run("search", site.index, *words, status=2)
    crop = cut_out(image, scene.boxes[0])
    for picture, arguments, message in [
        (image, {}, f"--person 1 to {len(scene.boxes)}"),
        (image, {"person": 99}, "no person 99"),
        (image[::-1], {}, "Nobody is found"),
        (image, {"box": scene.boxes[:2]}, "one box"),
        (crop, {"other_cameras": True}, "none of the index's cameras"),
        (None, {"embeddings": np.ones(3)}, "own model"),
    ]:
        with pytest.raises(InputError, match=message):
            search(index, picture, **arguments)
    assert search(index, crop) == search(index, crop, crop=True) and search(index, image, crop=True)
    assert "yard.mp4" not in {hit.camera for hit in search(index, image, scene.boxes[0], other_cameras=True)}
    write_image(tmp_path / "a.png", image)
    two = ["--query", video, "--at", 2, "--person", 3, "--query", tmp_path / "a.png", "--person", 3]
    expected = search(index, views=[View(video, at=2, person=3), View(image, person=3)])
    assert run("search", site.index, *two, "--json") == list(map(vars, expected))


def test_people_are_the_figures_across_cameras_with_where_and_when(site, run, tmp_path):
    found = run("people", site.index, "--json", "--report", tmp_path / "people.html")
    counts = [person["detections"] for person in found]
    described = run("inspect", site.index, "--json")
    assert counts == sorted(counts, reverse=True) and sum(counts) == described["detections"]
    assert [(each["name"], each["videos"], each["stills"], each["seconds"]) for each in described["cameras"]] == [
        (AWKWARD, 0, 1, 0),
        ("gate.mp4", 1, 0, 7.8),
        ("yard.mp4", 1, 0, 7.8),
    ]
    votes = [Counter(site.who(s) for s in person["sightings"] for _ in range(s["detections"])) for person in found[:10]]
    assert len({each.most_common(1)[0][0] for each in votes}) >= 7  # of 10, by colour alone
    assert sum(max(each.values()) for each in votes) > 0.85 * sum(counts)
    assert sum({"gate.mp4", "yard.mp4"} <= set(person["cameras"]) for person in found[:10]) >= 6
    page = (tmp_path / "people.html").read_text()
    assert page.count('class="lane"') >= 14 and "<img src=x" not in page and "&lt;img src=x" in page
    assert "gate.mp4 0:0" in run("people", site.index)
    assert f"{sum(counts)} detections in" in run("inspect", site.index)


def test_tracks_leave_as_csv_mot_and_coco_that_reads_back(site, run, tmp_path):
    index = Index(site.index)
    for kind in ("csv", "mot", "coco"):
        run("tracks", site.index, "--out", tmp_path / kind, "--format", kind, "--embeddings")
    rows = list(csv.DictReader((tmp_path / "csv/tracks.csv").open(encoding="utf-8")))
    boxes = np.array([[float(row[name]) for name in ("x1", "y1", "x2", "y2")] for row in rows])
    assert Counter(int(row["person"]) for row in rows) == {each.id: each.detections for each in people(index)}
    assert {row["camera"] for row in rows} == {f"'{AWKWARD}", "gate.mp4", "yard.mp4"}
    last = search(index, embeddings=np.load(tmp_path / "csv/embeddings.npy")[-1])[0]
    assert last.id == rows[-1]["sighting"] and last.frame_similarity == pytest.approx(0.95, abs=1e-3)
    assert boxes.shape == (len(np.load(tmp_path / "csv/embeddings.npy")), 4)

    mot = np.loadtxt(tmp_path / "mot/yard.txt", delimiter=",")
    own = mot[mot[:, 0] == 11]
    boxes = np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]])
    np.testing.assert_allclose(left_to_right(boxes), left_to_right(site.frames["yard.mp4", 10][0].boxes), atol=0.11)
    assert len(np.unique(mot[:, :2], axis=0)) == len(mot) == len(np.load(tmp_path / "mot/yard.npy"))
    write_tracks(index, tmp_path / "by_people", "mot", ids="people")
    assert set(np.loadtxt(tmp_path / "by_people/yard.txt", delimiter=",")[:, 1]) >= set(range(1, 8))

    scenes = Dataset.parse(f"coco:{tmp_path}/coco").read("train").scenes
    assert sum(len(scene.boxes) for scene in scenes) == len(rows)
    (scene,) = (scene for scene in scenes if scene.name == "images/yard/000010.jpg")
    truth, image = site.frames["yard.mp4", 10]
    np.testing.assert_allclose(left_to_right(scene.boxes), left_to_right(truth.boxes), atol=0.11)
    assert np.abs(read_image(scene.path).astype(int) - image).mean() < 4
    assert set(scene.identities) & {i for s in scenes if s.sequence == "gate.mp4" for i in s.identities} - {-1}
    assert "left alone" in run("tracks", site.index, "--out", tmp_path / "coco", "--format", "coco", status=2)


def test_moved_footage_is_found_again_and_forgotten_footage_leaves_nothing(site, run, tmp_path):
    index, before = shutil.copytree(site.index, tmp_path / "index"), search(site.index, like="s2t0", top=99)
    footage = shutil.copytree(site.footage, tmp_path / "copy", copy_function=shutil.copy)
    summary = build_index(site.run, [footage], index)
    assert (summary.moved, summary.unchanged, summary.frames) == (3, 3, 0)
    footage = footage.rename(tmp_path / "moved")
    (footage / "gate.mp4").rename(footage / "door.mp4")
    assert len(run("inspect", index, "--json")["missing"]) == 3
    assert "psjax relocate" in run("tracks", index, "--out", tmp_path / "coco", "--format", "coco", status=2)
    assert relocate(index, [footage]) == (3, [])
    after = search(index, like="s2t0", top=99)
    assert [(hit.id, hit.similarity) for hit in after] == [(hit.id, hit.similarity) for hit in before]
    assert {hit.camera for hit in after} == {"door.mp4", "yard.mp4", AWKWARD}
    hit = next(hit for hit in after if hit.camera == "door.mp4" and hit.detections == 1)
    assert search(index, hit.source, hit.box, at=hit.seconds)[0].id == hit.id

    index = tmp_path / "with_cache"
    build_index(site.run, [footage / "door.mp4", footage / "yard.mp4"], index, stride=10)
    detect(site.run, footage / "door.mp4", at=0.2)

    def cached():
        with contextlib.closing(sqlite3.connect(tmp_path / "cache/detections/entries.sqlite")) as cache:
            return cache.execute("SELECT count(*) FROM entries").fetchone()[0]

    for name, boxes in (("unlabelled", []), ("labelled", [[0, 0, 1, 1]]), ("of_the_yard", [])):
        (folder := tmp_path / f"cache/datasets/scenes-{name}/scenes/2.0.0").mkdir(parents=True)
        (folder / "labels.jsonl").write_text(json.dumps({"boxes": boxes}))
    note_origins(tmp_path / "cache/datasets/scenes-of_the_yard", [footage / "yard.mp4"])
    assert "nothing was forgotten" in run("forget", index, footage / "door.mp4", footage / "door", status=2)
    secret, count = Index(index).sightings.means[0].tobytes(), cached()
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.mp4").symlink_to(footage / "door.mp4")
    done = forget(index, [tmp_path / "links"])
    assert (done.cached_frames, cached()) == (4, count - 4) and (footage / "door.mp4").exists()
    assert {path.name for path in tmp_path.glob("cache/datasets/*")} == {"scenes-labelled", "scenes-of_the_yard"}
    stored = b"".join(file.read_bytes() for file in [*index.glob("*.*"), *index.glob("observations/*/*")])
    assert b"door" not in stored and secret not in stored and b"yard" in stored
    assert people(index)[0].cameras == ["yard.mp4"]
    shutil.rmtree(footage)
    assert "4 frames" in run("forget", index, footage) and cached() == count - 8
    assert run("people", index, "--json") == [] and run("inspect", index, "--json")["detections"] == 0


def test_an_index_weights_by_the_score_only_if_its_model_does(site, tmp_path):
    index = shutil.copytree(site.index, tmp_path / "index")
    query = Index(index).appearances.of([0])
    weighted = search(index, embeddings=query, top=1)[0]
    file = index / "index.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"score_weighting": False}))
    plain = search(index, embeddings=query, top=1)[0]
    assert (weighted.similarity, plain.similarity) == pytest.approx((0.95, 1), abs=1e-3)
    assert weighted.frame_similarity == pytest.approx(0.95 * plain.frame_similarity, abs=1e-3)


def test_a_models_raw_embedding_is_corrected_like_a_crop_and_a_corrected_one_is_not(site):
    index, (scene, image) = Index(site.index), site.frames["yard.mp4", 10]
    crop = cut_out(image, scene.boxes[0])
    expected = search(index, crop, crop=True)
    for embedding in (index.model.embed(crop), expected.query.views[0].embedding):
        assert [hit.id for hit in search(index, embeddings=embedding)] == [hit.id for hit in expected]


def test_an_index_holds_its_detector(site, tmp_path, monkeypatch):
    index, model = shutil.copytree(site.index, tmp_path / "index"), psjax.load(site.run)
    other = DetrDetector(model.detector.network, randomised(model.detector.variables, 1))
    monkeypatch.setattr(ready, "_detector", lambda *_: other)
    with pytest.raises(InputError, match="another detector"):
        build_index(site.run, [site.footage], index, detector="other.onnx")
    build_index(site.run, [site.footage / AWKWARD], tmp_path / "other", detector="other.onnx")
    assert build_index(site.run, [site.footage / AWKWARD], tmp_path / "other").unchanged == 1
    assert Index(tmp_path / "other").model.detector.fingerprint == other.fingerprint
