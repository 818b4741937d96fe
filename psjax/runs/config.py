"""A run's config.json: the settings that it was made with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError
from input_pipeline.text import read_json
from psjax.runs.writing import check_format_version, write_json

FORMAT_VERSION = 1


def read_config(run: Path) -> dict[str, Any]:
    """The settings that a run was trained with."""
    file = run / "config.json"
    if not file.is_file():
        raise InputError(f"{run} is not a run: it has no config.json. Name a training's workdir, such as runs/demo.")
    config = read_json(file)
    check_format_version(config, FORMAT_VERSION, file)
    del config["format_version"]
    return config


def write_config(run: Path, config: dict[str, Any]) -> None:
    write_json(run / "config.json", {"format_version": FORMAT_VERSION} | config)


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted field -> value, with lists as tuples."""
    fields: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping):
            fields |= flattened(value, f"{prefix}{name}.")
        else:
            fields[prefix + name] = tuple(value) if isinstance(value, list) else value
    return fields
