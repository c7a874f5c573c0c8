"""Run a graph, in JAX or under any other rule for its nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from salyap.graph.ir import Graph, Node

Rule = Callable[[Node, list[Any]], Sequence[Any]]


def interpret(
    graph: Graph,
    inputs: Sequence[Any],
    rule: Rule,
    literal: Callable[[Any], Any] = lambda value: value,
) -> list[Any]:
    """The graph's outputs, where `rule(node, operands)` gives the outputs of each node."""
    values = {slot: literal(value) for slot, value in graph.literals.items()}
    values.update(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        results = rule(node, [values[slot] for slot in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
    return [values[slot] for slot in graph.outputs]


def evaluate(graph: Graph, inputs: Sequence[Any]) -> list[jax.Array]:
    return interpret(graph, inputs, apply)


def apply(node: Node, operands: Sequence[Any]) -> Sequence[jax.Array]:
    if node.primitive is None:
        return jax.tree.leaves(COMPOSITES[node.op](*operands, **node.params))
    result = node.primitive.bind(*operands, **node.params)
    return result if node.primitive.multiple_results else [result]


def _guard(operand: Any, index: Any, *, branch: int) -> jax.Array:
    """The identity, which keeps NaN derivatives of a branch not taken out of reverse mode."""
    return jnp.where(index == branch, operand, jax.lax.stop_gradient(operand))


def _scan(*operands: Any, body: Graph, length: int, reverse: bool, carried: int, fixed: int) -> Any:
    def step(carry: Any, items: Any) -> tuple[Any, Any]:
        outputs = evaluate(body, [*operands[:fixed], *carry, *items])
        return outputs[:carried], outputs[carried:]

    carry, items = list(operands[fixed : fixed + carried]), operands[fixed + carried :]
    return jax.lax.scan(step, carry, items, length=length, reverse=reverse)


def _while(*operands: Any, test: Graph, body: Graph) -> Any:
    carried = len(body.outputs)
    split = len(test.inputs) - carried
    return jax.lax.while_loop(
        lambda carry: evaluate(test, [*operands[:split], *carry])[0],
        lambda carry: evaluate(body, [*operands[split:-carried], *carry]),
        list(operands[-carried:]),
    )


def _capped(operand: Any, *, op: str) -> jax.Array:
    return getattr(jnp, op)(jnp.clip(operand, -700 if op.startswith("exp") else -150, 150))


COMPOSITES: dict[str, Callable[..., Any]] = {
    "capped": _capped,
    "guard": _guard,
    "logaddexp": jnp.logaddexp,
    "scan": _scan,
    "while": _while,
    "scatter-add": jax.lax.scatter_add,
    "scatter-sub": jax.lax.scatter_sub,
    "scatter-mul": jax.lax.scatter_mul,
    "scatter-min": jax.lax.scatter_min,
    "scatter-max": jax.lax.scatter_max,
}
