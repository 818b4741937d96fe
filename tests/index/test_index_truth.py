"""An index on damaged footage, beside a writer, on a full disk and in a stranger's folder. No network runs."""

import base64
import errno
import functools
import io
import os
import re
import shutil
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest

from input_pipeline.common.errors import InputError
from input_pipeline.media import decoding
from input_pipeline.media.images import encode, read_image
from psjax.cli import main
from psjax.index import model_copy
from psjax.index.adding import observing
from psjax.inference import indexing
from psjax.inference.report import write_report
from psjax.inference.searching import Index, search
from tests.support.made_indexes import content
from tests.support.recordings import number_in, numbered, overwrite, packet_places, record
from tests.support.stand_ins import SeesOnePerson, standing_in

build_index = functools.partial(indexing.build_index, stride=5)
PERSON = np.array([1.0, 0.0])


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    standing_in(monkeypatch, dict.fromkeys(("run", "first", "second"), SeesOnePerson()))


@pytest.fixture
def footage(tmp_path):
    (tmp_path / "footage").mkdir()
    (tmp_path / "query.png").write_bytes(encode(numbered(0), ".png"))
    return tmp_path / "footage"


@pytest.fixture
def index(tmp_path):
    return tmp_path / "index"


def hits_in(index):
    return search(index, embeddings=PERSON)


def omitted(index):
    return "\n".join(Index(index).omissions)


def report_pictures(index):
    write_report(index.parent / "r.html", index, index.parent / "query.png", None, list(hits_in(index)))
    found = re.findall(r'base64,([^"]+)', (index.parent / "r.html").read_text())
    return [read_image(io.BytesIO(base64.b64decode(data))) for data in found[1:]]


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_what_is_not_read_is_named_every_time_until_it_is_mended(footage, index, capsys, monkeypatch):
    start, _ = packet_places(record(footage / "bad.mp4"))[14]
    overwrite(footage / "bad.mp4", start, start + 8, b"\xff")
    for name in ("empty.ts", "a.txt", "b.txt"):
        (footage / name).touch()
    (footage / "loop.mp4").symlink_to("loop.mp4")
    (footage / "locked").mkdir()
    with monkeypatch.context() as patch:  # permissions do not stop root
        denied, listing = failing(PermissionError(errno.EACCES, "Permission denied")), type(footage).iterdir
        patch.setattr(type(footage), "iterdir", lambda path: denied() if path.name == "locked" else listing(path))
        for frames in (12, 0):
            assert main(["index", "run", "--stride=5", str(footage), "--out", str(index)]) == 1
            out, err = capsys.readouterr()
            assert f"({frames} frames)" in out and "4 failed" in out and "2 .txt" in out
            for text in (err, omitted(index)):
                assert all(name in text for name in ("missing at 0:00.5-0:00.6", "empty.ts", "loop.mp4", "locked"))
    record(footage / "bad.mp4")
    (footage / "empty.ts").unlink()
    (footage / "loop.mp4").unlink()
    assert not build_index("run", [footage], index).failures and not omitted(index)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_search_knows_what_is_still_to_come_and_tracks_go_on_after_a_stop(footage, index, monkeypatch, stop):
    record(footage / "a.mp4")
    record(footage / "b.mp4")
    add = observing._Record.add

    def stopping(self, frame, people):
        if frame.number == 30:
            raise stop
        add(self, frame, people)

    with monkeypatch.context() as patch, pytest.raises(stop):
        patch.setattr(observing._Record, "add", stopping)
        patch.setattr(observing, "_SECONDS_BETWEEN_RESULTS", -1)
        patch.setattr(observing, "_SHARE_FOR_RESULTS", -1e-9)
        build_index("run", [footage], index)
    assert "a.mp4: not indexed yet from frame 26 on" in omitted(index) and "b.mp4: not indexed yet." in omitted(index)
    report_pictures(index)
    assert "not indexed yet" in (index.parent / "r.html").read_text()
    assert build_index("run", [footage], index).frames == 18 and not omitted(index)
    build_index("run", [footage], index.parent / "fresh")
    assert content(index) == content(index.parent / "fresh")
    record(footage / "b.mp4", range(70))
    assert "b.mp4: changed" in omitted(index)


def test_sightings_stop_at_gaps_and_their_pictures_come_by_seeking(footage, index, monkeypatch):
    record(footage / "a.mp4", [*range(24), *range(15000, 15024)])
    build_index("run", [footage], index)
    assert [(hit.start_seconds, hit.end_seconds) for hit in hits_in(index)] == [(600.04, 600.84), (0, 0.8)]
    monkeypatch.delattr(decoding, "pictures")
    shown = [number_in(picture) for picture in report_pictures(index)]
    assert shown == [*range(25, 50, 5), *range(0, 25, 5)]


def test_a_file_is_known_by_its_content_where_recordings_take_each_others_names(footage, index):
    for name, first in (("a.mp4", 0), ("b.mp4", 100)):
        record(footage / name, range(10), first=first)
    build_index("run", [footage], index)
    ids = {hit.source: hit.id for hit in hits_in(index)}
    (footage / "a.mp4").rename(footage / "old.mp4")
    record(footage / "a.mp4", range(10), first=50)
    data = bytearray((footage / "b.mp4").read_bytes())
    data[data.index(b"x264")] = 0  # another file of the same size
    (footage / "b.mp4").unlink()
    (footage / "c.mp4").write_bytes(data)
    summary = build_index("run", [footage], index)
    assert (summary.moved, summary.indexed) == (1, 2)
    assert {hit.source: hit.id for hit in hits_in(index)}[str(footage / "old.mp4")] == ids[str(footage / "a.mp4")]


def test_a_reader_is_not_disturbed_when_a_file_is_indexed_anew(footage, index):
    record(footage / "a.mp4")
    build_index("run", [footage], index)
    reader = Index(index)
    record(footage / "a.mp4", range(30))
    build_index("run", [footage], index)
    assert [hit.detections for hit in hits_in(reader)] == [12]
    assert [hit.detections for hit in hits_in(index)] == [6]


def test_a_damaged_file_of_the_index_is_named(footage, index):
    record(footage / "a.mp4")
    build_index("run", [footage], index)
    (file,) = index.glob("observations/*/*")
    for damage in (lambda: file.write_bytes(file.read_bytes()[:-1]), file.unlink):
        damage()
        with pytest.raises(InputError, match=r"1\.bin is damaged"):
            hits_in(index)


def test_a_disk_without_room_for_the_model_gets_one_sentence(footage, index, monkeypatch):
    record(footage / "a.mp4", range(2))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="copy of the model"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
        build_index("run", [footage], index)
    assert build_index("run", [footage], index).indexed == 1


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), sqlite3.OperationalError("disk is full")])
def test_a_full_disk_gets_a_sentence_and_loses_nothing(footage, index, monkeypatch, error):
    record(footage / "a.mp4")
    build_index("run", [footage], index)
    record(footage / "b.mp4")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk has space"):
        patch.setattr(os, "fsync", failing(error))
        build_index("run", [footage], index)
    assert build_index("run", [footage], index).detections == 24


@pytest.mark.parametrize("name", ["model/checkpoints/partial/weights", "index.json", ".lock", "rows.7.bin"])
def test_a_strangers_folder_is_left_alone(footage, index, name):
    record(footage / "a.mp4", range(2))
    (index / name).parent.mkdir(parents=True)
    (index / ".lock").touch()
    (index / name).write_text("{}")
    before = sorted(index.rglob("*"))
    with pytest.raises(InputError, match="--out"):
        build_index("run", [footage], index)
    assert sorted(index.rglob("*")) == before and (index / name).read_text() == "{}"


@pytest.mark.parametrize("step", ["begin_index", "copy_model", "create_index"])
def test_an_interrupted_start_goes_on_with_the_model_named_now(footage, index, monkeypatch, step):
    record(footage / "a.mp4", range(2))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(model_copy, step, failing(SystemExit()))
        build_index("first", [footage], index)
    with pytest.raises(InputError, match="not an index"):
        Index(index)
    assert build_index("second", [footage], index).indexed == 1
    assert [path.name for path in (index / "model").iterdir()] == ["second"]


def test_a_report_replaces_only_a_report(footage, index):
    record(footage / "a.mp4", range(2))
    build_index("run", [footage], index)
    assert len(report_pictures(index)) == len(report_pictures(index)) == 1
    (index.parent / "r.html").write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        report_pictures(index)
    assert (index.parent / "r.html").read_text() == "mine"


def test_someone_who_stands_still_is_in_every_frame_though_few_are_looked_at(footage, index, monkeypatch):
    monkeypatch.setattr(
        "tests.support.recordings.numbered", lambda number, size: np.full((*size, 3), 99 * (number >= 20), "u1")
    )
    record(footage / "still.mp4", range(120))
    looked_at, find = [], SeesOnePerson.people
    monkeypatch.setattr(SeesOnePerson, "people", lambda self, image: looked_at.append(1) or find(self, image))
    monkeypatch.setattr(indexing, "warn_of_turned_cameras", lambda *_: None)
    assert build_index("run", [footage], index).frames == 24
    assert Index(index).rows_of(0)["frame"].tolist() == list(range(0, 120, 5))
    assert len(looked_at) == 3
