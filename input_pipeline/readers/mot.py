"""MOTChallenge (MOT15 to MOT20) and MOTSynth. Coordinates are taken as written."""

import dataclasses
import re
from collections import Counter
from pathlib import Path

import numpy as np

from input_pipeline.boxes import clip_boxes
from input_pipeline.errors import InputError
from input_pipeline.media.files import children, files_in
from input_pipeline.media.images import read_image
from input_pipeline.parallel import progress
from input_pipeline.readers.tables import as_numbers, read_rows
from input_pipeline.records import UNLABELLED, ReadOptions, Scene, SceneSet, middle_sighting_queries

LAYOUT = "SEQUENCE/img1/000001.jpg and SEQUENCE/gt/gt.txt, or MOTSynth's frames/ and mot_annotations/"
ORIGIN = "https://motchallenge.net"

MIN_VISIBILITY = 0.25
_PEDESTRIAN = 1
_LIKE_PEOPLE = (1, 2, 7, 8, 12, 13)  # classes that training must not take for background
# A file's columns -> how many of them are read. MOT15's ten end in world coordinates; MOTSynth has twelve.
_COLUMNS_READ = {6: 6, 7: 7, 9: 9, 10: 7, 12: 9}
_FRAME, _PERSON, _USED, _CLASS, _VISIBILITY = 0, 1, 6, 7, 8


def matches(root: Path) -> bool:
    return bool(_sequences(root) or _sequences(root / "train"))


def _sequences(root: Path) -> list[tuple[Path, Path]]:
    """Each sequence's labels, which may be missing, and its folder of frames; of MOT17's three copies, the first."""
    found: dict[str, tuple[Path, Path]] = {}
    for folder in (root, *children(root), *children(root / "mot_annotations")):
        if (folder / "gt/gt.txt").is_file() or (folder / "img1").is_dir():
            synthetic = folder.parent.name == "mot_annotations"
            frames = folder.parent.parent / "frames" / folder.name / "rgb" if synthetic else folder / "img1"
            found.setdefault(re.sub(r"-(DPM|FRCNN|SDP)$", "", folder.name), (folder / "gt/gt.txt", frames))
    return list(found.values())


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    """A folder of sequences is both splits; a folder with train/ and test/ gives the one asked for."""
    scenes: list[Scene] = []
    left_out: Counter[str] = Counter()
    next_identity = 0
    for labels, folder in progress(_sequences(root) or _sequences(root / split), "Reading MOT"):
        if not options.labels:
            scenes += _frames(folder, labels).values()
        elif not labels.is_file():
            left_out["sequences without gt/gt.txt"] += 1
        else:
            sequence = _labelled(_frames(folder, labels), labels, next_identity, left_out)
            next_identity = 1 + max(int(scene.identities.max(initial=next_identity - 1)) for scene in sequence)
            scenes += sequence
    return SceneSet(scenes, middle_sighting_queries(scenes) if split == "test" else [], left_out)


def _frames(folder: Path, labels: Path) -> dict[int, Scene]:
    """By number, in order, without people."""
    images = {int(file.stem): file for file in files_in(folder) if file.stem.isdecimal()}
    if not images:
        raise InputError(f"{folder}: no frames named by number. Unpack the sequence's frames there.")
    sequence = labels.absolute().parent.parent.name
    return {
        number: Scene(f"{sequence}/{file.name}", file, sequence=sequence) for number, file in sorted(images.items())
    }


def _labelled(frames: dict[int, Scene], labels: Path, first_identity: int, left_out: Counter[str]) -> list[Scene]:
    table = _read_labels(labels, frames)
    corners, sizes, category, visibility = table[:, 2:4], table[:, 4:6], table[:, _CLASS], table[:, _VISIBILITY]
    visible = (category == _PEDESTRIAN) & ((visibility >= MIN_VISIBILITY) | (visibility == -1))
    counted = (table[:, _USED] != 0) & (visible | (category == -1))  # -1 stands for "not given"
    height, width, _ = read_image(frames[min(frames)].path).shape
    boxes, on_image = clip_boxes(np.hstack([corners, corners + sizes]), height, width)
    left_out["rows that are flagged, no pedestrian or under 25% visible"] += int((~counted).sum())
    left_out["boxes without area on the image"] += int((counted & ~on_image).sum())
    identified, identities = counted & (table[:, _PERSON] >= 0), np.full(len(table), UNLABELLED, np.int64)
    identities[identified] = first_identity + np.unique(table[identified, _PERSON], return_inverse=True)[1]
    is_person, is_ignored = counted & on_image, ~counted & on_image & np.isin(category, (*_LIKE_PEOPLE, -1))
    order = np.argsort(table[:, _FRAME], kind="stable")
    rows_by_frame = np.split(order, np.searchsorted(table[order, _FRAME], list(frames)[1:]))
    scenes = []
    for scene, rows in zip(frames.values(), rows_by_frame, strict=True):
        people, ignored = rows[is_person[rows]], rows[is_ignored[rows]]
        scenes.append(
            dataclasses.replace(scene, boxes=boxes[people], identities=identities[people], ignored=boxes[ignored])
        )
    return scenes


def _read_labels(labels: Path, frames: dict[int, Scene]) -> np.ndarray:
    """[rows, 9], checked, with frames numbered as the images are, and 1 in the columns that the file lacks."""
    rows = list(read_rows(labels, "frame, id, left, top, width, height", ";,\t"))
    if (width := len(rows[0].fields)) not in _COLUMNS_READ:
        raise InputError(
            f"{labels}, line {rows[0].line}: has {width} fields, and a MOT file has 6, 7, 9, 10 or 12. "
            "Export it again, with no column empty."
        )
    table = np.pad(as_numbers(rows, _COLUMNS_READ[width]), ((0, 0), (0, 9 - _COLUMNS_READ[width])), constant_values=1)
    for column in (_FRAME, _PERSON, _CLASS):
        for fractional in np.flatnonzero(table[:, column] % 1):
            rows[fractional].integer(column)  # raises, as does the next
    for negative in np.flatnonzero((table[:, 4:6] < 0).any(1)):
        rows[negative].box(2)
    table[:, _FRAME] -= 0 in frames and 0 not in table[:, _FRAME]
    for missing in np.flatnonzero(~np.isin(table[:, _FRAME], list(frames))):
        folder = frames[min(frames)].path.parent
        raise rows[missing].error(f"frame {rows[missing].integer(_FRAME)} has no image in {folder}")
    return table
