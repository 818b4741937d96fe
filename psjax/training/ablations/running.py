"""Training every row of a paper's table, for several seeds."""

import copy
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import parse_datasets
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config_files import find_config, load_config, run_name
from psjax.recipes.recipe import Recipe
from psjax.runs.config import flattened, read_config
from psjax.training.experiment import check, train_and_evaluate

log = logging.getLogger(__name__)


def train_table(
    config_name: str, overrides: Mapping[str, str], table: str, seeds: Sequence[int], folder: Path
) -> tuple[list[Path], list[Path]]:
    """Trains what is not yet finished, a seed at a time. Returns the rows' workdirs, and the runs that failed."""
    runs, rows = planned(config_name, overrides, table, seeds, folder)
    for workdir, config in runs.items():
        check(config, workdir)
    failed: list[Path] = []
    for number, (workdir, config) in enumerate(runs.items(), 1):
        if _is_finished(workdir, config):
            continue
        log.info("Run %d of %d: %s", number, len(runs), workdir)
        try:
            if Path(config.init_from) in failed:
                raise InputError(f"it starts from {config.init_from}, which failed.")
            train_and_evaluate(config, workdir)
        except InputError as error:  # one row that diverges need not cost the night
            log.error("%s failed: %s", workdir, error)
            failed.append(workdir)
        jax.clear_caches()
    return rows, failed


def planned(
    config_name: str, overrides: Mapping[str, str], table: str, seeds: Sequence[int], folder: Path
) -> tuple[dict[Path, ConfigDict], list[Path]]:
    """Every run in order, with first stages before the rows that share them; and the rows alone.

    Args:
        table: a number of the paper's, or rows separated by spaces.
    """
    if "seed" in overrides:
        raise InputError("A table sets the seed itself. Use --seeds in place of --config.seed.")
    file, common = find_config(config_name)
    base = load_config(config_name, overrides)
    recipe = RECIPES[base.recipe]
    if not base.data.eval:
        raise InputError("A table needs scores. Set --config.data.eval=KIND:PATH.")
    names = {row: f"{file}:{','.join([row, *common])}" for row in _rows(recipe, table, base, file)}
    _check_rows(recipe, names, overrides)
    runs: dict[Path, ConfigDict] = {}
    rows = []
    for seed in dict.fromkeys(seeds):
        for name in names.values():
            config = load_config(name, {**overrides, "seed": str(seed)})
            if shared := recipe.first_stage(config):
                start = folder / run_name(f"{file}:{','.join([shared.name, *common])}", seed)
                first = _with(config, shared.fields)
                if runs.setdefault(start, first) == first:
                    config = _with(config, shared.after | {"init_from": str(start)})
            rows.append(folder / run_name(name, seed))
            runs[rows[-1]] = config
    return runs, rows


def _rows(recipe: Recipe, table: str, config: ConfigDict, file: Path) -> list[str]:
    """The rows that `table` names. A paper's table is refused if the data do not meet its definition."""
    if table not in recipe.tables:
        if table[:1].isalpha():
            return table.split()
        known = "; ".join(f"{number} ({each.title})" for number, each in recipe.tables.items()) or "none"
        raise InputError(f"{file.name} has no table {table!r}. It has: {known}.")
    definition = recipe.tables[table]
    sources = len(parse_datasets(config.data.train))
    if definition.source_counts and sources not in definition.source_counts:
        raise InputError(
            f'Table {table} is defined as "{definition.title}", and data.train has {sources}. Set --config.data.train, '
            f'or train the same rows as a table of your own: --table="{" ".join(definition.rows)}".'
        )
    return list(definition.rows)


def _check_rows(recipe: Recipe, names: Mapping[str, str], overrides: Mapping[str, str]) -> None:
    """Refuses a row that is not what its name says, or that is not on equal terms with the others.

    Args:
        names: each row's config, as FILE:VARIANTS.
    """
    configs = {row: load_config(name, overrides) for row, name in names.items()}
    for row, config in configs.items():
        as_named = load_config(names[row])
        own_fields = {field for variant in row.split(",") for field in recipe.variants.get(variant, ())}
        for field in sorted(own_fields.intersection(overrides)):
            if as_named[field] != config[field]:
                raise InputError(f"The row {row} sets {field} itself. Set it in a config file, for the others.")
    for (row, config), (other_row, other) in itertools.combinations(configs.items(), 2):
        if config.to_dict() == other.to_dict():
            raise InputError(
                f"With these settings the rows {row} and {other_row} are the same experiment. Leave out the variant or "
                "the field that removes their difference."
            )
        for condition, value in recipe.conditions(config).items():
            other_value = recipe.conditions(other)[condition]
            if value != other_value:
                raise InputError(
                    f"The {condition} is {value} in the row {row} and {other_value} in {other_row}. Make it equal."
                )


def _with(config: ConfigDict, fields: Mapping[str, Any]) -> ConfigDict:
    changed = copy.deepcopy(config)
    changed.update_from_flattened_dict(fields)
    return changed


def _is_finished(workdir: Path, config: ConfigDict) -> bool:
    return (workdir / "metrics.json").is_file() and flattened(read_config(workdir)) == flattened(config.to_dict())
