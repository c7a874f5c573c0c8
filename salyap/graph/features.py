"""Where a function bends or switches, read off its graph.

A nonlinear operation does its work where its argument is of order one, and a switch where its
argument is zero. Those sets can be far too thin for random points to hit.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from salyap.graph.evaluate import evaluate
from salyap.graph.function import Function
from salyap.graph.ir import Graph, Node
from salyap.graph.kinds import COMPARISONS, CURVES, ROUNDINGS, SWITCHES

# Smooth, but for a point or an edge of their domain where the argument is zero.
_SINGULAR = {"sqrt", "rsqrt", "cbrt", "pow", "log", "log2"}
_CONTINUOUS = {"abs", "max", "min", "clamp", "reduce_max", "reduce_min", "sort"}
_BINARY_SWITCHES = COMPARISONS | {"max", "min"}
_ORDERINGS = SWITCHES - _BINARY_SWITCHES - ROUNDINGS - {"abs", "sign", "clamp", "rem", "atan2"}


def has_switches(function: Function) -> bool:
    return any(_is_switch(graph, node) for graph, node in function.graph.walk())


def hidden_smoothness(function: Function) -> int:
    """2 if nothing switches inside a loop, where `features` does not look; 1 if what does can
    only make a kink; 0 if it could make a jump."""
    hidden = {
        node.op
        for graph, node in function.graph.walk()
        if _is_switch(graph, node) and graph is not function.graph
    }
    return 2 if not hidden else int(hidden <= _CONTINUOUS)


def _is_switch(graph: Graph, node: Node) -> bool:
    if not node.inputs or not graph.types[node.inputs[0]].is_float:
        return False
    truncates = node.op == "convert_element_type" and not graph.types[node.outputs[0]].is_float
    return node.op in SWITCHES or truncates


def features(function: Function, theta: jax.Array) -> tuple[jax.Array, np.ndarray]:
    """The arguments of the nonlinear operations at θ, and which are not smooth where zero."""
    graph = function.graph
    slots = sorted({slot for node in graph.nodes for slot in node.inputs})
    computed = evaluate(graph.between(graph.inputs, slots), [*function.constants, theta])
    values = dict(zip(slots, computed, strict=True))
    varying = graph.downstream(function.argument_slots)
    parts, critical, seen = [jnp.zeros(0)], [np.zeros(0, bool)], set()
    for node in graph.nodes:
        for key, value, is_critical in _arguments(graph, node, values, varying):
            if (key, is_critical) not in seen:
                seen.add((key, is_critical))
                parts.append(jnp.ravel(value))
                critical.append(np.full(jnp.size(value), is_critical))
    return jnp.concatenate(parts), np.concatenate(critical)


def _arguments(
    graph: Graph, node: Node, values: dict[int, Any], varying: set[int]
) -> Iterator[tuple[Any, Any, bool]]:
    """For each argument: a key that identifies it, its value, and whether zero is special."""
    op, slots = node.op, node.inputs
    if not slots or not graph.types[slots[0]].is_float:
        return
    operands = [values[slot] for slot in slots]
    first = operands[0]
    if op in _BINARY_SWITCHES or op == "logaddexp":
        yield slots, first - operands[1], op != "logaddexp"
    elif op == "clamp":
        yield slots[:2], operands[1] - first, True
        yield slots[1:], operands[1] - operands[2], True
    elif op in _ORDERINGS:
        # Any two entries may tie. Neighbours, and each against the largest, stand for all pairs.
        flat = jnp.ravel(first)
        yield ("ties", slots[0]), flat - jnp.roll(flat, 1), True
        if "axes" in node.params:
            signed = -first if "min" in op else first
            yield ("lead", slots[0], op), _leads(signed, node.params["axes"]), True
    elif op in ("abs", "sign", "atan2"):
        yield slots[0], first, True
    elif _is_switch(graph, node):
        ratio = first / operands[1] if op == "rem" else first
        yield ("steps", slots), jnp.stack([ratio + k for k in (-1, -0.5, 0, 0.5, 1)]), True
    elif op in CURVES or op == "capped":
        negative_power = op == "integer_pow" and node.params["y"] < 0
        yield slots[0], first, op in _SINGULAR or negative_power
    elif op == "div" and slots[1] in varying:
        yield slots[1], operands[1], True
    elif op == "mul" and slots[0] == slots[1]:
        yield slots[0], first, False


def _leads(array: jax.Array, axes: Any) -> jax.Array:
    """Each entry less the largest of the others: it changes sign where the largest changes."""
    best = jnp.max(array, axis=axes, keepdims=True)
    is_best = array == best
    second = jnp.max(jnp.where(is_best, -jnp.inf, array), axis=axes, keepdims=True)
    tied = jnp.sum(is_best, axis=axes, keepdims=True) > 1
    return array - jnp.where(is_best & ~tied, second, best)
