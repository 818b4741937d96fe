"""Where arrays live: one `data` mesh axis over the devices, and work shared between processes."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")


def shardings(devices: Sequence[Any]) -> tuple[NamedSharding, NamedSharding]:
    """The replicated sharding and the one split along axis 0."""
    mesh = Mesh(np.array(devices), ("data",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))


def description() -> str:
    """Of all devices, for a log."""
    kinds = Counter(device.device_kind for device in jax.devices())
    processes = f" of {jax.process_count()} processes" if jax.process_count() > 1 else ""
    return " and ".join(f"{count} x {kind}" for kind, count in kinds.items()) + processes


def across_processes(work: Callable[[Sequence[T]], dict[str, np.ndarray]], items: Sequence[T]) -> dict[str, np.ndarray]:
    """`work(items)`, with each process doing a share. Its arrays are joined along axis 0, in order."""
    count, index = jax.process_count(), jax.process_index()
    if count == 1 or len(items) < count:
        return work(items)

    def gathered(rows: np.ndarray) -> Any:
        lengths = multihost_utils.process_allgather(np.int32(len(rows)))
        padded = np.zeros((max(lengths.max(), 1), *rows.shape[1:]), rows.dtype)
        padded[: len(rows)] = rows
        parts = multihost_utils.process_allgather(padded)
        return np.concatenate([part[:length] for part, length in zip(parts, lengths, strict=True)])

    share = items[len(items) * index // count : len(items) * (index + 1) // count]
    return {name: gathered(rows) for name, rows in work(share).items()}
