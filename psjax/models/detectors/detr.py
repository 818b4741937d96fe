"""DETR as a detector of people."""

import dataclasses
import functools
import hashlib
import json
import threading
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from PIL import Image

from psjax.models.detectors.interface import Detector
from psjax.models.detectors.settings import DetectorSettings, Size
from psjax.models.detectors.tiling import find_people, scale_to_fill
from psjax.networks.conversion import Variables
from psjax.networks.detr import Detr
from psjax.networks.editing import with_backbone_fields
from psjax.networks.rounding import for_inference
from psjax.runs.spec import to_spec
from psjax.runtime import compiling

_VERSION = 2  # Raise it when a change to the code changes what is found, so that no cached answer is served stale.


class DetrDetector(Detector):
    """One pass over a frame, and more over its tiles where people are many or small."""

    kind = "detr"

    def __init__(
        self,
        network: Detr,
        variables: dict[str, Any],
        settings: DetectorSettings = DetectorSettings(),  # noqa: B008
    ) -> None:
        self.network = network
        self.variables = variables
        self.settings = settings
        self._placed: dict[Any, dict[str, Any]] = {}
        self._programs: dict[Any, Callable[..., Any]] = {}
        self._preparing = threading.Lock()

    @functools.cached_property
    def fingerprint(self) -> str:
        """It names only the fields that the weights do not tell."""
        network, backbone = self.network, self.network.backbone
        fields = [network.heads, network.epsilon, backbone.last_stride, backbone.stem_relu, backbone.norm.name]
        fields += [backbone.norm.epsilon, backbone.pixel_mean, backbone.pixel_deviation]
        leaves = sorted(traverse_util.flatten_dict(self.variables, sep="/").items())
        sizes = {name: leaf.size for name, leaf in leaves}
        description = [_VERSION, dataclasses.asdict(self.settings), fields, backbone.dtype, sizes]
        digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for _, leaf in leaves:
            digest.update(np.ascontiguousarray(leaf, np.float32).data)
        return digest.hexdigest()

    def find(self, image: np.ndarray, device: Any) -> np.ndarray:
        return find_people(image, functools.partial(self._one_pass, device), self.settings)

    def description(self) -> dict[str, Any]:
        return {"network": to_spec(self.network), "settings": dataclasses.asdict(self.settings)}

    @classmethod
    def restored(cls, description: dict[str, Any], variables: Variables, build: Callable[[Any], Any]) -> Self:
        return cls(build(description["network"]), variables, DetectorSettings(**description["settings"]))

    def in_dtype(self, dtype: str) -> Self:
        if dtype == self.network.backbone.dtype:
            return self
        return type(self)(with_backbone_fields(self.network, dtype=dtype), self.variables, self.settings)

    def _one_pass(self, device: Any, image: np.ndarray, canvas: Size) -> tuple[np.ndarray, float]:
        height, width = image.shape[:2]
        scale = scale_to_fill((height, width), canvas)
        size = max(round(height * scale), 1), max(round(width * scale), 1)
        resized = np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))
        padded = np.pad(resized, ((0, canvas[0] - size[0]), (0, canvas[1] - size[1]), (0, 0)))
        inputs = padded, np.array(size, np.int32)
        boxes, scores, filled = jax.device_get(self._program(device, *inputs)(*inputs))
        return np.column_stack([boxes * (width, height, width, height), scores]).astype(np.float32), float(filled)

    def _program(self, device: Any, padded: np.ndarray, size: np.ndarray) -> Callable[..., Any]:
        """For inputs like these, on a device. Threads that need the same one wait for the first to compile it."""
        with self._preparing:
            if device not in self._placed:
                rounded = for_inference(self.variables, self.network.backbone.dtype)
                self._placed[device] = jax.device_put(rounded, device)
            if (device, padded.shape) not in self._programs:
                fixed = self.network, self.settings.person_class, self._placed[device]
                program = compiling.compiled(people_in_slots).lower(*fixed, padded, size).compile()
                self._programs[device, padded.shape] = functools.partial(program, self._placed[device])
            return self._programs[device, padded.shape]


def people_in_slots(
    network: Detr, person_class: int, variables: Any, image: jax.Array, size: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Boxes [S, 4] as fractions of the image, the chance [S] that each is a person, and the share of slots in use."""
    slots: Any = network.apply(variables, image[None], size[None])
    chances = jax.nn.softmax(slots.logits[0])
    centres, sides = slots.boxes[0, :, :2], slots.boxes[0, :, 2:]
    boxes = jnp.concatenate([centres - sides / 2, centres + sides / 2], 1)
    return boxes, chances[:, person_class], (chances[:, -1] < 0.5).mean()
