"""What a detector must offer. docs/code.md shows how to add one."""

import abc
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np

from input_pipeline.common.parallel import ordered_map, usual_workers
from psjax.models.detectors.cache import DetectionCache
from psjax.models.model import ImageLike, as_image
from psjax.networks.conversion import Variables

_FRAMES_PER_DEVICE = 2  # one is hashed, resized or merged while the other is computed
_MOST_CPU_FRAMES = 8

Found = tuple[np.ndarray, np.ndarray]  # boxes [N, 4] and scores [N]


class Detector(abc.ABC):
    """Finds people in images of any size. A result depends on its own image alone, and on no batch or order.

    Attributes:
        kind: its name in a checkpoint.
        is_cached: whether what it finds is kept on disk, so that no frame goes through it twice.
        variables: its arrays, in nested dictionaries. A run holds them.
    """

    kind: ClassVar[str]
    is_cached: ClassVar[bool] = True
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

    def find_all(self, images: Iterable[ImageLike], threshold: float = 0.5) -> Iterator[Found]:
        """For each image in order, boxes [N, 4] in its own pixels and scores [N] from `threshold`, best first."""
        # Copied, as the caller may decode its next frame into the same array.
        return filter(None, self.find_in_some((as_image(image).copy() for image in images), threshold))

    def find_in_some(self, images: Iterable[np.ndarray | None], threshold: float) -> Iterator[Found | None]:
        """As `find_all`, with None for None. The local devices take turns, a few images ahead of the caller."""
        cache = DetectionCache(self.fingerprint) if self.is_cached else None
        devices = jax.local_devices()

        def find(numbered: tuple[int, np.ndarray | None]) -> Found | None:
            number, image = numbered
            if image is None:
                return None
            search = functools.partial(self.find, device=devices[number % len(devices)])
            people = cache.rows(image, search) if cache else search(image)
            people = people[people[:, 4] >= threshold]
            return people[:, :4].copy(), people[:, 4].copy()

        workers = _FRAMES_PER_DEVICE * len(devices)
        if not self.is_cached:  # a light detector, which runs on one core
            workers = max(workers, min(usual_workers(), _MOST_CPU_FRAMES))
        return ordered_map(find, enumerate(images), workers)
