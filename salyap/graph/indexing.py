"""Where the entries of arrays go under operations that only move them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from salyap.graph.evaluate import apply
from salyap.graph.ir import Node

_DATA_OPERANDS = {
    "gather": [0],
    "dynamic_slice": [0],
    "dynamic_update_slice": [0, 1],
    "scatter": [0, 2],
}


def _spread(x: np.ndarray, shape: Sequence[int], broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    added = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    ordered = x.transpose(np.argsort(broadcast_dimensions))
    return np.broadcast_to(np.expand_dims(ordered, added), shape)


def _window(x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    for axis, (start, limit) in enumerate(zip(start_indices, limit_indices, strict=True)):
        x = x.take(range(start, limit, strides[axis] if strides else 1), axis)
    return x


def _padded(x: np.ndarray, fill: np.ndarray, padding_config: Any) -> np.ndarray:
    for axis, (before, after, between) in enumerate(padding_config):
        count = x.shape[axis]
        places = before + np.arange(count) * (between + 1)
        length = before + count + max(count - 1, 0) * between + after
        inside = (places >= 0) & (places < length)
        rows = np.moveaxis(x, axis, 0)
        padded = np.full((length, *rows.shape[1:]), fill)
        padded[places[inside]] = rows[inside]
        x = np.moveaxis(padded, 0, axis)
    return x


# The common operations, which are spared a compilation.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _spread,
    "slice": _window,
    "pad": _padded,
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(
        range(x.ndim) if dimensions is None else dimensions
    ).reshape(new_sizes),
    "squeeze": lambda x, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "rev": lambda x, dimensions: np.flip(x, tuple(dimensions)),
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
}


def data_operands(node: Node) -> list[int]:
    """Which operands are moved. The others are indices."""
    return _DATA_OPERANDS.get(node.op, list(range(len(node.inputs))))


def sources(
    node: Node, shapes: Sequence[tuple[int, ...]], operands: Sequence[Any]
) -> list[np.ndarray]:
    """For each output, the position of each entry among those of the data operands, end to end.

    An entry fetched from outside an array has position −1.
    """
    numbered, start = list(operands), 0
    for i in data_operands(node):
        size = math.prod(shapes[i])
        numbered[i] = np.arange(start, start + size, dtype=np.float64).reshape(shapes[i])
        start += size
    if node.op in _IN_NUMPY:
        moved = _IN_NUMPY[node.op](*numbered, **node.params)
        outputs = moved if isinstance(moved, list) else [moved]
    else:
        if node.op == "gather":
            node = replace(node, params={**node.params, "fill_value": -1.0})
        outputs = list(apply(node, numbered))
    return [np.asarray(output).astype(int) for output in outputs]


def destinations(node: Node, shape: tuple[int, ...], indices: Any, updates: Any) -> np.ndarray:
    """The flat position at which a scatter lands each update, or −1 if it is dropped."""
    params, modes = dict(node.params), jax.lax.GatherScatterMode
    if params["mode"] == modes.PROMISE_IN_BOUNDS:
        # Where the promise is broken, the scatter drops the update, but its transpose would clip.
        params["mode"] = modes.FILL_OR_DROP

    def scattered(values: jax.Array) -> jax.Array:
        return jax.lax.scatter_add(np.zeros(shape), indices, values, **params)

    labels = np.arange(1.0, math.prod(shape) + 1).reshape(shape)
    (landed,) = jax.vjp(scattered, np.zeros(updates.shape))[1](labels)
    return np.asarray(landed).astype(int) - 1


def taps(node: Node, signal: tuple[int, ...], kernel: tuple[int, ...]) -> np.ndarray:
    """For each output and input of a convolution, the position in the kernel, or −1."""
    labels = np.arange(1.0, math.prod(kernel) + 1).reshape(kernel)
    impulses = np.eye(math.prod(signal)).reshape(-1, *signal)
    responses = jax.vmap(lambda impulse: apply(node, [impulse, labels])[0].ravel())(impulses)
    return np.rint(responses).T.astype(int) - 1


def contraction(node: Node, left: tuple[int, ...], right: tuple[int, ...]) -> list[np.ndarray]:
    """The positions of the two operands of dot_general, each as (batch, free, summed)."""
    tables = []
    for shape, summed, batch in zip((left, right), *node.params["dimension_numbers"], strict=True):
        free = [axis for axis in range(len(shape)) if axis not in (*summed, *batch)]
        sizes = [math.prod(shape[axis] for axis in axes) for axes in (batch, free, summed)]
        places = np.arange(math.prod(shape)).reshape(shape)
        tables.append(places.transpose([*batch, *free, *summed]).reshape(sizes))
    return tables
