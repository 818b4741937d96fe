import json
import shutil

import numpy as np
import pytest

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset, parse_datasets
from input_pipeline.inspection import check_images, counts
from input_pipeline.media.images import write_image
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.media.video import Video
from input_pipeline.readers.scenes import jta
from input_pipeline.records import ReadOptions
from psjax.cli import main
from tests.support import native_formats as native


def read(kind, root, split, **options):
    return Dataset(kind, str(root)).read(split, ReadOptions(**options))


def boxes_of(records):
    return [scene.boxes.tolist() for scene in records.scenes]


def test_mot(tmp_path):
    native.write_mot(tmp_path)
    records = read("mot", tmp_path, "test")
    assert boxes_of(records) == [[[10, 5, 30, 45], [70, 30, 80, 60]], [], [[12.5, 5, 32.5, 45]]]
    assert [len(scene.ignored) for scene in records.scenes] == [1, 0, 1]
    assert [(query.scene, query.target_scenes.tolist()) for query in records.queries] == [(2, [0])]
    assert sorted(records.left_out.values()) == [1, 3]
    assert boxes_of(read("mot", tmp_path / "S", "test")) == boxes_of(records)


def test_mot15_columns_mot17_copies_and_motsynth(tmp_path):
    native.write_mot(tmp_path / "15").write_text("1,1,1,1,9,9,1,4.48,0.1,0\n")
    assert counts(read("mot", tmp_path / "15", "train"))["boxes"] == 1
    for copy in ("A-DPM", "A-FRCNN", "B-DPM"):
        shutil.copytree(tmp_path / "15/S", tmp_path / "17/train" / copy)
    assert [counts(read("mot", tmp_path / "17", "train"))[key] for key in ("sequences", "identities")] == [2, 2]
    assert not read("mot", tmp_path / "17", "test").scenes
    for frame in range(2):
        native.picture(tmp_path / f"synth/frames/000/rgb/{frame:04}.jpg")
    for first in (0, 1):
        native.text(tmp_path / "synth/mot_annotations/000/gt/gt.txt", f"{first},1,1,1,9,9,1,1,1,0,0,0\n")
        assert boxes_of(read("mot", tmp_path / "synth", "train")) == [[[1, 1, 10, 10]], []]


def test_prw(tmp_path):
    native.write_prw(tmp_path)
    records = read("prw", tmp_path, "test")
    assert boxes_of(records)[0] == [[0, 2, 20, 32], [40, 5, 50, 35]]
    assert records.scenes[0].identities.tolist() == [5, -1]
    assert [scene.sequence for scene in records.scenes] == ["c1", "c2", "c1"]
    assert records.queries[0].box.tolist() == [0, 2, 17, 32]
    assert records.queries[0].target_boxes.tolist() == [[10, 10, 30, 40], [1, 1, 21, 31]]
    assert [scene.name for scene in read("prw", tmp_path, "train").scenes] == ["c3s1_000002.jpg"]


def test_cuhk_sysu(tmp_path):
    native.write_cuhk_sysu(tmp_path)
    records = read("cuhk_sysu", tmp_path, "test")
    assert boxes_of(records)[0] == [[200, 10, 300, 210]]
    assert [scene.identities.tolist() for scene in records.scenes] == [[0], [-1, 0], [-1], [-1]]
    assert (records.queries[0].gallery.tolist(), records.queries[0].target_scenes.tolist()) == ([1, 2], [1])
    assert read("cuhk_sysu", tmp_path, "test", gallery_size=-1).queries[0].gallery is None
    assert [scene.identities.tolist() for scene in read("cuhk_sysu", tmp_path, "train").scenes] == [[-1, 0]]
    with pytest.raises(InputError, match="no gallery of 75"):
        read("cuhk_sysu", tmp_path, "test", gallery_size=75)


def test_jta_boxes_occlusion_strides_and_split(tmp_path):
    native.write_jta(tmp_path, sequences=(2, 3, 10))
    train, test = read("jta", tmp_path, "train"), read("jta", tmp_path, "test")
    assert boxes_of(train) == [[[19, 7, 41, 53]]] * 4
    assert [scene.identities.item() for scene in train.scenes] == [0, 0, 1, 1]
    assert [scene.name for scene in test.scenes] == ["seq_10/1.jpg", "seq_10/7.jpg"]
    assert boxes_of(test)[1] == [[69, 7, 80, 53]]
    assert list(train.left_out.values()) == [2, 2] and jta.held_out_count(256) == 30


def test_jta_videos_and_their_extracted_frames_agree(world, tmp_path):
    shutil.copytree(world / "scenes/annotations", tmp_path / "annotations")
    for video in (world / "scenes/videos/train").iterdir():
        for frame, _, image in Video(video).frames(range(99)):
            write_image(tmp_path / f"train/{video.stem}/{frame + 1}.png", image)
    from_videos, from_frames = read("jta", world / "scenes", "train"), read("jta", tmp_path, "train")
    assert boxes_of(from_videos) == boxes_of(from_frames)
    np.testing.assert_array_equal(list(scene_images(from_videos.scenes)), list(scene_images(from_frames.scenes)))


def test_coco(tmp_path):
    records = read("coco", native.write_coco(tmp_path), "test")
    assert boxes_of(records) == [[[1, 2, 11, 22]], [[3, 4, 13, 24], [30, 4, 40, 24]]]
    assert records.scenes[1].identities.tolist() == [0, -1] and len(records.scenes[1].ignored) == 1
    assert len(records.queries) == 1 and records.scenes[0].path == tmp_path / "images/a.jpg"
    (tmp_path / "labels.json").rename(tmp_path / "train.json")
    with pytest.raises(InputError, match=r"has no test\.json"):
        read("coco", tmp_path, "test")


def test_footage(world, tmp_path):
    shutil.copy(world / "scenes/videos/train/seq_0.mp4", tmp_path / "门口 1.MP4")
    native.picture(tmp_path / "yard/a.JPG")
    native.text(tmp_path / "yard/._a.JPG", "litter")
    records = read("footage", tmp_path, "train", footage_stride=6)
    assert [(scene.sequence, scene.frame) for scene in records.scenes] == [
        ("yard", None),
        *(("门口 1.MP4", f) for f in (0, 6, 12)),
    ]
    assert len(list(scene_images(records.scenes))) == 4


@pytest.mark.parametrize("kind", ["market1501", "duke", "msmt17", "cuhk03"])
def test_market_style_folders(tmp_path, kind):
    for name in (
        "bounding_box_train/0002_c12_01.png",
        "query/0003_c1s1_0.jpg.jpg",
        "bounding_box_test/-1_c1.jpg",
        "bounding_box_test/0000_c2.jpg",
    ):
        native.picture(tmp_path / "detected" / name)
    native.text(tmp_path / "detected/query/Thumbs.db", "litter")
    assert [(crop.identity, crop.camera) for crop in read(kind, tmp_path, "train").crops] == [(2, 12)]
    records = read(kind, tmp_path, "test")
    assert [crop.identity for crop in records.queries + records.crops] == [3, 0] and records.left_out.total() == 1


@pytest.mark.parametrize("version", [1, 2])
def test_msmt17(tmp_path, version):
    native.write_msmt17(tmp_path, version)
    assert [(crop.identity, crop.camera) for crop in read("msmt17", tmp_path, "train").crops] == [(0, 1), (0, 12)]
    records = read("msmt17", tmp_path, "test")
    assert [crop.camera for crop in records.queries + records.crops] == [3, 15, 2]
    check_images(records)


def test_cuhk03_release(tmp_path):
    native.write_cuhk03(tmp_path / "cuhk03_release")
    train, test = read("cuhk03", tmp_path, "train"), read("cuhk03", tmp_path, "test")
    assert {crop.identity for crop in train.crops} == {0, 1, 3} and len(train.crops) == 24
    assert [crop.name for crop in test.queries] == ["detected/2_001_1_03.png", "detected/2_001_2_06.png"]
    images = list(crop_images(test.queries))
    assert images[0].shape == (8, 4, 3) and images[1][0, 0].tolist() == [1, 0, 5] and len(test.crops) == 6


def test_plain_crop_folders(tmp_path):
    for name in ("people/c3 coat/cam2_a.jpg", "people/c3 coat/x_c11_0.png", "people/hat/pic9.jpg", "flat/a.jpg"):
        native.picture(tmp_path / name)
    assert [(c.identity, c.camera) for c in read("crops", tmp_path / "people", "train").crops] == [
        (0, 2),
        (0, 11),
        (1, -1),
    ]
    assert [crop.identity for crop in read("crops", tmp_path / "flat", "train").crops] == [-1]


@pytest.mark.parametrize(
    "kind", ["jta", "prw", "cuhk_sysu", "mot", "coco", "footage", "market1501", "cuhk03", "msmt17", "crops"]
)
def test_a_missing_dataset_says_where_what_and_how(tmp_path, kind, capsys):
    assert main(["inspect", f"{kind}:{tmp_path}/none"]) == 2
    message = capsys.readouterr().err
    assert all(part in message for part in (f"{tmp_path}/none", "Expected there", "Get it from", "configs/demo.py"))


def test_dataset_lists():
    assert [str(d) for d in parse_datasets("mot:a,b, prw:C:/c")] == ["mot:a,b", "prw:C:/c"]
    with pytest.raises(InputError, match="Did you mean market1501:x"):
        parse_datasets("market:x")


def test_inspect_counts_and_draws(tmp_path, capsys):
    native.write_prw(tmp_path)
    assert main(["inspect", f"prw:{tmp_path}", "--json", "--draw", f"{tmp_path}/out/samples.png"]) == 0
    test = json.loads(capsys.readouterr().out)["test"]
    assert [test[key] for key in ("images", "boxes", "identities", "unlabelled", "queries")] == [3, 6, 2, 1, 2]
    assert (tmp_path / "out/samples.png").stat().st_size > 1000
