"""DETR against the Transformers library on the real weights: python -m benchmarks.detr IMAGE

It needs torch, transformers and timm.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
import transformers

from benchmarks.support.measuring import hardware
from input_pipeline.media.images import read_image, resize_scene, scene_size
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr
from psjax.networks.weights.detr import REPOSITORY, detr_variables
from psjax.runtime import compiling
from tests.support.answers.pixels import torch_pixels


def _with_cpu_seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result and the cost of a second call."""
    jax.block_until_ready(work())
    start = time.process_time()
    return jax.block_until_ready(work()), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--short-side", type=int, default=800)
    options = parser.parse_args()
    image = read_image(options.image)
    size = scene_size(image.shape[0], image.shape[1], options.short_side, 1333)
    images = resize_scene(image, size)[None]
    reference, pixels = transformers.DetrForObjectDetection.from_pretrained(REPOSITORY).eval(), torch_pixels(images)
    with torch.inference_mode():
        expected, seconds = _with_cpu_seconds(lambda: reference(pixel_values=pixels))
    print(f"{size[1]}x{size[0]} on {hardware()}\nTransformers {transformers.__version__}: {seconds:.2f} CPU seconds")
    network = Detr(ResNet())
    variables = jax.device_put(detr_variables(network))
    apply = jax.jit(network.apply, compiler_options=compiling.compiler_options())
    padded = np.pad(images, ((0, 0), (0, 40), (0, 70), (0, 0)), constant_values=255)
    for name, canvas in (("psjax", images), ("psjax, padded", padded)):
        with jax.default_matmul_precision("highest"):
            slots, seconds = _with_cpu_seconds(lambda: apply(variables, canvas, np.array([size])))  # noqa: B023
        logits, boxes = (
            np.abs(slots.logits - expected.logits.numpy()),
            np.abs(slots.boxes - expected.pred_boxes.numpy()),
        )
        print(f"{name}: {seconds:.2f} CPU seconds; logits differ by {logits.max():.1e}, boxes by {boxes.max():.1e}")


if __name__ == "__main__":
    main()
