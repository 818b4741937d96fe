"""Person search and re-identification in JAX. `psjax.load(run)` opens a trained model."""

import importlib
from typing import TYPE_CHECKING, Any

from input_pipeline.common.errors import InputError
from psjax.runtime import source  # noqa: F401  Notes which code is on disk, before any of it is imported.

if TYPE_CHECKING:
    from psjax import clustering, ops
    from psjax.models.loading import load, save

__all__ = ["InputError", "clustering", "load", "ops", "save"]


def __getattr__(name: str) -> Any:
    """Imports JAX only when it is needed, so that commands start at once."""
    if name in ("load", "save"):
        return getattr(importlib.import_module("psjax.models.loading"), name)
    if name in ("clustering", "ops"):
        return importlib.import_module(f"psjax.{name}")
    raise AttributeError(f"module 'psjax' has no attribute {name!r}")
