"""Loading a config file and applying the command line's overrides."""

import runpy
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from input_pipeline.common.errors import InputError
from psjax import defaults
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config.overrides import combined, parsed, suggestion
from psjax.recipes.starting_point import check_backbone_has
from psjax.runs.config import flattened

_PACKAGE = Path(__file__).parent.parent
# In a wheel the configs are inside the package; in a checkout, beside it.
SHIPPED = _PACKAGE / "shipped_configs" if (_PACKAGE / "shipped_configs").is_dir() else _PACKAGE.parent / "configs"


def load_config(name: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """Loads FILE[:VARIANT,...], where FILE may be the name of a shipped config, and sets each dotted field."""
    file, variants = find_config(name)
    module = runpy.run_path(str(file))
    if "get_config" not in module:
        raise InputError(f"{file} is not a config: it defines no get_config().")
    config = module["get_config"]()
    if config.get("recipe") not in RECIPES:
        raise InputError(f"{file}: get_config() must start from a function of psjax.defaults.")
    offered = {**RECIPES[config.recipe].variants, **module.get("VARIANTS", {})}
    config.update_from_flattened_dict(combined(variants, offered, file.name))
    known = flattened(RECIPES[config.recipe].defaults().to_dict())
    for field in [*flattened(config.to_dict()), *(overrides or {})]:
        if field not in known:
            raise InputError(f"There is no config field {field}.{suggestion(field, known)}")
    examples = flattened(defaults.generalise().to_dict())  # for the fields that a recipe leaves unset
    for field, text in (overrides or {}).items():
        example = examples[field] if known[field] is None else known[field]
        config.update_from_flattened_dict({field: parsed(field, text, example)})
    check_backbone_has(config, overrides or ())
    return config.lock()


def run_name(config_name: str, seed: int) -> str:
    """That of a config's default workdir."""
    file, variants = find_config(config_name)
    parts = [file.stem, *variants]
    if seed:
        parts.append(f"seed{seed}")
    return "_".join(parts)


def find_config(name: str) -> tuple[Path, list[str]]:
    """The file and the variants that FILE[:VARIANT,...] names."""
    path, listed = name.rsplit(":", 1) if ":" in Path(name).name else (name, "")
    file = Path(path).expanduser()
    variants = list(dict.fromkeys(filter(None, listed.split(","))))
    shipped = {config.stem: config for config in sorted(SHIPPED.glob("*.py"))}
    if file.is_file():
        return file, variants
    if file.stem in shipped and file.parent.as_posix() in (".", "configs"):
        return shipped[file.stem], variants
    raise InputError(f"There is no config {path}.{suggestion(file.stem, shipped)} Shipped: {', '.join(shipped)}.")
