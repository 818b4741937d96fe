"""A network with some of its fields changed."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import flax.linen as nn

from psjax.networks.backbones.interface import Backbone

T = TypeVar("T")


def with_each(network: Any, kind: type[T], change: Callable[[T], T]) -> Any:
    """The network with `change` applied to every part of this kind, at any depth."""
    if isinstance(network, kind):
        return change(network)
    if isinstance(network, tuple):
        return tuple(with_each(part, kind, change) for part in network)
    if not isinstance(network, nn.Module):
        return network
    fields = (field.name for field in dataclasses.fields(network) if field.name not in ("parent", "name"))
    return network.clone(**{name: with_each(getattr(network, name), kind, change) for name in fields})


def with_each_backbone(network: Any, change: Callable[[Backbone], Backbone]) -> Any:
    return with_each(network, Backbone, change)  # type: ignore[type-abstract]


def with_backbone_fields(network: Any, **fields: Any) -> Any:
    return with_each_backbone(network, lambda backbone: backbone.clone(**fields))
