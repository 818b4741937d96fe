"""An ONNX file of YOLOX or of Ultralytics' YOLO as a detector of people. It runs in ONNX Runtime."""

import dataclasses
import functools
import hashlib
import json
import os
import threading
from collections.abc import Callable
from typing import Any, Self

import cv2
import numpy as np

from input_pipeline.media.images import resize_scene
from psjax.models.detectors.interface import Detector
from psjax.models.detectors.settings import DetectorSettings, Size
from psjax.models.detectors.tiling import find_people, scale_to_fill
from psjax.models.detectors.yolo_layouts import LAYOUTS
from psjax.networks.conversion import Variables

SIDE_STEP = 32  # a free side of a canvas is a multiple of this
SETTINGS = DetectorSettings(
    canvases=((384, 384), (576, 576)),
    person_class=0,
    floor=0.2,
    evidence=0.3,
    crowd=1000,  # YOLO has no slots that could run out
    coarse_scale=0.2,
    small_height=36,
    fine_scale=1.0,
)

_PADDING = 114
_LARGEST_FOR_ONE_THREAD = 20 * 2**20  # bytes of weights. A small network is fastest with a frame on each core.


class YoloDetector(Detector):
    """Its scores are mapped, piece by piece, so that 0.5 and 0.9 mean what they mean for every detector.

    Attributes:
        layout: a name in LAYOUTS.
        has_free_size: whether it takes any canvas, so that none is larger than its picture needs.
    """

    kind = "yolo"
    is_cached = False  # it is as fast as the cache

    def __init__(self, content: bytes, layout: str, has_free_size: bool, settings: DetectorSettings) -> None:
        self.variables = {"onnx": np.frombuffer(content, np.uint8)}
        self.layout = layout
        self.has_free_size = has_free_size
        self.settings = settings
        self._sessions: dict[Any, Any] = {}
        self._opening = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.variables["onnx"].tobytes(), self.layout, self.has_free_size, self.settings)

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode())
        digest.update(self.variables["onnx"].data)
        return digest.hexdigest()

    def description(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self.settings)
        return {"layout": self.layout, "has_free_size": self.has_free_size, "settings": settings}

    @classmethod
    def restored(cls, description: dict[str, Any], variables: Variables, build: Callable[[Any], Any]) -> Self:
        settings = DetectorSettings(**description["settings"])
        return cls(variables["onnx"].tobytes(), description["layout"], description["has_free_size"], settings)

    def find(self, image: np.ndarray, device: Any) -> np.ndarray:
        with self._opening:
            if device not in self._sessions:
                gpu = device.local_hardware_id if device.platform == "gpu" else None
                self._sessions[device] = open_session(self.variables["onnx"].tobytes(), gpu)
        return find_people(image, functools.partial(self._one_pass, self._sessions[device]), self.settings)

    def _one_pass(self, session: Any, image: np.ndarray, canvas: Size) -> tuple[np.ndarray, float]:
        layout = LAYOUTS[self.layout]
        if not self.has_free_size:
            canvas = self.settings.canvases[0]
        height, width = image.shape[:2]
        scale = scale_to_fill((height, width), canvas)
        size = max(round(height * scale), 1), max(round(width * scale), 1)
        if self.has_free_size:
            canvas = size[0] + -size[0] % SIDE_STEP, size[1] + -size[1] % SIDE_STEP
        output = output_for(session, _canvas_of(resize_scene(image, size), canvas, layout.takes_bytes))

        own_scores, common_scores = (0, layout.usual, layout.confident, 1), (0, 0.5, 0.9, 1)
        floor = float(np.interp(self.settings.floor, common_scores, own_scores))
        people = layout.decode(output[0], canvas, self.settings.person_class, floor)
        people[:, :4] *= np.tile([width / size[1], height / size[0]], 2).astype(np.float32)
        people[:, 4] = np.interp(people[:, 4], own_scores, common_scores)
        return people[np.isfinite(people).all(1)], 0.0


def open_session(content: bytes, gpu: int | None = None) -> Any:
    """On that GPU if ONNX Runtime was built for one."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if len(content) <= _LARGEST_FOR_ONE_THREAD:
        options.intra_op_num_threads = 1
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": gpu}))
    return onnxruntime.InferenceSession(content, options, providers)


def output_for(session: Any, canvas: np.ndarray) -> np.ndarray:
    """The first output, in float32, for an input [1, 3, H, W]."""
    (expected,) = session.get_inputs()
    canvas = canvas.astype(np.float16 if "float16" in expected.type else np.float32, copy=False)
    output = session.run([session.get_outputs()[0].name], {expected.name: canvas})[0]
    return np.asarray(output, np.float32)


def _canvas_of(image: np.ndarray, canvas: Size, takes_bytes: bool) -> np.ndarray:
    """[1, 3, H, W], with the image at the top left."""
    planes = np.full((1, 3, *canvas), _PADDING, np.float32)
    colours = cv2.split(image)
    for plane, colour in zip(planes[0], colours[::-1] if takes_bytes else colours, strict=True):
        plane[: len(image), : image.shape[1]] = colour
    return planes if takes_bytes else planes / np.float32(255)
