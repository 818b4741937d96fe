"""Telling the compiler which device does a piece of work, where it would otherwise have them confer."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import PartitionSpec


def per_image(function: Callable[..., Any], *batches: Any) -> Any:
    """`jax.vmap(function)(*batches)`, with each device working alone on the images that it holds.

    Left alone, XLA gathers the whole batch for a `top_k`, and ends each turn of a loop with a vote of all devices.
    """
    mesh = _mesh_of(batches)
    if mesh is None or len(batches[0]) % mesh.size:
        return jax.vmap(function)(*batches)
    return _on_each_device(jax.vmap(function), mesh, PartitionSpec(mesh.axis_names))(*batches)


def on_whole(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, with each device gathering them once and then working alone."""
    mesh = _mesh_of(arrays)
    return (function if mesh is None else _on_each_device(function, mesh, PartitionSpec()))(*arrays)


def _mesh_of(arrays: Any) -> Any:
    """The devices that XLA spreads these over, if there are several."""
    meshes = (jax.typeof(array).sharding.mesh for array in arrays)
    return next((mesh for mesh in meshes if mesh.size > 1 and mesh.are_all_axes_auto), None)


def _on_each_device(function: Callable[..., Any], mesh: Any, spec: PartitionSpec) -> Callable[..., Any]:
    return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
