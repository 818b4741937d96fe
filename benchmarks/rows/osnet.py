"""OSNet x0.25 on crops of 256x128, with random weights: its embedding, and its forward and backward pass."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.support.timed_row import ON_GPU, Row, autocast, check_agreement, compiled, in_openvino, tensor
from benchmarks.torch_side.layers import standardised
from benchmarks.torch_side.osnet import torch_osnet
from psjax.models.reid import ReidModel, embed_crops
from psjax.networks.backbones.osnet import FEATURES, OSNet
from psjax.networks.conversion import Variables
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.starting_point import random_variables
from psjax.runtime import compiling
from psjax.runtime.precision import inference_dtype

_WIDTH = 16
_CROPS = 32


def rows(training: str) -> Iterator[Row]:
    images = np.random.default_rng(0).integers(256, size=(_CROPS, 256, 128, 3), dtype=np.uint8)
    variables = random_variables(ReidNetwork(OSNet(_WIDTH)), seed=0)
    yield _embedding_row(variables, images)
    yield _training_row(variables, images, training)


def _embedding_row(variables: Variables, images: np.ndarray) -> Row:
    model = ReidModel(ReidNetwork(OSNet(_WIDTH)), variables, {"height": 256, "width": 128}, [])
    model = model.in_dtype(inference_dtype(suits_int8=False))
    reference = torch_osnet(variables).eval()
    their_images = tensor(images)

    @torch.no_grad()
    def theirs() -> torch.Tensor:
        with autocast():
            return F.normalize(reference(standardised(their_images)))

    _, cost = compiled(compiling.compiled(embed_crops), model.network, 0, variables, images[: model.batch_sizes[-1]])
    check_agreement("embedding", model.embed(images), theirs(), model.dtype)
    openvino = None if ON_GPU else in_openvino(reference, standardised(their_images))
    name = f"OSNet x0.25 embedding, {_CROPS} crops"
    return Row(name, lambda: model.embed(images), theirs, cost, 5, reference, model.dtype, openvino)


def _training_row(variables: Variables, images: np.ndarray, dtype: str) -> Row:
    network = ReidNetwork(OSNet(_WIDTH, dtype=dtype))
    targets = np.random.default_rng(0).random((_CROPS, FEATURES), np.float32)

    def loss_of(params: Any, statistics: Any, images: jax.Array) -> tuple[jax.Array, Any]:
        current = {"params": params, "batch_stats": statistics}
        outputs, updated = network.apply(current, images, Layout(train=True), mutable=["batch_stats"])
        return jnp.square(outputs.pooled - targets).mean(), updated

    inputs = jax.device_put((variables["params"], variables["batch_stats"], images))
    step = jax.jit(jax.value_and_grad(loss_of, has_aux=True), compiler_options=compiling.compiler_options())
    program, cost = compiled(step, *inputs)

    reference = torch_osnet(variables).train()
    their_images = tensor(images)
    their_targets = tensor(targets)

    def theirs() -> torch.Tensor:
        with autocast():
            features = reference(standardised(their_images))
        loss = F.mse_loss(features.float(), their_targets)
        reference.zero_grad()
        loss.backward()
        return loss

    (loss, _), _ = program(*inputs)
    check_agreement("loss", loss, theirs(), dtype)
    name = f"OSNet x0.25 forward and backward pass, {_CROPS} crops"
    return Row(name, lambda: program(*inputs), theirs, cost, 5, reference, dtype)
