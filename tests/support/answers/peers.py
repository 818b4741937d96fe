"""The other systems' own models with seeded weights, and what they answer. It needs torch, yacs and tabulate.

`folder` holds their checkouts, each under its repository's name, and fast-reid's tag v0.1.1 as fast-reid-0.1.1.
"""

import collections.abc
import functools
import pickle
import re
import sys
import types
from unittest import mock

import numpy as np
import torch
from PIL import Image

from psjax.networks.backbones.interface import IMAGENET_MEAN, IMAGENET_STD
from tests.support.answers import questions
from tests.support.checkouts import checkout, configured

_TABLES = {"MODEL__LOSS__LUT_SIZE": 20, "MODEL__LOSS__CQ_SIZE": 10}
_ALIASES = r"roi_heads\.(box_head|box_predictor)\.|.+\.transformer\.0\."  # of COAT

sys.modules |= {"cPickle": pickle, "huepy": types.ModuleType("huepy")}  # for the two that are written in Python 2


def _as_in_python_2(module, projection):
    """Where `map` gave a list, and 256 / 2 a whole number."""
    module.map = lambda *arguments: list(map(*arguments))
    getattr(module, projection)._split_embedding_dim = lambda _: [128, 128]
    return module


def _nae(folder):
    with checkout(folder / "NAE4PS") as load:
        options = load("configs").args_faster_rcnn_norm_aware().parse_args([], load("lib.utils.misc").Nestedspace())
        options.num_pids, options.num_cq_size = 20, 10
        module = _as_in_python_2(load("lib.model.faster_rcnn_norm_aware"), "NormAwareEmbeddingProj")
        return module.get_norm_aware_model(options, False, False)


def _hoim(folder):
    with checkout(folder / "HOIM-PyTorch") as load:
        anchors = {"anchor_scales": (questions.ANCHOR_SIZES,), "anchor_ratios": (questions.ANCHOR_RATIOS,)}
        build = _as_in_python_2(load("lib.model.faster_rcnn_hoim"), "ReIDEmbeddingProj").get_hoim_model
        return build(False, num_pids=20, num_cq_size=10, num_bg_size=30, box_nms_thresh=0.4, **anchors)


def _fast_reid(name, ibn, folder):
    with (
        checkout(folder / name) as load,
        mock.patch.object(collections, "Mapping", collections.abc.Mapping, create=True),
    ):
        config = load("fastreid.config").get_cfg()
        config.merge_from_file(str(folder / name / f"configs/Market1501/bagtricks_R50{'-ibn' * ibn}.yml"))
        config.MODEL.BACKBONE.PRETRAIN, config.MODEL.HEADS.NUM_CLASSES, config.MODEL.DEVICE = False, 5, "cpu"
        return load("fastreid.modeling.meta_arch").build_model(config)


def _mmt_or_spcl(name, architecture, adapted, folder):
    with checkout(folder / name) as load:
        package = name.lower()
        bare = types.ModuleType(package)  # its own __init__ imports the training code and all that this needs
        bare.__path__ = [str((folder / name / package).resolve())]
        sys.modules[package] = bare
        model = load(f"{package}.models").create(architecture, pretrained=False, num_classes=0 if adapted else 5)
        if adapted:
            load("spcl.models.dsbn").convert_dsbn(model)
        return model


SEARCH = {
    "seqnet": lambda folder: configured(folder / "SeqNet", "models.seqnet", "SeqNet", **_TABLES),
    "nae": _nae,
    "hoim": _hoim,
    "oimnetpp": lambda folder: configured(
        folder / "OIMNetPlus", "models.base", "BaseNet", MODEL__ROI_HEAD__NORM_TYPE="protonorm", **_TABLES
    ),
    "coat": lambda folder: configured(folder / "COAT", "models.coat", "COAT", **_TABLES),
}
REID = {
    "bot_published": functools.partial(_fast_reid, "fast-reid-0.1.1", False),
    "bot_published_ibn": functools.partial(_fast_reid, "fast-reid-0.1.1", True),
    "bot": functools.partial(_fast_reid, "fast-reid", False),
    "bot_ibn": functools.partial(_fast_reid, "fast-reid", True),
    "mmt": functools.partial(_mmt_or_spcl, "MMT", "resnet50", False),
    "mmt_ibn": functools.partial(_mmt_or_spcl, "MMT", "resnet_ibn50a", False),
    "spcl": functools.partial(_mmt_or_spcl, "SpCL", "resnet50", True),
    "spcl_ibn": functools.partial(_mmt_or_spcl, "SpCL", "resnet_ibn50a", True),
}


def seeded(name, folder):
    """A system's model, and the names and shapes of its weights."""
    model = (SEARCH | REID)[name](folder).eval()
    shapes = questions.shapes_of(model.state_dict())
    weights = {key: torch.tensor(value) for key, value in questions.peer_weights(shapes).items()}
    model.load_state_dict(weights)
    if name == "coat":  # of two names for one tensor, the one that is no alias holds
        model.load_state_dict({k: v for k, v in weights.items() if not re.match(_ALIASES, k)}, strict=False)
    return model, shapes


@torch.no_grad()
def searched(model, frame, box, sizes=None):
    """Its detections, with embeddings as it would search them, and the embedding of a query."""
    if sizes:
        model.transform.min_size, model.transform.max_size = (sizes["min_size"],), sizes["max_size"]
        model.rpn._pre_nms_top_n["testing"] = sizes["candidates"]
        model.rpn._post_nms_top_n["testing"] = sizes["proposals"]
    images, targets = [torch.tensor(frame).permute(2, 0, 1) / 255], [{"boxes": torch.tensor([box]).float()}]
    (found,) = model(images)
    query = model.ex_feat(images, targets) if hasattr(model, "ex_feat") else model(images, targets)
    return {name: found[name].numpy() for name in ("boxes", "scores", "embeddings")} | {"query": query[0].numpy()}


@torch.no_grad()
def described(name, model, crops):
    resized = np.stack([Image.fromarray(crop).resize((128, 256), Image.Resampling.BICUBIC) for crop in crops])
    pixels = resized if name.startswith("bot") else (resized / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return {"embeddings": model(torch.tensor(pixels).float().permute(0, 3, 1, 2).contiguous()).numpy()}
