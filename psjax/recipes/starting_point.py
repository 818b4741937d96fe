"""The network that a recipe starts from: random, with ImageNet's backbone, or an earlier run's."""

import dataclasses
import logging
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from flax import traverse_util
from ml_collections import ConfigDict

from input_pipeline.datasets import parse_datasets
from input_pipeline.errors import InputError
from psjax.models.loading import model_of
from psjax.models.model import Model
from psjax.networks.backbones.pretrained import read_weights, with_backbone_weights
from psjax.networks.backbones.resnet import PIXELS, ResNet
from psjax.networks.conversion import NETWORK_COLLECTIONS, Variables, convert
from psjax.networks.norms import NormKind
from psjax.networks.shapes import initialised
from psjax.ops.precision import training_dtype
from psjax.runs import checkpoints
from psjax.runs.config import read_config

log = logging.getLogger(__name__)


def running_fields(config: ConfigDict) -> dict[str, Any]:
    """The fields of a ResNet that belong to this training and this machine, not to the model."""
    is_reid = "detector" not in config  # a search network's small boxes magnify rounding
    dtype = training_dtype(config.dtype, suits_cpu_bfloat16=is_reid)
    return {"dtype": dtype, "remat": config.remat, "freeze_stem": config.backbone.freeze_stem}


def configured_backbone(config: ConfigDict, norm: NormKind) -> ResNet:
    fields = {name: value for name, value in config.backbone.items() if name not in ("weights", "pixels")}
    mean, deviation = PIXELS["imagenet" if config.backbone.pixels == "auto" else config.backbone.pixels]
    return ResNet(**fields | running_fields(config), norm=norm, pixel_mean=mean, pixel_deviation=deviation)


def backbone_settings(backbone: ResNet) -> dict[str, Any]:
    return {f"backbone.{name}": getattr(backbone, name) for name in ("depth", "width", "last_stride", "stem_relu")}


def source_names(config: ConfigDict) -> list[str]:
    return [str(dataset) for dataset in parse_datasets(config.data.train)]


def random_variables(network: Any, seed: int, replaced: Container[tuple[str, ...]] = ()) -> Variables:
    """Those at the `replaced` paths are left as shapes: drawing them is most of what there is to compile."""
    shapes = {}

    def initialise(key: jax.Array) -> dict[tuple[str, ...], jax.Array]:
        flat = traverse_util.flatten_dict(initialised(network, key))
        shapes.update({path: jax.ShapeDtypeStruct(value.shape, value.dtype) for path, value in flat.items()})
        return {path: value for path, value in flat.items() if path not in replaced}

    # The rbg generator compiles several times faster than the default one.
    drawn = jax.device_get(jax.jit(initialise)(jax.random.key(seed, impl="rbg")))
    return traverse_util.unflatten_dict(shapes | drawn)


def pretrained_variables(config: ConfigDict, network: Any, seed: int) -> Variables:
    """Random variables, with `backbone.weights` in the backbone."""
    if not config.backbone.weights:
        return random_variables(network, seed)
    weights = read_weights(config.backbone.weights, config.backbone.depth, config.backbone.pixels != "auto")
    return with_backbone_weights(random_variables(network, seed), weights)


def earlier_run(config: ConfigDict, needed: type, *items: str) -> tuple[Model, checkpoints.Checkpoint]:
    """The model and the newest checkpoint of `init_from`, whose network must be of the needed class."""
    run = Path(config.init_from).expanduser()
    read_config(run)
    checkpoint = checkpoints.restore(run, "model", *items)
    model = model_of(checkpoint, run, **running_fields(config))
    if not isinstance(model.network, needed):
        found = type(model.network).__name__
        raise InputError(f"init_from: {run} holds a {found}, and this recipe needs a {needed.__name__}.")
    return model, checkpoint


def require_same(earlier: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuses settings with which the earlier weights would compute something else, whether or not their shapes fit."""
    if fields := [
        f"{name} is {earlier[name]!r} there and {new!r} here" for name, new in wanted.items() if new != earlier[name]
    ]:
        raise InputError(
            f"init_from does not fit this config: {'; '.join(fields)}. Use that run's values, or no init_from."
        )


def converted(model: Model, network: Any, sources: Sequence[str], seed: int) -> Model:
    """The model in another network, computing what it did. A source that it has no branch for gets its branch 0."""
    origins = [[0], *([model.branch_of(name)] for name in sources)]
    variables = convert(
        model.variables, random_variables(network, seed, traverse_util.flatten_dict(model.variables)), origins
    )
    if _has_mdif(model.variables) and not _has_mdif(variables):
        log.info("The earlier run's MDIF is left out: this stage has none.")
    extras = {name: tree for name, tree in model.variables.items() if name not in NETWORK_COLLECTIONS}
    return dataclasses.replace(model, network=network, variables=variables | extras, sources=list(sources))


def _has_mdif(variables: Variables) -> bool:
    return any("fusion" in path for path in traverse_util.flatten_dict(variables["params"]))
