"""The indexes that earlier releases stored open whole, with their ids. support/released says how they were made."""

import json
import shutil
from pathlib import Path

import pytest

from psjax import InputError
from psjax.index import folder
from psjax.inference.indexing import build_index
from psjax.inference.people import people
from psjax.inference.report import write_report
from psjax.inference.searching import Index, search
from psjax.inference.upkeep import forget, relocate, upgrade
from tests.support.format_2 import enter_format_2
from tests.support.sharing import unpack_released

ROUNDING = 3e-3  # of a similarity, now that a feature takes one byte


def stored_bytes(index):
    return {path: path.read_bytes() for path in index.glob("*.*")}


def test_format_1_gives_the_hits_that_it_gave_and_takes_more_footage(released, tmp_path):
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    answers = json.loads((tmp_path / "answers.json").read_text())
    index, query, footage = tmp_path / "index", tmp_path / "query.png", tmp_path / "footage.mp4"
    # Hits were frames, and are tracks now. They come without the footage, which is not where the index has it.
    every = search(index, query, answers["box"], top=99)
    hits = sorted(every, key=lambda hit: -hit.frame_similarity)[:3]
    expected = {(old["frame"], *old["box"]): old["similarity"] for old in answers["hits"]}
    assert {(hit.frame, *hit.box): hit.frame_similarity for hit in hits} == pytest.approx(expected, abs=ROUNDING)
    (rows,) = index.glob("rows.*.bin")
    assert sum(hit.detections for hit in every) == rows.stat().st_size / 32
    upgrade(index)
    assert search(index, query, answers["box"], top=99) == every and Index(index).header.format_version == 3
    assert not rows.exists() and relocate(index, [footage]) == (1, [])
    write_report(tmp_path / "hits.html", index, query, answers["box"], hits)
    assert (tmp_path / "hits.html").read_text().count("data:image/jpeg") >= 8
    summary = build_index(tmp_path / "adapt", [footage, query], index)
    assert (summary.indexed, summary.unchanged) == (1, 1)
    assert {hit.source for hit in search(index, query, answers["box"], top=99)} == {str(footage), str(query)}


def test_an_index_of_0_3_keeps_its_tracks_and_its_cameras_statistics_through_a_move(tmp_path):
    unpack_released("index_0_3", tmp_path)
    index, answers = tmp_path / "index", json.loads((tmp_path / "answers.json").read_text())
    stored, grouped = stored_bytes(index), [person.detections for person in people(index)]
    for moved in (False, True):
        hits = search(index, tmp_path / "query.png", answers["box"], top=99)
        found = {(hit.camera, hit.frame, *hit.box): hit for hit in hits}
        for expected in answers["hits"]:
            hit = found.pop((expected["source"], expected["frame"], *expected["box"]))
            assert (hit.start_seconds, hit.detections) == (expected["start_seconds"], expected["detections"])
            assert hit.frame_similarity == pytest.approx(expected["similarity"], abs=ROUNDING)
        assert not found
        if not moved:
            assert stored_bytes(index) == stored
            assert relocate(index, [tmp_path / "footage"]) == (2, [])
    assert build_index(index / "model", [tmp_path / "footage"], index).unchanged == 2
    assert [person.detections for person in people(index)] == grouped


@pytest.fixture
def format_2(tmp_path, monkeypatch):
    return enter_format_2(tmp_path, monkeypatch)


def assert_same_hits(answers):
    hits = {hit.id: hit for hit in search("index", "query.png", answers["box"], 99)}
    assert len(answers["index"]["hits"]) > 20
    for old in answers["index"]["hits"]:
        new = vars(hits.pop(old["id"]))
        for name in ("camera", "start_seconds", "end_seconds", "detections", "similarity", "frame_similarity"):
            assert new[name] == pytest.approx(old[name], abs=ROUNDING)
    return list(hits.values())


def test_format_2_gives_the_hits_and_people_that_it_gave_and_takes_more_footage(format_2, monkeypatch):
    stored = stored_bytes(Path("index"))
    assert not assert_same_hits(format_2)  # its footage is not where it was
    assert [[each.id for each in person.sightings] for person in people("index")] == format_2["index"]["people"]
    assert stored_bytes(Path("index")) == stored

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        remove = folder._remove

        def stopping(path):
            if path.name == "catalogue.sqlite":
                raise KeyboardInterrupt
            remove(path)

        patch.setattr(folder, "_remove", stopping)
        upgrade("index")
    with pytest.raises(InputError, match="psjax upgrade"):
        Index("index")
    assert relocate("index", ["footage"]) == (2, [])
    summary = build_index("cameras", ["footage", "later.mp4"], "index", stride=1)
    assert (summary.indexed, summary.unchanged) == (1, 2)
    assert {hit.camera for hit in assert_same_hits(format_2)} == {"later.mp4"}

    ids = {seen.id for person in people("index") for seen in person.sightings}
    upgrade("index", "two_step")
    assert {hit.id for hit in search("index", "query.png", format_2["box"], 99)} == ids
    assert not Index("index").catalogue.cameras and len(forget("index", ["footage"]).files) == 2
