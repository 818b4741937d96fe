"""Carrying variables from one network into another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import traverse_util

from input_pipeline.common.errors import InputError

Variables = dict[str, Any]

SCORE_TABLES = "score_tables"  # HOIM's, whose sizes come from the data and not from the network
NETWORK_COLLECTIONS = ("params", "batch_stats", "agent_nodes", SCORE_TABLES)

_BRANCHED = ("scale", "bias", "mean", "var")
_MDIF = {"fusion", "fused_neck"}
_NEW_MODULES = {*_MDIF, "colour", "gate", "blend", "switch"}


def network_variables(variables: Variables) -> Variables:
    """Only the collections that a network computes with: none of training's tables, and none of a model's own."""
    return {name: variables[name] for name in NETWORK_COLLECTIONS if name in variables}


def convert(old: Variables, new: Variables, origins: Sequence[Sequence[int]]) -> Variables:
    """Fills the freshly initialised `new` from `old`, so that it computes what `old` did.

    A new rectification gate starts at 1. A new MDIF adds nothing at first, and its neck copies the plain one. Where
    `new` has no MDIF, it gives what `old` did before its own. Any other difference between the networks is an error.

    Args:
        old, new: the two networks' variables.
        origins: for each norm branch of `new`, the branches of `old` whose mean it takes. Where either
            network has a single branch, that one is used.
    """
    source = traverse_util.flatten_dict(network_variables(old))
    result = traverse_util.flatten_dict(new)
    has_mdif = any("fusion" in path for path in result)
    if surplus := {path for path in source.keys() - result.keys() if has_mdif or not _MDIF.intersection(path)}:
        raise _misfit(f"only the earlier network has {'/'.join(min(surplus))}")
    for path, fresh in result.items():
        origin = path if path in source else tuple("neck" if part == "fused_neck" else part for part in path)
        if origin not in source:
            if not _NEW_MODULES.intersection(path):
                raise _misfit(f"the earlier network has no {'/'.join(path)}")
            continue
        value = np.asarray(source[origin])
        module = path[1:-1]
        is_norm = ("batch_stats", *module, "mean") in result
        if path[0] == "agent_nodes" or (is_norm and path[-1] in (*_BRANCHED, "gate")):
            chosen = (list(branches) if len(value) > 1 else [0] for branches in origins[: fresh.shape[0]])
            value = np.stack([value[branches].mean(0) for branches in chosen])
        if value.shape != fresh.shape and path[0] != SCORE_TABLES:
            raise _misfit(f"{'/'.join(path)} has shape {value.shape} there and {fresh.shape} here")
        result[path] = value
    return traverse_util.unflatten_dict(result)


def _misfit(reason: str) -> InputError:
    return InputError(f"init_from does not fit this config: {reason}. Use the network settings of that run.")
