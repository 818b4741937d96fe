"""The checks on single fields, which all recipes share."""

import math
from collections.abc import Container, Mapping
from typing import Any

from input_pipeline.common.errors import InputError
from psjax.networks import mdif
from psjax.networks.backbones.catalogue import BACKBONES
from psjax.networks.backbones.interface import PIXELS

_CHOICES: dict[str, tuple[Any, ...]] = {
    "dtype": ("auto", "float32", "bfloat16"),
    "backbone.pixels": ("auto", *PIXELS),
    "backbone.last_stride": (1, 2),
    "optimiser.name": ("sgd", "adam", "adamw"),
    "fusion.variant": (*mdif.VARIANTS, "none"),
}
# By the last part of a field's name. Every other number must be positive.
_FRACTIONS = {
    *("flip", "halve", "erase", "momentum", "teacher_momentum", "warmup_from", "person_fraction"),
    *("soft_id_weight", "soft_triplet_weight", "confident", "doubtful", "join", "trained_share"),
}
_MAY_BE_ZERO = {
    *("seed", "steps", "epochs", "warmup_epochs", "milestones", "colour", "pad", "weight_decay", "clip_norm"),
    *("queue_size", "loss_weight", "box_weight", "gate_rows", "source_shots", "learning_rate"),
    *("footage_stride", "colour_weight", "min_height", "score_every", "keep_checkpoints"),
    *("rpn_beta", "classifier_weight", "inter_weight", "online_weight", "minutes"),
}


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(f"{message}.")


def require_divisible(field: str, value: int, each: int, devices: int) -> None:
    """A step has `each` images for every one of the field's `value`, and all devices take equal shares."""
    unit = devices // math.gcd(each, devices)  # the field's value must be a multiple of this
    images = value * each
    usable = max(count for count in range(1, devices + 1) if images % count == 0)
    require(
        images % devices == 0,
        f"{field}={value} gives {images} images, which {devices} devices do not divide. Either add "
        f"--config.{field}={value + -value % unit}, or keep that batch and use {usable} of the devices, as with "
        f"CUDA_VISIBLE_DEVICES={','.join(map(str, range(usable)))}",
    )


def check_fields(
    fields: Mapping[str, Any], own_choices: Mapping[str, tuple[Any, ...]], automatic: Container[str]
) -> None:
    choices = {**_CHOICES, "backbone.name": tuple(BACKBONES), **own_choices}
    for field, value in fields.items():
        if field in choices:
            require(value in choices[field], f"{field} must be one of {choices[field]}, not {value!r}")
        elif not isinstance(value, str | bool) and (value or field not in automatic):
            _check_numbers(field, value)
    require(fields["keep_checkpoints"] != 1, "keep_checkpoints must be 0 or at least 2, in case the newest is damaged")
    require(fields.get("clustering.eps", 0) < 1, "clustering.eps must be below 1, the largest Jaccard distance")


def _check_numbers(field: str, value: Any) -> None:
    leaf = field.rpartition(".")[2]
    require(value != () or leaf == "milestones", f"{field} must not be empty")
    for number in value if isinstance(value, tuple) else (value,):
        if leaf in _FRACTIONS:
            require(0 <= number <= 1, f"{field} must be between 0 and 1, not {value}")
        elif leaf in _MAY_BE_ZERO:
            require(0 <= number < math.inf, f"{field} must be 0 or more, not {value}")
        else:
            require(0 < number < math.inf, f"{field} must be more than 0, not {value}")
