"""MOTChallenge (MOT15 to MOT20), MOTSynth, and the same format from CVAT and from trackers."""

import dataclasses
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.common.text import read_text
from input_pipeline.media.files import children, files_in
from input_pipeline.media.images import read_image
from input_pipeline.readers.scenes import plausibility
from input_pipeline.readers.scenes.mot_labels import class_names_file, read_labels
from input_pipeline.readers.splits import PARTS, by_part, part_of_folder
from input_pipeline.records import UNLABELLED, ReadOptions, Scene, SceneSet, middle_sighting_queries

LAYOUT = "SEQUENCE/img1/000001.jpg and SEQUENCE/gt/gt.txt, or MOTSynth's frames/ and mot_annotations/"
ORIGIN = "https://motchallenge.net"


class _Sequence(NamedTuple):
    labels: Path  # which may be missing
    frames: Path
    is_synthetic: bool

    @property
    def folder(self) -> Path:
        return self.labels.absolute().parent.parent


def matches(root: Path) -> bool:
    return bool(_sequences(root) or _parts(root))


def _sequences(root: Path) -> list[_Sequence]:
    """Of MOT17's three copies, the first."""
    found: dict[str, _Sequence] = {}
    for folder in (root, *children(root), *children(root / "mot_annotations")):
        if (folder / "gt/gt.txt").is_file() or (folder / "img1").is_dir():
            synthetic = folder.parent.name == "mot_annotations"
            frames = folder.parent.parent / "frames" / folder.name / "rgb" if synthetic else folder / "img1"
            name = re.sub(r"-(DPM|FRCNN|SDP)$", "", folder.name)
            found.setdefault(name, _Sequence(folder / "gt/gt.txt", frames, synthetic))
    return list(found.values())


def _parts(root: Path) -> dict[str, list[_Sequence]]:
    """The sequences in train/, test/ and val/. One such name among other sequences makes no split."""
    folders = by_part(children(root), lambda folder: part_of_folder(folder.name))
    parts = {}
    for part, own_folders in folders.items():
        sequences = [sequence for folder in own_folders for sequence in _sequences(folder)]
        if sequences:
            parts[part] = sequences
    others = set(_sequences(root)).difference(*parts.values())
    return parts if len(parts) > 1 or not others else {}


def _sequences_of(root: Path, split: str) -> list[_Sequence]:
    """Without splits, everything is both. Benchmarks withhold the labels of test/, and then val/ takes its place."""
    if not (parts := _parts(root)):
        return _sequences(root)
    choices = [parts[part] for part in PARTS[split] if part in parts]
    return max(choices, key=lambda sequences: any(each.labels.is_file() for each in sequences), default=[])


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    scenes: list[Scene] = []
    left_out: Counter[str] = Counter()
    notes: list[str] = []
    next_identity = 0
    for sequence in progress(_sequences_of(root, split), "Reading MOT"):
        if options.labels and not sequence.labels.is_file():
            left_out["sequences without gt/gt.txt"] += 1
            continue
        frames = _frames(sequence)
        if options.labels:
            frames = _labelled(sequence, frames, next_identity, left_out, notes)
            next_identity = 1 + max(int(scene.identities.max(initial=next_identity - 1)) for scene in frames)
        scenes += frames[:: options.mot_stride if split == "train" else 1]
    queries = middle_sighting_queries(scenes) if split == "test" else []
    return SceneSet(scenes, queries, left_out, list(dict.fromkeys(notes)))


def _frames(sequence: _Sequence) -> list[Scene]:
    """In order, without people. Beside images named by number, any other is no frame."""
    images = files_in(sequence.frames)
    name = sequence.folder.name
    if not images:
        raise InputError(f"{sequence.frames}: no frames. Unpack the sequence's frames there.")
    images = [file for file in images if file.stem.isdecimal()] or images
    return [Scene(f"{name}/{file.name}", file, sequence=name) for file in images]


def _frame_numbers(sequence: _Sequence, frames: list[Scene]) -> list[int]:
    """The number that ends each name. CVAT counts images that keep their own names in alphabetical order."""
    stems = [frame.path.stem for frame in frames]
    parts = [match for stem in stems if (match := re.fullmatch(r"(.*?)(\d+)", stem))]
    prefixes = {match[1] for match in parts}
    numbers = [int(match[2]) for match in parts]
    is_numbered = len(prefixes) == 1 and len(set(numbers)) == len(stems)
    from_cvat = class_names_file(sequence.labels).is_file()
    if is_numbered and (not from_cvat or prefixes <= {"", "frame_"}):
        return numbers
    if from_cvat and stems == sorted(set(stems)):
        return list(range(1, len(stems) + 1))
    raise InputError(
        f"{sequence.frames}: the images' names do not tell which frame each is. Keep one image a frame, named by "
        "its number in gt.txt, as in 000001.jpg."
    )


def _size(sequence: _Sequence, frame: Path) -> tuple[int, int]:
    """Width and height, which must be those of seqinfo.ini."""
    height, width, _ = read_image(frame).shape
    if (file := sequence.folder / "seqinfo.ini").is_file():
        stated = dict(re.findall(r"^\s*im(width|height)\s*=\s*([1-9]\d*)", read_text(file).lower(), re.MULTILINE))
        if len(stated) == 2:
            plausibility.check_image_size(file, (int(stated["width"]), int(stated["height"])), frame, (width, height))
    return width, height


def _labelled(
    sequence: _Sequence, frames: list[Scene], first_identity: int, left_out: Counter[str], notes: list[str]
) -> list[Scene]:
    file = sequence.labels
    numbers = _frame_numbers(sequence, frames)
    counts_from_one = sequence.is_synthetic or class_names_file(file).is_file()
    images = {number: frame.path for number, frame in zip(numbers, frames, strict=True)}
    labels = read_labels(file, images, counts_from_one, notes)

    width, height = _size(sequence, frames[0].path)
    plausibility.check_box_form(file, labels.boxes, np.array([width, height]))
    corners, sides = np.hsplit(labels.boxes, 2)
    boxes, on_image = clip_boxes(np.hstack([corners, corners + sides]), height, width)
    is_person = labels.counted & on_image
    is_ignored = ~labels.counted & labels.like_people & on_image
    dropped = Counter({"rows that are flagged, no pedestrian or under 25% visible": int((~labels.counted).sum())})
    dropped[plausibility.OFF_IMAGE] = int((labels.counted & ~on_image).sum())
    plausibility.check_some_left(file, is_person.sum(), dropped)
    left_out.update(dropped)

    identified = labels.counted & (labels.ids >= 0)
    identities = np.full(len(boxes), UNLABELLED, np.int64)
    ids, ranks = np.unique(labels.ids[identified], return_inverse=True)
    identities[identified] = first_identity + ranks
    order = np.argsort(labels.frames, kind="stable")
    rows_by_frame = np.split(order, np.searchsorted(labels.frames[order], numbers[1:]))
    scenes = []
    for scene, rows in zip(frames, rows_by_frame, strict=True):
        people, ignored = rows[is_person[rows]], rows[is_ignored[rows]]
        scenes.append(
            dataclasses.replace(scene, boxes=boxes[people], identities=identities[people], ignored=boxes[ignored])
        )
    names = {identity: f"id {number:.0f}" for identity, number in enumerate(ids, first_identity)}
    return plausibility.without_doubles(file, scenes, names, left_out)
