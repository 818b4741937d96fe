"""The first paper's network and train step, written with torchvision."""

from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from ml_collections import ConfigDict
from torch import nn
from torchvision.models.detection import anchor_utils, image_list, roi_heads, rpn

from benchmarks.support.timed_row import autocast, tensor
from benchmarks.torch_side.layers import Heads, standardised, torch_resnet


class TorchSearch(nn.Module):
    def __init__(self, config: ConfigDict, variables: dict[str, Any]) -> None:
        super().__init__()
        self.config, detector, weights = config, config.detector, variables["params"]["rpn"]
        self.resnet, self.heads = (
            torch_resnet(variables, last_stride=2),
            Heads({name: variables[name]["stages_0"] for name in ("params", "batch_stats")}),
        )
        self.early = nn.Sequential(*list(self.resnet.children())[:7])  # up to layer 3
        self.late = self.resnet.get_submodule("layer4")
        for frozen in (self.resnet.conv1, self.resnet.bn1):
            frozen.requires_grad_(False)
        anchors = anchor_utils.AnchorGenerator((detector.anchor_sizes,), (detector.anchor_ratios,))
        head = rpn.RPNHead(1024, anchors.num_anchors_per_location()[0])
        for layer, name in ((head.conv[0][0], "conv"), (head.cls_logits, "logits"), (head.bbox_pred, "offsets")):
            kernel = tensor(weights[name]["kernel"])
            kernel = (kernel if name == "conv" else kernel[None, None]).permute(3, 2, 0, 1)
            layer.weight.data = kernel.contiguous(memory_format=torch.channels_last)
            layer.bias.data = tensor(weights[name].get("bias", weights["bias"]))
        # Boxes stay in float32 under autocast.
        head.register_forward_hook(lambda _, __, outputs: [[level.float() for level in each] for each in outputs])
        before = {"training": detector.train_candidates, "testing": detector.test_candidates}
        after = {"training": detector.train_proposals, "testing": detector.test_proposals}
        self.rpn = rpn.RegionProposalNetwork(
            anchors, head, 0.7, 0.3, detector.anchors_per_image, 0.5, before, after, 0.7
        )
        sampling = 0.5, detector.background_iou, detector.rois_per_image, detector.person_fraction
        self.sampler = roi_heads.RoIHeads(None, None, None, *sampling, None, 0.5, 0.4, detector.test_proposals)
        self.tables = {name: tensor(table) for name, table in variables["lookup_tables"]["stages_0"].items()}

    def trunk(self, images: torch.Tensor) -> torch.Tensor:
        with autocast():
            return self.early(standardised(images))

    def propose(self, images: torch.Tensor, features: torch.Tensor, targets: Any = None) -> Any:
        with autocast():
            sized = image_list.ImageList(images.permute(0, 3, 1, 2), [images.shape[1:3]] * len(images))
            return self.rpn(sized, {"0": features.float()}, targets)

    def describe(self, features: torch.Tensor, rois: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        x = torchvision.ops.roi_align(features.float().contiguous(), rois, self.config.detector.roi_size, 1 / 16, 2)
        x, heads = x.contiguous(memory_format=torch.channels_last), self.heads
        mean = x.mean((2, 3))
        variance = (x - mean[..., None, None]).square().mean((2, 3))
        id_mask, domain_mask = (
            heads(mean, f"{name}.expand", f"{name}.bn", "relu", f"{name}.reduce").sigmoid()
            for name in ("separation.id_attention", "separation.domain_attention")
        )
        scale = (domain_mask.square() * variance.maximum((1e-3 * mean).square()) + 1e-12).rsqrt()
        x = torch.addcmul((-domain_mask * mean * scale)[..., None, None], x, (id_mask * scale)[..., None, None])
        with autocast():
            pooled = [part.amax((2, 3)).float() for part in (x, self.late(x))]

        def project(name: str, inputs: list[torch.Tensor]) -> torch.Tensor:
            return torch.cat([heads(x, f"{name}.dense{i}", f"{name}.bn{i}") for i, x in enumerate(inputs)], 1)

        def three_layers(name: str) -> list[str]:
            return [layer for i in range(3) for layer in (f"{name}.dense{i}", f"{name}.bn{i}", "relu")]

        outputs = {
            "logits": heads(project("confidence.projection", pooled), "confidence.logits"),
            "offsets": project("regressor", pooled[1:]),
            "embeddings": F.normalize(project("embedder", pooled)),
            "fidelity": heads(pooled[0], *three_layers("estimator"), "estimator.dense3", "estimator.output")[
                :, 0
            ].tanh()
            + 1,
        }
        if self.training:
            domain = heads(domain_mask * mean, *three_layers("separation.describer"), "separation.describer.output")
            outputs["domain_features"] = F.normalize(domain)
        return outputs

    @torch.no_grad()
    def detect(self, images: torch.Tensor) -> torch.Tensor:
        """The embeddings of one image's detections."""
        features = self.eval().trunk(images)
        rois, _ = self.propose(images, features)
        outputs = self.describe(features, rois)
        boxes = self.sampler.box_coder.decode_single(outputs["offsets"], rois[0])
        boxes = torchvision.ops.clip_boxes_to_image(boxes, images.shape[1:3])
        return outputs["embeddings"][torchvision.ops.nms(boxes, outputs["logits"].softmax(1)[:, 1], 0.4)]

    def train_step(self, batch: dict[str, torch.Tensor], optimiser: torch.optim.Optimizer) -> None:
        config, features = self.config, self.train().trunk(batch["images"])
        targets = [
            {"boxes": b, "labels": i.long() + 1} for b, i in zip(batch["boxes"], batch["identities"], strict=True)
        ]
        proposals, rpn_losses = self.propose(batch["images"], features, targets)
        rois, matched, labels, offsets = self.sampler.select_training_samples(proposals, targets)
        outputs, person = self.describe(features, rois), torch.cat(labels) > 0
        brisque = torch.cat([scores[slots] for scores, slots in zip(batch["brisque"], matched, strict=True)])[person]
        domains = torch.cat([s.long().expand(len(r)) for s, r in zip(batch["sequences"], rois, strict=True)])[person]
        identities, log_scores = torch.cat(labels)[person] - 1, outputs["logits"].log_softmax(1)
        x, d, eta = (outputs[name][person] for name in ("embeddings", "domain_features", "fidelity"))
        alpha = log_scores[person, 1].exp()

        def kernel_mean(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            return (a @ b.T - 1).exp().mean()

        box = F.smooth_l1_loss(outputs["offsets"][person], torch.cat(offsets)[person], reduction="sum")
        detection = (
            config.detector.box_weight * box
            - (eta.detach() * log_scores[person, 1]).sum()
            - log_scores[~person, 0].sum()
        )
        loss = sum(rpn_losses.values()) + detection / len(person) + F.mse_loss(alpha, eta.detach())
        loss += config.fidelity.loss_weight * F.mse_loss(eta, (-brisque / config.fidelity.temperature).exp())
        loss += F.cross_entropy(config.identity.scale * alpha[:, None] * x @ self.tables["identities"].T, identities)
        loss += config.domain.loss_weight * F.cross_entropy(d @ self.tables["domains"].T, domains)
        loss += (2 * kernel_mean(x, d) - kernel_mean(x, x) - kernel_mean(d, d)).exp()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), config.optimiser.clip_norm)
        optimiser.step()
        with torch.no_grad():
            for name, rows, values in (("identities", identities, eta[:, None] * x), ("domains", domains, d)):
                for row, value in zip(rows.tolist(), values, strict=True):
                    self.tables[name][row] = F.normalize(2 * self.tables[name][row] + value, dim=0)
