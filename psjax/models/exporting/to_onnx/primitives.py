"""The ONNX nodes for each JAX primitive that the re-ID networks and DETR are made of.

A rule takes the graph, the result's shape, the operands and the primitive's parameters.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from input_pipeline.common.errors import InputError
from psjax.models.exporting.to_onnx.graph import Graph, Shape, Value

OPSET = 17

Rule = Callable[..., Value]

_ELEMENTWISE = {
    **{name: name.title() for name in ("abs", "add", "and", "cos", "exp", "floor", "mul", "neg", "sign")},
    **{name: name.title() for name in ("sin", "sqrt", "sub", "tanh")},
    **{"eq": "Equal", "ge": "GreaterOrEqual", "lt": "Less", "logistic": "Sigmoid", "min": "Min"},
}


def unsupported(what: str) -> InputError:
    return InputError(f"This network uses JAX's {what}, which psjax cannot write as ONNX. End the name in .jax.")


def constant(graph: Graph, array: Any, dtype: Any) -> Value:
    return Value.plain(graph.constant(np.asarray(array, dtype)), np.shape(array))


def _elementwise(op: str, **attributes: Any) -> Rule:
    return lambda graph, shape, *operands, **_: graph.elementwise(op, *operands, **attributes)


def _maximum(graph: Graph, shape: Shape, x: Value, y: Value, **_: Any) -> Value:
    floor = graph.constants.get(y.name)
    is_zero = y.shape == () and floor is not None and floor.dtype == np.float32 and floor == 0
    return graph.elementwise("Relu", x) if is_zero else graph.elementwise("Max", x, y)


def _divide(graph: Graph, shape: Shape, x: Value, y: Value, **_: Any) -> Value:
    """exp(a - b) over its own sum along an axis, where b is the same all along it, is the softmax of a."""
    (above, exponent), (below, summed) = (graph.origins.get(each.name, ("", ())) for each in (x, y))
    along = set(x.axes) - set(y.axes)
    if (above, below, summed, len(along)) == ("Exp", "ReduceSum", (x,), 1) and len(y.axes) == len(x.axes) - 1:
        op, terms = graph.origins.get(exponent[0].name, ("", ()))
        if op == "Sub" and terms[0].axes == x.axes and along.isdisjoint(terms[1].axes):
            return Value(graph.node("Softmax", terms[0].name, axis=x.axes.index(*along)), shape, x.axes)
    return graph.elementwise("Div", x, y)


def _cast(graph: Graph, shape: Shape, x: Value, new_dtype: Any, **_: Any) -> Value:
    return graph.elementwise("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(new_dtype)))


def _broadcast(graph: Graph, shape: Shape, x: Value, broadcast_dimensions: tuple[int, ...], **_: Any) -> Value:
    kept = [axis for axis in x.axes if x.shape[axis] == shape[broadcast_dimensions[axis]]]
    return Value(graph.aligned(x, kept), shape, tuple(broadcast_dimensions[axis] for axis in kept))


def _reshape(graph: Graph, shape: Shape, x: Value, dimensions: tuple[int, ...] | None, **_: Any) -> Value:
    return graph.reshaped(x.transposed(dimensions) if dimensions else x, shape)


def _iota(graph: Graph, shape: Shape, dtype: Any, dimension: int, **_: Any) -> Value:
    return Value(graph.constant(np.arange(shape[dimension], dtype=dtype)), shape, (dimension,))


def _slice(graph: Graph, shape: Shape, x: Value, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    steps = strides or [1] * len(shape)
    cuts = [
        (start_indices[axis], limit_indices[axis], place, steps[axis])
        for place, axis in enumerate(x.axes)
        if shape[axis] != x.shape[axis]
    ]
    name = graph.node("Slice", x.name, *map(graph.integers, zip(*cuts, strict=True))) if cuts else x.name
    return Value(name, shape, x.axes)


def _pad(graph: Graph, shape: Shape, x: Value, fill: Value, padding_config: Any) -> Value:
    if any(between for _, _, between in padding_config):
        raise unsupported("padding between cells")
    axes = (*x.axes, *(axis for axis in _others(shape, x.axes) if any(padding_config[axis])))
    sides = [padding_config[axis][side] for side in (0, 1) for axis in axes]
    name = graph.node("Pad", graph.whole(x, axes), graph.constant(np.array(sides, np.int64)), fill.name)
    return Value(name, shape, axes)


def _concatenate(graph: Graph, shape: Shape, *parts: Value, dimension: int) -> Value:
    return Value.plain(graph.node("Concat", *map(graph.whole, parts), axis=dimension), shape)


def _stack(graph: Graph, shape: Shape, *parts: Value, axis: int) -> Value:
    layers = [graph.reshaped(part, (*shape[:axis], 1, *shape[axis + 1 :])) for part in parts]
    return _concatenate(graph, shape, *layers, dimension=axis) if len(layers) > 1 else layers[0]


def unstack(graph: Graph, shape: Shape, x: Value, axis: int) -> list[Value]:
    """The one primitive with several results, each of this shape."""
    layer = (*shape[:axis], 1, *shape[axis:])
    ranges = (([i] * len(layer), [i + 1] * len(layer)) for i in range(x.shape[axis]))  # only `axis` is cut
    return [graph.reshaped(_slice(graph, layer, x, start, limit, None), shape) for start, limit in ranges]


def _tile(graph: Graph, shape: Shape, x: Value, reps: tuple[int, ...]) -> Value:
    return Value.plain(graph.node("Tile", graph.whole(x), graph.integers(reps)), shape)


def _gather(graph: Graph, shape: Shape, x: Value, indices: Value, dimension_numbers: Any, **parameters: Any) -> Value:
    """Indexing by arrays, which takes the other axes whole."""
    indexed, offsets = dimension_numbers.start_index_map, dimension_numbers.offset_dims
    sizes = tuple(1 if axis in indexed else size for axis, size in enumerate(x.shape))
    if (indexed, sizes) != (dimension_numbers.collapsed_slice_dims, parameters["slice_sizes"]):
        raise unsupported("gather of slices")
    table = graph.whole(x, [*indexed, *_others(x.shape, indexed)])
    name = graph.node("GatherND", table, graph.whole(_cast(graph, indices.shape, indices, np.int64)))
    return Value(name, shape, (*_others(shape, offsets), *offsets))


def _reduction(op: str) -> Rule:
    def rule(graph: Graph, shape: Shape, x: Value, axes: tuple[int, ...], **_: Any) -> Value:
        order, kept = [*x.axes, *(axis for axis in axes if axis not in x.axes)], _others(x.shape, axes)
        name, places = graph.whole(x, order), [order.index(axis) for axis in axes]
        if op == "ReduceSum":
            name = graph.node(op, name, graph.integers(places), keepdims=0)
        else:
            name = graph.node(op, name, axes=places, keepdims=0)
        graph.origins[name] = op, (x,)
        return Value(name, shape, tuple(kept.index(axis) for axis in order if axis in kept))

    return rule


def _product(graph: Graph, shape: Shape, x: Value, y: Value, dimension_numbers: Any, **_: Any) -> Value:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers

    def matrices(value: Value, batch: Any, rows: Any, columns: Any) -> Value:
        sides = (math.prod(value.shape[axis] for axis in axes) for axes in (rows, columns))
        return graph.reshaped(value.transposed([*batch, *rows, *columns]), (*shape[: len(batch)], *sides))

    x = matrices(x, x_batch, _others(x.shape, (*x_batch, *x_summed)), x_summed)
    y = matrices(y, y_batch, y_summed, _others(y.shape, (*y_batch, *y_summed)))
    name = graph.node("MatMul", graph.whole(x), graph.whole(y))
    return graph.reshaped(Value.plain(name, (*x.shape[:-1], y.shape[-1])), shape)


def _convolution(graph: Graph, shape: Shape, x: Value, kernel: Value, dimension_numbers: Any, **given: Any) -> Value:
    """As `ops.conv2d` and `ops.depthwise_conv2d` ask for it: no dilation."""
    maps, weights, result = dimension_numbers
    name = graph.node(
        "Conv",
        graph.whole(x, maps),
        graph.whole(kernel, weights),
        kernel_shape=[kernel.shape[axis] for axis in weights[2:]],
        group=given["feature_group_count"],
        strides=given["window_strides"],
        pads=np.transpose(given["padding"]).ravel().tolist(),
    )
    return Value(name, shape, tuple(result))


def _others(shape: Shape, axes: Any) -> list[int]:
    return [axis for axis in range(len(shape)) if axis not in axes]


RULES: dict[str, Rule] = {name: _elementwise(op) for name, op in _ELEMENTWISE.items()} | {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolution,
    "convert_element_type": _cast,
    "div": _divide,
    "dot_general": _product,
    "gather": _gather,
    "integer_pow": lambda graph, shape, x, y: graph.elementwise("Pow", x, constant(graph, y, np.float32)),
    "iota": _iota,
    "max": _maximum,
    "ne": lambda graph, shape, x, y: graph.elementwise("Not", graph.elementwise("Equal", x, y)),
    "pad": _pad,
    "reduce_max": _reduction("ReduceMax"),
    "reduce_sum": _reduction("ReduceSum"),
    "rem": _elementwise("Mod", fmod=1),
    "reshape": _reshape,
    "rsqrt": lambda graph, shape, x, **_: graph.elementwise("Reciprocal", graph.elementwise("Sqrt", x)),
    "select_n": lambda graph, shape, which, no, yes: graph.elementwise("Where", which, yes, no),
    "slice": _slice,
    "square": lambda graph, shape, x: graph.elementwise("Mul", x, x),
    "squeeze": lambda graph, shape, x, **_: graph.reshaped(x, shape),
    "stack": _stack,
    "tile": _tile,
    "transpose": lambda graph, shape, x, permutation: x.transposed(permutation),
}
