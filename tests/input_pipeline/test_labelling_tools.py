"""COCO and MOT as labelling tools and trackers write them: read rightly, or refused with the cause."""

import json

import pytest
from PIL import Image

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.inspection import counts
from input_pipeline.records import ReadOptions
from psjax.evaluation.scoring import Protocol
from tests.support import native_formats as native

FRAMES = range(3)


def coco(file, folder, name="{}.png", categories=("person",), box=lambda person, frame: {"person_id": person}, **image):
    """Two people in three frames of 80x60."""
    for frame in FRAMES:
        native.picture(folder / f"{frame}.png")
    images = [{"id": i, "file_name": name.format(i), "width": 80, "height": 60} for i in FRAMES]
    document = {
        "images": [entry | {key: values[entry["id"]] for key, values in image.items()} for entry in images],
        "categories": [{"id": i, **(c if isinstance(c, dict) else {"name": c})} for i, c in enumerate(categories)],
        "annotations": [
            {"image_id": frame, "category_id": 0, "bbox": [5 + 40 * person, 10, 14, 40]} | box(person, frame)
            for frame in FRAMES
            for person in (0, 1)
        ],
    }
    return native.text(file, json.dumps(document))


def mot(root, row, frames=(1, 2, 3), images=("1", "2", "3"), classes=None):
    for name in images:
        native.picture(root / f"img1/{name}.png")
    if classes:
        native.text(root / "gt/labels.txt", classes)
    native.text(root / "gt/gt.txt", "".join(row.format(f=frame) + "\n" for frame in frames))


def read(kind, root, split="test", **options):
    return Dataset(kind, str(root)).read_for_use(split, ReadOptions(**options))


def tally(records):
    return tuple(counts(records)[key] for key in ("boxes", "identities", "queries"))


@pytest.mark.parametrize(
    ("labels", "images", "name"),
    [
        ("annotations/instances_default.json", "images/default", "{}.png"),
        ("annotations/instances_Yard 2.json", "images/Yard 2", "{}.png"),
        ("labels.json", "data", "{}.png"),
        ("result.json", "images", "..\\..\\label-studio\\media\\upload\\4\\{}.png"),
        ("result.json", "images", "/data/upload/4/cb0618f6-{}.png"),
        ("result.json", "images/gate 1", "/data/local-files/?d=footage/gate%201/{}.png"),
        ("result.json", "images", "s3://bucket/frames/{}.png?signature=1"),
    ],
)
def test_coco_images_are_found(tmp_path, labels, images, name):
    coco(tmp_path / labels, tmp_path / images, name)
    for named in (tmp_path, tmp_path / labels):
        assert [scene.path for scene in read("coco", named).scenes] == [tmp_path / images / f"{i}.png" for i in FRAMES]


@pytest.mark.parametrize(
    ("labels", "images", "parts"),
    [
        ("{}/_annotations.coco.json", "{}", ("train", "valid", "test")),
        ("{}/_annotations.coco.json", "{}", ("train", "valid")),
        ("annotations/instances_{}.json", "{}", ("train2017", "val2017")),
        ("annotations/instances_{}.json", "images/{}", ("Train", "Validation")),
        ("{}.json", "images/{}", ("train", "val")),
    ],
)
def test_coco_splits_never_stand_in_for_each_other(tmp_path, labels, images, parts):
    for name in ("captions_val2017", "image_info_test2017"):
        native.text(tmp_path / f"annotations/{name}.json", "{}")
    coco(tmp_path / labels.format(parts[0]), tmp_path / images.format(parts[0]))
    with pytest.raises(InputError, match=r"has no test\.json") as refusal:
        read("coco", tmp_path)
    assert "coco:" not in str(refusal.value)
    for part in parts[1:]:
        coco(tmp_path / labels.format(part), tmp_path / images.format(part))
    found = [read("coco", tmp_path, split).scenes[0].path.parent.name for split in ("train", "test")]
    assert found == [parts[0], parts[-1]]


ROBOFLOW = ({"name": "people", "supercategory": "none"}, {"name": "worker", "supercategory": "people"})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"box": lambda p, f: {"attributes": {"track_id": p}}}, (6, 2, 2)),
        ({"box": lambda p, f: {"attributes": {"track_id": p}}, "video_id": [1, 1, 2]}, (6, 4, 2)),
        ({"box": lambda p, f: {"attributes": {"track_id": 2 * f + p, "Person ID": p + 1.0}}}, (6, 2, 2)),
        ({"box": lambda p, f: {"attributes": None, "person_id": p}}, (6, 2, 2)),
        ({"box": lambda p, f: {"ignore": p}}, (3, 0, 0)),
        ({"box": lambda p, f: {"bbox": [90 * p, 0, 9, 9]}}, (3, 0, 0)),
        ({"box": lambda p, f: {"category_id": p}, "categories": ("Person 1", "Person 2")}, (6, 2, 2)),
        ({"box": lambda p, f: {"category_id": 1}, "categories": ROBOFLOW}, (6, 0, 0)),
    ],
)
def test_coco_people_and_identities(tmp_path, options, expected):
    assert tally(read("coco", coco(tmp_path / "a.json", tmp_path, **options))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"box": lambda p, f: {"attributes": {"person_id": 0.0}}}, "every box has person_id 0"),
        ({"box": lambda p, f: {"person_id": 7}}, "person_id 7 is on two or more boxes in 3 of its 3"),
        ({"box": lambda p, f: {"track_id": p}, "camera": "aab"}, "track_id 0 is in both 0.png and 2.png"),
        ({"box": lambda p, f: {"bbox": [0.1, 0.2, 0.3, 0.4]}}, "fractions"),
        ({"box": lambda p, f: {"bbox": [50, 20, 64, 58]}}, "x1, y1, x2, y2"),
        ({"box": lambda p, f: {"iscrowd": 1}}, r"every box is left out \(6 crowd"),
        ({"box": lambda p, f: {"category_id": 1}, "categories": ("person", "car")}, "they are of car"),
        ({"box": lambda p, f: {"category_id": p}, "categories": ("Ann", "Bo")}, "Ann, Bo.*person 1, person 2"),
        ({"box": lambda p, f: {"category_id": p}}, "annotation 2: there is no category with id 1"),
        ({"box": lambda p, f: {"query": True}}, "annotation 1: is a query without an identity"),
        ({"box": lambda p, f: {"query": p, "iscrowd": p}}, "annotation 2: is a query, but is left out"),
        ({"box": lambda p, f: {"attributes": {"rotation": float("nan")}}}, "annotation 1: rotation must be"),
        ({"width": [80, 160, 80]}, r"1\.png is 160x60, but .* is 80x60"),
    ],
)
def test_ambiguous_coco_is_refused_but_serves_as_a_target(tmp_path, options, message):
    file = coco(tmp_path / "a.json", tmp_path, **options)
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        read("coco", file)
    assert len(read("coco", file, "train", labels=False).scenes) == 3


def test_a_stated_size_is_the_upright_images(tmp_path):
    file, exif = coco(tmp_path / "a.json", tmp_path), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (60, 80)).save(tmp_path / "0.png", exif=exif)
    assert tally(read("coco", file)) == (6, 2, 2)
    Image.new("RGB", (80, 60)).save(tmp_path / "0.png", exif=exif)
    with pytest.raises(InputError, match="EXIF rotation"):
        read("coco", file)


def test_a_rotated_box_and_an_unused_identity_field(tmp_path):
    file = coco(tmp_path / "a.json", tmp_path, box=lambda p, f: {"attributes": {"rotation": 90, "worker_id": p}})
    records = read("coco", file)
    assert records.scenes[0].boxes[1].tolist() == [32, 23, 72, 37] and "not used: worker_id" in records.notes[0]


def test_marked_queries_come_in_the_files_order(tmp_path):
    def box(person, frame):
        return {"person_id": person, "query": (person, frame) in ((1, 0), (0, 2))}

    dataset = Dataset("coco", str(coco(tmp_path / "a.json", tmp_path, box=box, camera="aab")))
    queries = Protocol(cross_camera=True).read(dataset).queries
    assert [(q.scene, q.box[0], q.target_scenes.tolist()) for q in queries] == [(0, 45, [1, 2]), (2, 5, [0, 1])]
    coco(tmp_path / "a.json", tmp_path, box=box)
    with pytest.raises(InputError, match="seen by another camera"):
        Protocol(cross_camera=True).read(dataset)


@pytest.mark.parametrize(
    ("row", "classes"),
    [
        ("{f} 1 5 10 14 40 -1 -1 -1 -1 ", None),
        ("{f}.000e+00  1 5 10 14 40", None),
        ("{f},1,5,10,14,40,0.9,0,-1\n{f},2,40,10,30,9,0.8,1,-1\n{f},3,40,30,30,9,0.8,2,-1", None),
        ("{f},1,5,10,14,40,0.9,0,0\n{f},2,40,10,30,9,0.8,2,1", None),
        ("{f},1,5,10,14,40,0.9,0,-1,0\n{f},2,40,10,30,9,0.8,2,-1,0", None),
        ("{f} 1 5 10 14 40 0.9 0\n{f} 2 40 10 30 9 0.8 2", None),
        ("{f},1,5,10,14,40,1,2,1\n{f},2,40,10,30,9,1,1,1", "car\nPerson\n"),
        ("{f},1,5,10,14,40,1,0,1\n{f},2,40,10,30,9,1,1,1", "person\nbicycle\n"),
        ("{f},{f},5,10,14,40,1,2,1", "person 1\nperson 2\n"),
    ],
)
def test_mot_dialects_give_the_one_person(tmp_path, row, classes):
    mot(tmp_path, row, classes=classes)
    records = read("mot", tmp_path)
    assert tally(records) == (3, 1, 1) and records.scenes[0].boxes.tolist() == [[5, 10, 19, 50]]


@pytest.mark.parametrize(
    ("images", "frames", "classes", "expected"),
    [
        ("012", (1, 2), None, [0, 1, 1]),
        ("012", (0, 1), None, [1, 1, 0]),
        ("012", (2, 3), None, [0, 1, 1]),
        ("123", (0, 1), None, [1, 1, 0]),
        (("frame_000000", "frame_000001", "frame_000002"), (1, 2), "person", [1, 1, 0]),
        (("IMG_2031", "IMG_2040", "yard"), (1, 3), "person", [1, 0, 1]),
    ],
)
def test_mot_frames_meet_their_images(tmp_path, images, frames, classes, expected):
    mot(tmp_path, "{f},1,5,10,14,40,1,1,1", frames, images, classes)
    assert [len(scene.boxes) for scene in read("mot", tmp_path).scenes] == expected


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("{f},1,5,10,14,40", {"images": "0123", "frames": (1, 2)}, "from 0 or from 1"),
        ("{f},1,5,10,14,40", {"images": "abc"}, "do not tell which frame"),
        ("{f},1,0.1,0.1,0.2,0.5", {}, "fractions"),
        ("{f},1,5,10,14,40,1,3,1", {}, "every box is left out"),
        ("{f},1,5,10,14,40\n{f},1,45,10,14,40", {}, "id 1 is on two or more boxes"),
        ("{f},1,5,10,14,40,1,0,1\n{f},2,45,10,14,40,1,1,1", {}, "has class 0, COCO's person, and class 1"),
        ("{f},1,5,10,14,40,1,-1,-1,0\n{f},2,45,10,14,40,1,-1,-1,2", {}, "column 10 varies"),
        ("{f},1,5,10,14,40,1,3,1", {"classes": "car\nperson"}, "class 3 is not among the 2"),
    ],
)
def test_ambiguous_mot_is_refused_but_serves_as_a_target(tmp_path, row, options, message):
    mot(tmp_path, row, **options)
    with pytest.raises(InputError, match=message):
        read("mot", tmp_path)
    assert len(read("mot", tmp_path, "train", labels=False).scenes) == len(options.get("images", FRAMES))


def test_a_rare_double_loses_its_identity_and_the_stride_thins_only_training(tmp_path):
    mot(tmp_path, "{f},1,5,10,14,40", frames=(1, 2, 3, 4, 5, 5), images="12345")
    records = read("mot", tmp_path, mot_stride=2)
    assert [scene.identities.tolist() for scene in records.scenes] == [[0]] * 4 + [[-1, -1]]
    for labels in (True, False):
        assert [s.path.stem for s in read("mot", tmp_path, "train", mot_stride=2, labels=labels).scenes] == list("135")
    native.text(tmp_path / "seqinfo.ini", "[Sequence]\nimWidth=160\nimHeight=120\n")
    with pytest.raises(InputError, match=r"seqinfo\.ini.*160x120"):
        read("mot", tmp_path)


@pytest.mark.parametrize("sequence", ["", "S"])
def test_mot_splits_never_stand_in_for_each_other(tmp_path, sequence):
    mot(tmp_path / "train" / sequence, "{f},1,5,10,14,40")
    native.picture(tmp_path / "test" / sequence / "img1/1.png")
    with pytest.raises(InputError, match=r"has no test images\. Left out: 1 sequences without"):
        read("mot", tmp_path)
    mot(tmp_path / "val" / sequence, "{f},1,5,10,14,40")
    for split, folder in (("train", "train"), ("test", "val")):
        assert {s.path.relative_to(tmp_path).parts[0] for s in read("mot", tmp_path, split).scenes} == {folder}
