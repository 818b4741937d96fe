"""JTA (Fabbri et al., 2018): synthetic videos with joints, from which boxes are derived."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.common.text import read_json_rows
from input_pipeline.media.files import children, files_in
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from input_pipeline.records import ReadOptions, Scene, SceneSet, middle_sighting_queries

LAYOUT = "annotations/train/seq_N.json, with videos/train/seq_N.mp4 or frames/train/seq_N/1.jpg"
ORIGIN = "https://github.com/fabbrimatteo/JTA-Dataset"

JOINTS = 22
TEST_STRIDE = 6
MAX_OCCLUDED_JOINTS = 12
_PADDING = np.array([0.05, 0.075])  # of the joints' width and height, on each side, as in the JTA toolkit
_COLUMNS = 10
_FRAME, _PERSON, _JOINT, _X, _Y, _OCCLUDED = 0, 1, 2, 3, 4, 8

_Source = tuple[Path, int | None]  # an image, or a video and a frame of it


def matches(root: Path) -> bool:
    return bool(_sequences(root))


def _sequences(root: Path) -> list[str]:
    """Those that have labels; if none has, those that have frames or a video."""
    entries = (
        files_in(root / "annotations/train", {".json"})
        or children(root / "frames/train")
        or files_in(root / "videos/train", {".mp4"})
    )
    return [entry.stem for entry in entries]


def held_out_count(sequences: int) -> int:
    """How many of the highest-numbered sequences form the test split: 30 of 256, and in proportion."""
    return max(round(sequences * 30 / 256), 1) if sequences > 1 else 0


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    sequences = _sequences(root)
    boundary = len(sequences) - held_out_count(len(sequences))
    sequences = sequences[:boundary] if split == "train" else sequences[boundary:]
    stride = options.jta_stride if split == "train" else TEST_STRIDE
    scenes: list[Scene] = []
    left_out: Counter[str] = Counter()
    identities: dict[tuple[str, int], int] = {}  # person numbers recur across sequences
    for sequence in progress(sequences, "Reading JTA"):
        file = root / "annotations/train" / f"{sequence}.json"
        joints = _read_joints(file, stride) if options.labels else np.zeros((0, _COLUMNS))
        frame_of, person_of, boxes, occluded = people_from_joints(joints, file)
        sources, size = _frame_sources(root, sequence, stride)
        if missing := set(frame_of.tolist()) - sources.keys():
            raise InputError(f"{file}: frame {min(missing)} has labels but no image. Copy or extract its video again.")
        boxes, on_screen = clip_boxes(boxes, *size)
        visible = occluded <= MAX_OCCLUDED_JOINTS
        left_out["people with 13 or more occluded joints"] += int((~visible).sum())
        left_out["people off the image"] += int((visible & ~on_screen).sum())
        for frame, (path, video_frame) in sources.items():
            here = np.flatnonzero((frame_of == frame) & visible & on_screen)
            numbers = [identities.setdefault((sequence, person), len(identities)) for person in person_of[here]]
            name = f"{sequence}/{frame}.jpg"
            scenes.append(Scene(name, path, boxes[here], np.array(numbers, np.int64), sequence, video_frame))
    return SceneSet(scenes, middle_sighting_queries(scenes) if split == "test" else [], left_out)


def people_from_joints(joints: np.ndarray, file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Rows [J, 10] in any order -> each person's frame, number, padded box and count of occluded joints."""
    joints = joints[np.lexsort(joints[:, [_JOINT, _PERSON, _FRAME]].T)]
    keys, counts = np.unique(joints[:, [_FRAME, _PERSON]].astype(np.int64), axis=0, return_counts=True)
    if (odd := np.flatnonzero(counts != JOINTS)).size:
        frame, person = keys[odd[0]]
        raise InputError(
            f"{file}: person {person} has {counts[odd[0]]} joints in frame {frame}, not {JOINTS}. Copy it again."
        )
    poses = joints.reshape(-1, JOINTS, _COLUMNS)
    low, high = poses[:, :, [_X, _Y]].min(1), poses[:, :, [_X, _Y]].max(1)
    margin = (high - low) * _PADDING
    boxes = np.hstack([low - margin, high + margin])
    occluded = (poses[:, :, _OCCLUDED] != 0).sum(1)
    return keys[:, 0], keys[:, 1], boxes, occluded


def _read_joints(file: Path, stride: int) -> np.ndarray:
    """The rows of frames 1, 1 + stride, ..., once all rows are checked."""
    kept, rows_before = [], 0
    for rows in read_json_rows(file):
        try:
            joints = np.array(rows, np.float64).reshape(len(rows), _COLUMNS)
        except (TypeError, ValueError) as error:
            place = f", row {rows_before + _first_odd_row(rows) + 1}" if isinstance(rows, list) else ""
            raise InputError(f"{file}{place}: expected one list of rows with 10 numbers each. Correct it.") from error
        numbering = joints[:, [_FRAME, _PERSON]]
        bad = ~np.isfinite(joints).all(1) | (numbering != np.round(numbering)).any(1) | (joints[:, _FRAME] < 1)
        if bad.any():
            raise InputError(
                f"{file}, row {rows_before + bad.argmax() + 1}: needs finite numbers, a whole person number and a "
                f"whole frame from 1, but is {rows[bad.argmax()]}. Correct it."
            )
        kept.append(joints[(joints[:, _FRAME] - 1) % stride == 0])
        rows_before += len(rows)
    return np.concatenate(kept)


def _first_odd_row(rows: list[Any]) -> int:
    whole = [isinstance(row, list) and len(row) == _COLUMNS and {*map(type, row)} <= {int, float} for row in rows]
    return whole.index(False)


def _frame_sources(root: Path, sequence: str, stride: int) -> tuple[dict[int, _Source], tuple[int, int]]:
    """Where frames 1, 1 + stride, ... are stored, and their height and width. Extracted frames win over the video."""
    for folder in (root / "frames/train" / sequence, root / "train" / sequence):
        if images := {int(file.stem): file for file in files_in(folder) if file.stem.isdecimal()}:
            first = 0 if 0 in images else 1
            height, width, _ = read_image(images[min(images)]).shape
            chosen = (number for number in sorted(images) if (number - first) % stride == 0)
            return {number - first + 1: (images[number], None) for number in chosen}, (height, width)
    video = Video(root / "videos/train" / f"{sequence}.mp4")
    return {i + 1: (video.path, i) for i in range(0, video.frame_count, stride)}, video.size
