"""An index on damaged footage, beside a writer, on a full disk and in a stranger's folder. No network runs."""

import base64
import errno
import functools
import io
import os
import re
import sqlite3
from fractions import Fraction

import numpy as np
import pytest

from input_pipeline.common.errors import InputError
from input_pipeline.media import decoding
from input_pipeline.media.images import encode, read_image
from psjax.cli import main
from psjax.index import adding, folder
from psjax.index.coverage import omissions
from psjax.index.store import IndexStore
from psjax.inference import indexing
from psjax.inference.report import write_report
from psjax.inference.searching import Index, search
from psjax.models.model import Detections
from tests.support.recordings import number_in, numbered, overwrite, packet_places, record

build_index = functools.partial(indexing.build_index, stride=5)
PERSON = np.array([1.0, 0.0])


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    """A model that sees one person everywhere, more surely in later frames."""

    def describe(_, frames):
        return [whole_image(frame) for frame in frames]

    def whole_image(frame):
        box = np.array([[0, 0, *frame.image.shape[1::-1]]])
        return Detections(box, np.array([0.5 + frame.number / 1000]), PERSON[None], np.ones(1))

    def copy_model(_, run, index):
        (index / "model").mkdir(exist_ok=True)
        (index / "model" / run).touch()

    traits = {
        "finds_people": True,
        "embeds_crops": False,
        "per_camera": False,
        "images_at_once": 1,
        "dtype": "float32",
    }
    model = type("StandIn", (), traits | {"embedding_size": 2, "with_statistics": lambda self, _: self})()
    monkeypatch.setattr(indexing, "load", lambda *_: model)
    monkeypatch.setattr(adding, "_detect", describe)
    monkeypatch.setattr(folder, "copy_model", copy_model)
    monkeypatch.setattr(folder, "check_same_model", lambda *_: None)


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
    with IndexStore(index) as store:
        return "\n".join(omissions(store))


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


def test_a_search_knows_what_is_still_to_come_or_has_changed(footage, index, monkeypatch):
    record(footage / "a.mp4")
    record(footage / "b.mp4")
    describe = adding._detect
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop = failing(KeyboardInterrupt())
        patch.setattr(adding, "_detect", lambda m, frames: describe(m, frames) if frames[0].number < 30 else stop())
        build_index("run", [footage], index)
    assert "a.mp4: not indexed yet from frame 26 on" in omitted(index) and "b.mp4: not indexed yet." in omitted(index)
    report_pictures(index)
    assert "not indexed yet" in (index.parent / "r.html").read_text()
    assert build_index("run", [footage], index).frames == 18 and not omitted(index)
    record(footage / "b.mp4", range(70))
    assert "b.mp4: changed" in omitted(index)


def test_sightings_stop_at_gaps_and_their_pictures_come_by_seeking(footage, index, monkeypatch):
    record(footage / "a.mp4", [*range(24), *range(15000, 15024)])
    build_index("run", [footage], index)
    assert [(hit.start_seconds, hit.end_seconds) for hit in hits_in(index)] == [(600.04, 600.84), (0, 0.8)]
    monkeypatch.delattr(decoding, "pictures")
    assert [number_in(picture) for picture in report_pictures(index)] == [*range(25, 50, 5), *range(0, 25, 5)]


def test_an_index_without_the_newer_tables_keeps_its_pixels_and_takes_more(footage, index):
    def narrow(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    record(footage / "a.mp4", [*range(24), *range(15000, 15024)], size=(48, 128), prepare=narrow)
    build_index("run", [footage], index)
    catalogue = sqlite3.connect(index / "catalogue.sqlite")
    catalogue.executescript("DROP TABLE problems; DROP TABLE stretches; DROP TABLE key_frames")
    catalogue.close()
    assert [hit.frame for hit in hits_in(index)] == [45, 20]
    assert [(number_in(scene), scene.shape[1]) for scene in report_pictures(index)[::6]] == [(45, 128), (20, 128)]
    record(footage / "b.ts")
    summary = build_index("run", [footage], index)
    assert (summary.indexed, summary.unchanged) == (1, 1)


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


def test_a_reader_is_not_disturbed_by_a_compaction(footage, index, monkeypatch):
    record(footage / "a.mp4")
    build_index("run", [footage], index)
    reader = Index(index)
    record(footage / "a.mp4", range(30))
    build_index("run", [footage], index)
    assert [hit.detections for hit in hits_in(reader)] == [12]
    copy_catalogue = IndexStore._copy_catalogue

    def overtaken(store):
        state = copy_catalogue(store)
        monkeypatch.setattr(IndexStore, "_copy_catalogue", copy_catalogue)
        record(footage / "a.mp4", range(10))
        build_index("run", [footage], index)
        return state

    monkeypatch.setattr(IndexStore, "_copy_catalogue", overtaken)
    assert [hit.detections for hit in hits_in(index)] == [2]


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
        patch.setattr(folder, step, failing(SystemExit()))
        build_index("first", [footage], index)
    with pytest.raises(InputError, match="not an index"):
        IndexStore(index)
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
    assert build_index("run", [footage], index).frames == 24
    with IndexStore(index) as store:
        rows, _ = store.arrays()
    looked_at = np.round(1000 * (rows["score"] - 0.5))
    assert rows["frame"].tolist() == list(range(0, 120, 5)) and looked_at.tolist() == [0] * 4 + [20] * 15 + [95] * 5
