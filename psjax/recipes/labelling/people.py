"""The people of a target: found once, followed into tracks, and kept as a few crops of each track.

Axes: N detections, T tracks, K kept crops, E features. In stills and crops, each detection is a track of its own.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict
from scipy import sparse

from input_pipeline.batches.stored import EncodedImage
from input_pipeline.common.parallel import progress
from input_pipeline.media.images import cut_out, encode, resize_crop
from psjax.clustering.tracks import standing_still
from psjax.models.following import Shot, follow
from psjax.models.model import Model
from psjax.recipes.labelling.target import Target
from psjax.recipes.stage import Labels

NO_TRACK = -1  # of a detection that is doubtful, too small, or something that never moves
_MOST_CROPS = 16  # of a track, evenly spaced


@dataclasses.dataclass(frozen=True)
class People:
    """Plain arrays, which a checkpoint holds among its labels."""

    images: np.ndarray  # [N], each detection's
    boxes: np.ndarray  # [N, 4]
    tracks: np.ndarray  # [N]
    cameras: np.ndarray  # [T]
    lights: np.ndarray  # [T]
    looks: np.ndarray  # [T, E], the finder's mean raw embeddings, in float16
    crop_rows: np.ndarray  # [K], ascending
    crop_ends: np.ndarray  # [K], in `crop_bytes`
    crop_bytes: np.ndarray  # JPEG files, end to end

    @classmethod
    def of(cls, labels: Labels) -> "People":
        labels = {"lights": np.zeros_like(labels["cameras"])} | labels  # 0.7 and earlier stored none
        return cls(**{field.name: labels[field.name] for field in dataclasses.fields(cls)})

    def as_labels(self) -> Labels:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def groups(self, tracks: np.ndarray) -> list[tuple[int, int]]:
        """The camera and the light of each of these tracks, by which their embeddings are corrected."""
        return list(zip(self.cameras[tracks].tolist(), self.lights[tracks].tolist(), strict=True))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """[T], in detections."""
        return np.diff(self.seen_in.indptr)

    @functools.cached_property
    def seen_in(self) -> sparse.csr_array:
        """[T, images] of ones."""
        rows = np.flatnonzero(self.tracks != NO_TRACK)
        return sparse.csr_array((np.ones(len(rows), np.float32), (self.tracks[rows], self.images[rows])))

    def crop(self, row: int) -> EncodedImage:
        """Of a detection in `crop_rows`."""
        place = int(np.searchsorted(self.crop_rows, row))
        start = self.crop_ends[place - 1] if place else 0
        return EncodedImage(self.crop_bytes[start : self.crop_ends[place]].data)


@dataclasses.dataclass
class _Track:
    camera: int
    light: int
    appearance: np.ndarray  # the mean embedding
    length: int = 0
    every: int = 1  # it keeps every n-th crop
    crops: list[tuple[int, bytes]] = dataclasses.field(default_factory=list)  # with their rows

    def add(self, row: int, embedding: np.ndarray, crop: functools.partial[bytes]) -> None:
        if self.length % self.every == 0:
            self.crops.append((row, crop()))
        if len(self.crops) > _MOST_CROPS:
            self.crops = self.crops[::2]
            self.every *= 2
        self.length += 1
        self.appearance += ((embedding - self.appearance) / self.length).astype(np.float16)


def find_people(finder: Model, target: Target, options: ConfigDict, crop_size: tuple[int, int]) -> People:
    """One pass over the target. `options` has `confident`, `min_height` and, to keep boxes below them, `doubtful`."""
    images, boxes = [], []
    numbers: list[int] = []
    tracks: list[_Track] = []
    known: dict[int, int] = {}  # the places of this recording's tracks
    shots, ahead = itertools.tee(_shots(target))
    followed = zip(shots, follow(finder, ahead, options.get("doubtful", options.confident)), strict=True)
    for index, (shot, found) in enumerate(progress(followed, "Finding people", len(target.cameras), unit="image")):
        if found.starts:
            known = {}
        is_tall = found.boxes[:, 3] - found.boxes[:, 1] >= (options.min_height if target.scenes else 0)
        for place, is_fit in enumerate((found.scores >= options.confident) & is_tall):
            number = known.setdefault(int(found.tracks[place]), len(tracks)) if is_fit else NO_TRACK
            if number == len(tracks):
                tracks.append(_Track(target.cameras[index], found.light, np.zeros(finder.embedding_size, np.float16)))
            if number != NO_TRACK:
                crop = functools.partial(_encoded_crop, shot.image, found.boxes[place], crop_size)
                tracks[number].add(len(numbers), found.embeddings[place], crop)
            numbers.append(number)
        images.append(np.full(len(found.boxes), index, np.int32))
        boxes.append(found.boxes)
    return _moving_people(target, np.concatenate(images), np.concatenate(boxes), np.array(numbers, np.int32), tracks)


def _shots(target: Target) -> Iterator[Shot]:
    for index, image in enumerate(target.images(range(len(target.cameras)))):
        scene = target.scenes[index] if target.scenes else None
        yield Shot(image, scene.seconds, (scene.path, scene.stretch)) if scene else Shot(image)


def _encoded_crop(image: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> bytes:
    return encode(resize_crop(cut_out(image, box), size))


def _moving_people(
    target: Target, images: np.ndarray, boxes: np.ndarray, numbers: np.ndarray, tracks: list[_Track]
) -> People:
    """Without the tracks that mostly stand where something stands throughout."""
    still = standing_still(images, boxes, target.cameras) if target.scenes else np.zeros(len(images), bool)
    times_still = np.bincount(numbers + 1, still, len(tracks) + 1)[1:]  # the first bin is NO_TRACK's
    kept = times_still <= np.array([track.length for track in tracks]) / 2
    renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, NO_TRACK), NO_TRACK).astype(np.int32)
    tracks = list(itertools.compress(tracks, kept))
    crops = sorted(crop for track in tracks for crop in track.crops)
    return People(
        images,
        boxes,
        renumbered[numbers],
        np.array([track.camera for track in tracks], np.int32),
        np.array([track.light for track in tracks], np.int32),
        np.array([track.appearance for track in tracks], np.float16),
        np.array([row for row, _ in crops], np.int32),
        np.cumsum([len(data) for _, data in crops], dtype=np.int64),
        np.frombuffer(b"".join(data for _, data in crops), np.uint8),
    )
