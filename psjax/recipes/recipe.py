"""What a recipe is: its settings, what it refuses, what it starts from, and its stages."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ml_collections import ConfigDict

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import parse_datasets
from psjax.models.model import Model
from psjax.networks.norms import NormKind
from psjax.recipes.config.checks import check_fields, require
from psjax.recipes.config.papers import Table, Variant
from psjax.recipes.data import Data
from psjax.recipes.stage import Stage
from psjax.recipes.starting_point import configured_backbone
from psjax.runs.config import flattened


class SharedStage(NamedTuple):
    """A run of a config's first stage alone, which any config that gives the same can start from."""

    name: str
    fields: dict[str, Any]  # that make that run of the config
    after: dict[str, Any]  # that make the config go on from it, beside `init_from`


class Recipe(abc.ABC):
    """One way to train. It holds no state: every method takes the config."""

    network_class: ClassVar[type]  # of what it trains
    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {}  # the values that a field may have, beside the common ones
    automatic: ClassVar[tuple[str, ...]] = ()  # counts that the recipe chooses itself when they are 0
    prepares_footage: ClassVar[bool] = True  # whether it trains on a target's whole frames
    variants: ClassVar[Mapping[str, Variant]] = {}  # of every config of this recipe
    tables: ClassVar[Mapping[str, Table]] = {}  # its paper's, by number

    @staticmethod
    @abc.abstractmethod
    def defaults() -> ConfigDict:
        """A function of psjax.defaults."""

    def resolve(self, config: ConfigDict, earlier: Path | None) -> None:  # noqa: B027
        """Fills the fields that the config leaves unset from a run: the one being resumed, or else `init_from`."""

    def validate(self, config: ConfigDict, devices: int) -> None:
        """Raises InputError, in one sentence, for the first thing that cannot work."""
        check_fields(flattened(config.to_dict()), self.choices, self.automatic)
        if "name" in config.backbone:  # else the backbone is that of `init_from`
            configured_backbone(config, NormKind(), self.network_class).check()
        for role in ("train", "eval"):
            for dataset in parse_datasets(config.data[role]):
                require(dataset.kind != "footage", f"data.{role} needs labels, and {dataset} has none")
        self.check(config, devices)

    @abc.abstractmethod
    def check(self, config: ConfigDict, devices: int) -> None:
        """The recipe's own part of `validate`."""

    @abc.abstractmethod
    def starting_point(self, config: ConfigDict) -> list[Model]:
        """What the first stage starts from: a model for each network that it trains."""

    def conditions(self, config: ConfigDict) -> dict[str, Any]:
        """What must be equal in all rows of a table for the comparison to be fair, by its description."""
        return {}

    def first_stage(self, config: ConfigDict) -> SharedStage | None:
        return None

    @abc.abstractmethod
    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        """`origin` is the first model of the starting point or, on resuming, the checkpoint's."""


def require_datasets(config: ConfigDict, scenes: bool, sources: bool = True) -> None:
    """Scenes throughout or crops throughout, and with `sources` at least one labelled set."""
    for role in ("train", "target", "eval"):
        for dataset in parse_datasets(config.data[role]):
            if dataset.has_scenes != scenes:
                needed = "scenes, not crops" if scenes else "crops, not scenes"
                raise InputError(f"data.{role} has {dataset}, but the {config.recipe} recipe needs {needed}.")
    require(
        not sources or parse_datasets(config.data.train),
        "data.train must name at least one labelled dataset, as KIND:PATH",
    )


def inherit(config: ConfigDict, known: Mapping[str, Any]) -> None:
    """Gives each unset field its value in `known`."""
    unset = (field for field, value in flattened(config.to_dict()).items() if value is None)
    config.update_from_flattened_dict({field: known[field] for field in unset})
