"""Reading what a builder has prepared, without TFDS."""

import dataclasses
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.media.images import read_image

VERSION = "2.0.0"  # raise it when what is prepared changes
LABELS_FILE = "labels.jsonl"


@dataclasses.dataclass(frozen=True)
class EncodedImage:
    """The bytes of an image file, in memory."""

    source: Any

    def encoded(self) -> bytes:
        return bytes(self.source)

    def decoded(self) -> np.ndarray:
        return read_image(io.BytesIO(self.encoded()))


@dataclasses.dataclass(frozen=True)
class StoredImage(EncodedImage):
    """One record of a prepared set."""

    index: int

    def encoded(self) -> bytes:
        from input_pipeline.batches.tensorflow_cpu import tf

        return tf.train.Example.FromString(self.source[self.index]).features.feature["image"].bytes_list.value[0]


def read_set(folder: Path, count: int) -> Iterator[tuple[StoredImage, dict[str, Any]]]:
    """Each of the `count` records with its labels, in order."""
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    try:
        (shard,) = folder.glob(f"*/{VERSION}/*.array_record-*")
        source = ArrayRecordDataSource(str(shard))
        with shard.with_name(LABELS_FILE).open() as labels:
            for index, _, line in zip(range(count), range(len(source)), labels, strict=True):
                yield StoredImage(source, index), json.loads(line)
    except (FileNotFoundError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{folder}: files of this prepared set are missing or cut short. Delete the folder to prepare it again."
        ) from error
