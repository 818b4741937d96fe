"""Files as people save them read like clean ones; broken ones get an error that says where and why."""

import re

import numpy as np
import pytest
from PIL import Image

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.inspection import check_images
from input_pipeline.media.images import read_image
from input_pipeline.records import ReadOptions
from tests.support import native_formats as native

WRITERS = {
    "mot": native.write_mot,
    "prw": native.write_prw,
    "msmt17": native.write_msmt17,
    "jta": native.write_jta,
    "coco": native.write_coco,
}
HEADERS = {"mot": "frame,id,left,top,width,height,use,class,visibility", "prw": "id x y w h frame", "msmt17": "path id"}
HABITS = {
    "bom": lambda text, kind: "\ufeff" + text,
    "crlf": lambda text, kind: text.replace("\n", "\r\n"),
    "blank_lines": lambda text, kind: "\n" + text.replace("\n", "\n \n"),
    "stray_spaces": lambda text, kind: text.replace(",", " , ").replace("\n", " \t\n  "),
    "floats": lambda text, kind: re.sub(r"(?<![\w./])(\d+)(?![\w./])", r"\1.0", text),
    "header": lambda text, kind: f"{HEADERS[kind]}\n{text}" if kind in HEADERS else text,
    "semicolons": lambda text, kind: text.replace(",", ";") if kind == "mot" else text,
    "tabs": lambda text, kind: text.replace("," if kind == "mot" else " ", "\t").replace("red\t", "red "),
    "title": lambda text, kind: f"Exported on 31 December\n{text}" if kind == "mot" else text,
    "no_last_newline": lambda text, kind: text.rstrip(),
}


def content(kind, root):
    def plain(value):
        return value.tolist() if isinstance(value, np.ndarray) else getattr(value, "name", value)

    records = Dataset(kind, str(root)).read("test")
    items = (records.crops if kind == "msmt17" else records.scenes) + records.queries
    assert len(items) > 2
    return [{name: plain(value) for name, value in vars(item).items()} for item in items], records.left_out


@pytest.mark.parametrize("kind", WRITERS)
def test_each_habit_and_random_mixtures_read_like_the_clean_file(tmp_path, rng, kind):
    file = WRITERS[kind](tmp_path / "data")
    clean, expected = file.read_text(), content(kind, tmp_path / "data")
    mixtures = [[name for name in HABITS if rng.random() < 0.5] for _ in range(20)]
    for habits in [[name] for name in HABITS] + mixtures:
        text = clean
        for name in reversed(habits):
            text = HABITS[name](text, kind)
        native.text(file, text)
        assert content(kind, tmp_path / "data") == expected, habits
    native.text(tmp_path / "__MACOSX/._data", "litter")
    assert content(kind, tmp_path) == expected  # one level deeper, as unzipping leaves it


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("mot", "12.5,5,20", "12.5,5,-20", "line 4: the box has a negative size"),
        ("mot", "12.5", "nan", "line 4: column 3 should be a finite number"),
        ("mot", "12.5", "12,5", "line 4: it has 10 fields"),
        ("mot", "1,7,10", "x,7,10", "line 1: column 1"),
        ("mot", "3,7,", "9,7,", "line 4: frame 9 has no image"),
        ("mot", "3,7,", "3,7.5,", "line 4: column 2 should be a whole number"),
        ("mot", "40,0,9,9,0", "40,0,NaN,9,0", "line 5: column 5"),
        ("mot", ",", "|", "line 1: expected frame, id"),
        ("mot", "1,7,10,5,20,40,1,1,1", "1;7;10,5;5;20;40;1;1;1", "line 1: column 3 should be a finite number"),
        ("jta", "[7, 77, 3,", '[7, "n/a", 3,', "row 63: expected one list of rows"),
        ("coco", '"name": "dog"', '"name": null', "category 2: has no name"),
        ("prw", "c1s2_000009", "c9s9_000009", "line 2: c9s9_000009 is not a frame"),
        ("prw", "5 1 1 20", "5 1 1 -20", "line 2: the box has a negative size"),
        ("prw", "5 1 1 20", "5 1 20", "line 2: expected id, x"),
        ("msmt17", ".jpg 1", ".jpg", "line 2: expected path, id"),
        ("msmt17", "_02_", "_xx_", "line 2: the third part"),
        ("jta", "[11, 79, 21, -50.0", "[11, 79, 21, NaN", "row 1: needs finite numbers"),
        ("jta", "[7, 77, 3,", "[7, 76, 3,", "person 76 has 1 joints in frame 7"),
        ("jta", "[7, 77,", "[19, 77,", "frame 19 has labels but no image"),
        ("jta", "1]]", "1]", "not valid JSON"),
        ("coco", "    10,", "    -10,", "annotation 1: bbox must be finite"),
        ("coco", "    30,", "    NaN,", "annotation 3: bbox must be finite"),
        ("coco", '"image_id": 1', '"image_id": 5', "annotation 1: there is no image with id 5"),
        ("coco", '"images"', '"pictures"', "not COCO"),
    ],
)
def test_broken_annotations_are_named(tmp_path, kind, old, new, message):
    file = WRITERS[kind](tmp_path)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{file.name}.*{message}"):
        content(kind, tmp_path)


@pytest.mark.parametrize("kind", WRITERS)
def test_an_empty_file_is_not_a_set_without_people(tmp_path, kind):
    file = WRITERS[kind](tmp_path)
    file.write_text(HEADERS.get(kind, "") + "\n")
    with pytest.raises(InputError, match=file.name):
        content(kind, tmp_path)


def test_a_mot_file_that_lost_a_column_is_refused(tmp_path):
    file = native.write_mot(tmp_path)
    file.write_text(re.sub(r"[^,]+\n", "\n", file.read_text()))
    with pytest.raises(InputError, match="line 1: has 8 fields"):
        content("mot", tmp_path)


def test_jta_reads_the_same_in_blocks_and_counts_rows_and_lines_across_them(tmp_path, monkeypatch):
    file = native.write_jta(tmp_path)
    clean, expected = file.read_text(), content("jta", tmp_path)
    monkeypatch.setattr("input_pipeline.common.text._BLOCK_CHARACTERS", 500)
    assert content("jta", tmp_path) == expected
    for fault, message in (("NaN", "row 63: needs finite"), ("?", "line 63: not valid JSON")):
        file.write_text(clean.replace("[7, 77, 3,", f"[7, 77, {fault},"))
        with pytest.raises(InputError, match=message):
            content("jta", tmp_path)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [("mot", "S/gt/*"), ("prw", "annotations/*"), ("jta", "annotations/train/*"), ("coco", "*.json")],
)
def test_a_target_is_listed_alike_with_its_labels_broken_or_gone(tmp_path, kind, labels):
    def listed(**options):
        scenes = Dataset(kind, str(tmp_path)).read("train", ReadOptions(**options)).scenes
        return [(scene.name, scene.path, scene.sequence, scene.frame) for scene in scenes], scenes

    WRITERS[kind](tmp_path)
    expected, _ = listed()
    for change in ("broken", "gone"):
        for file in tmp_path.glob(labels):
            if kind == "coco":  # the file also lists the images
                file.write_text(file.read_text().replace('"bbox"' if change == "broken" else '"annotations"', '"x"'))
            elif change == "broken":
                file.write_text("no labels")
            else:
                file.unlink()
        found, scenes = listed(labels=False)
        assert found == expected and found and not any(len(scene.boxes) + len(scene.ignored) for scene in scenes)


def test_truncated_and_missing_images_are_named(tmp_path):
    native.write_prw(tmp_path)
    records, file = Dataset("prw", str(tmp_path)).read("test"), tmp_path / "frames/c2s1_000001.jpg"
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"c2s1_000001\.jpg: not a whole"):
        check_images(records)
    file.unlink()
    with pytest.raises(InputError, match=r"c2s1_000001\.jpg: no such image"):
        check_images(records)


def test_a_query_off_its_image_is_found_before_any_work(tmp_path):
    file = native.write_prw(tmp_path)
    file.write_text(file.read_text().replace("5 1 1 20", "5 900 1 20"))
    with pytest.raises(InputError, match=r"c1s2_000009\.jpg: the query box .* lies off the 80x60 image"):
        check_images(Dataset("prw", str(tmp_path)).read("test"))


def test_image_modes_read_alike(tmp_path, rng):
    image = rng.integers(256, size=(20, 30, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    Image.fromarray(np.rot90(image)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(image).convert("RGBA").save(tmp_path / "透明 image.PNG")
    Image.fromarray(image[..., 0]).save(tmp_path / "grey.png")
    Image.fromarray(image[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("turned.png", "透明 image.PNG"):
        np.testing.assert_array_equal(read_image(tmp_path / name), image)
    for name in ("grey.png", "deep.png"):
        np.testing.assert_array_equal(read_image(tmp_path / name), image[..., [0, 0, 0]])


@pytest.mark.parametrize("side", [9000, 20000])
def test_a_huge_image_is_refused(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="limit of 64,000,000 pixels"):
        read_image(tmp_path / "huge.png")
