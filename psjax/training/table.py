"""Training every row of a paper's table, for several seeds."""

import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from input_pipeline.errors import InputError
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config_files import find_config, load_config, run_name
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
    (file, common), base = find_config(config_name), load_config(config_name, overrides)
    recipe = RECIPES[base.recipe]
    if table not in recipe.tables and not table[:1].isalpha():
        known = "; ".join(f"{number} ({each.title})" for number, each in recipe.tables.items()) or "none"
        raise InputError(f"{file.name} has no table {table!r}. It has: {known}.")
    if not base.data.eval:
        raise InputError("A table needs scores. Set --config.data.eval=KIND:PATH.")
    runs: dict[Path, ConfigDict] = {}
    rows = []
    for seed in dict.fromkeys(seeds):
        for row in recipe.tables[table].rows if table in recipe.tables else table.split():
            name = f"{file}:{','.join([row, *common])}"
            config = load_config(name, {**overrides, "seed": str(seed)})
            as_named = load_config(name)
            own = {field for each in row.split(",") for field in recipe.variants.get(each, ())}
            if contested := sorted(field for field in own & {*overrides} if as_named[field] != config[field]):
                raise InputError(f"The row {row} sets {contested[0]} itself. Set it in a config file, for the others.")
            if shared := recipe.first_stage(config):
                start = folder / run_name(f"{file}:{','.join([shared.name, *common])}", seed)
                first = _with(config, shared.fields)
                if runs.setdefault(start, first) == first:
                    config = _with(config, shared.after | {"init_from": str(start)})
            rows.append(folder / run_name(name, seed))
            runs[rows[-1]] = config
    return runs, rows


def _with(config: ConfigDict, fields: Mapping[str, Any]) -> ConfigDict:
    changed = copy.deepcopy(config)
    changed.update_from_flattened_dict(fields)
    return changed


def _is_finished(workdir: Path, config: ConfigDict) -> bool:
    return (workdir / "metrics.json").is_file() and flattened(read_config(workdir)) == flattened(config.to_dict())
