"""Writing made-up scenes as a COCO dataset."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.media.images import write_image


class MadeScene(NamedTuple):
    image: np.ndarray
    camera: str
    people: list[dict[str, Any]]  # COCO annotations, each with `bbox` and `person_id`


def write_coco(file: Path, scenes: Iterable[MadeScene]) -> None:
    """Writes the labels into `file`, and the images into a folder of the same name beside it."""
    images, annotations = [], []
    for number, scene in enumerate(scenes, 1):
        name = f"{file.stem}/{number:05}.jpg"
        write_image(file.parent / name, scene.image)
        images.append({"id": number, "file_name": name, "camera": scene.camera})
        annotations += [{"image_id": number, "category_id": 1} | person for person in scene.people]
    categories = [{"id": 1, "name": "person"}]
    file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
