"""TFDS builders. The records are encoded images, readable in any order; their labels are lines of JSON beside them.

Both go to disk as they are made. TFDS's usual builder would hold a gigabyte of records, and then sort them in memory.
"""

import contextlib
import hashlib
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter

from input_pipeline.batches.brisque import brisque
from input_pipeline.batches.stored import LABELS_FILE, VERSION
from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.parallel import ordered_map, progress
from input_pipeline.media.images import cut_out, encode, is_plain_jpeg
from input_pipeline.media.pixels import crop_images, scene_images
from input_pipeline.records import UNLABELLED, Crop, Scene

_Example = tuple[bytes, dict[str, Any]]  # an encoded image and its labels

tfds.core.utils.gcs_utils._is_gcs_disabled = True  # TFDS would look every dataset's name up online
tfds.display_progress_bar(False)


class _StreamingWriter(tfds.core.ExampleWriter):
    """One record at a time, and without compressing images a second time."""

    def write(self, path: Path, examples: Iterable[tuple[int, bytes]]) -> None:
        with contextlib.closing(ArrayRecordWriter(str(path), "group_size:1,uncompressed,max_parallelism:1")) as writer:
            for _, example in examples:
                writer.write(example)


class _LabelledImages(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version(VERSION)

    def __init__(self, records: Sequence[Any], data_dir: Path) -> None:
        self._records = records
        super().__init__(data_dir=data_dir, file_format="array_record")

    def prepare(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self.download_and_prepare()

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict({"image": tfds.features.Tensor(shape=(), dtype=np.str_)}),
            disable_shuffling=True,
        )

    def _example_writer(self) -> Any:
        return _StreamingWriter(self.info.file_format)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, Any]:
        return {"train": [self._shard]}

    def _shard(self) -> Iterator[tuple[int, dict[str, bytes]]]:
        with Path(self.data_dir, LABELS_FILE).open("w") as labels:
            for index, (image, label) in enumerate(progress(self._examples(), "Preparing", len(self._records))):
                print(json.dumps(label), file=labels)
                example = {"image": image}
                yield index, example
                example.clear()  # it is written, but TFDS keeps every example of a shard in order to count them

    def _examples(self) -> Iterator[_Example]:
        raise NotImplementedError


class Scenes(_LabelledImages, skip_registration=True):  # type: ignore[call-arg]
    """Frames with their boxes clipped and scored by BRISQUE, and identities and sequences numbered from 0."""

    def _examples(self) -> Iterator[_Example]:
        scenes: Sequence[Scene] = self._records
        identity_of = _numbering(identity for scene in scenes for identity in scene.identities.tolist())
        sequence_of = _numbering(scene.sequence for scene in scenes)

        def example(item: tuple[Scene, np.ndarray]) -> _Example:
            scene, image = item
            boxes, kept = clip_boxes(scene.boxes, *image.shape[:2])
            ignored, kept_ignored = clip_boxes(scene.ignored, *image.shape[:2])
            return encode(image) if scene.frame is not None else _file_bytes(scene.path, image), {
                "size": image.shape[:2],
                "boxes": boxes[kept].tolist(),
                "identities": [identity_of[identity] for identity in scene.identities[kept].tolist()],
                "brisque": [brisque(cut_out(image, box)) for box in boxes[kept]],
                "ignored": ignored[kept_ignored].tolist(),
                "sequence": sequence_of[scene.sequence],
                "off_image": int((~kept).sum()),
            }

        return ordered_map(example, zip(scenes, scene_images(scenes), strict=True))


class Crops(_LabelledImages, skip_registration=True):  # type: ignore[call-arg]
    """Crops with identities numbered from 0, and a digest of each one's pixels."""

    def _examples(self) -> Iterator[_Example]:
        crops: Sequence[Crop] = self._records
        identity_of = _numbering(crop.identity for crop in crops)

        def example(item: tuple[Crop, np.ndarray]) -> _Example:
            crop, image = item
            return encode(image, ".png") if crop.member else _file_bytes(crop.path, image), {
                "identity": identity_of[crop.identity],
                "camera": crop.camera,
                "digest": hashlib.sha256(image.tobytes()).hexdigest()[:16],
            }

        return ordered_map(example, zip(crops, crop_images(crops), strict=True))


def _file_bytes(path: Path, image: np.ndarray) -> bytes:
    """The file itself if TensorFlow decodes it rightly, else its pixels without loss."""
    return path.read_bytes() if is_plain_jpeg(path) else encode(image, ".png")


def _numbering(values: Iterable[Any]) -> dict[Any, int]:
    """Numbers values by first appearance, so that their names play no part."""
    known = dict.fromkeys(value for value in values if value != UNLABELLED)
    return dict(zip(known, itertools.count())) | {UNLABELLED: UNLABELLED}
