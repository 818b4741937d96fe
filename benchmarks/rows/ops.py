"""The ops beside torchvision's."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torchvision

from benchmarks.support.measuring import people_like_boxes
from benchmarks.support.timed_row import Row, check_agreement, compiled, tensor
from psjax import ops
from psjax.runtime import compiling


def roi_align_row(rng: np.random.Generator) -> Row:
    features, boxes = jnp.asarray(rng.standard_normal((54, 94, 1024), np.float32)), people_like_boxes(rng, 128)

    def loss(features: jax.Array, boxes: jax.Array) -> jax.Array:
        return jnp.square(ops.roi_align(features, boxes, (24, 8), 1 / 16)).mean()

    program, cost = compiled(
        jax.jit(jax.value_and_grad(loss), compiler_options=compiling.compiler_options()), features, boxes
    )
    source, rois = tensor(features).permute(2, 0, 1)[None].contiguous().requires_grad_(), [tensor(boxes)]

    def theirs() -> tuple[torch.Tensor, torch.Tensor]:
        source.grad = None
        value = torchvision.ops.roi_align(source, rois, (24, 8), 1 / 16, 2).square().mean()
        value.backward()
        return value, source.grad[0].permute(1, 2, 0)  # type: ignore[index]

    for a, b in zip(program(features, boxes), theirs(), strict=True):
        check_agreement("ROI-align", a, b)
    return Row("ROI-align in a loss, with gradient, 128 boxes", lambda: program(features, boxes), theirs, cost)


def proposal_row(rng: np.random.Generator) -> Row:
    boxes, scores = jnp.asarray(people_like_boxes(rng, 12000)), jnp.asarray(rng.permutation(12000), jnp.float32)
    program, cost = compiled(jax.jit(lambda b, s: ops.nms(b, s, 0.7, 2000)), boxes, scores)
    inputs = tensor(boxes), tensor(scores)

    def theirs() -> torch.Tensor:
        return torchvision.ops.nms(*inputs, 0.7)[:2000]

    check_agreement("NMS", program(boxes, scores)[0], theirs(), "exact")
    return Row("Proposal selection, 12,000 to 2,000", lambda: program(boxes, scores), theirs, cost, rounds=10)


def mmd_row(rng: np.random.Generator) -> Row:
    x, y = (ops.unit_vectors(jnp.asarray(rng.normal(mean, 1, (512, 256)))) for mean in (0, 0.3))
    program, cost = compiled(jax.jit(jax.value_and_grad(ops.mmd2, (0, 1))), x, y)
    a, b = tensor(x).requires_grad_(), tensor(y).requires_grad_()

    def theirs() -> tuple[torch.Tensor, ...]:
        def kernel_mean(p: torch.Tensor, q: torch.Tensor) -> torch.Tensor:
            return (p @ q.T - (p.square().sum(1)[:, None] + q.square().sum(1)) / 2).exp().mean()

        return torch.autograd.grad(kernel_mean(a, a) + kernel_mean(b, b) - 2 * kernel_mean(a, b), (a, b))

    check_agreement("MMD", program(x, y)[1][0], theirs()[0])
    return Row("MMD with gradient, 512 x 256", lambda: program(x, y), theirs, cost, rounds=30)


def rows(_: str) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    yield from (row(rng) for row in (roi_align_row, proposal_row, mmd_row))
