"""Run a graph in 320-bit arithmetic, to tell what a function does from its rounding noise.

The exponent range is wide too: nothing underflows before exp(-7e8). An operation with no rule
here, or a matrix product too large to afford, is done in float64.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gmpy2
import jax
import numpy as np

from salyap.graph.evaluate import apply, interpret
from salyap.graph.function import Function
from salyap.graph.ir import Graph, Node
from salyap.graph.kinds import REARRANGEMENTS

BITS = 320
MAX_PRODUCT_TERMS = 300_000


def precisely(function: Function, *arguments: Any, rounding: int = 0) -> list[np.ndarray]:
    """The function's outputs as arrays of `gmpy2.mpfr`.

    `rounding` is a gmpy2 mode. Under a directed one, a zero that may be an underflow becomes NaN.
    """
    graph = function.graph
    with gmpy2.context(precision=BITS, round=rounding), np.errstate(all="ignore"):
        inputs = [_lift(value) for value in (*function.constants, *arguments)]
        outputs = interpret(graph, inputs, functools.partial(_rule, graph), _lift)
        outputs = [_lift(output) for output in outputs]
        if rounding and gmpy2.get_context().underflow:
            return [np.where(output == 0, gmpy2.nan(), output) for output in outputs]
        return outputs


def precise_value(function: Function, *arguments: Any) -> np.ndarray:
    """The function's first output, rounded to float64 only at the end."""
    return precisely(function, *arguments)[0].astype(np.float64)


def signed_value(function: Function, *arguments: Any) -> float:
    """A scalar output whose sign can be trusted: NaN if even this arithmetic cannot tell it."""
    low = precisely(function, *arguments, rounding=gmpy2.RoundDown)[0].item()
    if not abs(low) < 1e-60:
        return float(low)
    high = precisely(function, *arguments, rounding=gmpy2.RoundUp)[0].item()
    if low == high == 0:
        return 0.0
    if not abs(high - low) < abs(low) / 100:
        return math.nan
    return float(low) or math.copysign(1e-300, gmpy2.sign(low))


def is_exactly_zero(function: Function, *arguments: Any) -> bool:
    """Whether the output is zero however it is rounded, and so not by underflow or absorption."""
    modes = (gmpy2.RoundDown, gmpy2.RoundUp)
    return not any(precisely(function, *arguments, rounding=mode)[0].any() for mode in modes)


def _lift(value: Any, limit: int = MAX_PRODUCT_TERMS) -> Any:
    if not isinstance(value, np.ndarray | np.generic | float):
        return value
    value = np.asarray(value)
    if value.dtype.kind != "f" or value.size > limit:
        return value
    return _each(gmpy2.mpfr, value.astype(np.float64))


def _each(function: Callable[..., Any], *arrays: Any) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def _rule(graph: Graph, node: Node, operands: list[Any]) -> Sequence[Any]:
    op, params = node.op, node.params
    types = [graph.types[slot] for slot in node.inputs]
    shape, dtype = graph.types[node.outputs[0]]
    floats = [i for i, kind in enumerate(types) if kind.is_float]
    if op in _ON_ARRAYS:
        result = _ON_ARRAYS[op](*operands, **params)
        if result is not None:
            is_float = graph.types[node.outputs[0]].is_float
            return [np.broadcast_to(np.asarray(result, object if is_float else dtype), shape)]
    elif floats and op in _ON_NUMBERS:
        return [np.broadcast_to(_each(_ON_NUMBERS[op], *operands), shape)]
    elif floats and op in REARRANGEMENTS:
        return _rearranged(node, operands, floats)
    rounded = [
        np.asarray(x).astype(kind.dtype) if kind.is_float else x
        for x, kind in zip(operands, types, strict=True)
    ]
    return [_lift(_to_host(output)) for output in apply(node, rounded)]


def _to_host(array: jax.Array) -> Any:
    return array if jax.dtypes.issubdtype(array.dtype, jax.dtypes.extended) else np.asarray(array)


def _rearranged(node: Node, operands: list[Any], floats: list[int]) -> list[np.ndarray]:
    """Let JAX move the entries' positions about, then fetch the entries."""
    entries: list[np.ndarray] = []
    positions = list(operands)
    for i in floats:
        first = sum(map(len, entries))
        entries.append(np.ravel(operands[i]))
        numbers = np.arange(first, first + entries[-1].size, dtype=np.float64)
        positions[i] = numbers.reshape(np.shape(operands[i]))
    fill = node.params.get("fill_value")
    entries.append(np.array([gmpy2.mpfr(math.nan if fill is None else float(fill))], object))
    if node.op == "gather":
        params = {**node.params, "fill_value": -1.0}
        node = Node(node.op, node.inputs, node.outputs, params, node.primitive)
    pool = np.concatenate(entries)
    return [np.asarray(pool[np.asarray(p).astype(int)], object) for p in apply(node, positions)]


def _product(left: Any, right: Any, *, dimension_numbers: Any, **_: Any) -> Any:
    (left_sum, right_sum), (left_batch, right_batch) = dimension_numbers
    terms = math.prod(left.shape[axis] for axis in left_sum)
    batch = math.prod(left.shape[axis] for axis in left_batch)
    if not 0 < left.size * right.size <= MAX_PRODUCT_TERMS * terms * batch:
        return None

    def as_matrices(array: Any, summed: Any, batched: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        leading = (*batched, *summed)
        moved = np.moveaxis(array, leading, range(len(leading)))
        return moved.reshape(batch, terms, -1), moved.shape[len(leading) :]

    a, left_rest = as_matrices(left, left_sum, left_batch)
    b, right_rest = as_matrices(right, right_sum, right_batch)
    shape = (*(left.shape[axis] for axis in left_batch), *left_rest, *right_rest)
    return (a.swapaxes(1, 2) @ b).reshape(shape)


def _broadcast(array: Any, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, np.shape(array), strict=True))
    return np.reshape(array, [sizes.get(axis, 1) for axis in range(len(shape))])


def _convert(array: Any, *, new_dtype: Any, **_: Any) -> Any:
    if array.dtype == object or np.dtype(new_dtype).kind != "f":
        return None
    return _lift(np.asarray(array).astype(np.float64))


def _select(which: Any, *cases: Any) -> np.ndarray:
    index = np.broadcast_to(np.asarray(which, int), cases[0].shape)
    return np.take_along_axis(np.stack(cases), index[None], axis=0)[0]


def _reduction(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def reduce(array: Any, *, axes: Any, **_: Any) -> Any:
        if array.size == 0:
            return None
        for axis in sorted(axes, reverse=True):
            array = np.frompyfunc(combine, 2, 1).reduce(array, axis)
        return array

    return reduce


def _slice(array: Any, *, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


def _cumsum(array: Any, *, axis: int, reverse: bool) -> np.ndarray:
    flip = functools.partial(np.flip, axis=axis if reverse else ())
    return flip(np.cumsum(flip(array), axis))


def _maximum(a: Any, b: Any) -> Any:
    return a if a >= b or a != a else b


def _minimum(a: Any, b: Any) -> Any:
    return a if a <= b or a != a else b


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands, **_: function(*operands)


# Rules on whole arrays. One that returns None leaves its node to float64.
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{op: _plain(getattr(operator, op)) for op in ("add", "sub", "mul", "neg", "abs")},
    **{op: _plain(getattr(operator, op)) for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    "add_any": _plain(operator.add),
    "and": _plain(operator.and_),
    "or": _plain(operator.or_),
    "not": _plain(np.invert),
    "guard": _plain(lambda operand, index: operand),
    "integer_pow": lambda x, *, y: x**y,
    "select_n": _select,
    "convert_element_type": _convert,
    "dot_general": _product,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "squeeze": lambda x, *, dimensions: np.squeeze(x, tuple(dimensions)),
    "transpose": lambda x, *, permutation: np.transpose(x, permutation),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "cumsum": _cumsum,
    "reduce_sum": _reduction(operator.add),
    "reduce_prod": _reduction(operator.mul),
    "reduce_max": _reduction(_maximum),
    "reduce_min": _reduction(_minimum),
}


def _periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Beyond this the phase is lost, and reducing the argument could take minutes."""
    return lambda x: function(x) if abs(x) < 2.0 ** (BITS - 20) else gmpy2.nan()


_SAME_NAME = """exp exp2 expm1 log log2 log1p sqrt cbrt square asin acos atan atan2
    sinh cosh tanh asinh acosh atanh erf erfc digamma"""

_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{op: getattr(gmpy2, op) for op in _SAME_NAME.split()},
    **{op: _periodic(getattr(gmpy2, op)) for op in ("sin", "cos", "tan")},
    "div": operator.truediv,
    "pow": operator.pow,
    "rem": gmpy2.fmod,
    "floor": gmpy2.rint_floor,
    "ceil": gmpy2.rint_ceil,
    "rsqrt": gmpy2.rec_sqrt,
    "max": _maximum,
    "min": _minimum,
    "clamp": lambda low, x, high: _minimum(_maximum(x, low), high),
    "sign": lambda x: x if x != x else gmpy2.mpfr(gmpy2.sign(x)),
    "lgamma": lambda x: gmpy2.lgamma(x)[0],
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "logistic": lambda x: 1 / (1 + gmpy2.exp(-x)) if x > 0 else gmpy2.exp(x) / (1 + gmpy2.exp(x)),
    "logaddexp": lambda a, b: _maximum(a, b) + gmpy2.log1p(gmpy2.exp(-abs(a - b))),
}
