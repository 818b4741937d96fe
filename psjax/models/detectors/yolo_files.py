"""Reading a user's ONNX detector: checking it, and finding out its layout by running it once."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.errors import InputError
from psjax.models.detectors.settings import Size
from psjax.models.detectors.yolo import SETTINGS, SIDE_STEP, YoloDetector, open_session, output_for
from psjax.models.detectors.yolo_layouts import EXPECTED, class_count, recognised

MAX_BYTES = 2**30
_LARGEST_SIDE = 4096
_SMALL_CANVAS = (2 * SIDE_STEP, 3 * SIDE_STEP)
_USUAL_CANVAS = (640, 640)
_PERSON_NAMES = ("person", "pedestrian", "people", "human")


def read_yolo(path: Path) -> YoloDetector:
    """A network that runs at any size is freed of the size that its file states."""
    model = _read_model(path)
    stated = _stated_size(model, path)
    content = model.SerializeToString()
    _free_sizes(model)
    freed = model.SerializeToString()
    try:
        layout, output = _tried(freed, _SMALL_CANVAS, path)
    except InputError:
        layout = "after_nms"
    has_free_size = layout != "after_nms"  # whose shape would not show whether its boxes fit another size
    settings = SETTINGS
    if not has_free_size:
        settings = dataclasses.replace(settings, canvases=(stated or _USUAL_CANVAS,))
        layout, output = _tried(content, settings.canvases[0], path)
    elif stated and max(stated) > max(_USUAL_CANVAS):  # it was made for large frames
        settings = dataclasses.replace(settings, canvases=(*settings.canvases, (max(stated), max(stated))))
    person = _person_class(model, path)
    if person >= class_count(layout, output):
        raise _refusal(path, f"it names class {person} a person, and its output {list(output.shape)} has no such class")
    settings = dataclasses.replace(settings, person_class=person)
    return YoloDetector(freed if has_free_size else content, layout, has_free_size, settings)


def _read_model(path: Path) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20:,} MB. Choose a smaller detector.")
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. A detector is detr, yolox or an ONNX file.") from error
    except DecodeError as error:
        raise InputError(f"{path} is not a whole ONNX file. Export the detector as ONNX, or copy it again.") from error
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in _tensors(model)):
        raise InputError(f"{path} keeps its weights in other files, which psjax does not read. Export it as one file.")
    return model


def _tensors(message: Any) -> Iterator[Any]:
    """Every tensor in a part of a model, at any depth."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None and field.message_type.name != "ValueInfoProto":
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)


def _image_inputs(model: Any) -> list[Any]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def _stated_size(model: Any, path: Path) -> Size | None:
    shapes = [[side.dim_value for side in each.type.tensor_type.shape.dim] for each in _image_inputs(model)]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][0] > 1 or shapes[0][1] not in (0, 3):
        raise _refusal(path, f"its inputs have the shapes {shapes}")
    height, width = shapes[0][2:]
    if max(height, width) > _LARGEST_SIDE:
        raise _refusal(path, f"its input of {width}x{height} passes the limit of {_LARGEST_SIDE} pixels a side")
    return (height, width) if min(height, width) > 0 else None


def _free_sizes(model: Any) -> None:
    height, width = _image_inputs(model)[0].type.tensor_type.shape.dim[2:]
    height.dim_param = "height"
    width.dim_param = "width"
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")


def _tried(content: bytes, canvas: Size, path: Path) -> tuple[str, np.ndarray]:
    """The layout, and the output for a black canvas."""
    try:
        output = output_for(open_session(content), np.zeros((1, 3, *canvas), np.float32))
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        raise _refusal(path, f"ONNX Runtime cannot run it ({str(error).strip().splitlines()[0]})") from error
    layout = recognised(output, canvas)
    if layout is None:
        raise _refusal(path, f"its output for {canvas[1]}x{canvas[0]} pixels has the shape {list(output.shape)}")
    return layout, output


def _person_class(model: Any, path: Path) -> int:
    """Ultralytics lists a file's classes as {0: 'person', ...}. Without a list it is the first, as in COCO."""
    listed = "".join(entry.value for entry in model.metadata_props if entry.key == "names")
    names = {name.lower(): int(number) for number, name in re.findall(r"(\d+)\"?: *['\"](.*?)['\"]", listed)}
    for name in _PERSON_NAMES:
        if name in names:
            return names[name]
    if len(names) > 1:
        raise InputError(f"{path} has no class named {', '.join(_PERSON_NAMES)}. Choose a detector of people.")
    return 0


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is not a YOLO that psjax knows: {reason}. Export one with {EXPECTED}.")
