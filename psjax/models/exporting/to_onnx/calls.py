"""The ONNX nodes for jitted calls of `psjax.ops` whose own steps suit only XLA.

A rule takes the graph, the first result's shape and the operands. Under `vmap` an axis of size 1 follows the batch's,
so a map's height, width and channels are its last three axes.
"""

from collections.abc import Callable

from psjax.models.exporting.to_onnx import primitives
from psjax.models.exporting.to_onnx.graph import Graph, Shape, Value


def _max_pool(graph: Graph, shape: Shape, x: Value) -> list[Value]:
    axes = (0, len(shape) - 1, len(shape) - 3, len(shape) - 2)
    name = graph.node("MaxPool", graph.whole(x, axes), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return [Value(name, shape, axes)]


def _thin_sums(graph: Graph, shape: Shape, x: Value) -> list[Value]:
    positions = (len(x.shape) - 3, len(x.shape) - 2)
    squares = graph.elementwise("Mul", x, x)
    return [primitives.RULES["reduce_sum"](graph, shape, each, positions) for each in (x, squares)]


def _thin_affine(graph: Graph, shape: Shape, x: Value, a: Value, b: Value) -> list[Value]:
    def at_each_position(values: Value) -> Value:
        places = (*range(len(shape) - 3), len(shape) - 1)[-len(values.shape) :]
        return primitives.RULES["broadcast_in_dim"](graph, shape, values, places)

    scaled = graph.elementwise("Mul", x, at_each_position(a))
    return [graph.elementwise("Add", scaled, at_each_position(b))]


RULES: dict[str, Callable[..., list[Value]]] = {
    "max_pool": _max_pool,
    "thin_affine": _thin_affine,
    "thin_barrier": lambda graph, shape, x: [x],
    "thin_max_pool": _max_pool,
    "thin_sums": _thin_sums,
}
