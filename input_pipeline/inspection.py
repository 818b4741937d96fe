"""What a dataset holds: counts, sample pictures, and a check that every image opens."""

import math
from typing import Any

import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset, obstacle_to_scoring
from input_pipeline.galleries import scorable
from input_pipeline.image_checks import decoded_sizes
from input_pipeline.media import drawing
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.readers.splits import MissingSplitError
from input_pipeline.records import UNLABELLED, CropSet, SceneSet


def counts(records: SceneSet | CropSet) -> dict[str, Any]:
    if isinstance(records, SceneSet):
        identities = np.concatenate([np.zeros(0, int), *(scene.identities for scene in records.scenes)])
        sequences = len({scene.sequence for scene in records.scenes})
        found = {"images": len(records.scenes), "sequences": sequences, "boxes": len(identities)}
    else:
        identities = np.array([crop.identity for crop in records.crops], int)
        cameras = {crop.camera for crop in (*records.crops, *records.queries)}
        found = {"images": len(records.crops), "cameras": len(cameras)}
    return found | {
        "identities": len(np.unique(identities[identities != UNLABELLED])),
        "unlabelled": int((identities == UNLABELLED).sum()),
        "queries": len(records.queries),
        "left_out": dict(+records.left_out),
    }


def describe(records: SceneSet | CropSet) -> str:
    """The counts in a line, and a line for each kind of thing left out and for each note."""
    found = counts(records)
    left_out = [f"  left out: {count:,} {reason}" for reason, count in found.pop("left_out").items()]
    shown = [f"{count:,} {name}" for name, count in found.items() if count or name == "images"]
    return "\n".join([", ".join(shown), *left_out, *(f"  note: {note}" for note in records.notes)])


def read_splits(dataset: Dataset) -> dict[str, SceneSet | CropSet]:
    """Every split; one that the layout lacks is empty."""
    splits: dict[str, SceneSet | CropSet] = {}
    for split in ("train",) if dataset.kind == "footage" else ("train", "test"):
        try:
            splits[split] = dataset.read(split)
        except MissingSplitError:
            splits[split] = SceneSet([])
    return splits


def shared_images(train: SceneSet | CropSet, test: SceneSet | CropSet) -> int:
    """How many of the test images are training images too."""
    trained_on = {(image.path.absolute(), image.place_in_file) for image in train.images}
    return sum((image.path.absolute(), image.place_in_file) in trained_on for image in test.images)


def cautions(splits: dict[str, SceneSet | CropSet]) -> list[str]:
    """What limits the use of a dataset that is sound as far as it goes."""
    train, test, found = splits["train"], splits.get("test"), []
    if test is None:
        return []
    if not train.images:
        found.append("There is no train split, so it cannot be trained on.")
    elif not counts(train)["boxes" if isinstance(train, SceneSet) else "identities"]:
        found.append("The train split has no labels, so it can only be a target.")
    if not test.images:
        found.append("There is no test split, so it cannot be scored.")
    elif obstacle := obstacle_to_scoring(test):
        found.append(f"The test split {obstacle}")
    else:
        if skipped := len(test.queries) - sum(scorable(test)):
            found.append(f"Scoring will skip {skipped:,} of {len(test.queries):,} queries: no match in their gallery.")
        if shared := shared_images(train, test):
            found.append(
                f"{shared:,} of the test images are in the train split too. Train on it or score on it, not both."
            )
    return found


def check_splits(dataset: Dataset, splits: dict[str, SceneSet | CropSet]) -> None:
    """`check_images` for each split. Of footage only the stills: a video's damage costs frames, and stops nothing."""
    if not any(records.images for records in splits.values()):
        dataset.read_for_use("train")  # says what was expected
    for records in splits.values():
        if dataset.kind == "footage" and isinstance(records, SceneSet):
            records = SceneSet([scene for scene in records.scenes if scene.frame is None])
        check_images(records)


def check_images(records: SceneSet | CropSet) -> None:
    """Finds a missing or truncated image, or a query off its image, now. An unchanged file is decoded only once."""
    if isinstance(records, CropSet):
        decoded_sizes(list(dict.fromkeys([*records.crops, *records.queries])))
        return
    sizes = decoded_sizes(records.scenes)
    for query in records.queries:
        height, width = sizes[query.scene]
        if not clip_boxes(query.box[None], height, width)[1].all():
            raise InputError(
                f"{records.scenes[query.scene].path}: the query box {query.box.tolist()} lies off the "
                f"{width}x{height} image. Correct its label."
            )


def sample_sheet(records: SceneSet | CropSet, count: int) -> np.ndarray:
    """Evenly spaced samples; scenes have their boxes and identities drawn, and ignored regions in grey."""
    chosen = spread(records.images, count)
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
