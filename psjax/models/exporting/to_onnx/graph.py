"""An ONNX graph in the making, whose values need not lie as JAX sees them.

JAX's maps are NHWC and ONNX's NCHW. So a value notes which of its axes its tensor has, and in which order. Transposing
and broadcasting only change that note, and a node is spent on them where a reader needs another order. A ResNet then
stays in NCHW from its first convolution to its last.
"""

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = tuple[Any, ...]  # of integers, and at most one symbolic size, which the batch's is a factor of


@dataclasses.dataclass(frozen=True)
class Value:
    """An array of `shape`, of which the ONNX tensor `name` has `axes`, in that order. Along the others it repeats."""

    name: str
    shape: Shape
    axes: tuple[int, ...]

    @classmethod
    def plain(cls, name: str, shape: Shape) -> "Value":
        return cls(name, shape, tuple(range(len(shape))))

    def transposed(self, order: Sequence[int]) -> "Value":
        return Value(self.name, tuple(self.shape[axis] for axis in order), tuple(map(list(order).index, self.axes)))


class Graph:
    """Nodes in the order of running, and constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.origins: dict[str, tuple[str, Sequence[Value]]] = {}  # the operator and operands of some tensors

    def constant(self, array: Any) -> str:
        self.constants[name := f"constant_{len(self.constants)}"] = np.asarray(array)
        return name

    def integers(self, sizes: Sequence[Any]) -> str:
        """A symbolic size becomes -1, which Reshape works out."""
        return self.constant(np.array([size if isinstance(size, int | np.integer) else -1 for size in sizes], np.int64))

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def initializers(self, names: set[str]) -> list[onnx.TensorProto]:
        return [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in names]

    def aligned(self, value: Value, axes: Sequence[int]) -> str:
        """A tensor with these axes, of size 1 where the value repeats. Only axes of size 1 may be left out."""
        name, kept = value.name, [axis for axis in value.axes if axis in axes]
        if dropped := [place for place, axis in enumerate(value.axes) if axis not in axes]:
            name = self.node("Squeeze", name, self.integers(dropped))
        if (order := [kept.index(axis) for axis in axes if axis in kept]) != sorted(order):
            name = self.node("Transpose", name, perm=order)
        if added := [place for place, axis in enumerate(axes) if axis not in kept]:
            name = self.node("Unsqueeze", name, self.integers(added))
        return name

    def whole(self, value: Value, axes: Sequence[int] | None = None) -> str:
        """`aligned`, with the repeats written out. By default it has all axes in JAX's order."""
        axes = range(len(value.shape)) if axes is None else axes
        name, repeats = self.aligned(value, axes), [1 if axis in value.axes else value.shape[axis] for axis in axes]
        return self.node("Expand", name, self.integers(repeats)) if math.prod(repeats) != 1 else name

    def elementwise(self, op: str, *operands: Value, **attributes: Any) -> Value:
        """The result lies as the operand with the most axes does, unless another has an axis that it lacks."""
        axes = max((operand.axes for operand in operands), key=len)
        if more := {axis for each in operands for axis in each.axes if axis not in axes and each.shape[axis] != 1}:
            axes = tuple(sorted({*axes, *more}))
        name = self.node(op, *(self.aligned(each, axes) if each.axes else each.name for each in operands), **attributes)
        self.origins[name] = op, operands
        sizes = zip(*(operand.shape for operand in operands if operand.shape), strict=True)
        return Value(name, tuple(next((size for size in each if size != 1), 1) for each in sizes), axes)

    def reshaped(self, value: Value, shape: Shape) -> Value:
        """Each run of axes is split or merged where it lies, and one along which the value repeats is left out."""
        ends = set(itertools.accumulate(value.shape, operator.mul)) & set(itertools.accumulate(shape, operator.mul))
        pairs = zip(_runs(value.shape, ends), _runs(shape, ends), strict=True)
        runs = sorted(
            (min(places), old, new)
            for old, new in pairs
            if (places := [value.axes.index(axis) for axis in old if axis in value.axes])
        )
        old, new = [axis for _, run, _ in runs for axis in run], [axis for _, _, run in runs for axis in run]
        name, sizes = self.whole(value, old), [shape[axis] for axis in new]
        if sizes != [value.shape[axis] for axis in old]:
            name = self.node("Reshape", name, self.integers(sizes))
        return Value(name, shape, tuple(new))


def _runs(shape: Shape, ends: set[Any]) -> list[list[int]]:
    """The axes longer than 1, cut wherever the product of the sizes so far is among `ends`."""
    runs: list[list[int]] = [[]]
    for axis, product in enumerate(itertools.accumulate(shape, operator.mul)):
        if shape[axis] != 1:
            runs[-1].append(axis)
            if product in ends:
                runs.append([])
    return runs[:-1]
