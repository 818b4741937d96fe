"""Training batches of scenes.

A batch holds, for N images and G box slots:
    images [N, H, W, 3] uint8, padded below and to the right; sizes [N, 2], the unpadded height and width;
    boxes [N, G, 4]; valid [N, G], slots with a person; ignored [N, G], slots with a region to leave alone;
    identities [N, G]; brisque [N, G]; sequences [N].
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from input_pipeline.batches import pipeline
from input_pipeline.batches.prepared import PreparedScene
from input_pipeline.batches.sampling import EpochSampler
from input_pipeline.common.boxes import area, clip_boxes
from input_pipeline.media.images import resize_scene, scene_size
from input_pipeline.records import UNLABELLED

_CANVAS_MULTIPLE = 16
_SLOT_MULTIPLE = 16
_TENSOR_ALIGNMENT = 64  # bytes
_MIN_VISIBLE = 0.5  # a person whom a zoom cuts further is ignored


@dataclasses.dataclass(frozen=True)
class SceneAugmentation:
    """The fields of a config's `images` section."""

    min_size: int
    max_size: int
    flip: float = 0.0
    halve: float = 0.0
    zoom: float = 1.0
    colour: float = 0.0


class _View(NamedTuple):
    """The choices for one image: it is resized to `full_*`, and a window of that is put on the canvas."""

    canvas_height: int
    canvas_width: int
    full_height: int
    full_width: int
    top: int
    left: int
    height: int
    width: int
    flip: int
    halve: int


class SceneBatches:
    """Batches of `per_pool` scenes from each pool, one pool after the other."""

    def __init__(
        self,
        pools: Sequence[Sequence[PreparedScene]],
        per_pool: int,
        augmentation: SceneAugmentation,
        seed: int,
        min_slots: int = 1,
    ) -> None:
        self._pools, self._augmentation, self._seed = pools, augmentation, seed
        self._samplers = [
            EpochSampler([_is_portrait(s) for s in pool], per_pool, (seed, 0, i)) for i, pool in enumerate(pools)
        ]
        scenes = [scene for pool in pools for scene in pool]
        self._slots = _round_up(max(min_slots, *(len(s.boxes) + len(s.ignored) for s in scenes)), _SLOT_MULTIPLE)
        # One canvas for each orientation, so a step compiles for few shapes.
        self._canvases: dict[bool, Any] = {}
        for scene in scenes:
            size = _round_up(np.array(self._usual_size(scene)), _CANVAS_MULTIPLE)
            self._canvases[_is_portrait(scene)] = np.maximum(self._canvases.get(_is_portrait(scene), 0), size)

    @property
    def steps_per_epoch(self) -> int:
        return max(sampler.steps_per_epoch for sampler in self._samplers)

    def __call__(self, steps: range, share: tuple[int, int] = (0, 1)) -> Iterator[pipeline.Batch]:
        return pipeline.batches(self.plan, _transform, steps, share)

    def plan(self, step: int) -> pipeline.Plan:
        scenes = [pool[i] for pool, sampler in zip(self._pools, self._samplers, strict=True) for i in sampler(step)]
        canvas = np.max([self._canvases[_is_portrait(scene)] for scene in scenes], 0)
        rng = np.random.default_rng((self._seed, 1, step))
        views = [self._view(scene, canvas, rng) for scene in scenes]
        settings = np.array([[*view, *self._colour_change(rng)] for view in views], np.float32)
        labels = [self._labels(scene, view) for scene, view in zip(scenes, views, strict=True)]
        stacked = {name: np.stack([label[name] for label in labels]) for name in labels[0]}
        return pipeline.Plan([scene.image for scene in scenes], settings, stacked)

    def _usual_size(self, scene: PreparedScene) -> tuple[int, int]:
        return scene_size(*scene.size, self._augmentation.min_size, self._augmentation.max_size)

    def _view(self, scene: PreparedScene, canvas: np.ndarray, rng: np.random.Generator) -> _View:
        scale = self._augmentation.zoom ** rng.uniform(-1, 1)
        full = np.maximum(np.array(self._usual_size(scene)) * scale, 1).astype(int)
        window = np.minimum(full, canvas)
        switches = rng.random(2) < (self._augmentation.flip, self._augmentation.halve * (min(scene.size) > 1))
        return _View(*np.concatenate([canvas, full, rng.integers(full - window + 1), window, switches]).tolist())

    def _colour_change(self, rng: np.random.Generator) -> np.ndarray:
        """Gains for red, green and blue, and an offset."""
        brightness, contrast, *tint = self._augmentation.colour * rng.uniform(-1, 1, 5)
        return np.array([*np.exp(brightness + contrast + np.array(tint) / 4), 110 * (1 - np.exp(contrast))])

    def _labels(self, scene: PreparedScene, view: _View) -> dict[str, np.ndarray]:
        scale = np.tile([view.full_width / scene.size[1], view.full_height / scene.size[0]], 2)
        whole = np.concatenate([scene.boxes, scene.ignored]) * scale - np.tile([view.left, view.top], 2)
        boxes, present = clip_boxes(whole, view.height, view.width)
        is_person = (np.arange(len(boxes)) < len(scene.boxes)) & (area(boxes) >= _MIN_VISIBLE * area(whole))
        if view.flip:
            boxes[:, [0, 2]] = view.width - boxes[:, [2, 0]]

        def slots(values: np.ndarray, padding: Any = 0) -> np.ndarray:
            filler = np.full((self._slots - len(values), *values.shape[1:]), padding, values.dtype)
            return np.concatenate([values, filler])

        return {
            "sizes": np.array([view.height, view.width], np.int32),
            "boxes": slots(boxes),
            "valid": slots(present & is_person),
            "ignored": slots(present & ~is_person),
            "identities": slots(scene.identities.astype(np.int32), UNLABELLED),
            "brisque": slots(scene.brisque),
            "sequences": np.array(scene.sequence, np.int32),
        }


def _transform(encoded: Any, settings: Any) -> Any:
    from input_pipeline.batches.tensorflow_cpu import tf

    return tf.numpy_function(_augmented, [encoded, settings], tf.uint8, stateful=False)


def _augmented(encoded: np.ndarray, settings: np.ndarray) -> np.ndarray:
    view = _view_of(settings[0])
    canvases = _aligned((len(encoded), view.canvas_height, view.canvas_width, 3))
    for each in zip(encoded, settings, canvases, strict=True):
        _draw(*each)
    return canvases


def _view_of(settings: np.ndarray) -> _View:
    return _View(*settings[:-4].astype(int).tolist())


def _draw(encoded: bytes, settings: np.ndarray, canvas: np.ndarray) -> None:
    """With OpenCV, so that the resize is the very one that inference uses."""
    view, gains, offset = _view_of(settings), settings[-4:-1], settings[-1]
    # A JPEG decodes faster at half its size, which averages 2x2 pixels. With a colour flag, this one only halves.
    flags = cv2.IMREAD_COLOR_RGB | (cv2.IMREAD_REDUCED_GRAYSCALE_2 if view.halve else 0)
    image: Any = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    window, full_size = canvas[: view.height, : view.width], (view.full_height, view.full_width)
    canvas[view.height :], canvas[:, view.width :] = 0, 0
    if full_size == window.shape[:2]:
        resize_scene(image, full_size, out=window)
    else:
        window[:] = resize_scene(image, full_size)[view.top :, view.left :][: view.height, : view.width]
    if offset or (gains != 1).any():
        levels = np.arange(256)[:, None, None] * gains + offset
        cv2.LUT(window, levels.round().clip(0, 255).astype(np.uint8), window)
    if view.flip:
        cv2.flip(window, 1, window)


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array of bytes that TensorFlow takes over without copying."""
    buffer = np.empty(math.prod(shape) + _TENSOR_ALIGNMENT, np.uint8)
    return buffer[-buffer.ctypes.data % _TENSOR_ALIGNMENT :][: math.prod(shape)].reshape(shape)


def _is_portrait(scene: PreparedScene) -> bool:
    return scene.size[0] > scene.size[1]


def _round_up(value: Any, multiple: int) -> Any:
    return -(-value // multiple) * multiple
