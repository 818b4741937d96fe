"""What a dataset holds: counts, sample pictures, and a check that every image opens."""

import math
from collections import deque
from typing import Any

import numpy as np

from input_pipeline.boxes import clip_boxes
from input_pipeline.datasets import Dataset
from input_pipeline.errors import InputError
from input_pipeline.media import drawing
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.parallel import progress
from input_pipeline.records import UNLABELLED, CropSet, SceneSet


def counts(records: SceneSet | CropSet) -> dict[str, Any]:
    if isinstance(records, SceneSet):
        identities = np.concatenate([np.zeros(0, int), *(scene.identities for scene in records.scenes)])
        sequences = len({scene.sequence for scene in records.scenes})
        found = {"images": len(records.scenes), "sequences": sequences, "boxes": len(identities)}
    else:
        identities = np.array([crop.identity for crop in records.crops], int)
        found = {"images": len(records.crops), "cameras": len({crop.camera for crop in records.crops})}
    return found | {
        "identities": len(np.unique(identities[identities != UNLABELLED])),
        "unlabelled": int((identities == UNLABELLED).sum()),
        "queries": len(records.queries),
        "left_out": dict(+records.left_out),
    }


def describe(records: SceneSet | CropSet) -> str:
    """The counts in a line, and a line for each kind of thing left out."""
    found = counts(records)
    left_out = [f"  left out: {count:,} {reason}" for reason, count in found.pop("left_out").items()]
    shown = [f"{count:,} {name}" for name, count in found.items() if count or name == "images"]
    return "\n".join([", ".join(shown), *left_out])


def read_splits(dataset: Dataset) -> dict[str, SceneSet | CropSet]:
    return {split: dataset.read(split) for split in (("train",) if dataset.kind == "footage" else ("train", "test"))}


def check_images(records: SceneSet | CropSet) -> None:
    """Decodes every image, so that a missing or truncated one, or a query off its image, is found now."""
    if isinstance(records, CropSet):
        crops = [*records.queries, *records.crops]
        deque(progress(crop_images(crops), "Checking images", len(crops)), maxlen=0)
        return
    sizes = [
        image.shape[:2] for image in progress(scene_images(records.scenes), "Checking images", len(records.scenes))
    ]
    for query in records.queries:
        height, width = sizes[query.scene]
        if not clip_boxes(query.box[None], height, width)[1].all():
            raise InputError(
                f"{records.scenes[query.scene].path}: the query box {query.box.tolist()} lies off the "
                f"{width}x{height} image. Correct its label."
            )


def sample_sheet(records: SceneSet | CropSet, count: int) -> np.ndarray:
    """Evenly spaced samples; scenes have their boxes and identities drawn, and ignored regions in grey."""
    items: list[Any] = records.scenes if isinstance(records, SceneSet) else records.crops
    chosen = [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]
    if isinstance(records, SceneSet):
        tiles = []
        for scene, image in zip(chosen, scene_images(chosen), strict=True):
            labels = ["?" if identity == UNLABELLED else str(identity) for identity in scene.identities]
            image = drawing.with_boxes(image, scene.ignored, colour=drawing.GREY)
            tiles.append(drawing.tile(drawing.with_boxes(image, scene.boxes, labels), (300, 480)))
    else:
        tiles = [drawing.tile(image) for image in crop_images(chosen)]
    across = math.ceil(len(tiles) ** 0.5)
    return drawing.sheet([tiles[i : i + across] for i in range(0, len(tiles), across)])
