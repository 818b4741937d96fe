"""What the rows of a gt.txt mean, whether a benchmark, CVAT or a tracker wrote them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_text
from input_pipeline.readers.annotation_files import Row, as_numbers, read_rows
from input_pipeline.readers.categories import people_categories

MIN_VISIBILITY = 0.25
_NOT_GIVEN, _COCO_PERSON, _PEDESTRIAN = -1, 0, 1
# MOTChallenge's other classes that training must not take for background.
_LIKE_PEOPLE = {2: "person on vehicle", 7: "static person", 8: "distractor", 12: "reflection", 13: "crowd"}
_FRAME, _PERSON, _USED, _CLASS, _VISIBILITY = 0, 1, 6, 7, 8


class Labels(NamedTuple):
    """N rows."""

    frames: np.ndarray  # numbered as the images are
    ids: np.ndarray  # negative if unknown
    boxes: np.ndarray  # [N, 4] x, y, w, h
    counted: np.ndarray  # people to learn and to find
    like_people: np.ndarray  # those, and others that are no background


def class_names_file(labels: Path) -> Path:
    """Where CVAT lists the classes."""
    return labels.with_name("labels.txt")


def read_labels(file: Path, images: dict[int, Path], counts_from_one: bool, notes: list[str]) -> Labels:
    """`images` are by number; `counts_from_one` says that the file's writer is known to."""
    rows = list(read_rows(file, "frame, id, left, top, width, height", ";,\t"))
    table = _table(rows)
    frames = table[:, _FRAME] + _frame_offset(file, table[:, _FRAME], images, counts_from_one, notes)
    for missing in np.flatnonzero(~np.isin(frames, list(images))):
        folder = images[min(images)].parent
        raise rows[missing].error(f"frame {rows[missing].integer(_FRAME)} has no image in {folder}")
    ids, classes, used, visibility = table[:, _PERSON], table[:, _CLASS], table[:, _USED], table[:, _VISIBILITY]
    if class_names_file(file).is_file():
        people, alike = _named_classes(class_names_file(file), rows, classes, notes)
    else:
        people, alike = _numbered_classes(file, table, notes)
    individuals = [number for number, individual in people.items() if individual]
    if np.isin(classes, individuals).any():
        ids = np.where(np.isin(classes, individuals), classes, -1)
    # Trackers put a score in column 7, and things of their own after the class.
    from_tracker = _COCO_PERSON in people and any(used % 1)
    visible = (visibility >= MIN_VISIBILITY) | (visibility == _NOT_GIVEN) | from_tracker
    is_visible_person = np.isin(classes, list(people)) & visible
    counted = (used != 0) & (is_visible_person | (classes == _NOT_GIVEN))
    return Labels(frames, ids, table[:, 2:6], counted, np.isin(classes, [*people, *alike, _NOT_GIVEN]))


def _table(rows: list[Row]) -> np.ndarray:
    """[rows, 9], checked, with -1 in the columns that the file lacks."""
    read = _columns_to_read(rows)
    table = np.pad(as_numbers(rows, read), ((0, 0), (0, 9 - read)), constant_values=_NOT_GIVEN)
    for column in (_FRAME, _PERSON, _CLASS):
        for fractional in np.flatnonzero(table[:, column] % 1):
            rows[fractional].integer(column)  # raises, as does the next
    for negative in np.flatnonzero((table[:, 4:6] < 0).any(1)):
        rows[negative].box(2)
    return table


def _columns_to_read(rows: list[Row]) -> int:
    width = len(rows[0].fields)
    if width in (6, 7, 9, 12):  # MOTSynth has twelve
        return min(width, 9)
    if width == 10:  # MOT15's end in world coordinates, or in three times -1; others have a class there
        eighth, ninth, tenth = as_numbers(rows, 10)[:, _CLASS:].T
        if (eighth == _NOT_GIVEN).all() and (ninth == _NOT_GIVEN).all() and len(set(tenth)) > 1:
            raise InputError(
                f"{rows[0].path}: column 10 varies after two columns of -1. If it is the class, move it to column 8. "
                "If not, make it -1."
            )
        is_class = (eighth >= 0).all() and not (eighth % 1).any() and (np.abs(ninth) <= 1).all()
        has_no_world_position = ((ninth == _NOT_GIVEN) | (tenth == _NOT_GIVEN)).all()
        return 9 if is_class and has_no_world_position else 7
    if width == 8 and (as_numbers(rows, 8)[:, _CLASS] <= _COCO_PERSON).any():  # a tracker's, not nine less one
        return 8
    raise InputError(
        f"{rows[0].path}, line {rows[0].line}: has {width} fields, and a MOT file has 6, 7, 9, 10 or 12. "
        "Export it again, with no column empty."
    )


def _frame_offset(
    file: Path, frames: np.ndarray, images: dict[int, Path], counts_from_one: bool, notes: list[str]
) -> int:
    """What to add to a row's frame for its image's number: either may count from 0."""
    first, last = min(images), max(images)
    if first == 1 and frames.min() == 0 and frames.max() < last and not counts_from_one:
        notes.append("labels count from 0 and images from 1: frame 0 is the first image")
        return 1
    if first != 0 or frames.min() <= 0:
        return 0
    if counts_from_one or (frames.max() - 1 in images and frames.max() not in images):
        return -1
    if frames.max() == last or not np.isin(frames - 1, list(images)).all():
        notes.append("labels and images count from 0, and the first image has no labels")
        return 0
    raise InputError(
        f"{file}: the images count from 0, and neither frame 0 nor frame {last} has a row, so the rows may count from "
        f"0 or from 1. If {images[0].name} is their frame 1, renumber the images from 1. If not, remove that image."
    )


def _numbered_classes(file: Path, table: np.ndarray, notes: list[str]) -> tuple[dict[int, str | None], list[int]]:
    """The classes of people and of what is like them: MOTChallenge's, or COCO's if class 0 is in use."""
    used = table[table[:, _USED] != 0]
    if _COCO_PERSON not in used[:, _CLASS]:
        return {_PEDESTRIAN: None}, list(_LIKE_PEOPLE)
    if _PEDESTRIAN in used[:, _CLASS] and (used[:, _USED] == 1).all():  # no tracker's scores
        raise InputError(
            f"{file}: has class 0, COCO's person, and class 1, MOTChallenge's pedestrian. Name the classes in "
            f"{class_names_file(file)}, one a line from class 0, with person for people."
        )
    notes.append("classes are COCO's: 0 is a person")
    return {_COCO_PERSON: None}, []


def _named_classes(
    file: Path, rows: list[Row], classes: np.ndarray, notes: list[str]
) -> tuple[dict[int, str | None], list[int]]:
    """The same from a list of names. Its first line is class 1, unless a row has class 0."""
    lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
    names = dict(enumerate(lines, 0 if 0 in classes else 1))
    for unnamed in np.flatnonzero(~np.isin(classes, [*names, _NOT_GIVEN])):
        raise rows[unnamed].error(f"class {classes[unnamed]:.0f} is not among the {len(names)} of {file}")
    used = [number for number in names if number in classes]
    people = people_categories(names, used, file, notes)
    alike = [number for number, name in names.items() if name.lower().replace("_", " ") in _LIKE_PEOPLE.values()]
    return people, alike
