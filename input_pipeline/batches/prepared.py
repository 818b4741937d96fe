"""Training sets, prepared once into the cache and prepared again when their files or settings change."""

import dataclasses
import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.batches.stored import VERSION, EncodedImage, StoredImage, read_set
from input_pipeline.common.cache import cache_folder, note_origins
from input_pipeline.common.errors import InputError
from input_pipeline.common.making import make_once
from input_pipeline.records import UNLABELLED, Crop, Scene

log = logging.getLogger(__name__)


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
    images: Sequence[EncodedImage]
    identities: np.ndarray  # [N], from 0, or UNLABELLED
    cameras: np.ndarray  # [N]


def prepare_scenes(scenes: Sequence[Scene]) -> list[PreparedScene]:
    prepared, off_image = [], 0
    for image, label in _prepare("Scenes", scenes):
        off_image += label["off_image"]
        prepared.append(
            PreparedScene(
                image,
                (label["size"][0], label["size"][1]),
                np.array(label["boxes"], np.float32).reshape(-1, 4),
                np.array(label["identities"], np.int32),
                np.array(label["brisque"], np.float32),
                np.array(label["ignored"], np.float32).reshape(-1, 4),
                label["sequence"],
            )
        )
    if off_image:
        log.info("Left out: %d boxes without area on the image", off_image)
    return prepared


def prepare_crops(crops: Sequence[Crop], labelled: bool = True) -> PreparedCrops:
    """Without `labelled`, crops come in the order of their pixels' digests: file order betrays identities."""
    if not labelled:
        crops = [dataclasses.replace(crop, identity=UNLABELLED) for crop in crops]
    rows = [(label["digest"], label["camera"], label["identity"], image) for image, label in _prepare("Crops", crops)]
    if not labelled:
        rows.sort(key=lambda row: row[:2])
    _, cameras, identities, images = zip(*rows, strict=True)
    return PreparedCrops(list(images), np.array(identities, np.int32), np.array(cameras, np.int32))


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
    return 1 + max((int(scene.identities.max(initial=UNLABELLED)) for scene in scenes), default=UNLABELLED)


def sequence_count(scenes: Sequence[PreparedScene]) -> int:
    return 1 + max(scene.sequence for scene in scenes)


def _prepare(builder: str, records: Sequence[Any]) -> Iterator[tuple[StoredImage, dict[str, Any]]]:
    def fill(draft: Path) -> None:
        from input_pipeline.batches import builders  # only the process that prepares imports TFDS

        getattr(builders, builder)(records, draft).prepare()
        note_origins(draft, {record.path for record in records})

    folder = cache_folder("datasets") / f"{builder.lower()}-{VERSION}-{_fingerprint(records)}"
    make_once(folder, fill, "set PSJAX_CACHE to a folder on another disk")
    return read_set(folder, len(records))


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
