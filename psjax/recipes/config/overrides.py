"""Changing a config's fields: by variants, and by the text of --config.FIELD=VALUE."""

import ast
import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from input_pipeline.common.errors import InputError
from psjax.recipes.config.papers import Variant

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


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


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or nothing."""
    same_leaf = [field for field in known if field.endswith("." + name.rpartition(".")[2])]
    nearest = difflib.get_close_matches(name, same_leaf or known, 1, cutoff=0 if same_leaf else 0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def parsed(field: str, text: str, default: Any) -> Any:
    """The text as a value of the default's type."""
    try:
        if isinstance(default, bool):
            return _BOOLEANS[text.lower()]
        if isinstance(default, tuple):
            values = ast.literal_eval(f"[{text.strip('()[] ')}]")
            return tuple(value + 0 for value in values)  # only a number can be added to
        return type(default)(text)
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"{field} takes a value like {default!r}, not {text!r}.") from error
