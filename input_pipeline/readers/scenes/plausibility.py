"""Refusing labels that parse but cannot mean what they say."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.records import UNLABELLED, Scene

OFF_IMAGE = "boxes without area on the image"
_MOST_SLIPS = 0.25  # the share of an identity's images in which it may be on two boxes


def check_image_size(file: Path, stated: tuple[float, float], image: Path, size: tuple[int, int]) -> None:
    """Sizes are width, height."""
    if stated != size:
        turned = ""
        if stated == size[::-1]:
            turned = " Its EXIF rotation may be the cause: boxes must refer to the upright image."
        raise InputError(
            f"{file}: says that {image.name} is {stated[0]:g}x{stated[1]:g}, but {image} is {size[0]}x{size[1]}."
            f"{turned} Use the images that were labelled, or scale the boxes and the stated size to these."
        )


def check_box_form(file: Path, boxes: np.ndarray, sizes: np.ndarray) -> None:
    """Of boxes [N, 4] as written, and their images' width and height ([N, 2] or [2]), infinite where unknown."""
    corners, sides = boxes[:, :2], boxes[:, 2:]
    if boxes.any() and (np.abs(boxes) <= 1.01).all():
        raise InputError(f"{file}: the boxes are fractions of the image. Export them as x, y, width, height in pixels.")
    fit_as_corners = len(boxes) > 3 and ((corners < sides) & (sides <= sizes)).all()
    if fit_as_corners and (corners + sides > sizes + 1).any(1).mean() > 0.5:
        raise InputError(
            f"{file}: most boxes overrun their image, and all would fit as x1, y1, x2, y2. "
            "Export them as x, y, width, height, clipped to the image."
        )


def check_some_left(file: Path, kept: int, left_out: Counter[str]) -> None:
    if not kept and left_out.total():
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in (+left_out).items())
        raise InputError(f"{file}: every box is left out ({reasons}). Correct the labels of the people in it.")


def without_doubles(
    file: Path, scenes: Sequence[Scene], names: Mapping[int, str], left_out: Counter[str]
) -> list[Scene]:
    """Nobody is in an image twice. After a slip both boxes lose their identity; as a habit, it is refused."""
    images: Counter[int] = Counter()
    doubled: dict[int, list[Scene]] = {}
    result = []
    for scene in scenes:
        boxes = Counter(identity for identity in scene.identities.tolist() if identity != UNLABELLED)
        images.update(boxes.keys())
        if doubles := [identity for identity, count in boxes.items() if count > 1]:
            for identity in doubles:
                doubled.setdefault(identity, []).append(scene)
                left_out["identities that are on another box of the image too"] += boxes[identity]
            identities = np.where(np.isin(scene.identities, doubles), UNLABELLED, scene.identities)
            scene = dataclasses.replace(scene, identities=identities)
        result.append(scene)
    for identity, where in doubled.items():
        if len(where) > _MOST_SLIPS * images[identity]:
            raise InputError(
                f"{file}: {names[identity]} is on two or more boxes in {len(where):,} of its {images[identity]:,} "
                f"images, such as {where[0].name}, so it is not one person. It may be the labelling tool's default. "
                "Give each person an id of their own, and -1 to those who are unknown."
            )
    return result
