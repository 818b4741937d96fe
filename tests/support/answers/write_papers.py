"""Writes papers.npz: python -m tests.support.answers.write_papers FOLDER

FOLDER holds checkouts of myoh97/DGPS and Neverland610/MSUDA_REID. They run unedited, on a CPU.
It needs the `compare` extra.
"""

import collections
import contextlib
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torchvision

from psjax.networks.backbones.interface import IMAGENET_MEAN, IMAGENET_STD
from tests.support.answers import paper_questions, questions
from tests.support.checkouts import checkout

_TRAINING_SCRIPT = "--scale_dom 0.1 --scalar_dom 40"  # what its train.sh changes in the losses


def seeded(model, prefix=""):
    """Gives the model its weights, and returns their names and shapes."""
    shapes = questions.shapes_of({prefix + name: value for name, value in model.state_dict().items()})
    weights = paper_questions.weights(shapes)
    model.load_state_dict({name.removeprefix(prefix): torch.tensor(value) for name, value in weights.items()})
    return shapes


def sketches(model, prefix=""):
    """Of every gradient and running statistic, as names and rows."""
    tensors = {name: value.grad for name, value in model.named_parameters() if value.grad is not None}
    tensors |= {name: value for name, value in model.named_buffers() if "running" in name}
    return {prefix + name: paper_questions.sketch(prefix + name, value.numpy()) for name, value in tensors.items()}


def search_model(load):
    parser = load("configs").args_faster_rcnn()
    options = parser.parse_args(_TRAINING_SCRIPT.split(), load("lib.utils.misc").Nestedspace())
    options.DSDI = options.use_sigmoid = False  # its code reads these, and its parser lacks them
    options.num_pids = paper_questions.IDENTITIES
    options.train.min_size, options.train.max_size = paper_questions.SCENE_SIZE
    options.train.rpn_post_nms_top_n = paper_questions.PROPOSALS
    options.train.rcnn_batch_size, options.train.rpn_batch_size = paper_questions.ROIS, paper_questions.ANCHORS
    shallow = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, paper_questions.BLOCKS)
    with mock.patch("torchvision.models.resnet.resnet50", lambda **_: shallow):
        return load("lib.model.faster_rcnn").get_model(options, pretrained_backbone=False), options.train


def first_paper(load, kind):
    model, options = search_model(load)
    shapes = seeded(model)
    tables, batch = paper_questions.tables(), paper_questions.scenes(kind)
    heads = model.roi_heads
    heads.reid_regressor.lut.copy_(torch.tensor(tables["identities"]))
    heads.dlut.copy_(torch.tensor(tables["domains"]))
    images = list(torch.tensor(batch["images"]).permute(0, 3, 1, 2) / 255)
    targets = [
        {
            "boxes": torch.tensor(batch["boxes"][i]),
            "labels": torch.tensor(batch["identities"][i] + 1),
            "cnt": torch.arange(3) + 3 * i + 1,
            "seq": torch.full((3,), batch["sequences"][i] + 1),
            "brisque": torch.tensor(np.exp(-batch["brisque"][i] / 100 * 0.5)),
        }
        for i in range(2)
    ]
    with torch.no_grad():
        embeddings = torch.cat(model.eval().ex_feat(images, targets))
    losses = model.train()(images, targets)
    losses["loss_box_reg"] = options.w_RCNN_loss_bbox * losses["loss_box_reg"]  # every other weight is 1
    assert sum(losses.values()).isfinite(), "its detection loss needs a background RoI"
    sum(losses.values()).backward()
    answers = {name: value.detach() for name, value in losses.items()}
    answers |= {"embeddings": embeddings, "identities": heads.reid_regressor.lut, "domain": heads.dlut[7]}
    return answers | packed(sketches(model)) | {"shapes": shapes}


class OneBatch:
    """A loader of one domain's crops."""

    def __init__(self, domain):
        images, labels = (np.split(each, paper_questions.DOMAINS)[domain] for each in paper_questions.crops())
        pixels = torch.tensor((images / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(1, 0, 4, 2, 3)
        self.batch = (*pixels.contiguous(), torch.tensor(labels))

    def next(self):
        return self.batch

    def __len__(self):
        return 1


def second_paper(load):
    module, classes = load("mmt.models.resnet_rdsbn_mdif"), [paper_questions.CLASSES] * paper_questions.DOMAINS
    options = {"num_classes": sum(classes), "num_domains": paper_questions.DOMAINS}
    names = "student0.", "student1.", "teacher0.", "teacher1."
    models = {name: module.RDSBNResNet(module.Bottleneck, paper_questions.BLOCKS, **options) for name in names}
    answers = {f"{name}shapes": seeded(model, name) for name, model in models.items()}
    # Equal scores are the one case in which its agent weights, a normalised sum, equal a softmax.
    torch.nn.init.zeros_(models["student0."].adj_2.attention.weight)

    loaders = [OneBatch(domain) for domain in range(paper_questions.DOMAINS)]
    with torch.no_grad():
        target = torch.zeros(paper_questions.CROPS, dtype=torch.long)
        answers["embeddings"] = models["teacher0."].eval()(loaders[0].batch[0], target)[:4]

    trainer, losses = (
        load("mmt.trainers").MMTTrainerRDSBN_MDIF(*models.values(), *classes),
        collections.defaultdict(list),
    )
    for name in ("ce", "ce_soft", "tri", "tri_soft"):
        criterion = getattr(trainer, f"criterion_{name}")
        criterion.register_forward_hook(lambda _, __, value, name=name: losses[name].append(value.item()))
    trainer._update_ema_variables = mock.Mock()
    trainer.train(0, *loaders, mock.Mock(), ce_soft_weight=0.5, tri_soft_weight=0.8, train_iters=1)
    answers |= {f"loss_{name}": values for name, values in losses.items()}
    answers["agents"] = models["student0."].adj_2.running_mean[:, :64]
    return answers | packed(collections.ChainMap(*(sketches(model, name) for name, model in models.items())))


def packed(rows):
    return {"names": " ".join(rows).encode(), "sketches": np.stack(list(rows.values()))}


def main():
    folder, answers = Path(sys.argv[1]).resolve(), {"version": torch.__version__}
    with contextlib.ExitStack() as patches:
        for kind in (torch.Tensor, torch.nn.Module):
            patches.enter_context(mock.patch.object(kind, "cuda", lambda self, *_, **__: self))
        with checkout(folder / "DGPS") as load:
            for kind in paper_questions.BOXES:
                answers |= {f"{kind}/{name}": value for name, value in first_paper(load, kind).items()}
        with checkout(folder / "MSUDA_REID") as load:
            bare = types.ModuleType("mmt")  # its own __init__ imports the datasets and all that they need
            bare.__path__ = [str(folder / "MSUDA_REID/mmt")]
            sys.modules["mmt"] = bare
            answers |= {f"reid/{name}": value for name, value in second_paper(load).items()}
    questions.write("papers", answers)


if __name__ == "__main__":
    main()
