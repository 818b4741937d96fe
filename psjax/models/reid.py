"""A trained re-identification model."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from input_pipeline.common.parallel import prefetched
from input_pipeline.media.images import cut_out, resize_crop
from psjax.clustering.corrections import Part
from psjax.models.centre import corrected
from psjax.models.model import SCORE_THRESHOLD, Detections, ImageLike, Model, as_image, checked_boxes
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.ops import unit_vectors
from psjax.runtime import compiling

_CPU_PIXELS_AT_ONCE = 1 << 18


class ReidModel(Model):
    """Describes crops of people."""

    kind = "reid"
    finds_people = False
    embeds_crops = True
    images_at_once = 64
    crops_per_device: ClassVar[tuple[int, ...]] = (4, 64)
    network: ReidNetwork

    @property
    def crop_size(self) -> tuple[int, int]:
        return self.preprocessing["height"], self.preprocessing["width"]

    @property
    def embedding_size(self) -> int:
        return self.learned_size + (self.network.colour.features if self.network.colour else 0)

    @property
    def learned_size(self) -> int:
        """The features before the colour part."""
        return self.variables["params"]["neck"]["scale"].shape[1]

    @property
    def parts(self) -> tuple[Part, ...]:
        return _parts(self.network, self.learned_size)

    @property
    def batch_sizes(self) -> list[int]:
        """Those that are compiled. A CPU is fastest on a batch whose maps fit in its caches."""
        most = max(_CPU_PIXELS_AT_ONCE // math.prod(self.crop_size), 1) if jax.default_backend() == "cpu" else math.inf
        return [int(min(size, most)) * jax.local_device_count() for size in self.crops_per_device]

    def for_crops(self) -> "ReidModel":
        return self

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
            heads = compiling.compiled(embed_crops)(self.network, branch, self._device_variables, self._split(batch))
            parts.append(np.asarray(heads[-1 if fused else 0])[:count])
        return np.concatenate(parts)

    def _batches(self, crops: Iterable[ImageLike]) -> Iterator[tuple[np.ndarray, int]]:
        sizes = self.batch_sizes
        resized = (resize_crop(as_image(crop), self.crop_size) for crop in crops)
        while batch := list(itertools.islice(resized, sizes[-1])):
            size = min(size for size in sizes if size >= len(batch))
            yield np.stack(batch + batch[:1] * (size - len(batch))), len(batch)


def embed_crops(network: ReidNetwork, branch: int, variables: Any, crops: jax.Array) -> list[jax.Array]:
    """The unit vectors of each head, with the colour part if there is one."""
    outputs: Any = network.apply(variables, crops, Layout(domains=(branch,)))
    heads = [unit_vectors(head) for head in outputs.heads]
    parts = _parts(network, heads[0].shape[-1])
    if network.colour is not None:
        colour = network.colour.weight * unit_vectors(outputs.colour)
        heads = [unit_vectors(jnp.concatenate([head, colour], -1)) for head in heads]
    return [corrected(head, variables, parts) for head in heads]


def _parts(network: ReidNetwork, learned_size: int) -> tuple[Part, ...]:
    if network.colour is None:
        return (Part(learned_size),)
    return Part(learned_size), Part(network.colour.features, network.colour.weight, is_scaled=False)
