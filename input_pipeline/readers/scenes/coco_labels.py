"""What a COCO file's annotations say: who is a person, which one, and who is a query."""

import dataclasses
import functools
import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.readers.categories import listed, people_categories
from input_pipeline.readers.scenes import plausibility
from input_pipeline.records import UNLABELLED, Query, Scene, SceneSet, middle_sighting_queries, query_for, sightings

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
_LIKE_AN_IDENTITY = re.compile(r"(?!(image|category|video|frame)_id$)(\w*_id|pid|identity|attributes\.id)")


class ListedImage(NamedTuple):
    scene: Scene  # without people
    size: tuple[float, float]  # width, height
    video: str


class _Annotation(NamedTuple):
    file: Path
    number: int
    fields: dict[str, Any]  # its own, and its attributes

    def error(self, message: str) -> InputError:
        return InputError(f"{self.file}, annotation {self.number}: {message}")

    def key(self, name: str) -> str:
        return as_key(self.fields.get(name))

    def flag(self, name: str) -> bool:
        if (value := _FLAGS.get(self.key(name).lower())) is None:
            raise self.error(f"{name} is {self.fields[name]!r}. Make it true or false.")
        return value

    def bbox(self) -> tuple[float, float, float, float]:
        """As x, y, w, h. A box that CVAT has rotated gives the upright one around it."""
        try:
            x, y, width, height = (float(value) for value in self.fields.get("bbox", ()))
        except (TypeError, ValueError):
            x = y = width = height = math.nan
        if not math.isfinite(x + y + width + height) or width < 0 or height < 0:
            raise self.error(
                f"bbox must be finite x, y, w, h of no negative size, not {self.fields.get('bbox')}. Correct it."
            )
        degrees = self.key("rotation") or "0"
        if not re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", degrees):
            raise self.error(f"rotation must be a number of degrees, not {degrees}. Correct it.")
        angle = math.radians(float(degrees))
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        across = width * cos + height * sin
        down = width * sin + height * cos
        return x + (width - across) / 2, y + (height - down) / 2, across, down


class _Person(NamedTuple):
    annotation: _Annotation
    image: str
    box: tuple[float, float, float, float]


def as_key(value: Any) -> str:
    """1, 1.0 and "1" are one key, and null is the empty one."""
    return "" if value is None else str(value).strip().removesuffix(".0")


def labelled_set(file: Path, document: dict[str, Any], images: dict[str, ListedImage], is_test: bool) -> SceneSet:
    annotations = [_Annotation(file, n, _fields(entry)) for n, entry in enumerate(document["annotations"], 1)]
    left_out: Counter[str] = Counter()
    notes: list[str] = []
    categories = _people_categories(file, document.get("categories") or [], annotations, notes)
    people, ignored = _sort_out(file, annotations, images, categories, left_out)
    names = _identity_names(file, people, images, categories, notes)
    number_of = {name: number for number, name in enumerate(dict.fromkeys(filter(None, names)))}
    identities = [number_of.get(name, UNLABELLED) for name in names]
    rows = defaultdict(list)
    for row, person in enumerate(people):
        rows[person.image].append(row)
    scenes = [
        dataclasses.replace(
            image.scene,
            boxes=np.array([people[row].box for row in rows[key]], np.float32).reshape(-1, 4),
            identities=np.array([identities[row] for row in rows[key]], np.int64),
            ignored=np.array(ignored.get(key, []), np.float32).reshape(-1, 4),
        )
        for key, image in images.items()
    ]
    scenes = plausibility.without_doubles(file, scenes, dict(enumerate(number_of)), left_out)
    if not is_test:
        return SceneSet(scenes, [], left_out, notes)
    index_of = {key: index for index, key in enumerate(images)}
    places = {people[row].annotation.number: (index_of[key], i) for key in rows for i, row in enumerate(rows[key])}
    return SceneSet(scenes, _marked(annotations, places, scenes) or middle_sighting_queries(scenes), left_out, notes)


@functools.cache
def _attribute_name(name: str) -> str:
    """As people type it: "Person ID" is person_id."""
    name = re.sub(r"\W+", "_", name.strip().lower())
    return "attributes.id" if name == "id" else name


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    attributes = {_attribute_name(name): value for name, value in (entry.get("attributes") or {}).items()}
    return attributes | {name: value for name, value in entry.items() if value is not None}


def _people_categories(
    file: Path, entries: list[dict[str, Any]], annotations: list[_Annotation], notes: list[str]
) -> dict[str, str | None]:
    names = {}
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry.get("name"), str):
            raise InputError(f"{file}, category {number}: has no name. Give it one, such as person.")
        names[as_key(entry["id"])] = entry["name"].strip()
    used = {annotation.key("category_id"): annotation for annotation in reversed(annotations)}
    # Roboflow's category 0 is named after the project, and is only the parent of the others.
    is_parent = any(entry.get("supercategory") == names.get("0") for entry in entries[1:])
    if "0" not in used and (is_parent or file.name.endswith("_annotations.coco.json")):
        names.pop("0", None)
    if len(names) <= 1 and len(used) <= 1:
        names = dict.fromkeys(used, next(iter(names.values()), "person"))
    for key in sorted(used.keys() - names.keys()):
        raise used[key].error(f"there is no category with id {key or None}. Add it to `categories`, with its name.")
    return people_categories(names, used, file, notes)


def _sort_out(
    file: Path,
    annotations: list[_Annotation],
    images: dict[str, ListedImage],
    categories: dict[str, str | None],
    left_out: Counter[str],
) -> tuple[list[_Person], dict[str, list[tuple[float, ...]]]]:
    """The people, and each image's ignored regions."""
    people, written = [], []
    ignored: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for annotation in annotations:
        if (image := annotation.key("image_id")) not in images:
            raise annotation.error(f"there is no image with id {image or None}. Add it or remove the annotation.")
        is_ignored = annotation.flag("ignore") or annotation.flag("ignored")
        if annotation.key("category_id") not in categories and not is_ignored:
            left_out["boxes of other categories"] += 1
            continue
        x, y, width, height = annotation.bbox()
        size = images[image].size
        written.append((x, y, width, height, *size))
        box = x, y, x + width, y + height
        if annotation.flag("iscrowd") or is_ignored:
            left_out["crowd boxes" if annotation.flag("iscrowd") else "boxes marked ignore"] += 1
            ignored[image].append(box)
        elif not width or not height:
            left_out["boxes without area"] += 1
        elif min(box[2:]) <= 0 or x >= size[0] or y >= size[1]:
            left_out[plausibility.OFF_IMAGE] += 1
        else:
            people.append(_Person(annotation, image, box))
    table = np.array(written).reshape(-1, 6)
    plausibility.check_box_form(file, boxes=table[:, :4], sizes=table[:, 4:])
    plausibility.check_some_left(file, len(people), left_out)
    return people, ignored


def _identity_names(
    file: Path,
    people: list[_Person],
    images: dict[str, ListedImage],
    categories: dict[str, str | None],
    notes: list[str],
) -> list[str]:
    """Who each person is, or "": by the first of person_id, a category for each, and track_id that the file uses."""

    def named(field: str) -> list[str]:
        values = (person.annotation.key(field) for person in people)
        return [f"{field} {value}" if value and not value.startswith("-") else "" for value in values]

    if any(names := named("person_id")):
        if len(names) > 1 and set(names) == {"person_id 0"}:
            raise InputError(
                f"{file}: every box has person_id 0, which is a labelling tool's default. Give each person an id "
                "of their own, from 1, or remove the attribute."
            )
        return names
    individuals = [categories[person.annotation.key("category_id")] for person in people]
    if any(individuals):
        notes.append("identities are the categories, one for each person")
        return [f"the category of person {individual}" if individual else "" for individual in individuals]
    if any(names := named("track_id")):
        notes.append("identities are tracks (track_id): someone with two tracks counts as two people")
        return _tracks(file, names, [images[person.image] for person in people])
    fields = {field for person in people for field in person.annotation.fields}
    if unused := list(filter(_LIKE_AN_IDENTITY.fullmatch, fields - {"person_id", "track_id"})):
        notes.append(f"not used: {listed(unused)}. If that says who a person is, rename it to person_id")
    return names


def _tracks(file: Path, names: list[str], images: list[ListedImage]) -> list[str]:
    """Each video numbers its own tracks, so a number in two cameras or folders may be one person or two."""
    first: dict[str, Scene] = {}
    for name, (scene, _, video) in zip(names, images, strict=True):
        if name and not video:
            other = first.setdefault(name, scene)
            if (other.sequence, other.path.parent) != (scene.sequence, scene.path.parent):
                raise InputError(
                    f"{file}: {name} is in both {other.name} and {scene.name}, of different cameras or folders. If it "
                    "is one person, rename track_id to person_id. If not, give each image its video's video_id."
                )
    return [
        f"{name} of video {image.video}" if name and image.video else name
        for name, image in zip(names, images, strict=True)
    ]


def _marked(annotations: list[_Annotation], places: dict[int, tuple[int, int]], scenes: list[Scene]) -> list[Query]:
    """The queries that the file marks, in its order. `places` has each person's scene and row by annotation number."""
    queries = []
    seen = sightings(scenes)
    for annotation in annotations:
        if annotation.flag("query"):
            if annotation.number not in places:
                raise annotation.error("is a query, but is left out as no person to find. Correct it, or unmark it.")
            index, row = places[annotation.number]
            if (identity := int(scenes[index].identities[row])) == UNLABELLED:
                raise annotation.error("is a query without an identity of its own. Give it a person_id, or unmark it.")
            queries.append(query_for(index, scenes[index].boxes[row], seen[identity]))
    return queries
