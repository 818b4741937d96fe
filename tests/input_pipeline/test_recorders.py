"""Cameras and starts, from paths as recorders write them."""

import os
import random
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.media.footage_files import find_files
from input_pipeline.recorders import cameras as camera_rule
from input_pipeline.recorders import known as known_cameras
from input_pipeline.recorders.paths import read_path
from input_pipeline.recorders.starts import Start, describe_cameras, starts_of
from input_pipeline.records import ReadOptions
from tests.support.recordings import record

ZONE = "Europe/Berlin"
# A start in Berlin, an hour ahead of UTC: the path's 23:59:50 as local time, or as UTC.
LOCAL, UTC = "2024-03-01 23:59:50+01:00", "2024-03-01 23:59:50+00:00"
NOON = "2024-03-02 12:00:00+01:00"

# Each row: a path, its camera ("" for the root itself), and its start.
RECORDERS = {
    "frigate": [
        ("2024-03-01/23/gate/59.50.mp4", "gate", UTC),
        ("2024-03-02/00/gate/00.00.mp4", "gate", "2024-03-02 00:00Z"),
        ("2024-03-01/23/back_yard2/59.50.mp4", "back_yard2", UTC),
    ],
    "old frigate": [("2024-03/01/23/gate/59.50.mp4", "gate", LOCAL), ("2024-03/02/12/gate/00.00.mp4", "gate", NOON)],
    "flat": [
        ("gate_2024-03-01_23-59-50.mp4", "gate", LOCAL),
        ("gate_2024-03-02_12-00-00.mp4", "gate", NOON),
        ("front door 2024-03-01 23.59.50.mkv", "front door", LOCAL),
        ("cam1-20240301T235950Z.mp4", "cam1", UTC),
        ("cam2-20240301T185950-0500.mp4", "cam2", UTC),
        ("hall_motion_2024-03-02_1200.mp4", "hall", NOON),
        ("shed_01.03.2024_23.59.50.mp4", "shed", LOCAL),
        ("shed_02-Mar-2024_12h00m00s.mp4", "shed", NOON),
    ],
    "time first": [
        ("20240301-235950_gate.mp4", "gate", LOCAL),
        ("20240302-120000_gate_person.mp4", "gate_person", NOON),
        ("20240301-235950_ch02.mp4", "ch02", LOCAL),
        ("20240301-235950_3.mp4", "3", LOCAL),
        ("20240301-235950_room101.mp4", "room101", LOCAL),
        ("20240301-235950_facade.mp4", "facade", LOCAL),
        ("20240301-235950-000450_192.168.1.11-CH2.avi", "192.168.1.11_CH2", LOCAL),
    ],
    "zoneminder": [
        ("1/2024-03-01/7/7-video.mp4", "1", None),
        ("1/2024-03-01/12/12-video.mp4", "1", None),
        ("1/2024-03-02/1234/00001-capture.jpg", "1", None),
        ("1/2024-03-02/1234/snapshot.jpg", "1", None),
        ("2/1235/1235-video.mp4", "2", None),
        ("12/24/03/01/23/59/50/1236-video.mp4", "12", LOCAL),
    ],
    "hikvision": [
        ("ch01_20240301235950.mp4", "ch01", LOCAL),
        ("ch01_00000000123000000.mp4", "ch01", None),
        ("ch02_00000000124000100.mp4", "ch02", None),
        ("D03_20240301235950.mp4", "D03", LOCAL),
        ("192.168.1.64_01_20240301235950000_MOTION_DETECTION.jpg", "192.168.1.64_01", LOCAL),
        ("192.168.1.64_01_20240302120000000_TIMING.jpg", "192.168.1.64_01", NOON),
        ("Camera 04_NVR_20240301235950_20240302000010_12345678.mp4", "Camera 04_NVR", LOCAL),
        ("gate/datadir0/hiv00001.mp4", "gate", None),
    ],
    "dahua": [
        ("4K05A3/2024-03-01/001/dav/23/23.59.50-00.00.10[M][0@0][0].dav", "4K05A3/001", LOCAL),
        ("4K05A3/2024-03-02/001/dav/12/12.00.00-12.05.00[R][0@0][0].dav", "4K05A3/001", NOON),
        ("4K05A3/2024-03-01/001/jpg/23/59/50[M][0@0][0].jpg", "4K05A3/001", LOCAL),
        ("4K05A3/2024-03-01/002/dav/23/23.59.50-00.00.10[M][0@0][0].dav", "4K05A3/002", LOCAL),
        ("NVR_ch1_main_20240301235950_20240302000010.dav", "NVR_ch1_main", LOCAL),
        ("NVR_ch2_main_20240302120000_20240302120500.dav", "NVR_ch2_main", NOON),
    ],
    "reolink": [
        ("2024/03/01/NVR_00_20240301235950.mp4", "NVR_00", LOCAL),
        ("2024/03/02/NVR_00_20240302120000.jpg", "NVR_00", NOON),
        ("2024/03/02/NVR_01_20240302120000.mp4", "NVR_01", NOON),
        ("gate/Mp4Record/2024-03-01/RecM01_20240301_235950_000010_6D28808_1A468F9.mp4", "gate/RecM01", LOCAL),
        ("gate/Mp4Record/2024-03-02/RecM01_DST20240302_120000_120030_6732830_ABCDEF.mp4", "gate/RecM01", NOON),
    ],
    "blue iris": [
        ("New/Gate.20240301_235950.mp4", "Gate", LOCAL),
        ("Stored/Gate.20240301_235950Z.mp4", "Gate", UTC),
        ("New/Cam2.20240302_120000_1.mp4", "Cam2", NOON),
    ],
    "nx witness": [
        ("00-1A-07-12-34-56/2024/03/01/23/1709337590000_60000.mkv", "00-1A-07-12-34-56", UTC),
        ("00-1A-07-12-35-57/2024/03/01/23/1709337590000_60000.mkv", "00-1A-07-12-35-57", UTC),
    ],
    "cameras that upload": [
        ("gate/20240301/record/A240301_235950_000010.264", "gate/record/A", LOCAL),
        ("gate/20240302/record/A240302_120000_120015.264", "gate/record/A", NOON),
        ("yard/MDalarm_20240301_235950.mkv", "yard", LOCAL),
        ("yard/schedule_20240302_120000.mkv", "yard", NOON),
        ("0120240301235950.mp4", "01", LOCAL),
        ("0220240301235950.mp4", "02", LOCAL),
    ],
    "dates in words": [
        ("gate/2024/March/01/23-59-50.mp4", "gate", LOCAL),
        ("gate/2024-W09/Sat_2024-03-02_120000.mp4", "gate", NOON),
        ("gate/Friday/23-59-50.mp4", "gate", None),
        ("yard_Mar-01-2024_23-59-50.mp4", "yard", LOCAL),
        ("yard_March 2, 2024 12.00.00 PM.mp4", "yard", NOON),
        ("year=2024/month=03/day=01/hour=23/hall/59.50.mp4", "hall", LOCAL),
    ],
    "short years": [
        ("gate_24-03-01_23-59-50.mp4", "gate", None),
        ("gate_02.03.24 12.00.00.mp4", "gate", None),
        ("24-03/24-03-01/23-59-50_yard.mp4", "yard", None),
    ],
    "folders of hours": [
        ("gate/20240301/2330/gate_20240301235950.mp4", "gate", LOCAL),
        ("gate/20240302/12-00/gate_20240302120000.mp4", "gate", NOON),
        ("yard/2024-03-01/23h/59m50s.mp4", "yard", LOCAL),
        ("20240301/0101/235950.mp4", "0101", LOCAL),
    ],
    "random ids": [
        ("gate_20240301_235950_f9e8d7c6-aaaa-4bbb-9ccc-0123456789ab.mp4", "gate", LOCAL),
        ("gate-1709337590.000000-qwerty.mp4", "gate", UTC),
    ],
    "unifi": [
        ("G4 Bullet 3-1-2024, 11.59.50pm GMT+1 - 3-2-2024, 12.00.10am GMT+1.mp4", "G4 Bullet", LOCAL),
        ("G4 Bullet - 2024-03-01 - 18.59.50-0500.mp4", "G4 Bullet", UTC),
        ("5f3a9c/2024/03/01/1709337590000_1709337592000_123_456.mp4", "5f3a9c", UTC),
    ],
    "synology": [
        ("Gate/20240301PM/Gate-20240301-235950-1709333990123-1.mp4", "Gate", LOCAL),
        ("Gate/20240302AM/Gate-20240302-120000-1709377200456-7.mp4", "Gate", NOON),
        ("Cam1/20240301PM/Cam120240301-235950-1709333990.mp4", "Cam1", LOCAL),
    ],
    "axis": [
        ("20240301/23/20240301_235950_1A2B_ACCC8E123456/20240301_23/20240301_235950_123F.mkv", "ACCC8E123456", LOCAL),
        ("20240301/23/20240301_235950_1A2B_ACCC8E123456/20240302_12/20240302_120000_ABCD.mkv", "ACCC8E123456", NOON),
    ],
    "motion": [
        ("gate/01-20240301235950.mkv", "gate", LOCAL),
        ("gate/02-20240302120000.mkv", "gate", NOON),
        ("gate/02-20240302120000-07.jpg", "gate", NOON),
        ("2-117-20240301235950.mkv", "2", LOCAL),
        ("Camera1/2024-03-01/23-59-50.mp4", "Camera1", LOCAL),
    ],
    "shinobi and mediamtx": [
        ("group/aB3dE/2024-03-01T23-59-50.mp4", "group/aB3dE", LOCAL),
        ("site/north/gate/2024-03-01_23-59-50-250000.mp4", "site/north/gate", "2024-03-01 23:59:50.25+01:00"),
    ],
    "segments": [
        ("gate/out000.mp4", "gate", None),
        ("gate/out1000.mp4", "gate", None),
        *((f"yard_{number:03}.ts", "yard", None) for number in (98, 99, 100)),
        ("shed_000.ts", "shed", None),
        ("hall/day5.mp4", "hall", None),
        ("hall/day6.mp4", "hall", None),
        ("door/12.00.03.mp4", "door", None),
        ("porch_2024-03-01.mp4", "porch", None),
    ],
    "counters after a date": [("gate_20240301_0001.mp4", "gate", None), ("gate_20240301_0002.mp4", "gate", None)],
    "memory cards": [
        ("helmet/DCIM/100GOPRO/GX010123.MP4", "helmet", None),
        ("helmet/DCIM/101GOPRO/GOPR0124.MP4", "helmet", None),
        ("wyze/20240301/23/59.mp4", "wyze", "2024-03-01 23:59+01:00"),
        ("yi/2024Y03M01D23H/59M50S.mp4", "yi", LOCAL),
        ("mi/2024030123/59M50S_1709337590.mp4", "mi", UTC),
    ],
    "dash cameras": [
        ("2024_0301_235950_001F.MP4", "F", LOCAL),
        ("2024_0301_235950_002R.MP4", "R", LOCAL),
        ("car/2024-03-02_12-10-00/2024-03-02_12-00-00-left_repeater.mp4", "car/left_repeater", NOON),
        ("van/FILE240301-235950.MP4", "van", LOCAL),
    ],
    "phone": [
        ("IMG_20240301_235950.jpg", "", LOCAL),
        ("VID_20240302_120000.mp4", "", NOON),
        ("PXL_20240301_235950000.MP.jpg", "", UTC),
        ("IMG_1234.JPG", "", None),
        ("IMG_1235.MOV", "", None),
    ],
    "epoch": [("gate/1709337590.mp4", "gate", UTC), ("yard-1709337590.000000-x7k2p9.mp4", "yard", UTC)],
    "days above cameras": [
        ("2024-03-01/gate.mp4", "gate.mp4", None),
        ("2024-03-02/gate.mp4", "gate.mp4", None),
        ("2024-03-01/yard/235950.mp4", "yard", LOCAL),
        ("2024-03-01/hall/23/59.50.mp4", "hall", LOCAL),
        ("2024-03-01/03/23.59.50.mp4", "03", LOCAL),
    ],
}
LOOSE = ["gate.mp4", "yard.mp4", "c0.mp4", "c3.mp4", "cam1.mp4", "cam002.mp4", "seq_0.mp4", "seq_1.mp4", "1.mp4"]
LOOSE += ["MOT17-02.mp4", "MOT17-04.mp4", "room101.mp4", "video1.mp4", "video2.mp4", "lobby_1080p.mp4"]


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def named(root, *sources, pattern=None, known=None):
    """File -> camera, both below `root`."""
    known = {root / file: root / camera for file, camera in (known or {}).items()}
    _, cameras = find_files([root / source for source in sources or [""]], pattern, known)
    return {"/".join(f.relative_to(root).parts): "/".join(c.relative_to(root).parts) for f, c in cameras.items()}


def at(text):
    return datetime.fromisoformat(text).timestamp()


def suggested(error):
    return re.findall(r"--pattern '(.*)'", str(error.value))


@pytest.mark.parametrize("rows", RECORDERS.values(), ids=RECORDERS)
def test_a_recorders_files_get_their_cameras_and_starts(tmp_path, rows):
    touch(tmp_path, [path for path, _, _ in rows])
    assert named(tmp_path) == {path: camera for path, camera, _ in rows}
    starts = starts_of(find_files([tmp_path])[1], ZONE)
    assert starts == {tmp_path / path: Start(at(start), "path") for path, _, start in rows if start}


@pytest.mark.parametrize("rows", RECORDERS.values(), ids=RECORDERS)
def test_a_new_file_joins_its_camera_however_it_is_named(tmp_path, rows):
    cameras = {path: camera for path, camera, _ in rows}
    touch(tmp_path, cameras)
    for path, camera in cameras.items():
        known = {other: cameras[other] for other in cameras if other != path}
        for source in (path, Path(path).parent, ""):
            assert named(tmp_path, source, known=known)[path] == camera, source


def test_a_file_with_a_time_or_counter_needs_no_known_camera_to_agree(tmp_path):
    cameras = {"hall/day6.mp4": "hall", "2024-03-01/23/gate/59.50.mp4": "gate", "2/2024-03-01/9/9-video.mp4": "2"}
    touch(tmp_path, cameras)
    for path, camera in cameras.items():
        assert {named(tmp_path, source)[path] for source in (path, *Path(path).parents)} == {camera}


def test_plain_names_are_a_video_or_a_subfolder_for_each_camera(tmp_path):
    rng = random.Random(0)
    crops = [f"{rng.getrandbits(40):x}_{rng.randrange(10**10)}.jpg" for _ in range(200)]
    crops += [f"people/{rng.getrandbits(24):x}z_20240301_235950.jpg" for _ in range(100)]
    in_hall = ["hall/a.mp4", "hall/b.mp4", "hall/late/c.mp4", "hall/x.jpg", "hall/ann_0012.mp4", "hall/bob_0345.mp4"]
    touch(tmp_path, LOOSE + crops + in_hall)
    expected = {name: name for name in LOOSE} | {name: os.path.dirname(name) for name in crops}  # noqa: PTH120
    assert named(tmp_path) == expected | dict.fromkeys(in_hall, "hall")


@pytest.mark.parametrize(
    ("known", "new", "camera"),
    [
        ({"hall/a.mp4": "hall"}, "hall/b.mp4", "hall"),
        ({"hall/early/a.mp4": "hall"}, "hall/late/b.mp4", "hall"),
        ({"hall/nvr_20240301_235950.mp4": "hall"}, "hall/nvr_20240302_120000.mp4", "hall"),
        ({"hall/x/2024-03-01/23.59.50.mp4": "hall"}, "hall/x/2024-03-02/12.00.00.mp4", "hall"),
        ({"a_20240301_235950.mp4": "a_20240301_235950.mp4"}, "a_20240302_120000.mp4", "a_20240301_235950.mp4"),
        ({"a_20240301_235950.mp4": "a_20240301_235950.mp4"}, "b_20240302_120000.mp4", "b"),
        ({"2024-03-01/22/gate/00.00.mp4": "2024-03-01"}, "2024-03-01/23/gate/59.50.mp4", "gate"),
        ({"x.jpg": ""}, "gate.mp4", "gate.mp4"),
        ({"x.jpg": ""}, "hall/y.jpg", "hall"),
        ({"in/gate.mp4": "in/gate.mp4", "in/yard.mp4": "in/yard.mp4"}, "in/hall.mp4", "in/hall.mp4"),
        ({"2024-03-01/01/02.30.00.mp4": "01"}, "2024-03-01/01/01.30.00.mp4", "01"),
    ],
)
def test_a_known_camera_takes_the_files_that_belong_to_it(tmp_path, known, new, camera):
    touch(tmp_path, [*known, new])
    assert named(tmp_path, new, known=known) == {new: camera}
    assert named(tmp_path, known=known) == known | {new: camera}


def test_one_new_file_does_not_read_the_known_paths_again(monkeypatch):
    known = {Path(f"/cams/hall/nvr_{1709337590 + 10 * n}.mp4"): Path("/cams/hall") for n in range(3000)}
    new = Path("/cams/hall/nvr_1809337590.mp4")
    read = []
    for module in (camera_rule, known_cameras):
        monkeypatch.setattr(module, "read_path", lambda file: read.append(file) or read_path(file))
    assert camera_rule.cameras_of(dict.fromkeys([*known, new], Path("/cams")), known=known)[new] == Path("/cams/hall")
    assert len(read) < 100


def test_a_link_belongs_to_the_camera_where_it_is(tmp_path):
    first, second, third = touch(tmp_path, ["store/a.mp4", "store/b.mp4", "disk/yard/c.mp4"])
    (tmp_path / "cams/hall").mkdir(parents=True)
    (tmp_path / "cams/hall/day1.mp4").symlink_to(first)
    (tmp_path / "cams/gate.mp4").symlink_to(second)
    (tmp_path / "cams/yard").symlink_to(third.parent)
    assert find_files([tmp_path / "cams"])[1] == {first: tmp_path / "cams/hall", second: second, third: third.parent}


def test_thumbnails_and_deleted_files_are_passed_over(tmp_path):
    litter = ["@eaDir", "#recycle", "@Recycle", "$RECYCLE.BIN", "$Recycle.Bin", ".@__thumb", "#snapshot"]
    touch(tmp_path, ["@home/a.mp4", *(f"@home/{folder}/a.mp4/thumb.jpg" for folder in litter)])
    assert named(tmp_path) == {"@home/a.mp4": "@home"}


@pytest.mark.parametrize(
    ("names", "if_apart", "if_together"),
    [
        (["gate_1.mp4", "gate_2.mp4", "yard_1.mp4", "yard_2.mp4"], 4, 2),
        ([f"front_door_{n}_2024030{n}_120000.mp4" for n in (1, 2, 3)], 3, 1),
        ([f"{n}_2024-03-0{n}_12-00-00.mp4" for n in (1, 2, 3)], 3, 1),
        ([f"2024-03-0{n}/12-00-00_{n}.mp4" for n in (1, 2, 3)], 3, 1),
        (["nvr_20240301_235950_101.mp4", "nvr_20240301_235950_201.mp4"], 2, 1),
        (["01-20240301235950.mp4", "02-20240301235950.mp4"], 2, 1),
    ],
)
def test_an_ambiguous_layout_is_refused_with_patterns_that_work(tmp_path, names, if_apart, if_together):
    touch(tmp_path, names)
    with pytest.raises(InputError, match="one camera made them, or two") as error:
        named(tmp_path)
    counts = [len(set(named(tmp_path, pattern=pattern).values())) for pattern in suggested(error)]
    assert counts == [if_apart, if_together]


@pytest.mark.parametrize("name", ["gate_01-03-2024_23-59-50.mp4", "01-03-2024/gate/23-59-50.mp4"])
def test_a_day_that_could_be_the_month_is_refused_with_patterns_that_work(tmp_path, name):
    cameras = dict.fromkeys(touch(tmp_path, [name]), tmp_path / "gate")
    with pytest.raises(InputError, match="01-03-2024 may start") as error:
        starts_of(cameras, ZONE)
    found = [starts_of(cameras, ZONE, pattern)[tmp_path / name].seconds for pattern in suggested(error)]
    assert found == [at(LOCAL), at("2024-01-03 23:59:50+01:00")]
    assert named(tmp_path, pattern=suggested(error)[0]) == {name: "gate"}


@pytest.mark.parametrize(
    ("pattern", "name", "camera", "start"),
    [
        ("{camera}_*", "gate_x_20240301_235950.mp4", "gate", LOCAL),
        ("{camera}_{time}", "front_door_2_20240301_235950.mp4", "front_door_2", LOCAL),
        ("{camera}_{time}{utc}.mp4", "gate_20240301_235950.mp4", "gate", UTC),
        ("site/*/{camera}/**", "site/north/gate/old/a.mp4", "site/gate", None),
        ("{camera}/*", "2024-03-01/23/gate/59.50.mp4", "gate", UTC),
        ("*/{camera}.*", "Stored/Gate.20240301_235950.mp4", "Gate", LOCAL),
        ("{time}_?{camera}", "20240301_235950_NF.mp4", "F", LOCAL),
        ("{camera}/{day}{month}{year}{hour}{minute}{second}", "gate/010324235950.mp4", "gate", LOCAL),
        ("{camera}-{year}{month}{day}-{hour}", "gate-20240302-12.mp4", "gate", NOON),
        ("{camera}/*/{hour}{minute}", "gate/20240302/1200.mp4", "gate", NOON),
        ("{camera}_{year}-{month}-{day}_*", "gate_24-03-01_23-59-50.mp4", "gate", LOCAL),
        ("{camera}_{day}{month}{year}_{hour}{minute}{second}", "gate_01032024_235950.mp4", "gate", LOCAL),
        ("{camera}/t{epoch}", "gate/t1709337590.mp4", "gate", UTC),
    ],
)
def test_a_pattern_overrides_the_rule(tmp_path, pattern, name, camera, start):
    (file,) = touch(tmp_path, [name])
    assert named(tmp_path, pattern=pattern, known={name: "other"}) == {name: camera}
    assert starts_of({file: tmp_path / camera}, ZONE, pattern) == ({file: Start(at(start), "path")} if start else {})


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("*.mp4", "has no field"),
        ("{cam}_*", "{cam} is not a field"),
        ("{camera", "not a field"),
        ("{camera}-x", "fits no"),
    ],
)
def test_a_bad_pattern_is_refused(tmp_path, pattern, message):
    touch(tmp_path, ["gate.mp4"])
    with pytest.raises(InputError, match=message):
        named(tmp_path, pattern=pattern)


def video(path, created=None):
    path.parent.mkdir(exist_ok=True)
    tags = {"creation_time": created} if created else {}
    return record(path, range(2), prepare=lambda file, _: file.metadata.update(tags))


def photo(path, **tags):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in tags.items()})
    Image.fromarray(np.zeros((8, 8, 3), np.uint8)).save(path, exif=exif)
    return path


def test_a_start_comes_from_the_path_and_else_from_the_file(tmp_path):
    taken = {"DateTimeOriginal": "2024:03:01 23:59:50"}
    expected = {
        video(tmp_path / "a_20240302_120000.mp4", UTC): Start(at(NOON), "path"),
        video(tmp_path / "b_2024-03-01.mp4", "2024-03-01T23:59:50Z"): Start(at(UTC), "container"),
        video(tmp_path / "c.mkv", "2024-03-01T23:59:50Z"): Start(at(UTC), "container"),
        video(tmp_path / "d.mp4", "1970-01-01T00:00:07Z"): None,
        video(tmp_path / "e_19700101_000007.mp4"): None,
        video(tmp_path / "f_20240230_120000.mp4"): None,
        photo(tmp_path / "g.jpg", **taken): Start(at(LOCAL), "exif"),
        photo(tmp_path / "h.jpg", **taken, OffsetTimeOriginal="+00:00"): Start(at(UTC), "exif"),
        photo(tmp_path / "i.jpg", DateTimeOriginal="0000:00:00 00:00:00"): None,
        photo(tmp_path / "j.png"): None,
    }
    cameras = {file: file for file in expected}
    assert starts_of(cameras, ZONE) == {file: start for file, start in expected.items() if start}
    known = dict.fromkeys(cameras) | {tmp_path / "d.mp4": Start(5.0, "container")}
    assert starts_of(cameras, ZONE, known=known) == {tmp_path / "d.mp4": Start(5.0, "container")}


def test_a_time_that_many_parts_share_is_the_start_of_the_first(tmp_path):
    files = touch(tmp_path, [f"gate/2024-03-01_23-59-50/{number:03}.mp4" for number in range(3)])
    assert starts_of(find_files([tmp_path])[1], ZONE) == {files[0]: Start(at(LOCAL), "path")}


def test_the_hours_that_summer_time_repeats_and_skips(tmp_path):
    first, second = at("2024-10-27 02:30+02:00"), at("2024-10-27 02:30+01:00")
    expected = {
        video(tmp_path / "silent/20241027_023000.mp4"): first,
        video(tmp_path / "tagged/20241027_023000.mp4", "2024-10-27T01:30:01Z"): second,
        video(tmp_path / "written/20241027_023000.mp4"): second,
        video(tmp_path / "counted/08-20241027025000.mp4"): first + 1200,
        video(tmp_path / "counted/09-20241027023000.mp4"): second,
        video(tmp_path / "spring/20240331_023000.mp4"): at("2024-03-31 02:30+01:00"),
    }
    os.utime(tmp_path / "written/20241027_023000.mp4", (second + 1, second + 1))
    assert {file: start.seconds for file, start in starts_of(find_files([tmp_path])[1], ZONE).items()} == expected


def test_each_camera_is_described_with_its_files_and_span(tmp_path):
    touch(tmp_path, ["a/gate/20240301_235950.mp4", "a/gate/20240302_120000.mp4", "a/gate/001.mp4", "b/gate/001.mp4"])
    _, cameras = find_files([tmp_path])
    assert describe_cameras(cameras, starts_of(cameras, ZONE), ZONE) == [
        "a/gate  3 files, 2024-03-01 23:59:50 to 2024-03-02 12:00:00, 1 without a clock",
        "b/gate  1 file, no clock",
    ]


@pytest.mark.parametrize(("pattern", "cameras"), [("", ["a/gate", "b/gate", "yard"]), ("{camera}/*", ["a", "b", "b"])])
def test_the_footage_reader_follows_the_same_rule(tmp_path, pattern, cameras):
    for name in ("a/gate_20240301_235950.mp4", "b/gate_20240301_235950.mp4", "b/yard_20240301_235950.mp4"):
        video(tmp_path / name)
    scenes = Dataset("footage", str(tmp_path)).read("train", ReadOptions(camera_pattern=pattern)).scenes
    assert [scene.camera for scene in scenes] == cameras
