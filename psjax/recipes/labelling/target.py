"""A target's images with their cameras and times, whether they are frames, stills or crops."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from input_pipeline.batches.prepared import PreparedCrops
from input_pipeline.media.pixels import scene_images
from input_pipeline.records import UNKNOWN_CAMERA, Scene, SceneSet


@dataclasses.dataclass(frozen=True)
class Target:
    """I images. Nothing here comes from a label.

    Attributes:
        cameras: [I], indices into `camera_names`.
        scenes: [I], or None if the images are crops.
        images: ascending indices -> those images.
    """

    camera_names: list[str]
    cameras: np.ndarray
    scenes: list[Scene] | None
    images: Callable[[Sequence[int]], Iterator[np.ndarray]]

    @classmethod
    def of_scenes(cls, sets: Sequence[SceneSet]) -> "Target":
        scenes = [scene for each in sets for scene in each.scenes]
        names = [[scene.camera or scene.sequence for scene in each.scenes] for each in sets]
        return cls(*_numbered(names), scenes, lambda indices: scene_images([scenes[i] for i in indices]))

    @classmethod
    def of_crops(cls, sets: Sequence[PreparedCrops]) -> "Target":
        stored = [image for each in sets for image in each.images]
        names = [["" if camera == UNKNOWN_CAMERA else f"c{camera}" for camera in each.cameras] for each in sets]
        return cls(*_numbered(names), None, lambda indices: (stored[i].decoded() for i in indices))


def _numbered(sets: Sequence[Sequence[str]]) -> tuple[list[str], np.ndarray]:
    """Two sets never share a camera."""
    numbers: dict[tuple[int, str], int] = {}
    cameras = [numbers.setdefault((i, name), len(numbers)) for i, names in enumerate(sets) for name in names]
    names = [(name or "unnamed") + (f" (target {i + 1})" if len(sets) > 1 else "") for i, name in numbers]
    return names, np.array(cameras, np.int32)
