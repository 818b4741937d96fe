"""Training sets, prepared once into the cache and prepared again when their files or settings change."""

import contextlib
import dataclasses
import hashlib
import io
import logging
import shutil
from collections.abc import Sequence
from typing import Any

import filelock
import numpy as np

from input_pipeline.cache import cache_folder
from input_pipeline.errors import InputError
from input_pipeline.media.images import read_image
from input_pipeline.records import UNLABELLED, Crop, Scene

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StoredImage:
    """One record of a prepared set."""

    source: Any
    index: int

    def encoded(self) -> bytes:
        return self.source[self.index]["image"]

    def decoded(self) -> np.ndarray:
        return read_image(io.BytesIO(self.encoded()))


@dataclasses.dataclass(frozen=True)
class PreparedScene:
    image: StoredImage
    size: tuple[int, int]  # height, width
    boxes: np.ndarray  # [N, 4]
    identities: np.ndarray  # [N], from 0, or UNLABELLED
    brisque: np.ndarray  # [N]
    ignored: np.ndarray  # [M, 4]
    sequence: int


@dataclasses.dataclass(frozen=True)
class PreparedCrops:
    images: list[StoredImage]
    identities: np.ndarray  # [N], from 0, or UNLABELLED
    cameras: np.ndarray  # [N]


def prepare_scenes(scenes: Sequence[Scene]) -> list[PreparedScene]:
    from input_pipeline.batches.builders import Scenes

    images, labels = _prepare(Scenes, scenes)
    if off_image := sum(label["off_image"] for label in labels):
        log.info("Left out: %d boxes without area on the image", off_image)
    return [
        PreparedScene(
            image,
            (label["size"][0], label["size"][1]),
            np.array(label["boxes"], np.float32).reshape(-1, 4),
            np.array(label["identities"], np.int32),
            np.array(label["brisque"], np.float32),
            np.array(label["ignored"], np.float32).reshape(-1, 4),
            label["sequence"],
        )
        for image, label in zip(images, labels, strict=True)
    ]


def prepare_crops(crops: Sequence[Crop], labelled: bool = True) -> PreparedCrops:
    """Without `labelled`, crops come in the order of their pixels' digests: file order betrays identities."""
    from input_pipeline.batches.builders import Crops

    if not labelled:
        crops = [dataclasses.replace(crop, identity=UNLABELLED) for crop in crops]
    images, labels = _prepare(Crops, crops)
    order = list(range(len(images)))
    if not labelled:
        order.sort(key=lambda i: (labels[i]["digest"], labels[i]["camera"]))
    identities, cameras = (np.array([labels[i][key] for i in order], np.int32) for key in ("identity", "camera"))
    return PreparedCrops([images[i] for i in order], identities, cameras)


def joined(sets: Sequence[Sequence[PreparedScene]]) -> list[list[PreparedScene]]:
    """The sets with identities and sequences renumbered so that no two sets share one."""
    result, identities, sequences = [], 0, 0
    for scenes in sets:
        result.append(
            [
                dataclasses.replace(
                    scene,
                    identities=np.where(scene.identities == UNLABELLED, UNLABELLED, scene.identities + identities),
                    sequence=scene.sequence + sequences,
                )
                for scene in scenes
            ]
        )
        identities += identity_count(scenes)
        sequences += sequence_count(scenes)
    return result


def identity_count(scenes: Sequence[PreparedScene]) -> int:
    return 1 + max(int(scene.identities.max(initial=UNLABELLED)) for scene in scenes)


def sequence_count(scenes: Sequence[PreparedScene]) -> int:
    return 1 + max(scene.sequence for scene in scenes)


def _prepare(builder_class: Any, records: Sequence[Any]) -> tuple[list[StoredImage], list[dict[str, Any]]]:
    folder = cache_folder() / "datasets" / _fingerprint(records)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        for leftover in folder.glob("*/incomplete*"):  # of a run that was killed
            shutil.rmtree(leftover)
        builder = builder_class(records, folder)
        with contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare()
    source = builder.as_data_source("train")
    return [StoredImage(source, index) for index in range(len(source))], builder.info.metadata["labels"]


def _fingerprint(records: Sequence[Any]) -> str:
    """Covers every label, and each file's place, size and times."""
    digest = hashlib.sha256()
    for record in records:
        try:
            status = record.path.stat()
        except OSError as error:
            raise InputError(
                f"{record.path}: has labels but cannot be opened ({error.strerror}). Restore it."
            ) from error
        fields = vars(record) | {"path": record.path.resolve()}
        values = [value.tobytes() if isinstance(value, np.ndarray) else value for value in fields.values()]
        digest.update(ascii((values, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:24]
