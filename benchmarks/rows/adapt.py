"""The train step of `psjax adapt ready`, with random weights and crops."""

import copy
from collections.abc import Iterator

import jax
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.support.timed_row import Row, autocast, check_agreement, compiled_step, tensor
from benchmarks.torch_side.layers import Heads, standardised, torch_resnet
from psjax.models.reid import ReidModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import Layout
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.config_files import load_config
from psjax.recipes.footage.cameras import CameraTraining
from psjax.recipes.labelling.target import Target
from psjax.recipes.stage import Learner

_CLUSTERS = 256


def rows(training: str) -> Iterator[Row]:
    # psjax still computes the losses across cameras. With no weight, its loss can be checked against the plain one.
    config = load_config(
        "adapt_cameras", {"dtype": training, "identity.inter_weight": "0", "identity.online_weight": "0"}
    )
    rng = np.random.default_rng(0)
    labels = np.arange(config.batch.people, dtype=np.int32).repeat(config.batch.shots)
    images = rng.integers(256, size=(len(labels), 128, 64, 3), dtype=np.uint8)
    network = ReidNetwork(ResNet(18, dtype=training, freeze_stem=True), layer4=False, stripes=4)
    variables = jax.jit(network.init)(jax.random.key(0), images[:1], Layout())
    origin = ReidModel(network, variables, {"height": 128, "width": 64}, [])
    stage = CameraTraining(config, origin, [], Target(["camera"], 0 * labels, None, lambda _: iter(images)))
    start, table = stage.start([origin]), rng.normal(0, 1 / 32, (_CLUSTERS, origin.learned_size)).astype(np.float32)
    proxies = {"proxy_clusters": np.arange(_CLUSTERS, dtype=np.int32), "proxy_cameras": np.zeros(_CLUSTERS, np.int32)}
    tables = {"lookup_tables": {"identities": table, "seen": np.ones((1, _CLUSTERS), bool)} | proxies}
    batch = {"images": images, "labels": labels, "cameras": 0 * labels}

    resnet, heads = torch_resnet(start.variables, 2, depth=18), Heads({**variables})
    trunk = torch.nn.Sequential(*list(resnet.children())[:7])
    trunk[:2].requires_grad_(False)
    student = [*trunk.parameters(), *heads.parameters()]
    teacher, their_table = copy.deepcopy(student), tensor(table)
    optimiser = torch.optim.AdamW(student, config.optimiser.learning_rate, fused=True)
    their_images, their_labels = tensor(images), tensor(labels).long()

    def theirs() -> torch.Tensor:
        with autocast():
            features = trunk(standardised(their_images))
        embeddings = F.normalize(heads(F.adaptive_avg_pool2d(features.float(), (4, 1))[..., 0].mT.flatten(1), "neck"))
        loss = F.cross_entropy(config.identity.scale * embeddings @ their_table.T, their_labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(teacher, student, 1 - config.adapt.teacher_momentum)
            for row, embedding in zip(labels.tolist(), embeddings, strict=True):
                their_table[row] = F.normalize(embedding.lerp(their_table[row], config.identity.momentum), dim=0)
        return loss

    step, cost = compiled_step(stage, config, Learner(start.variables | tables, start.teacher), batch)
    check_agreement("loss", step()["loss"], theirs(), training)
    yield Row(f"`adapt` train step, {len(labels)} crops", step, theirs, cost, 5, resnet, training)
