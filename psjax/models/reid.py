"""A trained re-identification model."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from input_pipeline.media.images import cut_out, resize_crop
from input_pipeline.parallel import prefetched
from psjax.models.model import SCORE_THRESHOLD, Detections, ImageLike, Model, as_image, checked_boxes
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import devices, unit_vectors

_CROPS_PER_DEVICE = (4, 64)  # the two batch sizes that are compiled


class ReidModel(Model):
    """Describes crops of people."""

    kind = "reid"
    finds_people = False
    network: ReidNetwork

    @property
    def crop_size(self) -> tuple[int, int]:
        return self.preprocessing["height"], self.preprocessing["width"]

    @property
    def embedding_size(self) -> int:
        return self.variables["params"]["neck"]["scale"].shape[1]

    def detect_all(
        self, images: Iterable[ImageLike], threshold: float = SCORE_THRESHOLD, branch: int = 0
    ) -> Iterator[Detections]:
        """Each image is one person, with a score of 1."""
        sizes: list[tuple[int, ...]] = []

        def measured(image: ImageLike) -> np.ndarray:
            crop = as_image(image)
            sizes.append(crop.shape[1::-1])
            return crop

        one = np.ones(1, np.float32)
        for embedding, size in zip(self.embed(map(measured, images), branch=branch), sizes, strict=True):
            yield Detections(np.array([[0, 0, *size]], np.float32), one, embedding[None], one)

    def embed(
        self, image: ImageLike | Iterable[ImageLike], boxes: Any = None, branch: int = 0, fused: bool = True
    ) -> np.ndarray:
        """Unit vectors [N, E] of one crop, of many crops, or of the boxes [N, 4] in one scene.

        With `fused` false, they are the features before MDIF.
        """
        crops: Any = image
        if boxes is not None:
            scene = as_image(crops)
            crops = [cut_out(scene, box) for box in checked_boxes(boxes, scene)]
        elif isinstance(image, str | os.PathLike) or (isinstance(image, np.ndarray) and image.ndim < 4):
            crops = [image]
        parts = [np.zeros((0, self.embedding_size), np.float32)]
        for batch, count in prefetched(self._batches(crops)):
            heads = devices.compiled(embed_crops)(self.network, branch, self._device_variables, self._split(batch))
            parts.append(np.asarray(heads[-1 if fused else 0])[:count])
        return np.concatenate(parts)

    def _batches(self, crops: Iterable[ImageLike]) -> Iterator[tuple[np.ndarray, int]]:
        small, large = (size * jax.local_device_count() for size in _CROPS_PER_DEVICE)
        resized = (resize_crop(as_image(crop), self.crop_size) for crop in crops)
        while batch := list(itertools.islice(resized, large)):
            yield (np.stack(batch + batch[:1] * ((small if len(batch) <= small else large) - len(batch))), len(batch))


def embed_crops(network: ReidNetwork, branch: int, variables: Any, crops: jax.Array) -> list[jax.Array]:
    """The unit vectors of each head."""
    outputs: Any = network.apply(variables, crops, Layout(domains=(branch,)))
    return [unit_vectors(head) for head in outputs.heads]
