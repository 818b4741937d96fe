"""Boxes that a user already has for a video, in a MOT file from a detector, a tracker or a labelling tool."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import counted, read_text
from input_pipeline.media.files import files_under
from input_pipeline.readers.annotation_files import read_rows
from input_pipeline.readers.scenes.mot_labels import read_labels

_IN_SEQUENCE = (("det", "det.txt"), ("gt", "gt.txt"))
_LONGEST_EXPORTED_NAME = 50  # `psjax tracks` keeps the end of a longer one
_SCORE_COLUMN, _NO_SCORE = 6, -1
_HIGHEST_MARGIN = 10  # a classifier's raw scores stay below this, and percentages do not


def find_box_files(videos: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Each video's MOT file: under `folder`, or else beside the video. Every video needs one of its own.

    A file's path in `folder` must be the end of its video's path. Of several such files, the deepest counts.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give --boxes the folder that holds the MOT files.")
    folder = folder.resolve()
    by_name = defaultdict(list)
    for file in files_under(folder, {".txt"}):
        by_name[_name_of(file, folder)].append(file)

    owners: dict[Path, Path] = {}
    missing = []
    for video in videos:
        files = _in_folder(video, by_name) or _beside(video)
        if not files:
            missing.append(video)
        elif len(files) > 1:
            raise InputError(f"{video}: its boxes could be {files[0]} or {files[1]}. Move one of them away.")
        elif (other := owners.setdefault(files[0], video)) != video:
            raise InputError(
                f"{files[0]}: could be the boxes of {other} or of {video}. Give each a file, in folders like its own."
            )
    if missing:
        name = missing[0].stem
        others = f", like {counted(len(missing) - 1, 'other video')}" if len(missing) > 1 else ""
        raise InputError(
            f"{missing[0]}: has no boxes{others}. Put {name}.txt, {name}/det/det.txt or {name}/gt/gt.txt in {folder} "
            "or beside the video. An empty file says that nobody is in it."
        )
    return {video: file for file, video in owners.items()}


def _name_of(file: Path, folder: Path) -> str:
    """The end of a video's path that the file stands for."""
    named = file.parent.parent if file.parts[-2:] in _IN_SEQUENCE else file.with_suffix("")
    return _flat(named.relative_to(folder).parts if folder in named.parents else [named.name])


def _flat(parts: Sequence[str]) -> str:
    """As `psjax tracks` names its files: gate/12.00 is gate_12_00."""
    return re.sub(r"[^\w-]+", "_", "/".join(parts))


def _in_folder(video: Path, by_name: dict[str, list[Path]]) -> list[Path]:
    for start in range(1, len(video.parts)):
        without_ending = _flat([*video.parts[start:-1], video.stem])
        for name in (_flat(video.parts[start:]), without_ending):
            if name in by_name:
                return by_name[name]
    whole = _flat(video.with_suffix("").parts)
    return by_name.get(whole[-_LONGEST_EXPORTED_NAME:], [])


def _beside(video: Path) -> list[Path]:
    files = [video.with_name(f"{video.stem}.txt"), video.with_name(f"{video.name}.txt")]
    for sequence in (video.with_name(video.stem), video.parent):
        files += [sequence.joinpath(*parts) for parts in _IN_SEQUENCE]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def read_boxes(file: Path) -> dict[int, np.ndarray]:
    """Frame from 0 -> float32 [N, 5] of x1, y1, x2, y2 and a score from 0 to 1, best first.

    Only people are kept, and only frames that have some. The file counts frames from 1, unless it has a frame 0.
    """
    if not read_text(file).strip():
        return {}
    rows = list(read_rows(file, "frame, id, left, top, width, height", ";,\t"))
    frames = np.array([row.integer(0) for row in rows])
    for negative in np.flatnonzero(frames < 0):
        raise rows[negative].error(f"frame {frames[negative]} is before the video's start")
    labels = read_labels(file, dict.fromkeys(frames.tolist(), file), counts_from_one=True, notes=[])
    has_scores = len(rows[0].fields) > _SCORE_COLUMN
    scores = _from_0_to_1(np.array([row.number(_SCORE_COLUMN) if has_scores else _NO_SCORE for row in rows]))

    corners, sides = labels.boxes[:, :2], labels.boxes[:, 2:]
    table = np.column_stack([corners, corners + sides, scores]).astype(np.float32)
    frames -= min(frames.min(), 1)
    kept = np.flatnonzero(labels.counted & (sides > 0).all(1))
    kept = kept[np.lexsort((-scores[kept], frames[kept]))]
    numbers, firsts = np.unique(frames[kept], return_index=True)
    return dict(zip(numbers.tolist(), np.split(table[kept], firsts[1:]), strict=False))


def _from_0_to_1(scores: np.ndarray) -> np.ndarray:
    """In the same order. A box without a score is sure."""
    given = scores[scores != _NO_SCORE]
    if ((given >= 0) & (given <= 1)).all():
        return np.where(scores == _NO_SCORE, 1.0, scores)
    if given.min() >= 0 and given.max() > _HIGHEST_MARGIN:
        return np.where(scores == _NO_SCORE, 1.0, scores / max(100, given.max()))
    return expit(scores)
