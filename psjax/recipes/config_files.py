"""Loading a config file and applying the command line's overrides."""

import ast
import difflib
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from input_pipeline.errors import InputError
from psjax import defaults
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.papers import Variant
from psjax.runs.config import flattened

_PACKAGE = Path(__file__).parent.parent
# In a wheel the configs are inside the package; in a checkout, beside it.
SHIPPED = _PACKAGE / "shipped_configs" if (_PACKAGE / "shipped_configs").is_dir() else _PACKAGE.parent / "configs"

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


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
            raise InputError(f"There is no config field {field}.{_suggestion(field, known)}")
    examples = flattened(defaults.generalise().to_dict())  # for the fields that a recipe leaves unset
    for field, text in (overrides or {}).items():
        example = examples[field] if known[field] is None else known[field]
        config.update_from_flattened_dict({field: _parsed(field, text, example)})
    return config.lock()


def combined(names: Iterable[str], offered: Mapping[str, Variant], config: str) -> dict[str, Any]:
    """The fields of all the named variants, which must not contradict each other."""
    fields: dict[str, Any] = {}
    setters: dict[str, str] = {}
    for name in names:
        if name not in offered:
            raise InputError(f"{config} has no variant {name!r}. It has: {', '.join(offered) or 'none'}.")
        for field, value in offered[name].items():
            if fields.setdefault(field, value) != value:
                raise InputError(f"The variants {setters[field]} and {name} disagree on {field}. Choose one of them.")
            setters[field] = name
    return fields


def run_name(config_name: str, seed: int) -> str:
    """That of a config's default workdir."""
    file, variants = find_config(config_name)
    return "_".join([file.stem, *variants, *([f"seed{seed}"] if seed else [])])


def find_config(name: str) -> tuple[Path, list[str]]:
    """The file and the variants that FILE[:VARIANT,...] names."""
    path, _, listed = name.rpartition(":") if ":" in Path(name).name else (name, "", "")
    file, variants = Path(path).expanduser(), list(dict.fromkeys(filter(None, listed.split(","))))
    shipped = {config.stem: config for config in sorted(SHIPPED.glob("*.py"))}
    if file.is_file():
        return file, variants
    if file.stem in shipped and file.parent.as_posix() in (".", "configs"):
        return shipped[file.stem], variants
    raise InputError(f"There is no config {path}.{_suggestion(file.stem, shipped)} Shipped: {', '.join(shipped)}.")


def _suggestion(name: str, known: Iterable[str]) -> str:
    same_leaf = [field for field in known if field.endswith("." + name.rpartition(".")[2])]
    nearest = difflib.get_close_matches(name, same_leaf or known, 1, cutoff=0 if same_leaf else 0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def _parsed(field: str, text: str, default: Any) -> Any:
    try:
        if isinstance(default, bool):
            return _BOOLEANS[text.lower()]
        if isinstance(default, tuple):
            values = ast.literal_eval(f"[{text.strip('()[] ')}]")
            return tuple(value + 0 for value in values)
        return type(default)(text)
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"{field} takes a value like {default!r}, not {text!r}.") from error
