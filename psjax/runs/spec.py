"""A network as plain JSON values and back, so that a checkpoint rebuilds its network without a config."""

import dataclasses
from typing import Any

from psjax.networks.backbones.resnet import ResNet
from psjax.networks.mdif import Fusion
from psjax.networks.norms import NormKind
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.search.network import SearchNetwork

_CLASSES = {cls.__name__: cls for cls in (Fusion, NormKind, ReidNetwork, ResNet, SearchNetwork)}
_NOT_STORED = ("parent", "name", "dtype", "remat")  # Flax's own, and choices of the machine that runs it


def describe_network(value: Any) -> Any:
    """The class and fields of a network, recursively."""
    if not dataclasses.is_dataclass(value):
        return list(value) if isinstance(value, tuple) else value
    names = [field.name for field in dataclasses.fields(value)]
    if not isinstance(value, NormKind):
        names = [name for name in names if name not in _NOT_STORED]
    return {"class": type(value).__name__} | {name: describe_network(getattr(value, name)) for name in names}


def rebuild_network(description: Any, dtype: str = "float32") -> Any:
    """The inverse of `describe_network`, with convolutions in `dtype`."""
    if not isinstance(description, dict):
        return tuple(description) if isinstance(description, list) else description
    cls = _CLASSES[description["class"]]
    fields = {name: rebuild_network(value, dtype) for name, value in description.items() if name != "class"}
    return cls(**fields, dtype=dtype) if cls is ResNet else cls(**fields)
