"""A trained person search model."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np
from jax import export

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.boxes import clip_boxes
from input_pipeline.media.images import resize_crop, resize_scene, scene_size
from psjax.models.centre import centred
from psjax.models.model import SCORE_THRESHOLD, Detections, ImageLike, Model, as_image, checked_boxes
from psjax.networks.norms import Layout
from psjax.networks.search.network import PaddedDetections, SearchNetwork
from psjax.runtime import compiling

_BOXES_AT_ONCE = 16
# An embedding depends on the person's size in the frame, which a crop does not tell: these are averaged.
_CROP_HEIGHTS = (1 / 6, 1 / 3, 2 / 3)

export.register_namedtuple_serialization(PaddedDetections, serialized_name="psjax.PaddedDetections")


class _Input(NamedTuple):
    canvas: np.ndarray  # the resized image, padded to one of a few shapes
    size: np.ndarray  # its height and width before padding
    original_size: tuple[int, int]

    @property
    def scale(self) -> np.ndarray:
        """[4], from boxes in the original to boxes on the canvas."""
        return np.tile((self.size / self.original_size)[::-1], 2).astype(np.float32)


class SearchModel(Model):
    """Finds and describes people."""

    kind = "search"
    finds_people = True
    suits_int8 = False  # it cost a short run over a point of detection AP
    network: SearchNetwork

    @property
    def embedding_size(self) -> int:
        return self.network.embedding_size

    @property
    def score_weighting(self) -> bool:
        return self.network.score_weighting

    def detect_all(
        self, images: Iterable[ImageLike], threshold: float = SCORE_THRESHOLD, branch: int = 0
    ) -> Iterator[Detections]:
        inputs, count = (self._fit(as_image(image)) for image in images), jax.local_device_count()
        for _, alike in itertools.groupby(inputs, lambda each: each.canvas.shape):
            while group := list(itertools.islice(alike, count)):
                filled = group + group[:1] * (count - len(group))
                canvases, sizes = self._split(
                    (np.stack([i.canvas for i in filled]), np.stack([i.size for i in filled]))
                )
                found = jax.device_get(self._detect(canvases, sizes, threshold, branch))
                for i, each in enumerate(group):
                    boxes, _ = clip_boxes(found.boxes[i] / each.scale, *each.original_size)
                    fields = (boxes, found.scores[i], found.embeddings[i], found.fidelity[i])
                    yield Detections(*(field[found.valid[i] & (found.scores[i] >= threshold)] for field in fields))

    def embed(self, image: ImageLike, boxes: Any = None, branch: int = 0) -> np.ndarray:
        image = as_image(image)
        if boxes is None:
            total = np.sum([self._embed(*self._crop_as_scene(image, share), branch) for share in _CROP_HEIGHTS], 0)
            return unit_rows(total)
        fitted = self._fit(image)
        return self._embed(fitted, checked_boxes(boxes, image) * fitted.scale, branch)

    def _detect(self, images: jax.Array, sizes: jax.Array, threshold: float, branch: int) -> PaddedDetections:
        """A cascade's later stages take only the few boxes that reach the threshold, padded to a power of two."""
        fixed = self.network, branch, self._device_variables
        if len(self.network.stages) == 1:
            return compiling.compiled(detect_padded)(*fixed, images, sizes)
        features, found = compiling.compiled(_find)(*fixed, images, sizes)
        found = jax.device_get(found)
        needed = int((found.valid & (found.scores >= threshold)).sum(1).max())
        room = 1 << (max(needed, _BOXES_AT_ONCE) - 1).bit_length()
        best = self._split(jax.tree.map(lambda field: field[:, :room], found))
        return compiling.compiled(_refine)(*fixed, features, sizes, best)

    def _embed(self, fitted: _Input, boxes: np.ndarray, branch: int) -> np.ndarray:
        variables, sizes = self._device_variables, fitted.size[None]
        features = compiling.compiled(trunk_features)(self.network, branch, variables, fitted.canvas[None], sizes)
        chunks = np.pad(boxes, ((0, -len(boxes) % _BOXES_AT_ONCE), (0, 0))).reshape(-1, 1, _BOXES_AT_ONCE, 4)
        parts = [
            compiling.compiled(embed_boxes)(self.network, branch, variables, features, sizes, chunk)[0]
            for chunk in chunks
        ]
        return np.concatenate([np.zeros((0, self.network.embedding_size), np.float32), *parts])[: len(boxes)]

    def _fit(self, image: np.ndarray) -> _Input:
        (height, width, _), limits = image.shape, (self.preprocessing["min_size"], self.preprocessing["max_size"])
        size = scene_size(height, width, *limits)
        if self.preprocessing.get("as_torchvision"):  # which sizes in floating point, and rounds no pixel
            scale = min(limits[0] / min(height, width), limits[1] / max(height, width))
            image, size = image.astype(np.float32), (max(int(height * scale), 1), max(int(width * scale), 1))
        canvas = canvas_size(np.array(size), *limits, self.network.backbone.stride)
        return _on_canvas(resize_scene(image, size), canvas, (height, width))

    def _crop_as_scene(self, crop: np.ndarray, share: float) -> tuple[_Input, np.ndarray]:
        """Scales a crop to a share of a frame's height, and surrounds it with its own edges."""
        side = self.preprocessing["min_size"]
        height = max(int(share * side), 1)
        width, margin = int(np.clip(round(crop.shape[1] * height / crop.shape[0]), 1, height)), height // 4
        scene = cv2.copyMakeBorder(
            resize_crop(crop, (height, width)), margin, margin, margin, margin, cv2.BORDER_REPLICATE
        )
        box = np.array([[margin, margin, margin + width, margin + height]], np.float32)
        return _on_canvas(scene, np.array([side, side]), scene.shape[:2]), box


def _on_canvas(image: np.ndarray, canvas: np.ndarray, original_size: Any) -> _Input:
    size = np.array(image.shape[:2], np.int32)
    below, right = canvas - size
    return _Input(cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT), size, original_size)


def canvas_size(size: np.ndarray, min_size: int, max_size: int, stride: int) -> np.ndarray:
    """Rounds a resized image's (height, width) up to one of at most 15 shapes. Padding changes no result."""
    grid = np.concatenate([np.linspace(0, min_size, 5)[1:], np.linspace(min_size, max_size, 5)[1:]])
    grid = (np.ceil(grid / stride) * stride).astype(int)
    return np.maximum(grid[np.minimum(np.searchsorted(grid, size), len(grid) - 1)], size)


def detect_padded(
    network: SearchNetwork, branch: int, variables: Any, images: jax.Array, sizes: jax.Array
) -> PaddedDetections:
    found: Any = network.apply(variables, images, Layout(domains=(branch,), extents=sizes))
    return found._replace(embeddings=centred(found.embeddings, variables))


def _find(network: SearchNetwork, branch: int, variables: Any, images: jax.Array, sizes: jax.Array) -> Any:
    return network.apply(variables, images, Layout(domains=(branch,), extents=sizes), method="find")


def _refine(
    network: SearchNetwork, branch: int, variables: Any, features: jax.Array, sizes: jax.Array, found: Any
) -> PaddedDetections:
    found = network.apply(variables, features, found, Layout(domains=(branch,), extents=sizes), method="refine")
    return found._replace(embeddings=centred(found.embeddings, variables))


def trunk_features(network: SearchNetwork, branch: int, variables: Any, images: jax.Array, sizes: jax.Array) -> Any:
    return network.apply(variables, images, Layout(domains=(branch,), extents=sizes), method="features")


def embed_boxes(
    network: SearchNetwork, branch: int, variables: Any, features: jax.Array, sizes: jax.Array, boxes: jax.Array
) -> Any:
    vectors: Any = network.apply(variables, features, boxes, Layout(domains=(branch,), extents=sizes), method="embed")
    return centred(vectors, variables)
