"""Small steps on NumPy arrays and lists that many modules take."""

from typing import Any

import numpy as np


def spread(items: Any, count: int) -> list[Any]:
    """Up to `count` of a sequence's or an array's items, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scales [..., D] to length 1. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
