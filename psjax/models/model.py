"""What both kinds of trained model share."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from input_pipeline.boxes import clip_boxes
from input_pipeline.errors import InputError
from input_pipeline.media.images import as_rgb, read_image
from psjax.ops import devices
from psjax.runs.spec import describe_network

ImageLike = str | os.PathLike[str] | np.ndarray


class Model:
    """A network, its variables and its preprocessing.

    Attributes:
        preprocessing: how images are sized for the network.
        sources: the datasets with norm branches 1, 2, ...; branch 0 serves the target and all else.
    """

    def __init__(
        self, network: Any, variables: dict[str, Any], preprocessing: dict[str, int], sources: list[str]
    ) -> None:
        self.network, self.variables, self.preprocessing, self.sources = (network, variables, preprocessing, sources)

    def description(self) -> dict[str, Any]:
        """Everything but the variables, as JSON values."""
        return {"network": describe_network(self.network), "preprocessing": self.preprocessing, "sources": self.sources}

    def fingerprint(self) -> str:
        """Equal for models that give the same outputs. It may differ between releases, so never store it in a run."""
        digest = hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode())
        for leaf in jax.tree.leaves(self.variables):
            digest.update(np.ascontiguousarray(leaf))
        return digest.hexdigest()

    def branch_of(self, dataset: str) -> int:
        """A source's own branch, or 0 for any other dataset."""
        return self.sources.index(dataset) + 1 if dataset in self.sources else 0

    @functools.cached_property
    def _device_variables(self) -> dict[str, Any]:
        return jax.device_put(self.variables, devices.shardings(local=True)[0])

    @staticmethod
    def _split(batch: Any) -> Any:
        return jax.device_put(batch, devices.shardings(local=True)[1])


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
