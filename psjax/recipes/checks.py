"""Refusing impossible configs before any work starts."""

import math
from typing import Any

from ml_collections import ConfigDict

from input_pipeline.datasets import parse_datasets
from input_pipeline.errors import InputError
from psjax.networks import mdif
from psjax.networks.backbones import resnet
from psjax.runs.config import flattened

_CHOICES: dict[str, tuple[Any, ...]] = {
    "dtype": ("auto", "float32", "bfloat16"),
    "backbone.depth": tuple(resnet.BLOCKS),
    "backbone.last_stride": (1, 2),
    "optimiser.name": ("sgd", "adam", "adamw"),
    "detector.confidence": ("branch", "norm"),
    "detector.class_loss": ("softmax", "balanced_sigmoid"),
    "domain.norm": ("guided", "instance", "none"),
    "framework": ("mmt", "mean_teacher", "baseline"),
    "fusion.variant": (*mdif.VARIANTS, "none"),
}
_NORMS = {"adapt_reid": ("rdsbn", "dsbn", "bn", "ibn", "bin", "sn"), "adapt_search": ("rdsbn", "dsbn")}
# By the last part of a field's name. Every other number must be positive.
_FRACTIONS = {
    *("flip", "halve", "erase", "momentum", "teacher_momentum", "warmup_from", "person_fraction"),
    *("soft_id_weight", "soft_triplet_weight", "confident", "doubtful"),
}
_MAY_BE_ZERO = {
    *("seed", "steps", "epochs", "warmup_epochs", "milestones", "colour", "pad", "weight_decay", "clip_norm"),
    *("queue_size", "loss_weight", "box_weight", "gate_rows", "source_shots", "learning_rate"),
}


def validate(config: ConfigDict, devices: int) -> None:
    """Raises InputError, in one sentence, for the first thing that cannot work."""
    choices = _CHOICES | {"norm": _NORMS.get(config.recipe, ())}
    for field, value in flattened(config.to_dict()).items():
        if field in choices:
            _require(value in choices[field], f"{field} must be one of {choices[field]}, not {value!r}")
        elif not isinstance(value, str | bool):
            _check_numbers(field, value)
    _check_datasets(config)
    (_check_reid if config.recipe == "adapt_reid" else _check_search)(config, devices)
    if "clustering" in config:
        _require(config.clustering.eps < 1, "clustering.eps must be below 1, the largest Jaccard distance")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(f"{message}.")


def _check_numbers(field: str, value: Any) -> None:
    leaf = field.rpartition(".")[2]
    _require(value != () or leaf == "milestones", f"{field} must not be empty")
    for number in value if isinstance(value, tuple) else (value,):
        if leaf in _FRACTIONS:
            _require(0 <= number <= 1, f"{field} must be between 0 and 1, not {value}")
        elif leaf in _MAY_BE_ZERO:
            _require(0 <= number < math.inf, f"{field} must be 0 or more, not {value}")
        else:
            _require(0 < number < math.inf, f"{field} must be more than 0, not {value}")


def _check_datasets(config: ConfigDict) -> None:
    needs_scenes = config.recipe != "adapt_reid"
    for role in ("train", "target", "eval"):
        for dataset in parse_datasets(config.data[role]):
            _require(
                dataset.has_scenes == needs_scenes,
                f"data.{role} has {dataset}, but the {config.recipe} recipe needs "
                + ("scenes, not crops" if needs_scenes else "crops, not scenes"),
            )
            _require(role == "target" or dataset.kind != "footage", f"data.{role} needs labels, and {dataset} has none")
    _require(parse_datasets(config.data.train), "data.train must name at least one labelled dataset, as KIND:PATH")


def _check_search(config: ConfigDict, devices: int) -> None:
    _require(config.images.min_size <= config.images.max_size, "images.min_size must not be above images.max_size")
    _require(len(config.detector.roi_size) == 2, "detector.roi_size must be a height and a width")
    _require(config.identity.embedding_size % 2 == 0, "identity.embedding_size must be even")
    _require(config.backbone.width >= 4, "backbone.width must be at least 4")
    _require(config.detector.background_iou <= 0.5, "detector.background_iou must not be above 0.5")
    images = config.batch_size
    if config.recipe == "generalise":
        _require(not config.data.target, "The generalise recipe reads no data.target: use configs/adapt_search.py")
        _require(config.steps or config.schedule.epochs, "Set steps or schedule.epochs above 0")
    else:
        _require(config.init_from, "init_from must name the trained search run to adapt")
        _require(config.data.target, "data.target must name the footage to adapt to, as in footage:my_cameras/")
        _require(config.steps or config.adapt.epochs, "Set steps or adapt.epochs above 0")
        _require(config.adapt.doubtful <= config.adapt.confident, "adapt.doubtful must not be above adapt.confident")
        images *= len(parse_datasets(config.data.train)) + 1
    _require(images % devices == 0, f"batch_size gives {images} images a step, which {devices} devices do not divide")


def _check_reid(config: ConfigDict, devices: int) -> None:
    crops = config.batch.people * config.batch.shots
    _require(
        min(config.batch.people, config.batch.shots) > 1, "Triplets need batch.people and batch.shots of 2 or more"
    )
    _require(crops % devices == 0, f"batch.people x batch.shots is {crops}, which {devices} devices do not divide")
    _require(
        crops % min(config.batch.norm_group, crops) == 0 and config.batch.norm_group > 1,
        f"batch.norm_group must be above 1 and divide batch.people x batch.shots, {crops}",
    )
    _require(config.pretrain.epochs or config.adapt.epochs, "Set pretrain.epochs or adapt.epochs above 0")
    _require(
        config.data.target or not config.adapt.epochs,
        "data.target must name the crops to adapt to, unless adapt.epochs is 0",
    )
