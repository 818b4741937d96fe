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
from psjax.runs.config import flattened

_PACKAGE = Path(__file__).parent.parent
# In a wheel the configs are inside the package; in a checkout, beside it.
SHIPPED = _PACKAGE / "shipped_configs" if (_PACKAGE / "shipped_configs").is_dir() else _PACKAGE.parent / "configs"

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def load_config(name: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """Loads FILE[:VARIANT], where FILE may be the name of a shipped config, and sets each dotted field."""
    file, variant = find_config(name)
    module = runpy.run_path(str(file))
    if "get_config" not in module:
        raise InputError(f"{file} is not a config: it defines no get_config().")
    if variant and variant not in module.get("VARIANTS", ()):
        raise InputError(
            f"{file.name} has no variant {variant!r}. It has: {', '.join(module.get('VARIANTS', ['none']))}."
        )
    config = module["get_config"]()
    if variant:
        config.update_from_flattened_dict(module["VARIANTS"][variant])
    if config.get("recipe") not in RECIPES:
        raise InputError(f"{file}: get_config() must start from a function of psjax.defaults.")
    known = flattened(RECIPES[config.recipe].defaults().to_dict())
    for field in [*flattened(config.to_dict()), *(overrides or {})]:
        if field not in known:
            raise InputError(f"There is no config field {field}.{_suggestion(field, known)}")
    examples = flattened(defaults.generalise().to_dict())  # for the fields that a recipe leaves unset
    for field, text in (overrides or {}).items():
        example = examples[field] if known[field] is None else known[field]
        config.update_from_flattened_dict({field: _parsed(field, text, example)})
    return config.lock()


def find_config(name: str) -> tuple[Path, str]:
    """The file and the variant that FILE[:VARIANT] names."""
    path, _, variant = name.rpartition(":") if ":" in Path(name).name else (name, "", "")
    file = Path(path).expanduser()
    shipped = {config.stem: config for config in sorted(SHIPPED.glob("*.py"))}
    if file.is_file():
        return file, variant
    if file.stem in shipped and file.parent.as_posix() in (".", "configs"):
        return shipped[file.stem], variant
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
