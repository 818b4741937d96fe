"""The checkpoints of SeqNet, NAE, HOIM, OIMNet++ and COAT."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from psjax.models.importing.system import System, weight
from psjax.models.search import SearchModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.norms import NormKind
from psjax.networks.search import heads
from psjax.networks.search.cascades import cascade
from psjax.networks.search.network import SearchNetwork
from psjax.networks.search.rpn import RegionProposalNetwork
from psjax.networks.search.stage import RoiStage
from psjax.networks.weights.filling import Weights

_HEADS = "roi_heads."  # before every name in this module but the backbone's and the RPN's
_BACKBONE = ResNet(50, pad_to=32)
_RPN = RegionProposalNetwork((32, 64, 128, 256, 512), (0.5, 1.0, 2.0))
_PREPROCESSING = {"min_size": 900, "max_size": 1500, "as_torchvision": True}
_ROI_SIZE, _FEATURES = (14, 14), 256
_PATCH_CHANNELS, _TOKEN_SIZE = 256, 128
_LEVELS = ("feat_res4", "feat_res5")

Names = dict[str, str]


def search_system(weights: Weights, path: Path) -> System | None:
    """By the names that tell each from those after it."""

    def has(start: str) -> bool:
        return any(name.startswith(_HEADS + start) for name in weights)

    if has("box_head_1st."):
        return _coat()
    if has("box_predictor.bbox_cls."):
        return _oimnet()
    with_norm = not has("box_predictor.bbox_pred.weight")
    if has("reid_head."):
        return _seqnet(with_norm)
    if has("reid_loss.cqb") or has("embedding_head.rescaler."):
        return _single_head(has("reid_loss.cqb"), with_norm, path.with_name("args.json"))
    return None


def _seqnet(with_norm: bool) -> System:
    names = {"backbone.layer4.": "box_head.layer4.", "stages.1.body.": "reid_head."} | _finder("faster_rcnn_predictor")
    names |= _describer(1, "box_predictor", "embedding_head", _LEVELS)
    network = SearchNetwork(_BACKBONE, _RPN, cascade("seqnet", _norm_aware_stage(with_norm), _BACKBONE))
    return _system("SeqNet", network, names, "reid_loss")


def _single_head(is_hoim: bool, with_norm: bool, arguments: Path) -> System:
    names = {"backbone.layer4.": "box_head.layer4."} | _describer(0, "box_predictor", "embedding_head", _LEVELS)
    stage, rpn, leftovers = _norm_aware_stage(with_norm), _with_saved_anchors(arguments), r"box_predictor\.cls_score"
    if not is_hoim:
        return _system("NAE", SearchNetwork(_BACKBONE, rpn, (stage,)), names, leftovers, "reid_loss")
    names |= {"stages.0.confidence.people": "people", "stages.0.confidence.background": "background"}
    network = SearchNetwork(_BACKBONE, rpn, (stage.clone(confidence=heads.TableConfidence(30.0)),), False)
    return _system("HOIM", network, names, leftovers, "reid_loss")


def _oimnet() -> System:
    embedder = heads.StandardisedProjection(_FEATURES, NormKind("prototype"))
    stage = RoiStage(_ROI_SIZE, heads.LinearConfidence(), heads.LinearRegressor(), embedder, min_side=0.0)
    names = {"backbone.layer4.": "reid_head.layer4."} | _finder("box_predictor", "bbox_cls")
    projector = "embedding_head.projectors.feat_res5"
    names |= {"stages.0.embedder.dense.": f"{projector}.0.", "stages.0.embedder.bn.": f"{projector}.1."}
    network = SearchNetwork(_BACKBONE, _RPN.clone(anchor_sizes=(8, 16, 32)), (stage,), score_weighting=False)
    return _system("OIMNet++", network, names, r"box_head\.", r"faster_rcnn_predictor\.", "reid_loss")


def _coat() -> System:
    names = _finder("box_predictor_1st")
    for number, nth in enumerate(("1st", "2nd", "3rd")):
        names |= _transformer(f"stages.{number}.body.", f"box_head_{nth}.")
        if number:
            names |= _describer(
                number, f"box_predictor_{nth}", f"embedding_head_{nth}", ("before_trans", "after_trans")
            )
    aliases = r"box_head\.", r"box_predictor\.", r"box_head_\w+\.transformer_encoder\.blocks\.\w+\.0\.transformer\."
    unused = r"box_head_1st\.conv0\.", r"box_head_\w+\.transformer_encoder\.output_linear\.", "reid_loss"
    network = SearchNetwork(_BACKBONE, _RPN, cascade("coat", _norm_aware_stage(True), _BACKBONE))
    return _system("COAT", network, names, *aliases, *unused)


def _norm_aware_stage(with_norm: bool) -> RoiStage:
    regressor = heads.Projection(4, NormKind(), True) if with_norm else heads.LinearRegressor()
    embedder = heads.Projection(_FEATURES, NormKind(), True)
    return RoiStage(_ROI_SIZE, heads.NormAwareConfidence(NormKind()), regressor, embedder)


def _with_saved_anchors(arguments: Path) -> RegionProposalNetwork:
    """NAE and HOIM keep their options in a file beside the checkpoint."""
    if not arguments.is_file():
        return _RPN
    saved: Any = read_json(arguments)
    anchors = [saved.get(name) if isinstance(saved, dict) else None for name in ("anchor_scales", "anchor_ratios")]
    for values in anchors:
        if not (isinstance(values, list) and 0 < len(values) <= 16) or not all(
            isinstance(value, int | float) and 0 < value < 1e4 for value in values
        ):
            raise InputError(f"{arguments} gives no anchor_scales and anchor_ratios. Restore it, or move it away.")
    return _RPN.clone(anchor_sizes=tuple(saved["anchor_scales"]), anchor_ratios=tuple(saved["anchor_ratios"]))


def _finder(predictor: str, classes: str = "cls_score") -> Names:
    return {
        "stages.0.confidence.dense.": f"{predictor}.{classes}.",
        "stages.0.regressor.dense.": f"{predictor}.bbox_pred.",
    }


def _describer(number: int, predictor: str, head: str, levels: tuple[str, str]) -> Names:
    names = {"regressor.dense.": f"{predictor}.bbox_pred.", "confidence.bn.": f"{head}.rescaler."}
    names |= {"regressor.dense0.": f"{predictor}.bbox_pred.0.", "regressor.bn0.": f"{predictor}.bbox_pred.1."}
    for i, level in enumerate(levels):
        projector = f"{head}.projectors.{level}"
        names |= {f"embedder.dense{i}.": f"{projector}.0.", f"embedder.bn{i}.": f"{projector}.1."}
    return {f"stages.{number}.{ours}": theirs for ours, theirs in names.items()}


def _transformer(body: str, head: str) -> Names:
    block = {"to_tokens.": "patch2vec.", "bias": "patch2vec.bias", "to_patches.": "vec2patch.embedding."}
    block |= {"patch_biases.weight": "vec2patch.embedding.bias", "norm": "transblock.norm"}
    block |= {"expand.": "transblock.ffn.conv.0.", "reduce.": "transblock.ffn.conv.3."}
    block |= {
        f"attention.{part[0]}_proj.": f"transblock.attention.{part}_embedding." for part in ("query", "key", "value")
    }
    block |= {"attention.out_proj.": "transblock.attention.output_linear."}
    names = {"shallow.": "conv0.", "narrow.": "conv1.", "widen.": "conv2."}
    for i in range(2):
        names |= {f"block{i}.{a}": f"transformer_encoder.blocks.scale{i + 1}.0.{b}" for a, b in block.items()}
    return {body + ours: head + theirs for ours, theirs in names.items()}


def _system(name: str, network: SearchNetwork, names: Mapping[str, str], *leftovers: str) -> System:
    shared = {"backbone.": "backbone.", "rpn.conv.": "rpn.head.conv.", "rpn.bias": "rpn.head.conv.bias"}
    shared |= {"rpn.logits.": "rpn.head.cls_logits.", "rpn.offsets.": "rpn.head.bbox_pred."}
    shared |= {ours: _HEADS + theirs for ours, theirs in names.items()}
    shell = SearchModel(network, {}, dict(_PREPROCESSING), [])
    return System(name, shell, shared, tuple(re.escape(_HEADS) + each for each in leftovers), _rearranged)


def _rearranged(weights: Weights) -> Weights:
    result = {}
    for name, value in weights.items():
        if re.fullmatch(r"roi_heads\.\w+\.bbox_pred\..+", name) and value.shape[:1] == (8,):
            value = value[4:]  # the first four offsets are the background's
        elif match := re.fullmatch(r".+scale([12])\.0\.vec2patch\.embedding\.(weight|bias)", name):
            # Summing overlapping patches is a convolution with the mirrored patch.
            side, inputs = 2 * int(match[1]) - 1, (_TOKEN_SIZE,) * (match[2] == "weight")
            value = weight(weights, name, _PATCH_CHANNELS * side**2, *inputs).reshape(_PATCH_CHANNELS, side, side, -1)
            value = value.transpose(0, 3, 1, 2)[..., ::-1, ::-1]
        older = name.replace("rpn.head.conv.0.0.", "rpn.head.conv.")  # torchvision has had both
        result[name if older in weights else older] = value
    if f"{_HEADS}reid_loss.cqb" in weights:
        background, *people = (weight(weights, f"{_HEADS}reid_loss.{t}", -1, _FEATURES) for t in ("cqb", "lut", "cq"))
        result |= {f"{_HEADS}people": np.concatenate(people), f"{_HEADS}background": background}
    return result
