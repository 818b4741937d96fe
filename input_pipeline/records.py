"""What readers return. Boxes are float x1, y1, x2, y2 in the original image's pixels."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

UNLABELLED = -1  # the identity of a person whom nobody has identified


def _no_boxes() -> np.ndarray:
    return np.zeros((0, 4), np.float32)


@dataclasses.dataclass(frozen=True)
class Scene:
    """One frame and the people in it."""

    name: str  # unique in its dataset; predictions refer to it
    path: Path  # an image or a video
    boxes: np.ndarray = dataclasses.field(default_factory=_no_boxes)  # [N, 4]
    identities: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))  # [N]
    sequence: str = ""  # the camera or sequence; a domain in training
    frame: int | None = None  # from 0, if `path` is a video
    ignored: np.ndarray = dataclasses.field(default_factory=_no_boxes)  # neither people to learn nor background
    seconds: float | None = None  # in a video whose frames come in order, so that people can be followed
    stretch: int = 0  # differs across a gap in that recording
    camera: str | None = None  # where several sequences share one; else it is the sequence

    @property
    def place_in_file(self) -> int | None:
        return self.frame


@dataclasses.dataclass(frozen=True)
class Query:
    """A person to search for. Scenes are given by their index in the set."""

    scene: int
    box: np.ndarray  # [4]
    target_scenes: np.ndarray  # [T], the gallery entries that show the person
    target_boxes: np.ndarray  # [T, 4]
    gallery: np.ndarray | None = None  # the scenes to search; None is all but the query's own


@dataclasses.dataclass(frozen=True)
class SceneSet:
    """One split of a scene dataset."""

    scenes: list[Scene]
    queries: list[Query] = dataclasses.field(default_factory=list)
    left_out: Counter[str] = dataclasses.field(default_factory=Counter)  # reason -> count
    notes: list[str] = dataclasses.field(default_factory=list)  # how it was read, where that is not plain

    @property
    def images(self) -> list[Scene]:
        return self.scenes


@dataclasses.dataclass(frozen=True)
class Crop:
    """One image of one person."""

    name: str
    path: Path
    identity: int
    camera: int  # UNKNOWN_CAMERA if there is none
    member: str | None = None  # the image's address, if `path` is an HDF5 file

    @property
    def place_in_file(self) -> str | None:
        return self.member


UNKNOWN_CAMERA = -1


@dataclasses.dataclass(frozen=True)
class CropSet:
    """One split of a crop dataset: the training crops, or a gallery with its queries."""

    crops: list[Crop]
    queries: list[Crop] = dataclasses.field(default_factory=list)
    left_out: Counter[str] = dataclasses.field(default_factory=Counter)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def images(self) -> list[Crop]:
        """Without the queries."""
        return self.crops


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Choices that some readers offer."""

    jta_stride: int = 10  # training frames of JTA
    footage_stride: int = 0  # frames of unlabelled videos; 0 samples by time
    gallery_size: int = 100  # of CUHK-SYSU; -1 is every test image
    labels: bool = True  # false lists the images alone, so that labels may be broken or missing
    mot_stride: int = 1  # training frames of MOT
    camera_pattern: str = ""  # where a path of footage names its camera; empty for the usual rule


def sightings(scenes: Sequence[Scene]) -> dict[int, dict[int, np.ndarray]]:
    """Identity -> scene index -> box, in order. Of two boxes with one identity in a scene, the first counts."""
    seen: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for index, scene in enumerate(scenes):
        for identity, box in zip(scene.identities.tolist(), scene.boxes, strict=True):
            if identity != UNLABELLED:
                seen[identity].setdefault(index, box)
    return seen


def query_for(scene: int, box: np.ndarray, seen: dict[int, np.ndarray]) -> Query:
    """A query whose targets are the person's sightings in every other scene."""
    targets = [index for index in seen if index != scene]
    return Query(scene, box, np.array(targets, int), np.array([seen[i] for i in targets]).reshape(-1, 4))


def middle_sighting_queries(scenes: Sequence[Scene]) -> list[Query]:
    """For sets without queries of their own: everyone seen twice or more, by identity, at their middle sighting."""
    queries = []
    for _, seen in sorted(sightings(scenes).items()):
        if len(seen) > 1:
            middle = list(seen)[len(seen) // 2]
            queries.append(query_for(middle, seen[middle], seen))
    return queries
