"""Following a traced function, and giving each of its steps to the rule for its primitive."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import onnx
from jax.extend.core import Literal
from onnx import helper

from psjax.models.exporting.to_onnx import calls, primitives
from psjax.models.exporting.to_onnx.graph import Graph, Value

Function = Callable[..., dict[str, jax.Array]]

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_IDENTITIES = ("optimization_barrier", "stop_gradient")


def translated(function: Function, inputs: Mapping[str, Any], batch: int | str | None = None) -> onnx.GraphProto:
    """The graph of a function of named arrays like these.

    Args:
        batch: if the function treats each row of its inputs apart, their number, or a name for any number.
    """
    if batch:
        function, (count,) = _row_by_row(function), jax.export.symbolic_shape("rows")
        inputs = {name: jax.ShapeDtypeStruct((count, *x.shape[1:]), x.dtype) for name, x in inputs.items()}
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(*inputs.values())
    graph = Graph()
    results = _follow(graph, traced, [Value.plain(name, array.shape) for name, array in inputs.items()])
    for name, value in zip(sorted(outputs), results, strict=True):  # as JAX orders a dict
        graph.node("Identity", graph.whole(value), output=name)
    nodes, read = _needed(graph.nodes, set(outputs), lambda node: (node.input, node.output))
    return helper.make_graph(
        nodes, "psjax", _declared(inputs, batch), _declared(outputs, batch), graph.initializers(read)
    )


def _row_by_row(function: Function) -> Function:
    """The networks need to know their batch's size, so each row is a batch of one."""
    return jax.vmap(lambda *rows: {name: x[0] for name, x in function(*(row[None] for row in rows)).items()})


def _follow(graph: Graph, traced: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr = traced.jaxpr
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    for variable, array in zip(jaxpr.constvars, traced.consts, strict=True):
        values[variable] = primitives.constant(graph, array, variable.aval.dtype)

    def read(atom: Any) -> Value:
        dtype = atom.aval.dtype
        return primitives.constant(graph, atom.val, dtype) if isinstance(atom, Literal) else values[atom]

    steps, _ = _needed(jaxpr.eqns, set(map(id, jaxpr.outvars)), lambda s: (map(id, _operands(s)), map(id, s.outvars)))
    for step in steps:
        values.update(zip(step.outvars, _results(graph, step, [read(atom) for atom in _operands(step)]), strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _operands(step: Any) -> Sequence[Any]:
    """A choice by platform is made here, so it reads no index."""
    return step.invars[1:] if step.params.get("branches_platforms") else step.invars


def _results(graph: Graph, step: Any, operands: list[Value]) -> list[Value]:
    name, shape = step.primitive.name, step.outvars[0].aval.shape
    if platforms := step.params.get("branches_platforms"):  # the default branch has the plain convolution
        return _follow(graph, step.params["branches"][platforms.index(None)], operands)
    if name == "jit" and step.params["name"] in calls.RULES:
        return calls.RULES[step.params["name"]](graph, shape, *operands)
    if name == "unstack":
        return primitives.unstack(graph, shape, operands[0], step.params["axis"])
    if name in _CALLS:
        return _follow(graph, step.params[_CALLS[name]], operands)
    if name in _IDENTITIES:
        return operands
    if name not in primitives.RULES:
        raise primitives.unsupported(name)
    rule = primitives.RULES[name]
    return [rule(graph, shape, *operands, **{key: value for key, value in step.params.items() if key != "shape"})]


def _needed(steps: Sequence[Any], wanted: set[Any], ends: Callable[[Any], Any]) -> tuple[list[Any], set[Any]]:
    """The steps that lead to `wanted`, and all that they read. `ends` gives what a step reads and what it writes."""
    kept = []
    for step in reversed(steps):
        reads, writes = ends(step)
        if not wanted.isdisjoint(writes):
            kept.append(step)
            wanted.update(reads)
    return kept[::-1], wanted


def _declared(arrays: Mapping[str, Any], batch: int | str | None) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [n if isinstance(n, int) else batch for n in x.shape]
        )
        for name, x in arrays.items()
    ]
