"""DETR beside the Transformers library's, on the real weights."""

import copy
from collections.abc import Iterator

import jax
import numpy as np
import torch
import torchvision

from benchmarks.support.timed_row import (
    DEVICE,
    ON_GPU,
    Row,
    check_agreement,
    compiled,
    in_openvino,
    peer_is_bfloat16,
    tensor,
)
from benchmarks.torch_side.index import public_detr
from benchmarks.torch_side.layers import standardised
from input_pipeline.media.images import resize_scene
from psjax.models.detectors.detr import people_in_slots
from psjax.models.exporting.plans import sample_picture
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr
from psjax.networks.rounding import for_inference
from psjax.networks.weights.detr import detr_variables
from psjax.runtime import compiling
from psjax.runtime.precision import inference_dtype


class _Chances(torch.nn.Module):
    """[S, 5]: each slot's box, and the chance that it is a person."""

    def __init__(self) -> None:
        super().__init__()
        self.detr = public_detr().to(DEVICE)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        slots = self.detr(pixel_values=pixels)
        boxes = torchvision.ops.box_convert(slots.pred_boxes[0].float(), "cxcywh", "xyxy")
        return torch.cat([boxes, slots.logits[0].float().softmax(-1)[:, 1:2]], 1)


def _row(size: tuple[int, int], network: Detr, variables: dict, reference: _Chances) -> Row:
    image = resize_scene(sample_picture(), size)
    inputs = jax.device_put((variables, image, np.array(size, np.int32)))
    program, cost = compiled(compiling.compiled(people_in_slots), network, 1, *inputs)
    pixels, narrow = standardised(tensor(image[None])), copy.deepcopy(reference).bfloat16()

    @torch.inference_mode()
    def theirs() -> torch.Tensor:
        return narrow(pixels.bfloat16()) if peer_is_bfloat16() else reference(pixels)

    check_agreement("DETR", np.column_stack(program(*inputs)[:2]), theirs(), network.backbone.dtype)
    openvino = None if ON_GPU else in_openvino(reference, pixels)
    name, resnet = f"DETR, {size[1]}x{size[0]}", reference.detr.model.backbone
    return Row(name, lambda: program(*inputs), theirs, cost, 5, resnet, network.backbone.dtype, openvino)


def rows(_: str) -> Iterator[Row]:
    network, reference = Detr(ResNet(dtype=inference_dtype())), _Chances().eval()
    variables = for_inference(detr_variables(network), network.backbone.dtype)
    yield from (_row(size, network, variables, reference) for size in ((352, 448), (768, 1344)))
