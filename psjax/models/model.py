"""What every kind of model offers."""

import abc
import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.errors import InputError
from input_pipeline.media.images import as_rgb, read_image
from psjax.clustering.corrections import Part
from psjax.networks.conversion import Variables
from psjax.networks.editing import with_backbone_fields
from psjax.networks.rounding import for_inference
from psjax.runs.spec import to_spec
from psjax.runtime import devices

ImageLike = str | os.PathLike[str] | np.ndarray

SCORE_THRESHOLD = 0.5


@dataclasses.dataclass(frozen=True)
class Detections:
    """The N people found in an image, best first."""

    boxes: np.ndarray  # [N, 4], x1, y1, x2, y2 in the image's own pixels
    scores: np.ndarray  # [N]
    embeddings: np.ndarray  # [N, E], unit vectors
    fidelity: np.ndarray  # [N], the estimate of Eq. 1; 1 if the model has no estimator

    def __len__(self) -> int:
        return len(self.scores)


class Measurement(NamedTuple):
    """What a camera's footage has shown."""

    statistics: Variables  # for `Model.with_statistics`; none if it showed nobody
    people: int  # roughly how many: the tracks that move


@dataclasses.dataclass(frozen=True, eq=False)
class Model(abc.ABC):
    """A network, its variables and its preprocessing. An image is a path, or an RGB, RGBA or grey array of any size.

    Attributes:
        preprocessing: how images are sized for the network.
        sources: the datasets with norm branches 1, 2, ...; branch 0 serves the target and all else.
        per_camera: whether scoring and indexing correct the embeddings for each camera.
    """

    kind: ClassVar[str]  # its name in a checkpoint
    finds_people: ClassVar[bool]  # in scenes; if not, it takes each image for one person's crop
    embeds_crops: ClassVar[bool] = False  # whether it has `for_crops`
    suits_int8: ClassVar[bool] = True  # whether its scores have been seen to hold in that type
    images_at_once: ClassVar[int] = 1  # for each device, to keep it busy

    network: Any
    variables: Variables
    preprocessing: dict[str, Any]
    sources: list[str]
    per_camera: bool = False

    @classmethod
    def restored(cls, description: dict[str, Any], variables: Variables, build: Callable[[Any], Any]) -> "Model":
        """From `description` and `stored_variables`. `build` makes a network of a spec."""
        fields = description["preprocessing"], description["sources"], description.get("per_camera", False)
        return cls(build(description["network"]), variables, *fields)

    @property
    @abc.abstractmethod
    def embedding_size(self) -> int: ...

    @property
    def learned_size(self) -> int:
        """The first so many features of an embedding come from trained weights."""
        return self.embedding_size

    @property
    def parts(self) -> tuple[Part, ...]:
        """Of an embedding, as a camera's correction treats them."""
        return (Part(self.embedding_size),)

    @property
    def dtype(self) -> str:
        """Of the convolutions."""
        return self.network.backbone.dtype

    @property
    def score_weighting(self) -> bool:
        """Whether a search multiplies each detection's cosine by its score."""
        return True

    @abc.abstractmethod
    def detect_all(
        self, images: Iterable[ImageLike], threshold: float = SCORE_THRESHOLD, branch: int = 0
    ) -> Iterator[Detections]:
        """`detect` for each image in order, spread over the local devices."""

    @abc.abstractmethod
    def embed(self, image: ImageLike, boxes: Any = None, branch: int = 0) -> np.ndarray:
        """Unit vectors [N, E] of the boxes [N, 4] in a scene. Without boxes, the image is one tight crop."""

    def measure(self, images: Iterable[np.ndarray]) -> Measurement:
        """A camera's correction, from all of these images of it."""
        from psjax.models.cameras import measure  # which builds on every kind of model

        return measure(self, images)

    def with_statistics(self, statistics: Variables) -> Self:
        """The model that corrects its embeddings with those of a `Measurement`."""
        return dataclasses.replace(self, variables=self.variables | statistics) if statistics else self

    def in_dtype(self, dtype: str) -> Self:
        return dataclasses.replace(self, network=with_backbone_fields(self.network, dtype=dtype))

    def for_crops(self) -> Any:
        """The part of the model that takes each image for one person's crop."""
        raise InputError("A one-step search run needs scenes, not crops. Choose a dataset of the run's kind.")

    def detect(self, image: ImageLike, threshold: float = SCORE_THRESHOLD) -> Detections:
        """Everyone whose score is at least `threshold`."""
        return next(self.detect_all([image], threshold))

    def description(self) -> dict[str, Any]:
        """Everything but the variables, as JSON values."""
        plain = {"preprocessing": self.preprocessing, "sources": self.sources, "per_camera": self.per_camera}
        return {"kind": self.kind, "network": to_spec(self.network)} | plain

    def stored_variables(self) -> Variables:
        return self.variables

    def fields(self) -> dict[str, Any]:
        """Those that every kind of model has, to make one of another kind from."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Model)}

    def fingerprint(self) -> str:
        """Equal for models that give the same outputs. It may differ between releases, so never store it in a run."""
        digest = hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode())
        for leaf in jax.tree.leaves(self.stored_variables()):
            digest.update(np.ascontiguousarray(leaf).data)
        return digest.hexdigest()

    def branch_of(self, dataset: str) -> int:
        """A source's own branch, or 0 for any other dataset."""
        return self.sources.index(dataset) + 1 if dataset in self.sources else 0

    @functools.cached_property
    def _device_variables(self) -> dict[str, Any]:
        return jax.device_put(for_inference(self.variables, self.dtype), devices.shardings(jax.local_devices())[0])

    @staticmethod
    def _split(batch: Any) -> Any:
        return jax.device_put(batch, devices.shardings(jax.local_devices())[1])


def as_image(image: ImageLike) -> np.ndarray:
    return read_image(Path(image)) if isinstance(image, str | os.PathLike) else as_rgb(np.asarray(image))


def checked_boxes(boxes: Any, image: np.ndarray) -> np.ndarray:
    """Boxes as [N, 4]. One that has no area, or lies mostly off the image, is refused."""
    boxes = np.asarray(boxes, np.float32)
    if boxes.size and (boxes.shape[-1:] != (4,) or boxes.ndim > 2):
        raise InputError(f"Boxes must be [N, 4] as x1, y1, x2, y2; got shape {boxes.shape}.")
    boxes, (height, width) = boxes.reshape(-1, 4), image.shape[:2]
    clipped, has_area = clip_boxes(boxes, height, width)
    inside = has_area & (2 * (clipped[:, 2:] - clipped[:, :2]).prod(1) >= (boxes[:, 2:] - boxes[:, :2]).prod(1))
    if not inside.all():
        box = ",".join(f"{value:g}" for value in boxes[inside.argmin()])
        raise InputError(
            f"The box {box} is empty or outside the {width}x{height} image. Give x1,y1,x2,y2 in its pixels."
        )
    return boxes
