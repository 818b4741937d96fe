"""Finding and reading the MOT file of a video."""

import numpy as np
import pytest

from input_pipeline.common.errors import InputError
from input_pipeline.readers.given_boxes import find_box_files, read_boxes

BOX = [10, 20, 40, 60]


def found(root, videos, files):
    (root / "boxes").mkdir()
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    boxes = find_box_files([root / "cams" / video for video in videos], root / "boxes")
    return [file.relative_to(root).as_posix() for file in boxes.values()]


@pytest.mark.parametrize(
    ("videos", "files"),
    [
        (["a.mp4", "b.mp4"], ["boxes/a.txt", "boxes/b.mp4.txt"]),
        (["gate/a.mp4", "yard/a.mp4", "a.mp4"], ["boxes/gate/a.txt", "boxes/yard/a.txt", "boxes/a.txt"]),
        (["gate/12.00.mp4", "yard/12.00.mp4"], ["boxes/gate_12_00.txt", "boxes/yard_12_00.txt"]),
        (["a.mp4", "b.mp4"], ["boxes/a/det/det.txt", "boxes/b/gt/gt.txt"]),
        (["a.mp4", "b.mp4", "c/video.mp4"], ["cams/a.txt", "cams/b/det/det.txt", "cams/c/gt/gt.txt"]),
        (["x" * 10 + "y" * 50 + ".mp4"], ["boxes/" + "y" * 50 + ".txt"]),
    ],
)
def test_each_video_finds_its_file(tmp_path, videos, files):
    assert found(tmp_path, videos, files) == files


@pytest.mark.parametrize(
    ("videos", "files", "message"),
    [
        (["a.mp4", "b.mp4", "c.mp4"], ["boxes/a.txt"], r"b\.mp4: has no boxes, like 1 other video"),
        (["yard/a.mp4"], ["boxes/gate/a.txt"], "has no boxes"),
        (["a.mp4"], ["boxes/a/det/det.txt", "boxes/a/gt/gt.txt"], r"could be .*det\.txt or .*gt\.txt"),
        (["gate/a.mp4", "yard/a.mp4"], ["boxes/a.txt"], "could be the boxes of"),
    ],
)
def test_missing_and_ambiguous_files_are_refused(tmp_path, videos, files, message):
    with pytest.raises(InputError, match=message):
        found(tmp_path, videos, files)


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        (
            "3,-1,10,20,30,40,0.25,-1,-1,-1\n1,7,10,20,30,40,.5,-1,-1,-1\n3,8,10,20,30,40,.75,-1,-1,-1",
            {0: [0.5], 2: [0.75, 0.25]},
        ),
        ("1,-1,10,20,30,40,-1.0986\n1,-1,10,20,30,40,1.0986", {0: [0.75, 0.25]}),
        ("1,-1,10,20,30,40,25\n1,-1,10,20,30,40,90", {0: [0.9, 0.25]}),
        ("1,1,10,20,30,40,-1,-1,-1,-1", {0: [1]}),
        ("0 1 10 20 30 40\r\n2 1 10 20 30 40\r\n", {0: [1], 2: [1]}),
        ("1,1,10,20,30,40,1,1,1\n2,2,10,20,30,40,0,1,1\n3,3,10,20,30,40,1,3,1", {0: [1]}),
        ("1,1,10,20,30,40,0.5,0,0\n2,2,10,20,30,40,0.9,2,1", {0: [0.5]}),
        ("1,1,10,20,0,40,0.5", {}),
        ("\n", {}),
    ],
    ids=["tracks", "margins", "percent", "no scores", "from 0", "ground truth", "coco classes", "no area", "empty"],
)
def test_boxes_are_read_by_frame_and_best_first(tmp_path, text, scores):
    (tmp_path / "a.txt").write_text(text)
    boxes = read_boxes(tmp_path / "a.txt")
    assert list(boxes) == list(scores)
    for frame, expected in scores.items():
        assert boxes[frame].dtype == np.float32
        np.testing.assert_allclose(boxes[frame], [[*BOX, score] for score in expected], atol=1e-4)


def test_cvats_list_of_classes_says_who_is_a_person(tmp_path):
    (tmp_path / "labels.txt").write_text("car\nperson\n")
    (tmp_path / "gt.txt").write_text("1,1,10,20,30,40,1,1,1.0\n2,2,10,20,30,40,1,2,1.0\n")
    assert {frame: boxes.tolist() for frame, boxes in read_boxes(tmp_path / "gt.txt").items()} == {1: [[*BOX, 1]]}


@pytest.mark.parametrize("line", ["-1,1,10,20,30,40,1", "1.5,1,10,20,30,40,1", "1,1,10,20,-30,40,1", "1,1,1,2,3,4,nan"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "a.txt").write_text(f"1,1,10,20,30,40,1\n{line}\n")
    with pytest.raises(InputError, match=r"a\.txt, line 2"):
        read_boxes(tmp_path / "a.txt")
