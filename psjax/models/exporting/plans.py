"""What each kind of model exports: a function of fixed shapes, an example, and its manual."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.demo import figures
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.media.images import resize_crop, resize_scene, scene_size
from psjax.models.detectors.detr import DetrDetector, people_in_slots
from psjax.models.detectors.settings import Size
from psjax.models.detectors.tiling import canvas_for
from psjax.models.model import Model
from psjax.models.reid import ReidModel, embed_crops
from psjax.models.search import SCORE_THRESHOLD, SearchModel, detect_padded, embed_boxes, trunk_features
from psjax.models.two_step import TwoStepModel
from psjax.runtime import compiling


class Plan(NamedTuple):
    function: Callable[..., dict[str, jax.Array]]
    example: tuple[np.ndarray, ...]
    difference: Callable[[dict[str, np.ndarray]], float]  # from what the model gives for the example
    manual: dict[str, Any]

    def with_notes(self, notes: dict[str, str]) -> "Plan":
        return self._replace(manual=notes | self.manual)


def sample_picture() -> np.ndarray:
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
    second = embedder_plan(model.for_crops(), batch)
    return second.with_notes({"note": "This describes crops. The run's detector is not in it."})


@plan.register
def _reid_plan(model: ReidModel, batch: int, portrait: bool) -> Plan:
    return embedder_plan(model, batch)


def embedder_plan(model: ReidModel, batch: int | None) -> Plan:
    """Without a batch, the manual promises any number of crops."""
    picture = sample_picture()
    height, width = model.crop_size
    count = batch or "N"
    lefts = (40 + 90 * np.arange(batch or 3)) % 250
    crops = np.stack([resize_crop(picture[60:180, left : left + 60], model.crop_size) for left in lefts])
    return Plan(
        lambda crops: {"embeddings": embed_crops(model.network, 0, model.variables, crops)[-1]},
        (crops,),
        lambda outputs: float(np.abs(outputs["embeddings"] - model.embed(crops)).max()),
        {
            "preprocessing": "Cut each person's box out of the RGB image, rounded outwards to whole pixels. Resize it "
            f"to {height}x{width} (height x width) whatever its shape, bicubic with antialiasing, as Pillow's BICUBIC "
            "does. The artefact standardises the pixels itself.",
            "inputs": {"crops": f"uint8 [{count}, {height}, {width}, 3]"},
            "outputs": {"embeddings": f"float32 [{count}, {model.embedding_size}], unit vectors"},
            "postprocessing": "The dot product of two embeddings is their likeness.",
        },
    )


def detector_plan(detector: DetrDetector, frame_size: Size) -> Plan:
    """One pass, on the canvas that the detector would choose for such frames."""
    network = detector.network
    settings = detector.settings
    height, width = canvas_for(frame_size, settings)
    size = np.ceil(np.multiply((height, width), 0.85)).astype(np.int32)  # so that the padding is checked too
    canvas = np.zeros((height, width, 3), np.uint8)
    canvas[: size[0], : size[1]] = resize_scene(sample_picture(), (size[0], size[1]))

    def outputs_of(one_pass: Callable[..., Any], canvas: Any, size: Any) -> dict[str, jax.Array]:
        boxes, scores, _ = one_pass(network, settings.person_class, detector.variables, canvas, size)
        return {"boxes": boxes, "scores": scores}

    def difference(outputs: dict[str, np.ndarray]) -> float:
        expected = jax.device_get(outputs_of(compiling.compiled(people_in_slots), canvas, size))
        return float(np.max([np.abs(outputs[name] - value).max() for name, value in expected.items()]))

    manual = {
        "preprocessing": f"Scale the RGB image by min({height} / height, {width} / width), rounding each side to the "
        "nearest, bilinear with antialiasing, as Pillow's BILINEAR does. Put it at the top left of the canvas. "
        "The artefact standardises the pixels itself.",
        "inputs": {
            "canvas": f"uint8 {list(canvas.shape)}",
            "size": "int32 [2], the scaled image's height and width",
        },
        "outputs": {
            "boxes": f"float32 [{network.slots}, 4], x1, y1, x2, y2 as fractions of the image's width and height",
            "scores": f"float32 [{network.slots}], the chance that each box is a person, in no order",
        },
        "postprocessing": f"Keep the boxes that score {SCORE_THRESHOLD} or more, clipped to the image. Going from the "
        f"best down, drop each whose IoU with a kept one is above {settings.same_person_iou}. Then drop parts: a box "
        f"that shares more than {settings.part_share} of the smaller one's area with a better box that scores "
        f"{settings.confident} or more, and is either larger than that box, or under {settings.part_height} of its "
        f"height and over {settings.part_width} of its width. Last, drop a box with more than "
        f"{settings.within_share} of its area in a better one, unless it scores {settings.behind_score} or more and "
        f"is {settings.behind_aspect} times as tall as wide.",
        "limits": "This is one pass over a whole frame. Where people are many or small, psjax also searches tiles of "
        "the frame, and finds more.",
    }
    return Plan(functools.partial(outputs_of, people_in_slots), (canvas, size), difference, manual)


@plan.register
def _search_plan(model: SearchModel, queries: int, portrait: bool) -> Plan:
    limits = model.preprocessing["min_size"], model.preprocessing["max_size"]
    # A canvas holds whole numbers, so the artefact is compared with the model on the same rounded pixels.
    model = dataclasses.replace(model, preprocessing={"min_size": limits[0], "max_size": limits[1]})
    picture = sample_picture().swapaxes(0, 1) if portrait else sample_picture()
    image = resize_scene(picture, scene_size(picture.shape[0], picture.shape[1], *limits))
    canvas_size = limits[::-1] if portrait else limits
    canvas = np.zeros((*canvas_size, 3), np.uint8)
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
        expected = model.detect(picture, threshold=0)
        valid = outputs["valid"]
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

    count = model.network.rpn.proposals
    size = model.embedding_size
    weighting = "; a search multiplies each cosine by it" if model.score_weighting else ""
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
            "scores": f"float32 [{count}]{weighting}",
            "fidelity": f"float32 [{count}]",
            "embeddings": f"float32 [{count}, {size}], unit vectors",
            "query_embeddings": f"float32 [{queries}, {size}], unit vectors",
        },
    }
    return Plan(function, (canvas, np.array(image.shape[:2], np.int32), boxes.astype(np.float32)), difference, manual)
