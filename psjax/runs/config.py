"""A run's config.json: the settings and the releases that it was made with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.common.writing import check_format_version, write_json
from psjax.runtime import source

FORMAT_VERSION = 1
UNRECORDED = "before_0.7"  # the release of a run that records none


def read_config(run: Path) -> dict[str, Any]:
    """The settings that a run was trained with."""
    return {name: value for name, value in _read(run).items() if name not in ("format_version", "releases")}


def read_releases(run: Path) -> list[str]:
    """The releases of psjax that have worked on a run, in order."""
    return _read(run).get("releases", [UNRECORDED])


def write_config(run: Path, config: dict[str, Any]) -> None:
    """Adds this release to those that the run has recorded."""
    file = run / "config.json"
    earlier = read_releases(run) if file.is_file() else []
    releases = list(dict.fromkeys([*earlier, source.VERSION]))
    write_json(file, {"format_version": FORMAT_VERSION, "releases": releases} | config)


def _read(run: Path) -> dict[str, Any]:
    file = run / "config.json"
    if not file.is_file():
        raise InputError(f"{run} is not a run: it has no config.json. Name a training's workdir, such as runs/demo.")
    config = read_json(file)
    check_format_version(config, FORMAT_VERSION, file)
    return config


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted field -> value, with lists as tuples."""
    fields: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping):
            fields |= flattened(value, f"{prefix}{name}.")
        else:
            fields[prefix + name] = tuple(value) if isinstance(value, list) else value
    return fields
