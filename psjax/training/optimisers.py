"""Optimisers, without the learning rate: the step applies that, so a restarted optimiser keeps its place."""

from collections.abc import Callable
from typing import Any

import optax
from flax import traverse_util
from ml_collections import ConfigDict

_SGD_MOMENTUM = 0.9


def update_direction(options: ConfigDict, decays: Callable[[tuple[Any, ...]], bool]) -> optax.GradientTransformation:
    """Clipping, weight decay and momentum or Adam, in PyTorch's order."""

    def mask(params: Any) -> Any:
        return traverse_util.path_aware_map(lambda path, _: decays(path), params)

    clip = optax.clip_by_global_norm(options.clip_norm) if options.clip_norm else optax.identity()
    decay = optax.add_decayed_weights(options.weight_decay, mask)
    if options.name == "adamw":
        return optax.chain(clip, optax.scale_by_adam(), decay)
    return optax.chain(clip, decay, optax.trace(_SGD_MOMENTUM) if options.name == "sgd" else optax.scale_by_adam())
