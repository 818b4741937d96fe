import os
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.media import decoding
from input_pipeline.media.images import read_image
from input_pipeline.media.pixels import scene_images
from input_pipeline.media.video import Video
from input_pipeline.records import ReadOptions, Scene
from tests.support.helpers import ROOT
from tests.support.recordings import GROUP, RATE, add_silence, number_in, numbered, overwrite, packet_places, record

ALL = range(10**6)
KINDS = [(suffix, "libx264") for suffix in ("mp4", "mkv", "ts", "m2ts", "flv", "avi", "h264")]
KINDS += [("avi", "mpeg4"), ("avi", "mjpeg"), ("mpg", "mpeg2video"), ("wmv", "wmv2")]


def read(path):
    """The video, the numbers that its frames show, and their times in frames."""
    video = Video(path)
    frames = list(video.frames(ALL))
    assert [frame.number for frame in frames] == list(range(len(frames)))
    return video, [number_in(frame.image) for frame in frames], [round(frame.seconds * RATE, 1) for frame in frames]


def assert_losses_named(video, ticks, count):
    """Every frame that is missing lies in a named span."""
    missing = set(range(count)) - set(ticks)
    assert missing and video.path.name in video.problem()
    assert all(any(a - 0.1 <= tick / RATE <= b + 0.1 for a, b in video.damage.spans()) for tick in missing)


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_intact_files_have_their_frames_and_times_and_seek(tmp_path, monkeypatch, suffix, codec):
    video, shown, ticks = read(record(tmp_path / f"a.{suffix}", codec=codec))
    assert shown == ticks == list(range(60)) and video.problem() is None
    keys = {frame.number: video.key_frame for frame in video.frames({0, 13, 35, 36, 59})}
    if suffix != "mpg":  # whose packets have no position when they share a block
        monkeypatch.delattr(decoding, "pictures")
        assert all(number - key.number < GROUP for number, key in keys.items())
    assert {number: number_in(image) for number, image in video.frames_at(keys)} == {n: n for n in keys}


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_sampling_passes_over_b_frames_and_gives_the_frames_of_a_whole_pass(tmp_path, suffix, codec):
    video = Video(record(tmp_path / f"a.{suffix}", range(100), codec))
    expected = [number for number in range(100) if number * 3 // RATE != (number - 1) * 3 // RATE]
    assert [(frame.number, number_in(frame.image)) for frame in video.sampled()] == [(n, n) for n in expected]
    assert video.problem() is None
    if suffix in ("mp4", "mkv", "ts"):
        assert sum(picture.frame is None for _, picture in video._pass(lambda seconds: int(3 * seconds))) > 15


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_offset_and_uneven_times_and_pauses_are_no_damage(tmp_path, suffix):
    recorded = [*range(24), *range(24, 60, 3), *range(15000, 15024)]
    video, shown, ticks = read(record(tmp_path / f"a.{suffix}", [tick + 5000 for tick in recorded]))
    assert (shown, ticks, video.problem()) == (list(range(60)), recorded, None)
    assert [video.stretch for _ in video.frames({30, 35, 36, 59})] == [0, 0, 36, 36]


@pytest.mark.parametrize("suffix", ["mov", "mkv", "avi"])
def test_longer_sound_is_no_damage(tmp_path, suffix):
    video, shown, _ = read(record(tmp_path / f"a.{suffix}", prepare=lambda file, _: add_silence(file, 5)))
    assert shown == list(range(60)) and video.problem() is None


def test_a_cut_without_encoding_is_no_damage(tmp_path):
    video, shown, ticks = read(record(tmp_path / "a.mp4", range(-7, 53)))
    assert (shown, ticks, video.problem(), video.frame_count) == (list(range(7, 60)), list(range(53)), None, 53)
    whole = record(tmp_path / "a.ts")
    whole.write_bytes(whole.read_bytes()[: 3 * 188] + whole.read_bytes()[packet_places(whole)[5][0] :])
    video, shown, _ = read(whole)
    assert shown == list(range(GROUP, 60)) and video.problem() is None


def test_joined_recordings_go_on_in_time_and_may_change_size(tmp_path):
    parts = record(tmp_path / "a.ts", range(30)), record(tmp_path / "b.ts", range(30), size=(96, 128), first=30)
    (tmp_path / "c.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    video, shown, ticks = read(tmp_path / "c.ts")
    assert shown == ticks == list(range(60)) and video.problem() is None and video.stretch == 30
    assert [frame.image.shape[:2] for frame in video.frames({29, 30})] == [(48, 64), (96, 128)]
    assert [number_in(image) for _, image in video.frames_at({55: video.key_frame})] == [55]


@pytest.mark.parametrize("serial", [14, 57])
def test_a_bad_packet_costs_only_its_own_frame(tmp_path, serial):
    start, _ = packet_places(record(tmp_path / "a.mp4"))[serial]
    video, _, ticks = read(overwrite(tmp_path / "a.mp4", start, start + 8, b"\xff"))
    assert len(ticks) == 59
    assert_losses_named(video, ticks, 60)
    with pytest.raises(InputError, match="labels no longer fit"):
        list(scene_images([Scene("a", video.path, np.ones((1, 4)), frame=58)]))


@pytest.mark.parametrize(("suffix", "codec"), [kind for kind in KINDS if kind[0] in ("mp4", "mkv", "ts", "avi", "flv")])
def test_a_hole_is_named_and_what_follows_keeps_its_times(tmp_path, suffix, codec):
    path = record(tmp_path / f"a.{suffix}", range(120), codec, options={"cluster_time_limit": "400"})
    places = packet_places(path)
    video, shown, ticks = read(overwrite(path, places[30][0] + 30, places[65][0] + 30))
    assert shown[:24] == ticks[:24] == list(range(24)) and shown[-36:] == ticks[-36:] == list(range(84, 120))
    assert_losses_named(video, [*ticks, 71], 120)  # in AVI, B-frames may be a frame early until the next key frame
    assert all(start >= 1 and end <= 3.4 for start, end in video.damage.spans())


@pytest.mark.parametrize("last", [41, 48, 65])
def test_cells_dropped_from_a_transport_stream_are_named(tmp_path, last):
    path = record(tmp_path / "a.ts", range(84))
    places, data = packet_places(path), path.read_bytes()
    path.write_bytes(data[: places[24][0] + 2 * 188] + data[places[last][0] :])
    video, _, ticks = read(path)
    assert_losses_named(video, ticks, 84)


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "libx264"), ("avi", "mjpeg")])
def test_a_hole_in_a_file_without_an_index_is_named(tmp_path, suffix, codec):
    path = record(tmp_path / f"a.{suffix}", range(120), codec, options={"movflags": "frag_keyframe+empty_moov"})
    path.write_bytes(path.read_bytes().partition(b"idx1")[0])
    video, shown, _ = read(path)
    assert shown == list(range(120)) and video.problem() is None
    places = packet_places(path)
    video, shown, _ = read(overwrite(path, sum(places[79]), places[90][0] - 8))
    assert len(shown) < 120 and video.damage.spans()[0][0] == pytest.approx(80 / RATE, abs=0.1)
    assert ("and after" in video.problem()) == (suffix == "mp4")


def test_a_lost_start_is_named(tmp_path):
    path = record(tmp_path / "a.mkv", options={"cluster_time_limit": "400"})
    places = packet_places(path)
    video, shown, ticks = read(overwrite(path, places[0][0] - 3, places[5][0]))
    assert shown == ticks
    assert_losses_named(video, ticks, 60)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
@pytest.mark.parametrize("into_packet", [0, 20])
def test_a_missing_end_is_named(tmp_path, suffix, into_packet):
    path = record(tmp_path / f"a.{suffix}", range(120), options={"movflags": "faststart"})
    os.truncate(path, packet_places(path)[112][0] + into_packet)
    video, _, ticks = read(path)
    assert len(ticks) >= 112
    assert_losses_named(video, ticks, 120)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_frames_are_upright(tmp_path, degrees, mirrored):
    path = record(tmp_path / "a.mp4", range(2), first=1, prepare=lambda _, s: s.set_display_rotation(degrees, mirrored))
    expected = np.rot90(numbered(1), degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(next(Video(path).frames([0])).image - expected.astype(int)).mean() < 20
    opencv = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert np.abs(next(Video(path, stored_pixels=True).frames([0])).image - opencv.astype(int)).mean() < 3


def test_pixels_are_made_square(tmp_path):
    def narrow(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    path = record(tmp_path / "a.mp4", range(3), size=(48, 128), prepare=narrow)
    assert (Video(path).size, Video(path, stored_pixels=True).size) == ((48, 64), (48, 128))


@pytest.mark.parametrize("rate", [2, 12, 60])
def test_sampling_by_time_ignores_the_frame_rate_and_resumes(tmp_path, rate):
    video = Video(record(tmp_path / "a.mkv", [*range(2 * rate), *range(60 * rate, 61 * rate)], rate=rate))
    frames = list(video.sampled())
    step = max(1 / 3, 1 / rate)
    assert [frame.seconds for frame in frames] == pytest.approx(
        [*np.arange(0, 1.99, step), *np.arange(60, 60.99, step)], abs=1e-3
    )
    assert all(number_in(frame.image) == frame.number for frame in frames)
    assert [frame[:2] for frame in video.sampled(0, frames[2].number + 1)] == [frame[:2] for frame in frames[3:]]


def add_picture_stream(file, cover):
    stream = file.add_stream("mjpeg", RATE, width=64, height=48, pix_fmt="yuvj420p")
    if cover:
        stream.disposition = av.stream.Disposition.attached_pic
    for number in range(1 if cover else 3):
        file.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(200 + number))))


def test_a_second_camera_is_named_and_cover_art_is_not(tmp_path):
    video, shown, _ = read(record(tmp_path / "a.mkv", prepare=lambda file, _: add_picture_stream(file, False)))
    assert shown == list(range(60)) and "not stream 1" in video.problem()
    video, shown, _ = read(record(tmp_path / "a.mp4", prepare=lambda file, _: add_picture_stream(file, True)))
    assert shown == list(range(60)) and video.problem() is None
    with av.open(str(tmp_path / "sound.mkv"), "w") as file:
        add_silence(file, 1)
    with pytest.raises(InputError, match=r"sound\.mkv: holds no video"):
        Video(tmp_path / "sound.mkv")


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile a.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n"],
)
def test_playlists_are_not_followed(tmp_path, name, text):
    record(tmp_path / "a.ts", range(3))
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        list(Video(tmp_path / name).frames(range(3)))


@pytest.mark.parametrize("name", ["concat:a|b.mp4", "-100%d ?#.mp4", os.fsdecode(b"caf\xe9.mp4"), "no ending"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    record(tmp_path / "a.mp4", range(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(Dataset("footage", name).read("train", ReadOptions(footage_stride=1)).scenes) == 3


def test_footage_names_what_it_cannot_read_and_uses_the_rest(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(numbered(5))).save(tmp_path / "phone.HEIC")
    Image.fromarray(numbered(6)).save(tmp_path / "web.avif")
    Image.fromarray(numbered(7)).save(tmp_path / "web.jfif")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "web.jfif").read_bytes()[:900])
    start, _ = packet_places(record(tmp_path / "bad.mp4", range(21)))[14]
    overwrite(tmp_path / "bad.mp4", start, start + 8, b"\xff")
    for name in ("empty.mp4", "a.txt", "b.txt"):
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "back").symlink_to(".")
    warnings = []
    monkeypatch.setattr(
        "input_pipeline.readers.scenes.footage.log.warning", lambda _, message: warnings.append(message)
    )
    records = Dataset("footage", str(tmp_path)).read("train", ReadOptions(footage_stride=10))
    assert [number_in(image) for image in scene_images(records.scenes)] == [0, 10, 5, 6, 7]
    assert [os.path.split(text.split(":")[0])[1] for text in warnings] == ["loop", "bad.mp4", "cut.jpg", "empty.mp4"]
    assert (records.left_out[".txt files"], records.left_out["unreadable files"]) == (2, 2)
    assert read_image(tmp_path / "phone.HEIC").shape == (48, 64, 3)


def test_decoders_are_imported_only_for_a_file_that_needs_them():
    code = "import sys, psjax.cli.commands.inspect; print({'av', 'pillow_heif'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"set()\n"


def test_a_tag_in_another_encoding_than_utf8_does_no_harm(tmp_path):
    path = record(tmp_path / "a.mkv", range(5), prepare=lambda file, _: file.metadata.update(title="cafe"))
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert [number_in(frame.image) for frame in Video(path).sampled(1)] == list(range(5))
