"""Run a graph, in JAX or under any other rule for its nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.custom_derivatives import SymbolicZero

from salyap.graph.ir import Graph, Node
from salyap.inputs import InputError, require_x64

Rule = Callable[[Node, list[Any]], Sequence[Any]]

THREEFRY = "threefry2x32"
_DRAWS = {"random_bits", "random_split", "random_fold_in"}
_NO_RULE = (
    "salyap cannot differentiate a solver's loop: its derivative rule is missing at this order, "
    "fails, or leaves out a value that the solver closes over; pass such values as arguments, "
    "and use optimistix or jax.lax.custom_root"
)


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
    require_x64()
    return interpret(graph, inputs, apply)


def apply(node: Node, operands: Sequence[Any]) -> Sequence[jax.Array]:
    try:
        if node.primitive is None:
            return jax.tree.leaves(COMPOSITES[node.op](*operands, **node.params))
        if node.partitionable is None:
            return _bind(node, *operands)
        return _random(node, operands)
    except (NotImplementedError, ValueError) as error:
        if isinstance(error, ValueError) and not node.calls_out:
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"JAX cannot differentiate or batch the operation {node.op} ({cause}); "
            "write it another way"
        ) from None


def _bind(node: Node, *operands: Any) -> Sequence[jax.Array]:
    assert node.primitive is not None
    result = node.primitive.bind(*operands, **node.params)
    return result if node.primitive.multiple_results else [result]


def _random(node: Node, operands: Sequence[Any]) -> Sequence[jax.Array]:
    def draw(*operands: Any) -> Sequence[jax.Array]:
        with jax.threefry_partitionable(node.partitionable):
            return _bind(node, *operands)

    if node.op in _DRAWS and operands[0].dtype != jax.random.key_dtype(THREEFRY):
        # Under `vmap`, rbg draws for the whole batch from its first key.
        return sequential_vmap(draw)(*operands)
    return draw(*operands)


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


@functools.partial(jax.jit, static_argnums=0)
def _solver_body(body: Graph, operands: Sequence[Any]) -> list[jax.Array]:
    return evaluate(body, operands)


SOLVER_BODY = "_solver_body"
"""The name by which a solver is known when a graph is traced and read again."""


def _solver(*operands: Any, body: Graph, slopes: Graph | None, moving: tuple[int, ...]) -> Any:
    """`body`, whose real results have the tangents `slopes(*operands, *tangents of moving)`."""
    solve = jax.custom_jvp(lambda *operands: _solver_body(body, operands))

    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        given = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
        if slopes is None or not given.keys() <= {*moving}:
            raise InputError(_NO_RULE)
        dense = [given[i] if i in given else jnp.zeros_like(primals[i]) for i in moving]
        real = iter(evaluate(slopes, [*primals, *dense]))
        return solve(*primals), [
            next(real) if kind.is_inexact else np.zeros(kind.shape, jax.dtypes.float0)
            for kind in (body.types[slot] for slot in body.outputs)
        ]

    solve.defjvp(rule, symbolic_zeros=True)
    return solve(*operands)


def _capped(operand: Any, *, op: str) -> jax.Array:
    return getattr(jnp, op)(jnp.clip(operand, -700 if op.startswith("exp") else -150, 150))


COMPOSITES: dict[str, Callable[..., Any]] = {
    "capped": _capped,
    "guard": _guard,
    "logaddexp": jnp.logaddexp,
    "scan": _scan,
    "while": _while,
    "solver": _solver,
    "scatter-add": jax.lax.scatter_add,
    "scatter-sub": jax.lax.scatter_sub,
    "scatter-mul": jax.lax.scatter_mul,
    "scatter-min": jax.lax.scatter_min,
    "scatter-max": jax.lax.scatter_max,
}
