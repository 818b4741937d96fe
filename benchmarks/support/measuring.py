"""Clocks and memory gauges."""

import platform
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def best_times(works: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """Each one's best time, taking turns so that a noisy machine treats all alike.

    A turn is two calls, as steps follow each other in training: a virtual machine may hand memory that lay unused
    during the other's turn back to its host, and the first call then waits for it.
    """
    return np.min([[min(seconds(work), seconds(work)) for work in works] for _ in range(rounds)], 0).tolist()


def peak_gigabytes() -> float:
    """The most memory that this process has held since it began, or on Linux since `reset_peak`."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def reset_peak() -> None:
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")


def working_bytes(program: Any) -> int:
    """What a compiled program needs beside its arguments: scratch space, and results that replace no argument."""
    memory = program.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes


def hardware() -> str:
    return f"{jax.devices()[0].device_kind} ({platform.machine()}), jax {jax.__version__}"


def people_like_boxes(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """[*shape, 4], upright, in a resized 1080p frame."""
    corners, heights = rng.uniform(0, (1350, 500), (*shape, 2)), rng.uniform(60, 340, (*shape, 1))
    return np.concatenate([corners, corners + heights * (0.4, 1)], -1).astype(np.float32)


def people_like_features(count: int, size: int, shots: int = 30) -> np.ndarray:
    """Unit vectors in loose groups of about `shots`, made without a second copy."""
    rng = np.random.default_rng(0)
    centres, features = (
        rng.standard_normal((count // shots + 1, size), np.float32),
        np.empty((count, size), np.float32),
    )
    for start in range(0, count, 4096):
        block = centres[rng.integers(len(centres), size=min(4096, count - start))]
        block += 1.5 * rng.standard_normal(block.shape, np.float32)
        features[start : start + 4096] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return features
