"""What was seen in one file of footage, and how that is stored.

Every detection keeps its box. A sighting keeps its mean embedding, and a long one also a few single embeddings, its
views. An embedding is raw, as the model gave it, and takes one byte a feature.

The stored file starts with the embeddings' size and each section's length in bytes, as 64-bit integers. The sections
follow in the order of the fields of `Observations`.

Axes: N detections, S sightings, V views, P pairs, E features.
"""

import dataclasses
import functools
import itertools
import os
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from input_pipeline.media.demuxing import KeyFrame
from psjax.index.header import damaged

STILL = -1  # the frame of an image

ROW = np.dtype([("track", "<i4"), ("frame", "<i4"), ("seconds", "<f8"), ("score", "<f4"), ("box", "<f4", 4)])
SIGHTING = np.dtype(
    [
        *(("first", ROW), ("last", ROW), ("surest", ROW)),  # three of its detections
        ("detections", "<i4"),
        ("views", "<i4"),
        ("score", "<f4"),  # the mean
        ("range", "<f4", 4),  # the box around the centres of all its boxes
        ("weight", "<f4"),  # how much it counts in its camera's correction
        ("light", "u1"),
    ]
)

# A row is stored as whole numbers: track, frame, milliseconds, the score in ten-thousandths, and tenths of pixels.
_STEPS = np.array([1, 1, 1000, 10_000, 10, 10, 10, 10])
_LARGEST_CODE = 127
_KEY_BYTES = 16
_FOLDER = "observations"
_FILES_IN_FOLDER = 1000


@dataclasses.dataclass(frozen=True)
class Summary:
    """The part that is read for every file when an index is opened."""

    sightings: np.ndarray  # [S] of SIGHTING, in the order of their tracks
    means: np.ndarray  # [S], compact: the mean of each one's embeddings, weighted by their scores
    pairs: np.ndarray  # [P, 3]: two sightings that were seen side by side, and in how many frames


@dataclasses.dataclass(frozen=True)
class Observations(Summary):
    rows: np.ndarray  # [N] of ROW, by track and then by frame
    view_rows: np.ndarray  # [V], in order
    views: np.ndarray  # [V], compact
    key_frames: np.ndarray  # [K, 3]: the KeyFrames from which those rows' frames can be decoded, in order
    backdrop: np.ndarray  # see backdrops.py; empty for a crop
    cached_frames: np.ndarray  # [F, 16]: the bytes of its frames' keys in the detection cache

    def rows_of(self, track: int) -> slice:
        first, end = np.searchsorted(self.rows["track"], [track, track + 1]).tolist()
        return slice(first, end)

    def views_of(self, track: int) -> slice:
        rows = self.rows_of(track)
        first, end = np.searchsorted(self.view_rows, [rows.start, rows.stop]).tolist()
        return slice(first, end)

    def key_frame(self, frame: int) -> KeyFrame | None:
        """Where to seek for a frame that has detections."""
        place = np.searchsorted(self.key_frames[:, 0], frame, "right")
        return KeyFrame(*self.key_frames[place - 1].tolist()) if place else None


def compact_type(size: int) -> np.dtype:
    """An embedding is `step` times `codes`."""
    return np.dtype([("step", "<f4"), ("codes", "i1", (size,))])


def compacted(embeddings: np.ndarray) -> np.ndarray:
    """[N, E] -> [N]."""
    result = np.zeros(len(embeddings), compact_type(embeddings.shape[1]))
    steps = np.maximum(np.abs(embeddings).max(1), 1e-12) / _LARGEST_CODE
    result["step"] = steps
    result["codes"] = np.rint(embeddings / steps[:, None])
    return result


def expanded(compact: np.ndarray) -> np.ndarray:
    """[N] -> float32 [N, E]."""
    result = compact["codes"].astype(np.float32)
    result *= compact["step"][:, None]
    return result


def rounded(rows: np.ndarray) -> np.ndarray:
    """Rows as they will be read back."""
    return _from_whole_numbers(_as_whole_numbers(rows))


def file_of(index: Path, source: int) -> Path:
    return index / f"{_FOLDER}/{source // _FILES_IN_FOLDER}/{source}.bin"


def stored_files(index: Path) -> list[tuple[int | None, Path]]:
    """Every file of observations with its source's id, which is None for one that was not written to its end."""
    return [
        (int(file.stem) if file.stem.isdecimal() else None, file)
        for file in index.glob(f"{_FOLDER}/*/*")
        if file.name.endswith((".bin", ".bin.partial"))
    ]


def write_observations(file: IO[bytes], observations: Observations) -> None:
    size = observations.means.dtype["codes"].shape[0]
    arrays = vars(observations) | {"rows": np.frombuffer(_packed(observations.rows), np.uint8)}
    sections = [np.asarray(arrays[name], type_.base).tobytes() for name, type_ in _section_types(size).items()]
    file.write(np.array([size, *map(len, sections)], "<i8").tobytes())
    file.writelines(sections)


def read_summary(path: Path, size: int) -> Summary:
    return Summary(**_read_sections(path, size, len(dataclasses.fields(Summary))))


def read_observations(path: Path, size: int) -> Observations:
    """`size` is the embeddings'. A file that is absent raises FileNotFoundError."""
    arrays = _read_sections(path, size, len(dataclasses.fields(Observations)))
    try:
        return Observations(**arrays | {"rows": _unpacked(arrays["rows"].tobytes())})
    except zlib.error as error:
        raise damaged(path) from error


def read_cached_frames(path: Path) -> list[str]:
    """The keys in `Observations.cached_frames`, which is the last section. A damaged file has none."""
    header_bytes = 8 * (1 + len(dataclasses.fields(Observations)))
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(header_bytes)[-8:], "little")
            file.seek(-length, os.SEEK_END)
            keys = file.read(length)
    except (OSError, ValueError, OverflowError):
        return []
    return [keys[start : start + _KEY_BYTES].hex() for start in range(0, len(keys), _KEY_BYTES)]


@functools.cache
def _section_types(size: int) -> dict[str, np.dtype]:
    return {
        "sightings": SIGHTING,
        "means": compact_type(size),
        "pairs": np.dtype(("<i4", 3)),
        "rows": np.dtype("u1"),
        "view_rows": np.dtype("<i4"),
        "views": compact_type(size),
        "key_frames": np.dtype(("<i8", 3)),
        "backdrop": np.dtype("u1"),
        "cached_frames": np.dtype(("u1", _KEY_BYTES)),
    }


def _read_sections(path: Path, size: int, count: int) -> dict[str, np.ndarray]:
    """The first `count` of them."""
    types = _section_types(size)
    with path.open("rb") as file:
        start = file.read(8 * (1 + len(types)))
        try:
            stored_size, *lengths = np.frombuffer(start, "<i8").tolist()
            if stored_size != size or len(start) + sum(lengths) != os.fstat(file.fileno()).st_size:
                raise damaged(path)
            sections = itertools.islice(zip(types.items(), lengths, strict=True), count)
            return {name: np.frombuffer(file.read(length), type_) for (name, type_), length in sections}
        except ValueError as error:
            raise damaged(path) from error


def _as_whole_numbers(rows: np.ndarray) -> np.ndarray:
    return np.rint(np.column_stack([rows[name] for name in ROW.names or ()]) * _STEPS).astype("<i8")


def _from_whole_numbers(numbers: np.ndarray) -> np.ndarray:
    values = numbers / _STEPS
    rows = np.zeros(len(values), ROW)
    rows["track"], rows["frame"], rows["seconds"], rows["score"] = values[:, :4].T
    rows["box"] = values[:, 4:]
    return rows


def _packed(rows: np.ndarray) -> bytes:
    """Each column as its changes from row to row, which are small along a track, and zero while someone is still."""
    changes = np.diff(_as_whole_numbers(rows), axis=0, prepend=0)
    return zlib.compress(changes.astype("<i8").T.tobytes())


def _unpacked(content: bytes) -> np.ndarray:
    changes = np.frombuffer(zlib.decompress(content), "<i8").reshape(len(_STEPS), -1).T
    return _from_whole_numbers(np.cumsum(changes, axis=0))
