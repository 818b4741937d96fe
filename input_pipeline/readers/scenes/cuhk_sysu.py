"""CUHK-SYSU (Xiao et al., 2017). It has no cameras, so in training it is one domain."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.readers.annotation_files import read_mat
from input_pipeline.records import UNLABELLED, Query, ReadOptions, Scene, SceneSet

LAYOUT = "Image/SSM/ and annotation/ with Images.mat, pool.mat and test/train_test/"
ORIGIN = "https://github.com/ShuangLI59/person_search"

GALLERY_SIZES = (50, 100, 500, 1000, 2000, 4000, -1)

Sighting = tuple[str, np.ndarray | None]  # an image, and the person's box if they are in it


def matches(root: Path) -> bool:
    return (root / "annotation/Images.mat").is_file()


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    if options.gallery_size not in GALLERY_SIZES:
        raise InputError(f"CUHK-SYSU has no gallery of {options.gallery_size}. Choose one of {GALLERY_SIZES}.")
    test_names = {cell.item() for cell in read_mat(root / "annotation/pool.mat", "pool").ravel()}
    listed = {image["imname"].item(): image for image in read_mat(root / "annotation/Images.mat", "Img").ravel()}
    names = [name for name in listed if (name in test_names) == (split == "test")]
    if not options.labels:
        return SceneSet([Scene(name, root / "Image/SSM" / name) for name in names])
    scenes: list[Scene] = []
    left_out: Counter[str] = Counter()
    for name in names:
        boxes = np.array([_corners(box["idlocate"]) for box in listed[name]["box"].ravel()]).reshape(-1, 4)
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
        left_out["boxes without area"] += int((~has_area).sum())
        identities = np.full(has_area.sum(), UNLABELLED, np.int64)
        scenes.append(Scene(name, root / "Image/SSM" / name, boxes[has_area], identities))
    index_of = {scene.name: index for index, scene in enumerate(scenes)}

    folder = root / "annotation/test/train_test"
    people: Iterator[list[Sighting]]
    if split == "train":
        file = folder / "Train.mat"
        people = (_sightings(cell[0, 0]["scene"]) for cell in read_mat(file, "Train").ravel())
    else:
        file = folder / f"TestG{max(options.gallery_size, 50)}.mat"
        people = read_protocol(file)
    queries = []
    for identity, person in enumerate(people):
        if unknown := next((name for name, _ in person if name not in index_of), None):
            raise InputError(f"{file}: {unknown} is not a {split} image. Restore annotation/ from the archive.")
        for name, box in person:
            scene = scenes[index_of[name]]
            if box is not None:
                equal = np.flatnonzero((scene.boxes == box).all(1))
                scene.identities[equal[:1]] = identity
        if split == "test":
            queries.append(_query(person, index_of, whole_gallery=options.gallery_size == -1))
    return SceneSet(scenes, queries, left_out)


def read_protocol(file: Path) -> Iterator[list[Sighting]]:
    """For each query of a TestG file, its own sighting and then its gallery."""
    for entry in read_mat(file, file.stem).ravel():
        yield _sightings(entry["Query"]) + _sightings(entry["Gallery"])


def _sightings(structs: np.ndarray) -> list[Sighting]:
    pairs = zip(structs["imname"].ravel(), structs["idlocate"].ravel(), strict=True)
    return [(name.item(), _corners(box) if box.size else None) for name, box in pairs]


def _corners(stored: np.ndarray) -> np.ndarray:
    x, y, width, height = stored.ravel().astype(np.float32)  # stored as uint8 where that holds each number
    return np.array([x, y, x + width, y + height])


def _query(person: list[Sighting], index_of: dict[str, int], whole_gallery: bool) -> Query:
    (name, box), *gallery = person
    assert box is not None
    targets = [(index_of[image], target) for image, target in gallery if target is not None]
    return Query(
        index_of[name],
        box,
        np.array([scene for scene, _ in targets], int),
        np.array([target for _, target in targets]).reshape(-1, 4),
        None if whole_gallery else np.array([index_of[image] for image, _ in gallery], np.int32),
    )
