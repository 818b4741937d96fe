"""What a detector must offer. docs/code.md shows how to add one."""

import abc
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np

from input_pipeline.common.parallel import ordered_map
from psjax.models.detectors.cache import DetectionCache
from psjax.models.model import ImageLike, as_image
from psjax.networks.conversion import Variables

_FRAMES_PER_DEVICE = 2  # one is hashed, resized or merged while the other is computed


class Detector(abc.ABC):
    """Finds people in images of any size. A result depends on its own image alone, and on no batch or order.

    Attributes:
        kind: its name in a checkpoint.
        variables: its arrays, in nested dictionaries. A run holds them.
    """

    kind: ClassVar[str]
    variables: Variables

    @abc.abstractmethod
    def find(self, image: np.ndarray, device: Any) -> np.ndarray:
        """An RGB image -> [N, 5] of x1, y1, x2, y2 and a score from 0 to 1, best first. Several threads call it."""

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Hexadecimal digits that are equal only for detectors that find the same. It keys the cache."""

    @abc.abstractmethod
    def description(self) -> dict[str, Any]:
        """Everything but the variables, as JSON values."""

    @classmethod
    @abc.abstractmethod
    def restored(cls, description: dict[str, Any], variables: Variables, build: Callable[[Any], Any]) -> Self:
        """From `description` and `variables`. `build` makes a Flax network of a spec."""

    def in_dtype(self, dtype: str) -> Self:
        """The detector in another number type, if it has the choice."""
        return self

    def find_all(self, images: Iterable[ImageLike], threshold: float = 0.5) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each image in order, boxes [N, 4] in its own pixels and scores [N] from `threshold`, best first.

        The local devices take turns, a few images ahead of the caller. Images seen before come from the cache.
        """
        cache = DetectionCache(self.fingerprint)
        devices = jax.local_devices()

        def find(numbered: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            number, image = numbered
            people = cache.rows(image, lambda image: self.find(image, devices[number % len(devices)]))
            people = people[people[:, 4] >= threshold]
            return people[:, :4].copy(), people[:, 4].copy()

        # Copied, as the caller may decode its next frame into the same array.
        frames = (as_image(image).copy() for image in images)
        return ordered_map(find, enumerate(frames), _FRAMES_PER_DEVICE * len(devices))
