"""Trace a function to a flat graph of what it computes.

Calls are inlined. Custom derivative rules and `stop_gradient` are dropped, so that autodiff of
the graph describes the function itself.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from salyap.graph.ir import Graph, Node, Type

MAX_UNROLLED_NODES = 1000

_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_IDENTITIES = {
    "stop_gradient",
    "copy",
    "device_put",
    "name",
    "optimization_barrier",
    "sharding_constraint",
    "stage",
}
_SCATTERS = {"scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max"}


def read(function: Callable[..., Any], *examples: Any) -> tuple[Graph, list[Any], Any]:
    """The graph of `function`, the arrays that it closes over, and the shapes of its result.

    The graph's inputs are those arrays, then the leaves of `examples`.
    """
    # JAX caches traces by function, and would miss a global that has changed since.
    jaxpr, result = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    reader = _Reader()
    inputs = [reader.slot(var.aval) for var in jaxpr.jaxpr.invars]
    outputs = reader.inline(jaxpr, inputs)
    return reader.finish(inputs, outputs), list(reader.constants.values()), result


class _Reader:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.types: list[Type] = []
        self.literals: dict[int, np.ndarray] = {}
        self.constants: dict[int, Any] = {}

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> Graph:
        whole = Graph(tuple(self.nodes), (), (), self.literals, tuple(self.types))
        return whole.between([*self.constants, *inputs], outputs)

    def slot(self, like: Any) -> int:
        self.types.append(Type(tuple(like.shape), like.dtype))
        return len(self.types) - 1

    def literal(self, value: Any, like: Any) -> int:
        slot = self.slot(like)
        self.literals[slot] = np.array(value, like.dtype)
        return slot

    def constant(self, value: Any, like: Any) -> int:
        slot = self.slot(like)
        self.constants[slot] = value
        return slot

    def emit(
        self, op: str, inputs: Sequence[int], likes: Sequence[Any], params: Any, primitive: Any
    ) -> list[int]:
        outputs = [self.slot(like) for like in likes]
        self.nodes.append(Node(op, tuple(inputs), tuple(outputs), params, primitive))
        return outputs

    def call(self, function: Callable[..., Any], inputs: Sequence[int]) -> list[int]:
        examples = [jax.ShapeDtypeStruct(*self.types[slot]) for slot in inputs]
        return self.inline(jax.make_jaxpr(function)(*examples), inputs)

    def inline(self, closed: Any, inputs: Sequence[int]) -> list[int]:
        jaxpr = getattr(closed, "jaxpr", closed)
        slots = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            slots[var] = self.constant(value, var.aval)

        def slot_of(atom: Any) -> int:
            return self.literal(atom.val, atom.aval) if isinstance(atom, Literal) else slots[atom]

        for eqn in jaxpr.eqns:
            outputs = self.equation(eqn, [slot_of(atom) for atom in eqn.invars])
            slots.update(zip(eqn.outvars, outputs, strict=True))
        return [slot_of(atom) for atom in jaxpr.outvars]

    def equation(self, eqn: JaxprEqn, inputs: list[int]) -> list[int]:
        op, params = eqn.primitive.name, dict(eqn.params)
        likes: list[Any] = [var.aval for var in eqn.outvars]
        if op in _IDENTITIES:
            return inputs
        if op == "convert_element_type" and self.types[inputs[0]].dtype == likes[0].dtype:
            return inputs
        if op == "custom_jvp_call" and _is_from_jax(params["call_jaxpr"], "_ndtr"):
            # Newer JAX evaluates the normal distribution function by fits and bit masks.
            return self.call(lambda x: jax.lax.erfc(-x * 0.5**0.5) / 2, inputs)
        if op == "custom_jvp_call" and _is_from_jax(params["call_jaxpr"], "logaddexp"):
            # Its formula has a kink at a tie that the function has not.
            return self.emit("logaddexp", inputs, likes, {}, None)
        if op in _CALLS:
            return self.inline(params[_CALLS[op]], inputs)
        if op == "custom_linear_solve":
            lengths = params["const_lengths"]
            first = lengths.matvec + lengths.vecmat
            operands = inputs[first : first + lengths.solve] + inputs[sum(lengths) :]
            return self.inline(params["jaxprs"].solve, operands)
        if op == "cond":
            return self.branches(params["branches"], inputs[0], inputs[1:])
        if op == "scan":
            return self.scan(params, inputs, likes)
        if op == "while":
            return self.while_loop(params, inputs, likes)
        if op in _SCATTERS:
            del params["update_jaxpr"], params["update_consts"]
            return self.emit(op, inputs, likes, params, None)
        if op in ("dot_general", "conv_general_dilated"):
            params["precision"] = (jax.lax.Precision.HIGHEST,) * 2
        return self.emit(op, inputs, likes, params, eqn.primitive)

    def branches(self, branches: Sequence[Any], index: int, operands: list[int]) -> list[int]:
        """Run every branch and select, as `vmap` would."""
        results = []
        for number, branch in enumerate(branches):
            guarded = [
                self.emit("guard", [slot, index], [self.types[slot]], {"branch": number}, None)[0]
                for slot in operands
            ]
            results.append(self.inline(branch, guarded))
        return [
            self.call(jax.lax.select_n, [index, *cases])[0] for cases in zip(*results, strict=True)
        ]

    def body(self, closed: Any) -> tuple[Graph, list[int]]:
        """A loop's body as its own graph, and the slots here of the constants that it takes."""
        inner = _Reader()
        inputs = [inner.slot(var.aval) for var in closed.jaxpr.invars]
        graph = inner.finish(inputs, inner.inline(closed, inputs))
        return graph, [self.constant(v, inner.types[s]) for s, v in inner.constants.items()]

    def scan(self, params: dict[str, Any], inputs: list[int], likes: list[Any]) -> list[int]:
        closed, length, reverse = params["jaxpr"], params["length"], params["reverse"]
        # How the operands divide is read from their ranks: the parameters differ between versions.
        carried = sum(a.ndim == b.ndim for a, b in zip(likes, closed.out_avals, strict=True))
        sliced = sum(
            len(self.types[slot].shape) > aval.ndim
            for slot, aval in zip(inputs, closed.in_avals, strict=True)
        )
        fixed = len(inputs) - carried - sliced
        body, constants = self.body(closed)
        if not 0 < length * (len(body.nodes) + sliced) <= MAX_UNROLLED_NODES:
            layout = {"body": body, "length": length, "reverse": reverse, "carried": carried}
            layout["fixed"] = fixed + len(constants)
            return self.emit("scan", [*constants, *inputs], likes, layout, None)
        carry, rows = inputs[fixed : fixed + carried], {}
        for i in reversed(range(length)) if reverse else range(length):
            items = self.call(_rows_at(i), inputs[fixed + carried :])
            outputs = self.inline(closed, [*inputs[:fixed], *carry, *items])
            carry, rows[i] = outputs[:carried], outputs[carried:]
        columns = zip(*(rows[i] for i in range(length)), strict=True)
        return carry + [self.call(lambda *xs: jnp.stack(xs), column)[0] for column in columns]

    def while_loop(self, params: dict[str, Any], inputs: list[int], likes: list[Any]) -> list[int]:
        test, test_constants = self.body(params["cond_jaxpr"])
        body, body_constants = self.body(params["body_jaxpr"])
        split = params["cond_nconsts"]
        operands = [*test_constants, *inputs[:split], *body_constants, *inputs[split:]]
        return self.emit("while", operands, likes, {"test": test, "body": body}, None)


def _rows_at(index: int) -> Callable[..., list[jax.Array]]:
    return lambda *arrays: [jax.lax.index_in_dim(a, index, keepdims=False) for a in arrays]


def _is_from_jax(closed: Any, function: str) -> bool:
    name, _, place = closed.jaxpr.debug_info.func_src_info.partition(" at ")
    return name == function and Path(place).is_relative_to(Path(jax.__file__).parent)
