"""The network that a recipe starts from: random, with ImageNet's backbone, or an earlier run's."""

import dataclasses
import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from flax import traverse_util
from ml_collections import ConfigDict

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import parse_datasets
from psjax import defaults
from psjax.models.loading import model_of
from psjax.models.model import Model
from psjax.networks.backbones.catalogue import BACKBONES, name_of
from psjax.networks.backbones.interface import PIXELS, RUNNING_FIELDS, Backbone
from psjax.networks.conversion import NETWORK_COLLECTIONS, Variables, convert
from psjax.networks.norms import NormKind
from psjax.networks.shapes import initialised
from psjax.runs import checkpoints
from psjax.runs.config import read_config
from psjax.runtime.precision import training_dtype

log = logging.getLogger(__name__)


def running_fields(config: ConfigDict, network_class: Any) -> dict[str, Any]:
    """The fields of a backbone that belong to this training and this machine, not to the model."""
    dtype = training_dtype(config.dtype, network_class.suits_cpu_bfloat16)
    return {"dtype": dtype, "remat": config.remat, "freeze_stem": config.backbone.freeze_stem}


def configured_backbone(config: ConfigDict, norm: NormKind, network_class: Any) -> Backbone:
    """The backbone of a network of this class, with those fields of the config's section that it has."""
    kind = BACKBONES[config.backbone.name]
    fields = {name: value for name, value in config.backbone.items() if name in kind.field_names()}
    mean, deviation = PIXELS["imagenet" if config.backbone.pixels == "auto" else config.backbone.pixels]
    return kind(**fields | running_fields(config, network_class), norm=norm, pixel_mean=mean, pixel_deviation=deviation)


def check_backbone_has(config: ConfigDict, fields: Iterable[str]) -> None:
    """Refuses dotted fields that the configured backbone would ignore."""
    kind = BACKBONES.get(config.backbone.get("name"))
    if kind is None:
        return
    for field in fields:
        section, _, name = field.partition(".")
        if section == "backbone" and name not in ("name", "weights", "pixels", *kind.field_names()):
            raise InputError(f"The backbone {config.backbone.name} has no field {name}. Leave out {field}.")


def backbone_settings(backbone: Backbone) -> dict[str, Any]:
    """The config fields that its weights were trained for."""
    in_config = defaults.adapt_reid().backbone  # the section that has every field
    names = [name for name in backbone.field_names() if name in in_config and name not in RUNNING_FIELDS]
    return {"backbone.name": name_of(backbone)} | {f"backbone.{name}": getattr(backbone, name) for name in names}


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
    variables = random_variables(network, seed)
    if not config.backbone.weights:
        return variables
    return network.backbone.with_pretrained(variables, config.backbone.weights, config.backbone.pixels != "auto")


def earlier_run(config: ConfigDict, needed: type, *items: str) -> tuple[Model, checkpoints.Checkpoint]:
    """The model and the newest checkpoint of `init_from`, whose network must be of the needed class."""
    run = Path(config.init_from).expanduser()
    read_config(run)
    checkpoint = checkpoints.restore(run, "model", *items)
    model = model_of(checkpoint, run, **running_fields(config, needed))
    if not isinstance(model.network, needed):
        found = type(model.network).__name__
        raise InputError(f"init_from: {run} holds a {found}, and this recipe needs a {needed.__name__}.")
    return model, checkpoint


def require_same(earlier: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuses settings with which the earlier weights would compute something else, whether or not their shapes fit."""
    fields = [
        f"{name} is {earlier.get(name)!r} there and {value!r} here"
        for name, value in wanted.items()
        if value != earlier.get(name)
    ]
    if fields:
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
