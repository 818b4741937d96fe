"""PRW (Zheng et al., 2017). Boxes are clamped and truncated as the field's evaluators do it."""

import dataclasses
from pathlib import Path

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.readers.annotation_files import read_mat, read_rows
from input_pipeline.records import UNLABELLED, Query, ReadOptions, Scene, SceneSet, query_for, sightings

LAYOUT = "frames/, annotations/, frame_train.mat, frame_test.mat and query_info.txt"
ORIGIN = "https://github.com/liangzheng06/PRW-baseline"


def matches(root: Path) -> bool:
    return (root / "frame_test.mat").is_file()


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    cells = read_mat(root / f"frame_{split}.mat", f"img_index_{split}")
    names = [f"{cell.item()}.jpg" for cell in cells.ravel()]
    scenes = [Scene(name, root / "frames" / name, sequence=name.partition("s")[0]) for name in names]
    if not options.labels:
        return SceneSet(scenes)
    scenes = [_labelled(scene, root / "annotations" / f"{scene.name}.mat") for scene in scenes]
    return SceneSet(scenes, _read_queries(root, scenes) if split == "test" else [])


def _labelled(scene: Scene, file: Path) -> Scene:
    rows = read_mat(file, "box_new", "anno_file", "anno_previous").astype(np.float64)
    if rows.size and (rows.shape[1] != 5 or not np.isfinite(rows).all() or (rows[:, 3:] < 0).any()):
        raise InputError(f"{file}: expected rows of id, x, y, w, h, finite and of no negative size. Restore it.")
    rows = rows.reshape(-1, 5)
    corner, size = np.maximum(rows[:, 1:3], 0), rows[:, 3:]
    boxes = np.trunc(np.hstack([corner, corner + size])).astype(np.float32)
    identities = np.where(rows[:, 0] < 0, UNLABELLED, rows[:, 0]).astype(np.int64)
    return dataclasses.replace(scene, boxes=boxes, identities=identities)


def _read_queries(root: Path, scenes: list[Scene]) -> list[Query]:
    index_of, seen = {scene.name: index for index, scene in enumerate(scenes)}, sightings(scenes)
    queries = []
    for row in read_rows(root / "query_info.txt", "id, x, y, w, h, frame"):
        name = row.fields[5].removesuffix(".jpg") + ".jpg"
        if name not in index_of:
            raise row.error(f"{row.fields[5]} is not a frame of frame_test.mat")
        if row.integer(0) not in seen:
            raise row.error(f"no test frame shows person {row.fields[0]}")
        box = np.maximum(np.trunc(row.box(1)), 0).astype(np.float32)
        queries.append(query_for(index_of[name], box, seen[row.integer(0)]))
    return queries
