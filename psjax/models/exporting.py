"""A model as a `jax.export` artefact, with its weights inside and its preprocessing stated beside it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import export

from input_pipeline.demo import figures
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.errors import InputError
from input_pipeline.media.images import resize_crop, resize_scene, scene_size
from psjax.models.loading import load
from psjax.models.reid import ReidModel, embed_crops
from psjax.models.search import SCORE_THRESHOLD, SearchModel, detect_padded
from psjax.networks.norms import Layout
from psjax.runs.writing import replacing, write_json

FORMAT_VERSION = 1
_PLATFORMS = ("cpu", "cuda")
_TOLERANCE = 2e-3  # of scores and embeddings; boxes get a hundred times that, in pixels


class _Plan(NamedTuple):
    function: Callable[..., dict[str, jax.Array]]
    example: tuple[np.ndarray, ...]
    difference: Callable[[dict[str, np.ndarray]], float]  # from what the model gives for the example
    manual: dict[str, Any]


def export_run(
    run: str | os.PathLike[str], out: str | os.PathLike[str], batch: int = 1, portrait: bool = False
) -> Path:
    """Writes the artefact to `out` once it has reproduced the model, and returns the path of its description.

    Args:
        batch: the number of crops that a re-ID artefact takes, or of query boxes that a search artefact takes.
        portrait: make a search artefact for upright frames.
    """
    path = Path(out).expanduser()
    if path.is_dir() or batch < 1:
        raise InputError(f"Export needs a file's name and a batch of 1 or more; got {path} and {batch}.")
    model = load(run, dtype="float32")
    plan = _search_plan(model, batch, portrait) if isinstance(model, SearchModel) else _reid_plan(model, batch)
    serialised = export.export(jax.jit(plan.function), platforms=_PLATFORMS)(*plan.example).serialize()
    difference = plan.difference(jax.device_get(export.deserialize(serialised).call(*plan.example)))
    if not difference <= _TOLERANCE:
        raise InputError(f"The export of {run} differs from the model by {difference:.2g}, so nothing was written.")
    with replacing(path) as file:
        file.write(serialised)
    description = path.with_name(path.name + ".json")
    header = {"format_version": FORMAT_VERSION, "jax": jax.__version__, "platforms": _PLATFORMS}
    write_json(description, header | plan.manual | {"largest_difference_from_model": difference})
    return description


def _test_picture() -> np.ndarray:
    rng = np.random.default_rng(0)
    image = Camera(STYLES["street"], rng).backdrop
    for x in (70, 160, 250):
        figures.draw(image, figures.Look.random(rng), figures.pose(x, 170, 100, x))
    return image


def _reid_plan(model: ReidModel, batch: int) -> _Plan:
    crops = np.stack(
        [resize_crop(_test_picture()[60:180, 40 + i % 200 :][:, :60], model.crop_size) for i in range(batch)]
    )
    return _Plan(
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


def _search_plan(model: SearchModel, queries: int, portrait: bool) -> _Plan:
    limits = model.preprocessing["min_size"], model.preprocessing["max_size"]
    picture = _test_picture().swapaxes(0, 1) if portrait else _test_picture()
    image = resize_scene(picture, scene_size(picture.shape[0], picture.shape[1], *limits))
    canvas = np.zeros((*(limits[::-1] if portrait else limits), 3), np.uint8)
    canvas[: image.shape[0], : image.shape[1]] = image
    boxes = np.array([[0.4, 0.3, 0.6, 0.9]] * queries) * np.tile(image.shape[1::-1], 2)

    def function(canvas: jax.Array, size: jax.Array, query_boxes: jax.Array) -> dict[str, jax.Array]:
        found = detect_padded(model.network, 0, model.variables, canvas[None], size[None])
        layout = Layout(extents=size[None])

        def describe(network: Any) -> jax.Array:  # the compiler shares the trunk with the detection
            return network.embed(network.features(canvas[None], layout), query_boxes[None], layout)

        outputs = found._asdict() | {"query_embeddings": model.network.apply(model.variables, method=describe)}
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

    count, size = model.network.test_proposals, model.embedding_size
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
    return _Plan(function, (canvas, np.array(image.shape[:2], np.int32), boxes.astype(np.float32)), difference, manual)
