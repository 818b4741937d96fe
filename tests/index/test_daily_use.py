"""An index of a recorder's files: cameras, clocks, lasting ids, retention, a new model and a cluster."""

import csv
import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

from input_pipeline.media import decoding
from psjax import InputError
from psjax.cli import main
from psjax.index import folder
from psjax.index.adding import cluster, new_model
from psjax.index.writer import IndexWriter
from psjax.inference.describing import describe
from psjax.inference.detecting import detect
from psjax.inference.indexing import build_index
from psjax.inference.page.answers import Answers
from psjax.inference.people import people
from psjax.inference.report import write_report
from psjax.inference.searching import Index, search
from psjax.inference.track_files import write_tracks
from psjax.inference.upkeep import forget, relocate, set_camera, upgrade
from tests.support.helpers import finish, start_python
from tests.support.made_indexes import content
from tests.support.stand_ins import BLUE, GREEN, RED, SeesBlocks, film, standing_in

WALKER = [(RED, 10, 4)]


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, tmp_path):
    runs = {"run": SeesBlocks(), "wide": SeesBlocks(600), "corrected": SeesBlocks(per_camera=True)}
    standing_in(monkeypatch, runs)
    monkeypatch.setenv("TZ", "Europe/Berlin")
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cams(tmp_path):
    return tmp_path / "cams"


@pytest.fixture
def index(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def midnight(cams, index):
    """As Frigate lays it out, in UTC. Red walks through midnight at the gate, where blue stands."""
    film(cams / "2024-03-01/22/gate/59.57.mp4", [(RED, 10, 4), (BLUE, 140, 0)])
    film(cams / "2024-03-01/23/gate/00.00.mp4", [(RED, 46, 4), (BLUE, 140, 0)])
    film(cams / "2024-03-01/22/yard/59.57.mp4", [(GREEN, 10, 4)])
    film(cams / "2024-03-01/23/yard/00.10.mp4", [(RED, 46, 4)])
    build_index("run", [cams], index)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the videos that are decoded from now on."""
    names, pictures = [], decoding.pictures
    monkeypatch.setattr(decoding, "pictures", lambda path, *rest: names.append(path.name) or pictures(path, *rest))
    return names


def ids_in(index):
    return {seen.id: (seen.source, seen.box) for person in people(index) for seen in person.sightings}


def found(index, colour=RED, **where):
    hits = search(index, embeddings=np.tile(colour, Index(index).header.embedding_size // 3), top=99, **where)
    return [hit for hit in hits if hit.similarity > 0.85]


def test_cameras_and_their_times_are_printed_first_and_inspect_says_where_they_are_from(cams, index, capsys):
    film(cams / "gate_20240301-140000.mp4", WALKER)
    film(cams / "phone.mp4", WALKER, creation_time="2024-03-01T12:00:00Z")
    film(cams / "@eaDir/gate_20240301-150000.mp4", WALKER)
    film(cams / "plain.mp4", WALKER)
    assert main(["index", "run", str(cams), "--out", str(index)]) == 0
    assert "gate       1 file, 2024-03-01 14:00:00" in capsys.readouterr().err
    assert [(each.name, each.start_time, each.clocks) for each in describe(index).cameras] == [
        ("gate", "2024-03-01T14:00:00.000+01:00", {"path": 1}),
        ("phone.mp4", "2024-03-01T13:00:00.000+01:00", {"container": 1}),
        ("plain.mp4", None, {"none": 1}),
    ]
    assert main(["inspect", str(index)]) == 0
    assert "2024-03-01 13:00:00 to 13:00:02 (container)" in capsys.readouterr().out
    upgrade(index, time_zone="UTC")
    starts = [each.start_time for each in describe(index).cameras]
    assert starts == ["2024-03-01T14:00:00.000+00:00", "2024-03-01T12:00:00.000+00:00", None]


def test_an_ambiguous_layout_is_refused_and_the_index_keeps_the_pattern(cams, index):
    for name in ("gate_1", "gate_2", "yard_1", "yard_2"):
        film(cams / f"{name}.mp4", WALKER, 2)
    with pytest.raises(InputError, match="--pattern"):
        build_index("run", [cams], index)
    assert not index.exists()
    build_index("run", [cams], index, pattern="{camera}_{number}")
    build_index("run", [film(cams / "roof_1.mp4", WALKER, 2)], index)
    assert Index(index).camera_names == ["gate", "roof", "yard"]


def test_a_track_goes_on_into_the_next_file_and_through_midnight(midnight, index, tmp_path):
    assert Index(index).camera_names == ["gate", "yard"]
    at_gate, in_yard = sorted(found(index), key=lambda hit: hit.camera)
    assert (at_gate.start_time, at_gate.end_time) == ("2024-03-01T23:59:57.000+01:00", "2024-03-02T00:00:02.667+01:00")
    assert (at_gate.track, in_yard.track) == (["s1t0", "s3t0"], ["s4t0"])
    assert [hit.id for hit in search(index, like="s3t0")] == ["s4t0", "s2t0"]  # not blue, who was beside them
    assert [[seen.id for seen in person.sightings] for person in people(index)[:2]] == [
        ["s1t0", "s3t0", "s4t0"],
        ["s1t1", "s3t1"],
    ]

    write_report(tmp_path / "hits.html", index, search(index, embeddings=RED))
    page = (tmp_path / "hits.html").read_text()
    assert page.count('class="lane"') == 2 and "2024-03-01 23:59:57 to 2024-03-02 00:00:02" in page
    write_tracks(index, tmp_path / "tracks", "csv")
    rows = [row for row in csv.DictReader((tmp_path / "tracks/tracks.csv").open()) if row["sighting"] in at_gate.track]
    assert len({row["track"] for row in rows}) == 1 and rows[-1]["time"] == at_gate.end_time


def test_files_without_a_clock_go_on_by_name_but_only_for_the_same_person_in_the_same_place(cams, index):
    for name, person in (("00", (RED, 10, 4)), ("03", (RED, 46, 4)), ("06", (GREEN, 82, 4)), ("09", (GREEN, 10, 4))):
        film(cams / f"gate/12.00.{name}.mp4", [person])
    build_index("corrected", [cams], index)
    assert Index(index).track_of_sighting.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2024-03-01 23:59:50", "2024-03-02 00:00:05", ["gate"]),
        ("2024-03-01T23:00:09Z", None, ["yard"]),
        ("2024-03-01 23:59:58", "00:00:11", ["gate", "yard"]),
        ("23:59:58", "00:00:05", ["gate"]),
        ("00:00:09", "00:00:30", ["yard"]),
        (None, "2024-03-01", ["gate"]),
        ("14:00:20", "14:00:50", []),
        (2, "0:02.5", ["gate", "yard"]),
        ("00:00:01", "00:00:02", "could be on the clock, or count from"),
        ("2024-03-01 23:59:58", 5, "same way"),
        ("2024-03-02", "2024-03-01", "Swap"),
        ("2024-10-27 02:30", None, "occurs twice"),
    ],
)
def test_a_search_reads_its_times_in_the_sense_that_fits(midnight, index, start, end, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            found(index, start=start, end=end)
    else:
        assert sorted(hit.camera for hit in found(index, start=start, end=end)) == expected


def test_a_clock_time_is_refused_where_there_is_no_clock(cams, index):
    build_index("run", [film(cams / "a.mp4", WALKER)], index)
    assert found(index, start="0:01", end="00:00:02")[0].start_time is None
    for start in ("14:00:20", "2024-03-01 14:00:20"):
        with pytest.raises(InputError, match="no clock"):
            found(index, start=start)


def test_the_change_to_summer_time_is_no_gap(cams, index):
    film(cams / "gate_20240331-015957.mp4", [(RED, 10, 4)])
    film(cams / "gate_20240331-030000.mp4", [(RED, 46, 4)])
    build_index("run", [cams], index)
    (hit,) = found(index, start="03:00:01", end="03:00:02")
    assert (hit.start_time, hit.end_time) == ("2024-03-31T01:59:57.000+01:00", "2024-03-31T03:00:02.667+02:00")
    assert "03:00:01" <= hit.time[11:19] <= "03:00:02"


def test_a_camera_takes_a_name_an_offset_and_zones_without_reading_anything(midnight, index, decoded, capsys):
    before = ids_in(index)
    assert main(["camera", str(index), "yard", "--name", "<back>", "--offset", "-3600"]) == 0
    assert main(["camera", str(index), "gate", "--ignore", "130,0,160,64"]) == 0
    assert found(index, cameras="<back>")[0].start_time == "2024-03-01T23:00:10.000+01:00"
    assert not found(index, BLUE) and set(ids_in(index)) == set(before) - {"s1t1", "s3t1"}
    assert main(["camera", str(index), "gate", "--name", "<back>"]) == 2
    assert main(["camera", str(index), "gate", "--ignore", "9,9,1,1"]) == 2
    assert main(["camera", str(index), "gate", "--ignore-nothing"]) == 0
    assert ids_in(index) == before and not decoded


def test_a_sideways_camera_is_noticed_and_can_be_turned(cams, index, capsys):
    video = film(cams / "gate/a.mp4", WALKER, quarter_turns=1)
    assert main(["index", "run", str(cams), "--out", str(index)]) == 0
    assert f"psjax camera {index} gate --rotate 90" in capsys.readouterr().err
    set_camera(index, "gate", rotation=90)
    assert "before its camera was turned" in Index(index).omissions[1]
    assert build_index("run", [cams], index).detections == 9
    (hit,) = search(index, video, at=0, person=1)
    assert hit.box == [10, 10, 24, 50] and hit.similarity == pytest.approx(0.9, abs=1e-3)
    assert Answers(index).moment(2, "0")["width"] == 160
    assert [found.box for found in detect(index, video, at=0)] == [hit.box]


def test_given_boxes_stand_in_for_the_detector(cams, index, tmp_path, monkeypatch):
    film(cams / "a.mp4", WALKER)
    monkeypatch.delattr(SeesBlocks, "people")
    (tmp_path / "boxes").mkdir()
    with pytest.raises(InputError, match="has no boxes"):
        build_index("run", [cams], index, boxes=tmp_path / "boxes")
    for frames, indexed in ((9, 1), (9, 0), (5, 1)):
        lines = [f"{frame + 1},-1,{10 + 4 * frame},10,14,40,1\n" for frame in range(frames)]
        (tmp_path / "boxes/a.txt").write_text("".join(lines))
        assert build_index("run", [cams], index, boxes=tmp_path / "boxes").indexed == indexed
        assert [hit.detections for hit in found(index)] == [frames]


def test_adding_touching_moving_and_forgetting_read_no_other_file_and_change_no_id(cams, index, decoded):
    for name in ("hall/day1", "hall/day2", "yard/day1"):
        film(cams / f"{name}.mp4", WALKER)
    build_index("corrected", [cams], index)
    before = ids_in(index)
    decoded.clear()
    build_index("corrected", [shutil.copy(cams / "yard/day1.mp4", cams / "hall/day6.mp4")], index)
    film(cams / "hall/day0.mp4", [(BLUE, 10, 4)])
    build_index("corrected", [cams / "hall"], index)
    assert Index(index).camera_names == ["hall", "yard"]
    for file in cams.rglob("*.mp4"):
        os.utime(file, (1, 1))
    assert build_index("corrected", [cams], index).unchanged == 5
    assert ids_in(index).items() >= before.items()

    (cams / "hall/day1.mp4").unlink()
    assert forget(index, missing=True).files == [before.pop("s1t0")[0]]
    moved = cams.rename(cams.with_name("moved"))
    os.utime(moved / "yard/day1.mp4", (2, 2))
    with pytest.raises(InputError, match="Mount their disk"):
        forget(index, missing=True)
    assert relocate(index, [moved]) == (4, [])
    assert set(ids_in(index)) >= set(before) and decoded == ["day6.mp4", "day0.mp4"]


def test_night_clips_and_a_mannequin_leave_the_days_matches_as_they_were(cams, index):
    def similarities():
        return [hit.similarity for hit in search(index, like="s1t0", top=99) if "day" in hit.source]

    for number in range(1, 5):
        film(cams / f"gate/day{number}.mp4", [(RED, 10, 2), (GREEN, 60, 2), (BLUE, 110, 2)], 16)
    build_index("corrected", [cams], index)
    before = similarities()
    film(cams / "gate/a_mannequin.mp4", [((200, 200, 40), 70, 0)], 90)
    build_index("corrected", [cams], index)
    assert similarities() == before
    for number in range(4):
        film(cams / f"gate/a_night_{number}.mp4", [((150, 150, 150), 10, 4), ((250, 250, 250), 80, 4)], 16)
    build_index("corrected", [cams], index)
    assert similarities() == pytest.approx(before, abs=0.05)  # so few people's day still leans on the night


def test_someone_who_stands_is_one_small_sighting_even_at_half_a_frame_a_second(cams, index):
    film(cams / "a.mp4", [(RED, 10, 0), (GREEN, 50, 0), (BLUE, 90, 0)], 300, Fraction(1, 2))
    build_index("wide", [cams], index)
    assert Index(index).sightings.counts.tolist() == [300] * 3
    assert sum(file.stat().st_size for file in index.glob("observations/*/*")) < 3 * 6 * 1800


def test_forgetting_before_a_date_decodes_nothing_holds_at_once_and_lasts(midnight, cams, index, decoded, capsys):
    page = Answers(index)
    assert page.crops("s1t0", 1)
    decoded.clear()
    with pytest.raises(InputError, match="needs a date"):
        forget(index, before="23:00")
    assert forget(index, before="2024-03-01 23:59:58").across_the_time == 2
    assert main(["forget", str(index), "--before", "2024-03-02"]) == 0
    assert "Forgot 2 files" in capsys.readouterr().out and not decoded
    with pytest.raises(InputError, match="no sighting s1t0"):
        page.crops("s1t0", 1)
    assert set(ids_in(index)) == {"s3t0", "s3t1", "s4t0"} and len(list(index.glob("observations/*/*"))) == 2

    film(cams / "2024-03-03/10/gate/00.00.mp4", WALKER)
    summary = build_index("run", [cams], index)
    assert (summary.indexed, summary.expired, decoded) == (1, 2, ["00.00.mp4"])
    assert build_index("run", [cams], index, include_forgotten=True).indexed == 2


def test_a_forget_that_was_killed_is_named_and_finished(midnight, cams, index, monkeypatch, capsys):
    def killed(_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        commit = IndexWriter.commit
        patch.setattr(IndexWriter, "commit", lambda writer: killed(commit(writer)))
        forget(index, [cams / "2024-03-01/22"])
    assert main(["inspect", str(index)]) == 0
    assert "2 files that it no longer lists" in capsys.readouterr().out
    forget(index, [cams / "2024-03-01/22"])
    assert describe(index).leftovers == 0 and len(list(index.glob("observations/*/*"))) == 2


@pytest.mark.parametrize("stopped", [(new_model, "_embedded_anew", 2), (folder, "_remove", 2)])
def test_an_index_moves_to_another_model_with_its_boxes_ids_and_cameras(midnight, cams, index, monkeypatch, stopped):
    set_camera(index, "yard", name="back", offset=5)
    before, page = [each[:4] for each in content(index)], Answers(index)
    times = [(hit.id, hit.camera, hit.start_time) for hit in found(index)]
    module, name, allowed = stopped
    step, calls = getattr(module, name), []

    def stopping(*arguments):
        if (index / "draft").exists() or (index / "incoming").exists():
            calls.append(1)
        if len(calls) == allowed + 1:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(module, name, stopping)
    with pytest.raises(KeyboardInterrupt):
        upgrade(index, "wide")
    upgrade(index, "wide")
    assert module is folder or len(calls) == 5  # it goes on with the third file
    assert [each[:4] for each in content(index)] == before and page.index.header.embedding_size == 1800
    assert sorted((hit.id[-2:], hit.camera, hit.start_time) for hit in found(index)) == sorted(
        (id_[-2:], *rest) for id_, *rest in times
    )
    assert build_index("wide", [cams], index).unchanged == 4
    shutil.rmtree(cams / "2024-03-01/22")
    with pytest.raises(InputError, match="needs the footage"):
        upgrade(index, "run")


def test_an_export_that_was_killed_starts_again(midnight, index, tmp_path):
    script = (
        "import os, pathlib, signal, sys\n"
        "from input_pipeline.common.outputs import new_folder\n"
        "with new_folder(pathlib.Path(sys.argv[1]), '--out') as draft:\n"
        "    (draft / 'frame.jpg').touch()\n"
        "    os.kill(os.getpid(), signal.SIGTERM)"
    )
    finish(start_python("-c", script, tmp_path / "coco"), -signal.SIGTERM)
    assert list(tmp_path.glob("coco/.*/*/frame.jpg")) and write_tracks(index, tmp_path / "coco", "coco") == 54
    assert {path.name for path in (tmp_path / "coco").iterdir()} == {"images", "labels.json"}


def test_threads_share_an_index(midnight, index):
    page = Answers(index)

    def answers(_):
        return json.dumps([page.overview(), page.search({"like": ["s1t0"]}), page.person(1)], default=vars)

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(answers, range(60))) == {answers(0)}


def test_two_workers_of_which_one_is_lost_give_the_index_of_one_process(midnight, cams, index, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    cluster._model_of.cache_clear()
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**settings, protocol="tcp", host="127.0.0.1", silence_logs=50) as workers:
        first, lost, model_of = threading.Lock(), [], cluster._model_of

        def losing_the_first_worker(*arguments):
            if first.acquire(blocking=False):
                lost.append(worker := distributed.get_worker())
                workers.sync(worker.close, executor_wait=False)
            return model_of(*arguments)

        monkeypatch.setattr(cluster, "_model_of", losing_the_first_worker)
        summary = build_index("run", [cams], tmp_path / "shared", scheduler=workers.scheduler_address)
    assert (len(lost), summary.indexed, summary.failures) == (1, 4, [])
    assert content(tmp_path / "shared") == content(index) and people(tmp_path / "shared") == people(index)
    with pytest.raises(InputError, match="No Dask scheduler"):
        build_index("run", [cams], index, scheduler="nonsense://")
