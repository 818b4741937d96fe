"""MOTChallenge (MOT15 to MOT20) and MOTSynth. Coordinates are taken as written."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.files import children, files_in
from input_pipeline.images import clip_boxes, read_image
from input_pipeline.readers.tables import Row, read_rows
from input_pipeline.records import ReadOptions, Scene, SceneSet, middle_sighting_queries

LAYOUT = "SEQUENCE/img1/000001.jpg and SEQUENCE/gt/gt.txt, or MOTSynth's frames/ and mot_annotations/"
ORIGIN = "https://motchallenge.net"

MIN_VISIBILITY = 0.25
_PEDESTRIAN = 1
_LIKE_PEOPLE = (1, 2, 7, 8, 12, 13)  # classes that training must not take for background
_MOTSYNTH_COLUMNS = 12


def matches(root: Path) -> bool:
    return bool(_sequences(root) or _sequences(root / "train"))


def _sequences(root: Path) -> list[tuple[Path, Path]]:
    """Each sequence's labels and folder of frames; of MOT17's three copies, the first."""
    found: dict[str, tuple[Path, Path]] = {}
    for folder in (root, *children(root), *children(root / "mot_annotations")):
        if (folder / "gt/gt.txt").is_file():
            synthetic = folder.parent.name == "mot_annotations"
            frames = folder.parent.parent / "frames" / folder.name / "rgb" if synthetic else folder / "img1"
            found.setdefault(re.sub(r"-(DPM|FRCNN|SDP)$", "", folder.name), (folder / "gt/gt.txt", frames))
    return list(found.values())


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    """A folder of sequences is both splits; a folder with train/ and test/ gives the one asked for."""
    scenes: list[Scene] = []
    left_out: Counter[str] = Counter()
    next_identity = 0
    for labels, frames in _sequences(root) or _sequences(root / split):
        sequence = _read_sequence(labels, frames, next_identity, left_out)
        next_identity = 1 + max(int(scene.identities.max(initial=next_identity - 1)) for scene in sequence)
        scenes += sequence
    return SceneSet(scenes, middle_sighting_queries(scenes) if split == "test" else [], left_out)


def _read_sequence(labels: Path, folder: Path, first_identity: int, left_out: Counter[str]) -> list[Scene]:
    images = {int(file.stem): file for file in files_in(folder) if file.stem.isdecimal()}
    if not images:
        raise InputError(f"{folder}: no frames named by number, for the labels in {labels}. Unpack them there.")
    rows = list(read_rows(labels, "frame, id, left, top, width, height", ","))
    from_zero = any(row.integer(0) == 0 for row in rows)
    shift = -1 if 0 in images and not from_zero else 0
    people: dict[int, list[Row]] = defaultdict(list)
    ignored: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        frame = row.integer(0) + shift
        if frame not in images:
            raise row.error(f"frame {row.integer(0)} has no image in {folder}")
        category, visibility = _category_and_visibility(row)
        used = len(row.fields) < 7 or row.number(6) != 0
        if used and category == _PEDESTRIAN and visibility >= MIN_VISIBILITY:
            people[frame].append(row)
        else:
            left_out["rows that are flagged, no pedestrian or under 25% visible"] += 1
            if category in _LIKE_PEOPLE:
                ignored[frame].append(row)
    numbers = sorted({row.integer(1) for rows in people.values() for row in rows if row.integer(1) >= 0})
    identity_of = {number: first_identity + i for i, number in enumerate(numbers)}
    height, width, _ = read_image(images[min(images)]).shape

    def clipped(frame_rows: list[Row]) -> tuple[np.ndarray, np.ndarray]:
        return clip_boxes(np.array([row.box(2) for row in frame_rows]).reshape(-1, 4), height, width)

    sequence = labels.absolute().parent.parent.name
    scenes = []
    for frame, image in sorted(images.items()):
        (boxes, kept), (regions, kept_regions) = clipped(people[frame]), clipped(ignored[frame])
        left_out["boxes without area on the image"] += int((~kept).sum())
        identities = np.array([identity_of.get(row.integer(1), -1) for row in people[frame]], np.int64)
        name = f"{sequence}/{image.name}"
        scenes.append(Scene(name, image, boxes[kept], identities[kept], sequence, ignored=regions[kept_regions]))
    return scenes


def _category_and_visibility(row: Row) -> tuple[int, float]:
    """Only 9- and 12-column files have them: MOT15's ten columns end in world coordinates."""
    if len(row.fields) not in (9, _MOTSYNTH_COLUMNS) or row.number(7) == -1:
        return _PEDESTRIAN, 1.0
    return row.integer(7), 1.0 if row.number(8) == -1 else row.number(8)
