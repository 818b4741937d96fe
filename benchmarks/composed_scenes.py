"""Composes scenes by pasting real crops, so that re-ID sets can train and test person search across domains.

    python -m benchmarks.composed_scenes OUT/train.json crops:CUHK03 crops:CUHK01 crops:PKU
    python -m benchmarks.composed_scenes OUT/test.json market1501:MARKET --split test --shots 2

A scene shows a row of crops from one camera, on a blur of that camera's other crops. Detection is easy in it.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from input_pipeline.datasets import Dataset
from input_pipeline.demo.coco_writing import MadeScene, write_coco
from input_pipeline.media.images import resize_crop
from input_pipeline.media.pixels import crop_images
from input_pipeline.records import UNLABELLED, Crop

HEIGHT, WIDTH = 128, 320
_LANES = 5  # people in a full scene
_PERSON_HEIGHTS = (96, 124)
_ASPECT = 0.42  # width / height, the same for every set, so that a box's shape tells nothing


class Person(NamedTuple):
    crop: Crop
    name: str  # unique over all sets
    is_query: bool


def people_by_camera(datasets: Sequence[Dataset], split: str, shots: int) -> dict[str, list[Person]]:
    """Every query, and up to `shots` evenly spaced crops of each person from each camera; 0 takes all."""
    cameras = defaultdict(list)
    for number, dataset in enumerate(datasets, 1):
        records = dataset.read_for_use(split)
        views = defaultdict(list)
        for crop in records.crops:
            if crop.identity != UNLABELLED:
                views[crop.identity, crop.camera].append(crop)
        chosen = [(crop, True) for crop in records.queries]
        for crops in views.values():
            step = -(-len(crops) // shots) if shots else 1
            chosen += [(crop, False) for crop in crops[::step]]
        for crop, is_query in chosen:
            cameras[f"set{number}_camera{crop.camera}"].append(Person(crop, f"{number}_{crop.identity}", is_query))
    return cameras


def groups_of(people: Sequence[Person], rng: np.random.Generator) -> list[list[Person]]:
    """Deals the people out among scenes at random, so that nobody is twice in one."""
    full = []
    filling: list[list[Person]] = []
    for index in rng.permutation(len(people)):
        person = people[index]
        group = next((group for group in filling if all(other.name != person.name for other in group)), None)
        if group is None:
            group = []
            filling.append(group)
        group.append(person)
        if len(group) == _LANES:
            filling.remove(group)
            full.append(group)
    return full + filling


def composed(camera: str, group: Sequence[Person], scenery: Sequence[Crop], rng: np.random.Generator) -> MadeScene:
    """Pastes each person into a lane. The backdrop is the `scenery`, turned on its side and blurred."""
    strips = [resize_crop(np.rot90(crop).copy(), (HEIGHT, WIDTH // len(scenery))) for crop in crop_images(scenery)]
    image = cv2.GaussianBlur(np.hstack(strips), (0, 0), 4)
    lane_width = WIDTH // _LANES
    pixels = crop_images([person.crop for person in group])
    annotations = []
    for lane, person, crop in zip(rng.permutation(_LANES).tolist(), group, pixels, strict=False):
        height = int(rng.integers(*_PERSON_HEIGHTS))
        width = round(_ASPECT * height)
        x = lane * lane_width + int(rng.integers(lane_width - width + 1))
        y = int(rng.integers(HEIGHT - height + 1))
        image[y : y + height, x : x + width] = resize_crop(crop, (height, width))
        annotations.append({"bbox": [x, y, width, height], "person_id": person.name, "query": person.is_query})
    return MadeScene(image, camera, annotations)


def scenes_of(cameras: dict[str, list[Person]], rng: np.random.Generator) -> Iterator[MadeScene]:
    for camera, people in cameras.items():
        for group in groups_of(people, rng):
            scenery = [people[index].crop for index in rng.integers(len(people), size=2)]
            yield composed(camera, group, scenery, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="the COCO file to write")
    parser.add_argument("datasets", type=Dataset.parse, nargs="+", metavar="KIND:PATH")
    parser.add_argument("--split", choices=("train", "test"), default="train")
    parser.add_argument("--shots", type=int, default=0, help="the most crops of a person from a camera; 0 for all")
    options = parser.parse_args()
    cameras = people_by_camera(options.datasets, options.split, options.shots)
    write_coco(options.file, scenes_of(cameras, np.random.default_rng(0)))


if __name__ == "__main__":
    main()
