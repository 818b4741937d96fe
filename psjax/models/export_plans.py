"""What each kind of model exports: a function of fixed shapes, an example, and its manual."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from input_pipeline.demo import figures
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.errors import InputError
from input_pipeline.media.images import resize_crop, resize_scene, scene_size
from psjax.models.model import Model
from psjax.models.reid import ReidModel, embed_crops
from psjax.models.search import SCORE_THRESHOLD, SearchModel, detect_padded, embed_boxes, trunk_features
from psjax.models.two_step import TwoStepModel


class Plan(NamedTuple):
    function: Callable[..., dict[str, jax.Array]]
    example: tuple[np.ndarray, ...]
    difference: Callable[[dict[str, np.ndarray]], float]  # from what the model gives for the example
    manual: dict[str, Any]


def _test_picture() -> np.ndarray:
    rng = np.random.default_rng(0)
    image = Camera(STYLES["street"], rng).backdrop
    for x in (70, 160, 250):
        figures.draw(image, figures.Look.random(rng), figures.pose(x, 170, 100, x))
    return image


@functools.singledispatch
def plan(model: Model, batch: int, portrait: bool) -> Plan:
    raise InputError(f"A {model.kind} model cannot be exported. Use it through psjax.load.")


@plan.register
def _two_step_plan(model: TwoStepModel, batch: int, portrait: bool) -> Plan:
    """The detector's tiles have no fixed shape, so this is the second step alone."""
    second = plan(model.for_crops(), batch, portrait)
    return second._replace(manual={"note": "This describes crops. The run's detector is not in it."} | second.manual)


@plan.register
def _reid_plan(model: ReidModel, batch: int, portrait: bool) -> Plan:
    crops = np.stack(
        [resize_crop(_test_picture()[60:180, 40 + i % 200 :][:, :60], model.crop_size) for i in range(batch)]
    )
    return Plan(
        lambda crops: {"embeddings": embed_crops(model.network, 0, model.variables, crops)[-1]},
        (crops,),
        lambda outputs: float(np.abs(outputs["embeddings"] - model.embed(crops)).max()),
        {
            "preprocessing": "Resize each RGB crop to {height}x{width} (height x width), bicubic with antialiasing. "
            "The artefact standardises the pixels itself.".format(**model.preprocessing),
            "inputs": {"crops": f"uint8 {list(crops.shape)}"},
            "outputs": {"embeddings": f"float32 [{batch}, {model.embedding_size}], unit vectors"},
        },
    )


@plan.register
def _search_plan(model: SearchModel, queries: int, portrait: bool) -> Plan:
    limits = model.preprocessing["min_size"], model.preprocessing["max_size"]
    picture = _test_picture().swapaxes(0, 1) if portrait else _test_picture()
    image = resize_scene(picture, scene_size(picture.shape[0], picture.shape[1], *limits))
    canvas = np.zeros((*(limits[::-1] if portrait else limits), 3), np.uint8)
    canvas[: image.shape[0], : image.shape[1]] = image
    boxes = np.array([[0.4, 0.3, 0.6, 0.9]] * queries) * np.tile(image.shape[1::-1], 2)

    def function(canvas: jax.Array, size: jax.Array, query_boxes: jax.Array) -> dict[str, jax.Array]:
        found = detect_padded(model.network, 0, model.variables, canvas[None], size[None])
        # The compiler shares the trunk with the detection.
        features = trunk_features(model.network, 0, model.variables, canvas[None], size[None])
        embeddings = embed_boxes(model.network, 0, model.variables, features, size[None], query_boxes[None])
        outputs = found._asdict() | {"query_embeddings": embeddings}
        return {name: value[0] for name, value in outputs.items()}

    def difference(outputs: dict[str, np.ndarray]) -> float:
        """Detections with near-equal scores may change places, so each is compared with the nearest box."""
        expected, valid = model.detect(picture, threshold=0), outputs["valid"]
        scale = np.tile(np.divide(image.shape[1::-1], picture.shape[1::-1]), 2)
        offsets = np.abs(expected.boxes[:10, None] * scale - outputs["boxes"][valid]).max(-1)
        nearest = offsets.argmin(1)
        gaps = (
            offsets.min(1) / 100,
            outputs["scores"][valid][nearest] - expected.scores[:10],
            outputs["embeddings"][valid][nearest] - expected.embeddings[:10],
            outputs["query_embeddings"] - model.embed(picture, boxes / scale),
        )
        return float(np.max([np.abs(gap).max() for gap in gaps]))

    count, size = model.network.rpn.proposals, model.embedding_size
    manual = {
        "preprocessing": f"Scale the RGB image by min({limits[0]} / short side, {limits[1]} / long side), "
        "rounding down, bilinear without antialiasing. Put it at the top left of the canvas. Boxes in and out are "
        "x1, y1, x2, y2 in the scaled image's pixels. The artefact standardises the pixels itself.",
        "inputs": {
            "canvas": f"uint8 {list(canvas.shape)}",
            "size": "int32 [2], the scaled image's height and width",
            "query_boxes": f"float32 [{queries}, 4], boxes to embed; zeros if there are none",
        },
        "outputs": {
            "valid": f"bool [{count}]; keep the valid rows that score {SCORE_THRESHOLD} or more",
            "boxes": f"float32 [{count}, 4]",
            "scores": f"float32 [{count}]",
            "fidelity": f"float32 [{count}]",
            "embeddings": f"float32 [{count}, {size}], unit vectors",
            "query_embeddings": f"float32 [{queries}, {size}], unit vectors",
        },
    }
    return Plan(function, (canvas, np.array(image.shape[:2], np.int32), boxes.astype(np.float32)), difference, manual)
