import json
import shutil
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

import psjax
from input_pipeline.media.video import Video
from psjax import InputError
from psjax.cli import main
from psjax.inference.indexing import build_index
from psjax.inference.searching import Index, search
from tests.support import native_formats as native
from tests.support.made_indexes import content

AWKWARD = "<img src=x onerror=alert(1)> & 街 'a'.PNG"


@pytest.fixture
def finder(released):
    """A stored run that finds several people in every picture here; six steps of training may not give one."""
    return released / "search"


@pytest.fixture
def footage(world, tmp_path):
    folder = tmp_path / "my footage"
    native.picture(folder / AWKWARD, (192, 320))
    native.picture(folder / "deeper/b.jpg", (192, 320), seed=1)
    shutil.copy(world / "scenes/videos/train/seq_0.mp4", folder / "видео.MP4")
    for litter in ("Thumbs.db", "._b.jpg", "notes.txt"):
        native.text(folder / litter, "litter")
    return folder


def test_an_index_holds_what_detect_finds(finder, footage, tmp_path):
    summary = build_index(finder, [footage], tmp_path / "index")
    assert (summary.indexed, summary.frames, summary.failures) == (3, 12, [])
    found = psjax.load(finder).detect(next(Video(footage / "видео.MP4").frames([10]))[2])
    index = Index(tmp_path / "index")
    rows, _ = index.rows_in(index.catalogue.sources_by_path()[footage / "видео.MP4"])
    assert len(found) > 1
    distances = np.abs(rows["box"][rows["frame"] == 10][:, None] - found.boxes).max(2)
    assert distances.shape == (len(found),) * 2 and distances.min(0).max() < 0.051
    still = psjax.load(finder).detect(footage / "deeper/b.jpg")
    own = index.sightings.of_source(index.catalogue.sources_by_path()[footage / "deeper/b.jpg"])
    assert (index.appearances.of(list(own)) * still.embeddings).sum(1).min() > 0.9999


def test_indexing_again_adds_only_what_is_new_or_changed(finder, footage, tmp_path):
    build_index(finder, [footage], tmp_path / "index")
    assert build_index(finder, [footage], tmp_path / "index").frames == 0
    native.picture(footage / "deeper/b.jpg", (192, 320), seed=2)
    native.picture(footage / "c.jpg", (192, 320), seed=3)
    summary = build_index(finder, [footage, footage / "c.jpg"], tmp_path / "index")
    assert (summary.indexed, summary.unchanged, summary.frames) == (2, 2, 2)
    build_index(finder, [footage], tmp_path / "fresh")
    assert content(tmp_path / "index") == content(tmp_path / "fresh")
    again, fresh = (search(tmp_path / name, footage / "c.jpg", [10, 20, 60, 150]) for name in ("index", "fresh"))
    assert [(hit.source, hit.box, hit.similarity) for hit in again] == [(h.source, h.box, h.similarity) for h in fresh]


def test_unreadable_files_are_named_and_the_rest_indexed(finder, footage, tmp_path, capsys, rng):
    writer = cv2.VideoWriter(str(footage / "cut.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 192))
    for _ in range(20):
        writer.write(rng.integers(256, size=(192, 320, 3), dtype=np.uint8))
    writer.release()
    for name, source in (("cut.avi", "cut.avi"), ("cut.jpg", "deeper/b.jpg"), ("cut.mp4", "видео.MP4")):
        data = (footage / source).read_bytes()
        (footage / name).write_bytes(data[: len(data) // 2])
    for _ in range(2):
        assert main(["index", str(finder), str(footage), "--out", f"{tmp_path}/index"]) == 1
        output = capsys.readouterr()
        assert "3 failed" in output.out and all(f"cut.{suffix}" in output.err for suffix in ("avi", "jpg", "mp4"))
    assert {"cut.avi", "видео.MP4"} <= {row[0] for row in content(tmp_path / "index")}


def test_another_model_a_foreign_folder_and_an_unknown_version_are_refused(finder, reid_run, footage, tmp_path):
    build_index(finder, [footage / "deeper"], tmp_path / "index")
    with pytest.raises(InputError, match="another model"):
        build_index(reid_run, [footage], tmp_path / "index")
    with pytest.raises(InputError, match="is not an index"):
        build_index(finder, [footage], footage)
    assert build_index(tmp_path / "index/model", [footage], tmp_path / "index").indexed == 2
    (tmp_path / "index/index.json").write_text('{"format_version": 4}')
    with pytest.raises(InputError, match="format version 4"):
        search(tmp_path / "index", footage / AWKWARD)


def test_the_report_is_self_contained_and_names_stay_text(finder, footage, tmp_path, capsys):
    build_index(finder, [footage], tmp_path / "index")
    command = ["search", f"{tmp_path}/index", "--query", str(footage / AWKWARD), "--box", "10,20,60,150", "--top", "4"]
    assert main([*command, "--json", "--report", f"{tmp_path}/r.html"]) == 0
    hits = json.loads(capsys.readouterr().out)
    assert len(hits) == 4 and hits == sorted(hits, key=lambda hit: -hit["similarity"])
    assert all(hit["seconds"] == (None if hit["frame"] is None else hit["frame"] / 5) for hit in hits)
    parser, sources, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: sources.extend(v for k, v in attributes if k in ("src", "href"))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text())
    assert {source for source in sources if not source.startswith("data:image/jpeg")} == {f"#{h['id']}" for h in hits}
    assert len(sources) == 2 + sum(2 + min(hit["detections"], 6) for hit in hits)  # a link, a scene and its crops
    assert str(footage / AWKWARD) in texts
    assert main(command) == 0 and len(capsys.readouterr().out.splitlines()) == 5


def test_a_reid_run_searches_folders_of_crops(reid_run, world, tmp_path):
    assert build_index(reid_run, [world / "fog/bounding_box_test"], tmp_path / "index").detections == 16
    query = world / "fog/bounding_box_test/0010_c2_1.jpg"
    best = search(tmp_path / "index", query)[0]
    assert (best.source, best.box, best.similarity) == (str(query.resolve()), [0, 0, 48, 96], 1)
