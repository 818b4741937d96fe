"""What commits 578dbb1 and d6d91d4 stored still opens, whole. support/released has the scripts that wrote it."""

import json
import shutil

import jax
import numpy as np
import pytest

import psjax
from input_pipeline.media.images import cut_out, read_image, resize_crop
from psjax.index.header import require_header
from psjax.index.store import IndexStore
from psjax.inference.indexing import build_index
from psjax.inference.people import people
from psjax.inference.report import write_report
from psjax.inference.searching import search
from psjax.inference.upkeep import relocate, upgrade
from psjax.main import main
from psjax.runs import checkpoints
from tests.support.helpers import assert_trees_equal, train_arguments
from tests.support.sharing import unpack_released

TWO_MORE_STEPS = {
    "search": {"steps": 8, "domain__scale": 1, "domain__momentum": 2 / 3},
    "adapt": {"adapt__epochs": 3},
    "reid": {"adapt__epochs": 3},
}


@pytest.fixture
def answers(released, tmp_path):
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "answers.json").read_text())


def embedding(run, answers):
    return psjax.load(run).embed(run.parent / "query.png", [answers["box"]])[0]


@pytest.mark.parametrize("recipe", TWO_MORE_STEPS)
def test_a_released_run_gives_what_it_gave_and_trains_on_as_it_would_have(in_world, tmp_path, answers, recipe):
    run, expected = tmp_path / recipe, answers[recipe]
    np.testing.assert_allclose(embedding(run, answers), expected["embedding"], atol=1e-4)
    if "found" in expected:
        found = vars(psjax.load(run).detect(tmp_path / "query.png", 0))
        assert_trees_equal(found, {name: np.array(values) for name, values in expected["found"].items()}, atol=1e-2)
    (last,), before = checkpoints.steps(run), psjax.load(run).variables["params"]
    assert main(train_arguments(recipe, run, data__eval="", **TWO_MORE_STEPS[recipe])) == 0
    assert checkpoints.steps(run)[-1] == last + 2
    if recipe == "adapt":  # whose labels and centre are now made differently
        assert_trees_equal(after := psjax.load(run).variables["params"], before, atol=0.02)
        assert not np.array_equal(after["rpn"]["bias"], before["rpn"]["bias"])
        return
    assert np.abs(np.subtract(expected["resumed"], expected["embedding"])).max() > 0.01
    np.testing.assert_allclose(embedding(run, answers), expected["resumed"], atol=2e-3)


def test_a_released_index_gives_the_hits_that_it_gave_and_takes_more_footage(tmp_path, answers):
    index, query, footage = tmp_path / "index", tmp_path / "query.png", tmp_path / "footage.mp4"
    # Hits were frames, and are tracks now. They come without the footage, which is not where the index has it.
    hits = sorted(every := search(index, query, answers["box"], top=99), key=lambda hit: -hit.frame_similarity)[:3]
    for hit, expected in zip(hits, answers["hits"], strict=True):
        assert (hit.frame, hit.box) == (expected["frame"], expected["box"])
        assert hit.frame_similarity == pytest.approx(expected["similarity"], abs=2e-4)
    upgrade(index)
    with IndexStore(index) as store:
        assert sum(hit.detections for hit in every) == store.size == len(store.tracks(store.videos()[0].id))
    assert search(index, query, answers["box"], top=99) == every and require_header(index)["format_version"] == 2
    assert relocate(index, [footage]) == (1, [])
    write_report(tmp_path / "hits.html", index, query, answers["box"], hits)
    assert (tmp_path / "hits.html").read_text().count("data:image/jpeg") >= 8
    summary = build_index(tmp_path / "adapt", [footage, query], index)
    assert (summary.indexed, summary.unchanged) == (1, 1)
    assert {hit.source for hit in search(index, query, answers["box"], top=99)} == {str(footage), str(query)}


def test_an_index_of_0_3_keeps_its_tracks_and_its_cameras_statistics_through_a_move(tmp_path):
    unpack_released("index_0_3", tmp_path)
    index, answers = tmp_path / "index", json.loads((tmp_path / "answers.json").read_text())
    stored, grouped = (index / "catalogue.sqlite").read_bytes(), [person.detections for person in people(index)]
    for moved in (False, True):
        hits = search(index, tmp_path / "query.png", answers["box"], top=99)
        found = {(hit.camera, hit.frame, *hit.box): hit for hit in hits}
        for expected in answers["hits"]:
            hit = found.pop((expected["source"], expected["frame"], *expected["box"]))
            assert (hit.start_seconds, hit.detections) == (expected["start_seconds"], expected["detections"])
            assert hit.frame_similarity == pytest.approx(expected["similarity"], abs=2e-4)
        assert not found
        if not moved:
            assert (index / "catalogue.sqlite").read_bytes() == stored
            assert relocate(index, [tmp_path / "footage"]) == (2, [])
    assert build_index(index / "model", [tmp_path / "footage"], index).unchanged == 2
    assert [person.detections for person in people(index)] == grouped


def test_a_released_export_gives_what_its_run_does(tmp_path, answers):
    call = jax.export.deserialize(bytearray((tmp_path / "reid.jax").read_bytes())).call
    crop = resize_crop(cut_out(read_image(tmp_path / "query.png"), np.array(answers["box"])), (32, 16))
    np.testing.assert_allclose(call(crop[None])["embeddings"][0], embedding(tmp_path / "reid", answers), atol=1e-4)


def test_a_config_older_than_a_field_stands_for_what_that_release_did(in_world, tmp_path, answers, capsys):
    assert "mot_stride" not in (tmp_path / "search/config.json").read_text()
    assert main(train_arguments("search", tmp_path / "search", data__mot_stride=3)) == 2
    assert "data.mot_stride: 1 there, 3 now" in capsys.readouterr().err
