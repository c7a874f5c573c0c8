"""Turn a captured function into scalar formulas, with the conditions under which it is defined."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from salyap.graph.evaluate import apply, interpret
from salyap.graph.function import Function
from salyap.graph.ir import Graph, Node, Type
from salyap.graph.kinds import REARRANGEMENTS
from salyap.proof import indexing
from salyap.proof.algebra import times
from salyap.proof.expression import ZERO, Expr, combine, number, scale, variable
from salyap.proof.limits import NoProof, checkpoint
from salyap.proof.primitives import PRIMITIVES, choose

MAX_TURNS = 10_000
_LOGICAL = {"and", "or", "not", "xor", "reduce_and", "reduce_or"}
_CUMULATIVE = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min"}
_SCATTERED = {f"scatter-{op}": op for op in ("add", "sub", "mul", "min", "max")}


class Formulas(NamedTuple):
    """f(centre + x) is `values` wherever `domain`, which is zero or undefined, is defined."""

    values: list[Expr]
    domain: Expr


class _Array(NamedTuple):
    """Entries are formulas (dtype object) or known numbers. `domain` is None if all are defined."""

    entries: np.ndarray
    domain: np.ndarray | None = None

    @property
    def formulas(self) -> np.ndarray:
        if self.entries.dtype == object:
            return self.entries
        return _each(lambda x: number(x) if math.isfinite(x) else x, self.entries)

    @property
    def domains(self) -> np.ndarray:
        return np.full(self.entries.shape, ZERO) if self.domain is None else self.domain


def lower(function: Function, centre: np.ndarray) -> Formulas:
    """The formulas of a function of one vector, in the variables x = θ − centre."""
    point = np.array([scale(variable(i), 1, c) for i, c in enumerate(centre.tolist())], object)
    (result,) = _run(function.graph, [*map(_known, function.constants), _Array(point)])
    values = result.formulas.ravel().tolist()
    _require_finite(values)
    return Formulas(values, all_of(*result.domains.ravel()))


def all_of(*domains: Expr) -> Expr:
    parts = {term: 1 for domain in domains for term, _ in domain.terms}
    return combine(parts.items()) if parts else ZERO


def _known(value: Any) -> _Array:
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended) or value.dtype.kind == "c":
        raise NoProof(f"f computes with {value.dtype} values")
    return _Array(np.asarray(value))


def _each(function: Any, *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _run(graph: Graph, inputs: Sequence[_Array]) -> list[_Array]:
    return interpret(graph, inputs, functools.partial(_node, graph), _known)


def _node(graph: Graph, node: Node, operands: list[_Array]) -> list[_Array]:
    checkpoint(1)
    kinds = [graph.types[slot] for slot in node.inputs]
    results = [graph.types[slot] for slot in node.outputs]
    if any(
        np.dtype(kind.dtype).kind == "c" for kind in results if isinstance(kind.dtype, np.dtype)
    ):
        raise NoProof("f computes with complex numbers")
    if node.op in ("scan", "while"):
        return (_scan if node.op == "scan" else _while)(operands, results, **node.params)
    if node.op in REARRANGEMENTS:
        outputs = _rearranged(node, operands)
    elif not any(k.is_float for k in kinds + results) and all(map(_is_known, operands)):
        return [_known(x) for x in apply(node, [operand.entries for operand in operands])]
    else:
        outputs = [_computed(node, operands, kinds, results[0])]
    return [_typed(output, kind) for output, kind in zip(outputs, results, strict=True)]


def _is_known(array: _Array) -> bool:
    return array.entries.dtype != object


def _typed(array: _Array, kind: Type) -> _Array:
    """In its full shape, and as plain numbers if these are integers that do not depend on θ."""
    entries = np.broadcast_to(array.entries, kind.shape)
    if array.domain is not None and any(domain is not ZERO for domain in array.domain.flat):
        return _Array(entries, np.broadcast_to(array.domain, kind.shape))
    if not kind.is_float and entries.dtype == object and all(e.is_number for e in entries.flat):
        entries = _each(lambda e: int(e.offset), entries).astype(kind.dtype)
    return _Array(entries)


def _require_finite(entries: Any) -> None:
    if any(isinstance(entry, float) for entry in entries):
        raise NoProof("f computes with an infinite or NaN constant")


def _rearranged(node: Node, operands: list[_Array]) -> list[_Array]:
    entries = [operand.entries for operand in operands]
    places = indexing.sources(node, [x.shape for x in entries], entries)
    data = [operands[i] for i in indexing.data_operands(node)]
    if all(map(_is_known, data)):
        return [_Array(np.concatenate([x.entries.ravel() for x in data])[p, ...]) for p in places]
    pool = np.concatenate([x.formulas.ravel() for x in data])
    domains = np.concatenate([x.domains.ravel() for x in data])
    return [_Array(pool[p, ...], domains[p, ...]) for p in places]


def _computed(node: Node, operands: list[_Array], kinds: list[Type], result: Type) -> _Array:
    op, params = node.op, node.params
    if op == "convert_element_type":
        return _converted(operands[0], kinds[0], result)
    if op == "iota":
        return _Array(np.indices(result.shape)[params["dimension"]])
    if op == "dot_general" and result.is_float:
        return _contracted(node, operands[0], operands[1], result)
    if op in _SCATTERED and result.is_float:
        return _scattered(node, *operands)
    name = f"reduce_{_CUMULATIVE[op]}" if op in _CUMULATIVE else op
    if name not in PRIMITIVES:
        raise NoProof(f"proofs do not know the primitive {op}")
    # Wide signed integers that are built from truth values cannot overflow.
    dtype = np.dtype(result.dtype)
    is_count = PRIMITIVES[name].counts and dtype.kind == "i" and dtype.itemsize >= 4
    is_truth = dtype.kind == "b" and (name in _LOGICAL or PRIMITIVES[name].infinite)
    if not (result.is_float or is_count or is_truth):
        raise NoProof(f"proofs do not know the primitive {op} on integers")
    if op in _CUMULATIVE:
        return _accumulated(name, operands[0], params["axis"], params["reverse"])
    if PRIMITIVES[name].reduces:
        return _reduced(name, operands[0], tuple(params["axes"]))
    return _elementwise(name, operands, params)


def _elementwise(name: str, operands: Sequence[_Array], params: Any) -> _Array:
    primitive = PRIMITIVES[name]
    extra = [params[key] for key in primitive.params]
    formulas = [operand.formulas for operand in operands]
    if not primitive.infinite:
        _require_finite(entry for array in formulas for entry in array.flat)
    domains = [operand.domain for operand in operands if operand.domain is not None]
    if name == "select_n" and domains:
        cases = [operand.domains for operand in operands[1:]]
        domains = [operands[0].domains, _each(choose, formulas[0], *cases)]
    if (domain := primitive.domain) is not None:
        domains.append(_each(lambda *xs: domain(*xs, *extra), *formulas))
    values = _each(lambda *xs: primitive.value(*xs, *extra), *formulas)
    return _Array(values, _each(all_of, *domains) if domains else None)


def _reduced(name: str, operand: _Array, axes: tuple[int, ...]) -> _Array:
    def along(reduce: Any, array: np.ndarray) -> np.ndarray:
        moved = np.moveaxis(array, axes, range(-len(axes), 0))
        result = np.empty(moved.shape[: moved.ndim - len(axes)], object)
        for index in np.ndindex(result.shape):
            result[index] = reduce(moved[*index, ...].ravel().tolist())
        return result

    formulas = operand.formulas
    if not PRIMITIVES[name].infinite:
        _require_finite(formulas.flat)
    domain = None if operand.domain is None else along(lambda ds: all_of(*ds), operand.domain)
    return _Array(along(PRIMITIVES[name].value, formulas), domain)


def _part(array: _Array, index: Any) -> _Array:
    return _Array(array.entries[index], None if array.domain is None else array.domain[index])


def _stacked(rows: Sequence[_Array], axis: int = 0) -> _Array:
    if all(map(_is_known, rows)):
        return _Array(np.stack([row.entries for row in rows], axis))
    return _Array(
        np.stack([r.formulas for r in rows], axis), np.stack([r.domains for r in rows], axis)
    )


def _accumulated(name: str, operand: _Array, axis: int, reverse: bool) -> _Array:
    spans = [
        slice(i, None) if reverse else slice(i + 1) for i in range(operand.entries.shape[axis])
    ]
    parts = [_part(operand, (*[slice(None)] * axis, span)) for span in spans]
    return _stacked([_reduced(name, part, (axis,)) for part in parts], axis) if parts else operand


def _converted(operand: _Array, kind: Type, result: Type) -> _Array:
    if result.dtype == bool:
        return _elementwise("ne", [operand, _Array(np.zeros(()))], {})
    if result.dtype == np.float64 or kind.dtype == bool:
        return _Array(operand.formulas, operand.domain)
    if not kind.is_float and np.dtype(result.dtype) in (np.int32, np.int64):
        return operand
    raise NoProof(f"f converts a value that depends on θ to {result.dtype}")


def _contracted(node: Node, left: _Array, right: _Array, result: Type) -> _Array:
    tables = indexing.contraction(node, left.entries.shape, right.entries.shape)
    checkpoint(math.prod(result.shape) * tables[0].shape[-1] // 4)
    sides = []
    for operand, table in zip((left, right), tables, strict=True):
        if not (_is_known(operand) and np.isfinite(operand.entries).all()):
            _require_finite(operand.formulas.flat)
        sides.append(operand.entries.ravel()[table].tolist())

    def inner(a: list[Any], b: list[Any]) -> Expr:
        if _is_known(left) and _is_known(right):
            return combine(zip(map(number, a), b, strict=True))
        if _is_known(left) or _is_known(right):
            return combine(zip(*((b, a) if _is_known(left) else (a, b)), strict=True))
        return combine((times(x, y), 1) for x, y in zip(a, b, strict=True))

    values = [
        inner(a, b) for rows, columns in zip(*sides, strict=True) for a in rows for b in columns
    ]
    domain = all_of(*(d for x in (left, right) if x.domain is not None for d in x.domain.flat))
    return _Array(np.array(values, object).reshape(result.shape), np.full(result.shape, domain))


def _scattered(node: Node, base: _Array, indices: _Array, updates: _Array) -> _Array:
    shape = base.entries.shape
    places = indexing.destinations(node, shape, indices.entries, updates.entries)
    values, domains = base.formulas.ravel().copy(), base.domains.ravel().copy()
    _require_finite(
        [*updates.formulas.flat, *(values if node.op[-3:] not in ("min", "max") else ())]
    )
    for place, update, domain in zip(
        places.flat, updates.formulas.flat, updates.domains.flat, strict=True
    ):
        if place >= 0:
            values[place] = PRIMITIVES[_SCATTERED[node.op]].value(values[place], update)
            domains[place] = all_of(domains[place], domain)
    return _Array(values.reshape(shape), domains.reshape(shape))


def _scan(
    operands: list[_Array],
    results: list[Type],
    *,
    body: Graph,
    length: int,
    reverse: bool,
    carried: int,
    fixed: int,
) -> list[_Array]:
    carry, rows = operands[fixed : fixed + carried], []
    for i in reversed(range(length)) if reverse else range(length):
        items = [_part(array, (i, ...)) for array in operands[fixed + carried :]]
        outputs = _run(body, [*operands[:fixed], *carry, *items])
        carry = outputs[:carried]
        rows.append(outputs[carried:])
    if not rows:
        return carry + [_Array(np.zeros(*kind)) for kind in results[carried:]]
    return carry + [_stacked(column) for column in zip(*rows[:: -1 if reverse else 1], strict=True)]


def _while(
    operands: list[_Array], results: list[Type], *, test: Graph, body: Graph
) -> list[_Array]:
    split, carry = len(test.inputs) - len(results), operands[-len(results) :]
    for _ in range(MAX_TURNS):
        (again,) = _run(test, [*operands[:split], *carry])
        if not _is_known(again) or again.entries.size != 1:
            raise NoProof("f has a while loop whose length depends on θ")
        if not again.entries:
            return carry
        carry = _run(body, [*operands[split : -len(results)], *carry])
    raise NoProof(f"f has a while loop of more than {MAX_TURNS:,} turns")
