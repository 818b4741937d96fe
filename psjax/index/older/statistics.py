"""The norm statistics that an index of format 1 or 2 measured for each camera.

They are part of that camera's embeddings, so its queries and its later footage get them too, and no correction.
A camera that is added later gets the pooled statistics, and a correction on top of them.

A camera's record is msgpack of: `own`, its statistics; `people`, how many they come from; `used`, the pooled ones if
those were too few, or else None; and `view`, its backdrop. Flax is imported late, as only a picture's query needs JAX.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from psjax.index.catalogue import Catalogue

if TYPE_CHECKING:
    from psjax.models.model import Model

_MIN_PEOPLE = 8  # with fewer in all, a model kept its own statistics


def record_for(catalogue: Catalogue, camera: Path | None) -> bytes | None:
    """The record that a camera's footage is embedded with, or a picture from nowhere known. None in a newer index."""
    own = catalogue.camera(camera).statistics if camera else None
    return own or pooled_record(catalogue)


def with_record(model: "Model", record: bytes | None) -> "Model":
    if record is None:
        return model
    content = _restored(record)
    return model.with_statistics(content["own"] if content["used"] is None else content["used"])


def backdrop_in(record: bytes) -> np.ndarray:
    return _restored(record)["view"]


def pooled_record(catalogue: Catalogue) -> bytes | None:
    """The migration stores it, so that forgetting a camera does not change it."""
    records = [camera.statistics for camera in catalogue.cameras.values() if camera.statistics]
    if catalogue.settings.pooled_statistics or not records:
        return catalogue.settings.pooled_statistics
    from flax import serialization

    seen = [content for content in map(_restored, records) if content["people"]]
    people = [content["people"] for content in seen]
    own = _pooled([content["own"] for content in seen], people) if sum(people) >= _MIN_PEOPLE else {}
    return serialization.msgpack_serialize({"own": own, "used": None})


def _pooled(trees: list[dict[str, Any]], weights: list[int]) -> dict[str, Any]:
    """The statistics of all their people together: a variance gains that between the cameras' means."""
    result = {}
    for name, first in trees[0].items():
        values = [tree[name] for tree in trees]
        result[name] = _pooled(values, weights) if isinstance(first, dict) else _average(values, weights)
    if isinstance(result.get("var"), np.ndarray):
        result["var"] += _average([np.square(tree["mean"] - result["mean"]) for tree in trees], weights)
    return result


def _average(values: list[np.ndarray], weights: list[int]) -> np.ndarray:
    return np.average(values, 0, weights).astype(np.float32)


def _restored(record: bytes) -> Any:
    from flax import serialization

    return serialization.msgpack_restore(record)
