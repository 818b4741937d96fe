"""The re-ID network at the paper's size: one ResNet-50 with RDSBN and MDIF, on one source and the target."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.support.paper_cases import steadied
from benchmarks.support.timed_row import (
    ON_GPU,
    Row,
    autocast,
    check_agreement,
    compiled,
    compiled_step,
    in_openvino,
    tensor,
)
from benchmarks.torch_side.layers import Heads, standardised, torch_resnet
from input_pipeline.batches.prepared import PreparedCrops
from psjax.models.reid import ReidModel, embed_crops
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.rounding import for_inference
from psjax.recipes.config_files import load_config
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.reid.recipe import AdaptReid
from psjax.runtime import compiling
from psjax.runtime.precision import inference_dtype

_CLASSES, _PER_DOMAIN, _GROUPS = 1000, 32, (0, 0, 1, 1)


class TorchReid(torch.nn.Module):
    def __init__(self, variables: dict[str, Any], classifier: np.ndarray) -> None:
        super().__init__()
        self.resnet, self.heads = torch_resnet(variables, 1, _GROUPS), Heads(variables, _GROUPS)
        self.classifiers = torch.nn.ParameterList([tensor(classifier), tensor(classifier)])
        self.agents = tensor(variables["agent_nodes"]["fusion"]["agents"])

    def forward(self, crops: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        with autocast():
            pooled = self.resnet(standardised(crops)).float()
        agents = self.agents
        if self.training:
            by_domain = pooled.view(2, _PER_DOMAIN, -1)
            agents = (self.heads(by_domain, "fusion.scorer").softmax(1) * by_domain).sum(1)
            self.agents = self.agents.lerp(agents.detach(), 0.1)
        own, shared = (F.leaky_relu(self.heads(x, "fusion.first"), 0.2) for x in (pooled, agents.mean(0)))
        residual = self.heads(own / 2 + shared / (2 * (_PER_DOMAIN + 2)) ** 0.5, "fusion.second")
        return pooled, [self.heads(pooled, "neck"), self.heads(pooled + F.leaky_relu(residual, 0.2), "fused_neck")]

    def train_step(self, crops: torch.Tensor, labels: torch.Tensor, optimiser: torch.optim.Optimizer) -> torch.Tensor:
        pooled, heads = self.train()(crops)
        distances, same = torch.cdist(pooled, pooled), labels[:, None] == labels
        loss = F.softplus(
            distances.masked_fill(~same, 0).amax(1) - distances.masked_fill(same, torch.inf).amin(1)
        ).mean()
        for head, classifier in zip(heads, self.classifiers, strict=True):
            loss = loss + F.cross_entropy(head @ classifier.T, labels, label_smoothing=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    @torch.no_grad()
    def embed(self, crops: torch.Tensor) -> torch.Tensor:
        return F.normalize(self.eval()(crops)[1][-1])


def _embedding_row(name: str, model: Any, images: np.ndarray, whole: TorchReid | None = None) -> Row:
    """Without the `whole` network, PyTorch runs its ResNet alone."""
    resnet, their_images = whole.resnet if whole else torch_resnet(model.variables, 1).eval(), tensor(images)

    @torch.no_grad()
    def theirs() -> torch.Tensor:
        if whole:
            return whole.embed(their_images)
        with autocast():
            return F.normalize(resnet(standardised(their_images)))

    model = model.in_dtype(inference_dtype())
    inputs = jax.device_put((for_inference(model.variables, model.dtype), images[: model.batch_sizes[-1]]))
    _, cost = compiled(compiling.compiled(embed_crops), model.network, 0, *inputs)
    check_agreement("embedding", model.embed(images), theirs(), model.dtype)
    openvino = None if ON_GPU else in_openvino(resnet, standardised(their_images))
    name = f"Re-ID embedding, {name}, 64 crops"
    return Row(name, lambda: model.embed(images), theirs, cost, 2, resnet, model.dtype, openvino)


def rows(training: str) -> Iterator[Row]:
    config = load_config(
        "msuda_market",
        {"framework": "baseline", "data.train": "crops:source", "backbone.weights": "", "dtype": training},
    )
    rng, identities = np.random.default_rng(0), np.arange(_CLASSES).repeat(config.clustering.min_samples)
    crops = PreparedCrops([None] * len(identities), identities, identities)  # type: ignore[list-item]
    (origin,) = AdaptReid().starting_point(config)
    stage = Adaptation(config, origin, [crops], crops)
    classifier = rng.normal(0, 2048**-0.5, (2 * _CLASSES, 2048)).astype(np.float32)
    learner = stage.with_classes(stage.start([steadied(origin)]), classifier)
    model, images = stage.models(learner)[0], rng.integers(256, size=(2 * _PER_DOMAIN, 256, 128, 3), dtype=np.uint8)
    reference, their_images = TorchReid(model.variables, classifier), tensor(images)

    plain = ReidNetwork(ResNet(50, last_stride=1))
    plain_model = steadied(
        ReidModel(plain, jax.jit(plain.init)(jax.random.key(0), images[:1], Layout()), model.preprocessing, [])
    )
    yield _embedding_row("BN", plain_model, images)
    yield _embedding_row("RDSBN and MDIF", model, images, reference)

    labels = np.arange(2 * _PER_DOMAIN, dtype=np.int32) // 4
    step, cost = compiled_step(stage, config, learner, {"images": images, "labels": labels})
    optimiser = torch.optim.Adam(reference.parameters(), config.optimiser.learning_rate, weight_decay=5e-4, fused=True)
    their_labels = tensor(labels + np.repeat([_CLASSES, 0], _PER_DOMAIN)).long()  # the target's rows come last

    def theirs() -> torch.Tensor:
        return reference.train_step(their_images, their_labels, optimiser)

    check_agreement("loss", step()["loss"], theirs(), training)
    yield Row("Re-ID train step, RDSBN, 64 crops", step, theirs, cost, 2, reference.resnet, training)
