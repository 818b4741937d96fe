"""The search network at the paper's size, on made-up frames."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.support.paper_cases import search_case
from benchmarks.support.timed_row import (
    DEVICE,
    ON_GPU,
    Row,
    check_agreement,
    compiled,
    compiled_step,
    in_openvino,
    tensor,
)
from benchmarks.torch_side.layers import standardised
from benchmarks.torch_side.search import TorchSearch
from psjax.models.search import detect_padded
from psjax.networks.norms import Layout
from psjax.networks.rounding import for_inference
from psjax.networks.search.network import SearchNetwork
from psjax.runtime import compiling
from psjax.runtime.precision import inference_dtype


def _check(network: SearchNetwork, variables: Any, reference: TorchSearch, batch: dict[str, Any], train: bool) -> None:
    """The two sample different RoIs, so all outputs are compared on fixed ones, in a corner of a frame."""
    images, rois = batch["images"][:1, :320, :480], batch["boxes"][:1] / 3
    layout = Layout(train=train, extents=np.array([images.shape[1:3]]))  # type: ignore[arg-type]

    def forward(network: SearchNetwork) -> dict[str, Any]:
        features = network.features(images, layout)
        outputs = network.describe(features, rois, layout)
        return outputs._asdict() | {"anchors": network.score_anchors(features, layout).logits}

    ours, _ = jax.jit(lambda v: network.apply(v, method=forward, mutable="batch_stats"))(variables)
    with torch.no_grad():
        features = reference.train(train).trunk(tensor(images))
        theirs = reference.describe(features, [tensor(rois[0])])
        theirs["anchors"] = reference.rpn.head([features.float()])[0][0][0].permute(1, 2, 0)
    for name, value in theirs.items():
        check_agreement(name, ours[name][0], value, network.backbone.dtype)


def _with_openvino(reference: TorchSearch, frame: torch.Tensor) -> Callable[[], Any]:
    """The ResNet and the RPN's convolution run in OpenVINO, and the boxes' work in torchvision."""
    detector = reference.config.detector
    rois = torch.rand(detector.test_proposals, 1024, *detector.roi_size)
    features = reference.eval().trunk(frame).detach()
    for owner, name, example in (
        (reference, "early", standardised(frame)),
        (reference, "late", rois),
        (reference.rpn.head, "conv", features),
    ):
        object.__setattr__(owner, name, in_openvino(getattr(owner, name), example))
    return lambda: reference.detect(frame)


def rows(training: str) -> Iterator[Row]:
    # On a CPU, the paper's batch of 4 would take four times the minutes and the memory.
    config, stage, learner, batch = search_case({"batch_size": "4" if ON_GPU else "1", "dtype": training})
    model, reference = stage.models(learner)[0], TorchSearch(config, learner.variables).to(DEVICE)
    _check(model.network, model.variables, reference, batch, train=True)

    reference = TorchSearch(config, learner.variables).to(DEVICE)  # anew, as the check has moved its statistics
    model = model.in_dtype(inference_dtype(suits_int8=model.suits_int8))
    variables = for_inference(model.variables, model.dtype)
    _check(model.network, variables, reference, batch, train=False)
    inputs = jax.device_put((variables, batch["images"][:1], batch["sizes"][:1]))
    detect, cost = compiled(compiling.compiled(detect_padded), model.network, 0, *inputs)
    frame = tensor(batch["images"][:1])
    yield Row(
        "Search inference, 1080p frame",
        lambda: detect(*inputs),
        lambda: reference.detect(frame),
        cost,
        2,
        reference.resnet,
        model.dtype,
        None if ON_GPU else _with_openvino(TorchSearch(config, learner.variables), frame),
    )

    step, cost = compiled_step(stage, config, learner, batch)
    trained = [parameter for parameter in reference.parameters() if parameter.requires_grad]
    optimiser = torch.optim.SGD(trained, 1e-6, momentum=0.9, weight_decay=config.optimiser.weight_decay)
    tensors = {name: tensor(values) for name, values in batch.items()}
    name = f"Search train step, {config.batch_size} x 1080p"
    yield Row(name, step, lambda: reference.train_step(tensors, optimiser), cost, 2, reference.resnet, training)
