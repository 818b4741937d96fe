"""Each camera's correction of raw embeddings, estimated from the people that it has seen.

A camera adds its own background and light to every embedding. The correction takes off the camera's mean, and divides
each learned feature by its deviation. It needs no footage and no network, so it can be revised at any time.

Axes: N embeddings, E features.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

PRIOR_PEOPLE = 8  # an estimate from this many people counts as much as the more general one that it shrinks toward

_DEVIATION_FLOOR = 0.1  # of the mean deviation; it keeps a feature that hardly varies from raising noise
_LONG_TRACK = 16  # boxes
_SHORTEST_STILL_TRACK = 3  # boxes
_LEAST_MOVE = 0.1  # of a person's height


class Part(NamedTuple):
    """Consecutive features of an embedding, which are brought to the length `weight` by themselves."""

    size: int
    weight: float = 1.0
    is_scaled: bool = True  # by each feature's deviation; a histogram is only centred


@dataclasses.dataclass(frozen=True)
class Moments:
    """Weighted sums over embeddings. Those of two sets add up to those of both."""

    weight: float = 0.0
    total: Any = 0.0  # [E]
    squares: Any = 0.0  # [E]

    @classmethod
    def of(cls, embeddings: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        """Of raw embeddings [N, E]. Without weights [N], each counts as one person."""
        weights = np.ones(len(embeddings), np.float32) if weights is None else np.asarray(weights, np.float32)
        embeddings = np.asarray(embeddings, np.float32)
        total = weights @ embeddings
        squares = weights @ np.square(embeddings)
        return cls(float(weights.sum()), total.astype(np.float64), squares.astype(np.float64))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.weight + other.weight, self.total + other.total, self.squares + other.squares)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.weight - other.weight, self.total - other.total, self.squares - other.squares)


class Correction(NamedTuple):
    centre: Any  # [E]
    scale: Any  # [E]
    parts: tuple[Part, ...]

    def __call__(self, embeddings: Any) -> Any:
        """Raw embeddings [..., E] -> unit vectors, in NumPy or in JAX: (x - centre) * scale, part by part."""
        xp = embeddings.__array_namespace__()
        standardised = (embeddings - self.centre) * self.scale
        whole_length = float(np.linalg.norm([part.weight for part in self.parts]))
        pieces = []
        for part, features in zip(self.parts, _slices(self.parts), strict=True):
            piece = standardised[..., features]
            length = xp.sqrt((piece * piece).sum(-1, keepdims=True) + 1e-20)
            pieces.append(piece * (part.weight / whole_length / length))
        return xp.concatenate(pieces, axis=-1)


class _Estimate(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray


class Corrections:
    """The corrections of a site, from the moments of each (camera, light).

    A camera's estimate shrinks toward that of the other cameras in its light, that one toward the estimate of the
    other lights, and that one toward no correction. With n people and k = PRIOR_PEOPLE:

        estimate = (n * own + k * more general) / (n + k)
    """

    def __init__(self, moments: Mapping[tuple[Any, Any], Moments], parts: Sequence[Part]) -> None:
        self._moments = dict(moments)
        self._parts = tuple(parts)
        self._of_light: dict[Hashable, Moments] = defaultdict(Moments)
        for (_, light), own in self._moments.items():
            self._of_light[light] += own
        self._all = sum(self._of_light.values(), Moments())

    def of(self, camera: Hashable | None = None, light: Hashable | None = None) -> Correction:
        """An unknown camera or light gets the more general correction."""
        own = self._moments.get((camera, light), Moments())
        in_light = self._of_light.get(light, Moments())
        estimate = self._no_correction()
        for moments in (self._all - in_light, in_light - own, own):
            estimate = _shrunk(moments, estimate)
        mean, variance = estimate
        scale = np.ones(len(mean))
        for part, features in zip(self._parts, _slices(self._parts), strict=True):
            if part.is_scaled:
                deviation = np.sqrt(variance[features]) + 1e-6
                scale[features] = 1 / (deviation / deviation.mean() + _DEVIATION_FLOOR)
        return Correction(mean.astype(np.float32), scale.astype(np.float32), self._parts)

    def _no_correction(self) -> _Estimate:
        """A mean of 0, and the same variance for all features of a part."""
        zeros = np.zeros(sum(part.size for part in self._parts))
        variance = zeros + _own_estimate(self._all).variance
        for features in _slices(self._parts):
            variance[features] = variance[features].mean()
        return _Estimate(zeros, variance)


def corrected_by_group(
    embeddings: np.ndarray, groups: Sequence[tuple[Any, Any]], corrections: Corrections
) -> np.ndarray:
    """Raw embeddings [N, E], each corrected for its (camera, light)."""
    result = np.empty(embeddings.shape, np.float32)
    for group, rows in _rows_by_group(groups).items():
        result[rows] = corrections.of(*group)(embeddings[rows])
    return result


def corrections_from(
    embeddings: np.ndarray, groups: Sequence[tuple[Any, Any]], parts: Sequence[Part], weights: np.ndarray | None = None
) -> Corrections:
    """From raw embeddings [N, E] and the (camera, light) of each."""
    weights = np.ones(len(embeddings)) if weights is None else weights
    moments = {group: Moments.of(embeddings[rows], weights[rows]) for group, rows in _rows_by_group(groups).items()}
    return Corrections(moments, parts)


def track_weight(boxes: np.ndarray) -> float:
    """How much a track of boxes [N, 4] counts in its camera's correction: sqrt(min(N, 16)), or 0 if it never moves."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    height = np.median(boxes[:, 3] - boxes[:, 1])
    if len(boxes) >= _SHORTEST_STILL_TRACK:
        low, high = np.percentile(centres, [5, 95], axis=0)  # a passer-by may disturb a few boxes
        if (high - low).max() < _LEAST_MOVE * height:
            return 0.0
    return float(length_weight(len(boxes)))


def length_weight(boxes: Any) -> Any:
    """The weights of tracks that move, from the number of boxes in each."""
    return np.sqrt(np.minimum(boxes, _LONG_TRACK))


def _own_estimate(moments: Moments) -> _Estimate:
    weight = max(moments.weight, 1e-9)
    mean = moments.total / weight
    return _Estimate(mean, np.maximum(moments.squares / weight - np.square(mean), 0))


def _shrunk(moments: Moments, general: _Estimate) -> _Estimate:
    own = _own_estimate(moments)
    share = moments.weight / (moments.weight + PRIOR_PEOPLE)
    mean = share * own.mean + (1 - share) * general.mean
    return _Estimate(mean, share * own.variance + (1 - share) * general.variance)


def _slices(parts: Sequence[Part]) -> list[slice]:
    ends = np.cumsum([part.size for part in parts]).tolist()
    return [slice(end - part.size, end) for part, end in zip(parts, ends, strict=True)]


def _rows_by_group(groups: Sequence[tuple[Any, Any]]) -> dict[tuple[Any, Any], list[int]]:
    rows: dict[tuple[Any, Any], list[int]] = {}
    for row, group in enumerate(groups):
        rows.setdefault(group, []).append(row)
    return rows
