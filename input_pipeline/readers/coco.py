"""COCO JSON with an optional `person_id` per box: the format for your own labels."""

import dataclasses
import math
from collections import Counter, defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.files import files_in
from input_pipeline.records import (
    UNLABELLED,
    Query,
    ReadOptions,
    Scene,
    SceneSet,
    middle_sighting_queries,
    query_for,
    sightings,
)
from input_pipeline.text import read_json

LAYOUT = "a COCO .json file, or a folder with one or with train.json and test.json; images beside it or in images/"
ORIGIN = "any labelling tool that exports COCO"

_PERSON_CATEGORIES = ("person", "pedestrian", "people")


def matches(root: Path) -> bool:
    return root.is_file() or bool(files_in(root, {".json"}))


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    file = _annotation_file(root, split)
    document = read_json(file)
    try:
        images = _listed_images(file, document)
        if not options.labels:
            return SceneSet(list(images.values()))
        scenes, queries, left_out = _labelled(images, file, document)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file}: not COCO ({error!r}). It needs `images` with id and file_name, and `annotations` with "
            "image_id and bbox."
        ) from error
    return SceneSet(scenes, (queries or middle_sighting_queries(scenes)) if split == "test" else [], left_out)


def _annotation_file(root: Path, split: str) -> Path:
    files = [root] if root.is_file() else files_in(root, {".json"})
    named = [file for file in files if file.stem == split]
    if named or root.is_file() or (len(files) == 1 and files[0].stem not in ("train", "test")):
        return (named or files)[0]
    raise InputError(f"{root}: has no {split}.json. Name the file to read, as in coco:{files[0]}.")


def _key(value: Any) -> str:
    """1, 1.0 and "1" are one key."""
    return str(value).strip().removesuffix(".0")


def _listed_images(file: Path, document: dict[str, Any]) -> dict[str, Scene]:
    """Each image by its id, without people."""
    scenes = {}
    for image in document["images"]:
        name = PureWindowsPath(image["file_name"].strip()).as_posix()
        places = [file.parent / name, file.parent / "images" / name, file.parent.parent / "images" / name]
        path = next((place for place in places if place.is_file()), places[0])
        scenes[_key(image["id"])] = Scene(name, path, sequence=_key(image.get("camera", "")))
    if len({scene.name for scene in scenes.values()}) < len(document["images"]):
        raise InputError(f"{file}: two images have the same id or file_name. Give each its own.")
    return scenes


def _labelled(
    images: dict[str, Scene], file: Path, document: dict[str, Any]
) -> tuple[list[Scene], list[Query], Counter[str]]:
    categories = {}
    for number, entry in enumerate(document.get("categories", []), 1):
        if not isinstance(entry.get("name"), str):
            raise InputError(f"{file}, category {number}: has no name. Give it one, such as person.")
        categories[_key(entry["id"])] = entry["name"].strip().lower()
    of_people = {key for key, name in categories.items() if name in _PERSON_CATEGORIES or len(categories) == 1}
    if categories and not of_people:
        raise InputError(f"{file}: no category is named person. Rename the one that marks people.")
    people, crowds = defaultdict(list), defaultdict(list)
    identities: dict[str, int] = {}
    marked = []
    left_out: Counter[str] = Counter()
    for number, annotation in enumerate(document["annotations"], 1):
        place, image = f"{file}, annotation {number}", _key(annotation["image_id"])
        if image not in images:
            raise InputError(f"{place}: there is no image with id {image}. Add it or remove the annotation.")
        box = _corners(annotation["bbox"], place)
        if len(categories) > 1 and _key(annotation["category_id"]) not in of_people:
            left_out["boxes of other categories"] += 1
        elif _key(annotation.get("iscrowd")) in ("1", "True"):
            left_out["crowd boxes"] += 1
            crowds[image].append(box)
        elif box[2] == box[0] or box[3] == box[1]:
            left_out["boxes without area"] += 1
        else:
            person = _key(annotation.get("person_id", annotation.get("attributes", {}).get("person_id")))
            unknown = person in ("None", "") or person.startswith("-")
            people[image].append((box, UNLABELLED if unknown else identities.setdefault(person, len(identities))))
            if annotation.get("query"):
                marked.append((image, *people[image][-1]))
    scenes = [
        dataclasses.replace(
            scene,
            boxes=np.array([box for box, _ in people[key]], np.float32).reshape(-1, 4),
            identities=np.array([identity for _, identity in people[key]], np.int64),
            ignored=np.array(crowds[key], np.float32).reshape(-1, 4),
        )
        for key, scene in images.items()
    ]
    index_of, seen = {key: index for index, key in enumerate(images)}, sightings(scenes)
    queries = [query_for(index_of[key], np.array(box, np.float32), seen[person]) for key, box, person in marked]
    return scenes, queries, left_out


def _corners(bbox: Any, place: str) -> tuple[float, float, float, float]:
    try:
        x, y, width, height = (float(value) for value in bbox)
    except (TypeError, ValueError):
        x = y = width = height = math.nan
    if not math.isfinite(x + y + width + height) or width < 0 or height < 0:
        raise InputError(f"{place}: bbox must be finite x, y, w, h of no negative size, not {bbox}. Correct it.")
    return x, y, x + width, y + height
