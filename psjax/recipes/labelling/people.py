"""The people of a target: found once, followed into tracks, and kept as a few crops of each track.

Axes: N detections, T tracks, K kept crops, E features. In stills and crops, each detection is a track of its own.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from ml_collections import ConfigDict
from scipy import sparse

from input_pipeline.batches.stored import EncodedImage
from input_pipeline.common.arrays import spread
from input_pipeline.common.parallel import progress
from input_pipeline.media.images import cut_out, encode, resize_crop
from psjax.clustering.tracks import Tracker, standing_still
from psjax.models.cameras import MEASURED_SCENES, MIN_PEOPLE, camera_statistics, telling_frames
from psjax.models.model import Detections, Model
from psjax.models.reid import MEASURED_CROPS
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
    looks: np.ndarray  # [T, E], the finder's mean embeddings, in float16
    crop_rows: np.ndarray  # [K], ascending
    crop_ends: np.ndarray  # [K], in `crop_bytes`
    crop_bytes: np.ndarray  # JPEG files, end to end

    @classmethod
    def of(cls, labels: Labels) -> "People":
        return cls(**{field.name: labels[field.name] for field in dataclasses.fields(cls)})

    def as_labels(self) -> Labels:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def kept_by_domain(self) -> list[np.ndarray]:
        """Each domain's `crop_rows`."""
        domains = self.domains[self.tracks[self.crop_rows]]
        return [self.crop_rows[domains == domain] for domain in range(self.domains.max() + 1)]

    @functools.cached_property
    def domains(self) -> np.ndarray:
        """[T]: the cameras from 0, with all those that have seen too few people as one."""
        few = np.bincount(self.cameras)[self.cameras] < MIN_PEOPLE
        return np.unique(np.where(few, -1, self.cameras), return_inverse=True)[1].astype(np.int32)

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
    members = {camera: np.flatnonzero(target.cameras == camera).tolist() for camera in range(len(target.camera_names))}
    statistics = camera_statistics(finder, {camera: _sample(target, own) for camera, own in members.items()})
    images, boxes = [], []
    numbers: list[int] = []
    tracks: list[_Track] = []
    with progress(None, "Finding people", len(target.cameras), unit="image") as bar:
        for camera, own in members.items():
            model = finder.with_statistics(statistics[camera])
            known: dict[tuple[int, int], int] = {}
            for index, image, found, keys in _followed(model, target, own, options):
                for box, embedding, key in zip(found.boxes, found.embeddings, keys, strict=True):
                    number = NO_TRACK if key is None else known.setdefault(key, len(tracks))
                    if number == len(tracks):
                        tracks.append(_Track(camera, np.zeros(len(embedding), np.float16)))
                    if number != NO_TRACK:
                        crop = functools.partial(_encoded_crop, image, box, crop_size)
                        tracks[number].add(len(numbers), embedding, crop)
                    numbers.append(number)
                images.append(np.full(len(found), index, np.int32))
                boxes.append(found.boxes)
                bar.update()
    return _moving_people(target, np.concatenate(images), np.concatenate(boxes), np.array(numbers, np.int32), tracks)


def _sample(target: Target, own: Sequence[int]) -> Iterator[np.ndarray]:
    if target.scenes and target.scenes[own[0]].seconds is not None:
        return target.images(list(telling_frames(own)))
    return target.images(spread(own, MEASURED_SCENES if target.scenes else MEASURED_CROPS))


def _followed(
    model: Model, target: Target, own: Sequence[int], options: ConfigDict
) -> Iterator[tuple[int, np.ndarray, Detections, list[tuple[int, int] | None]]]:
    """Each image's index, pixels and detections, and a key for each detection's track if it is fit to learn from."""
    numbered = zip(own, target.images(own), strict=True)
    recording = None
    while chunk := list(itertools.islice(numbered, 4 * model.images_at_once)):
        results = model.detect_all([image for _, image in chunk], options.get("doubtful", options.confident))
        for (index, image), found in zip(chunk, results, strict=True):
            scene = target.scenes[index] if target.scenes else None
            seconds = scene.seconds if scene else None
            here = (scene.path, scene.stretch) if scene and seconds is not None else index
            if here != recording:
                recording = here
                first = index
                tracker = Tracker()
            is_tall = found.boxes[:, 3] - found.boxes[:, 1] >= (options.min_height if scene else 0)
            fit = (found.scores >= options.confident) & is_tall
            tracks = iter(tracker.follow(seconds or 0, found.boxes[fit], found.embeddings[fit]).tolist())
            yield index, image, found, [(first, next(tracks)) if is_fit else None for is_fit in fit]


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
        np.array([track.appearance for track in tracks], np.float16),
        np.array([row for row, _ in crops], np.int32),
        np.cumsum([len(data) for _, data in crops], dtype=np.int64),
        np.frombuffer(b"".join(data for _, data in crops), np.uint8),
    )
