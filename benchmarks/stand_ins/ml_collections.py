"""The part of ml_collections that the benchmarks use. launch/gpu_evidence.sh takes it where that package is missing."""

from collections.abc import Mapping
from typing import Any


class ConfigDict(dict[str, Any]):
    """A nested dictionary whose keys are also attributes, and may be dotted paths."""

    def __init__(self, fields: Mapping[str, Any] | None = None) -> None:
        for name, value in (fields or {}).items():
            self[name] = value

    def __getitem__(self, path: str) -> Any:
        name, _, rest = path.partition(".")
        value = super().__getitem__(name)
        return value[rest] if rest else value

    def __setitem__(self, path: str, value: Any) -> None:
        name, _, rest = path.partition(".")
        if rest:
            self[name][rest] = value
        else:
            super().__setitem__(name, ConfigDict(value) if isinstance(value, dict) else value)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def update_from_flattened_dict(self, fields: Mapping[str, Any]) -> None:
        for path, value in fields.items():
            self[path] = value

    def to_dict(self) -> dict[str, Any]:
        return {name: value.to_dict() if isinstance(value, ConfigDict) else value for name, value in self.items()}

    def lock(self) -> "ConfigDict":
        return self
