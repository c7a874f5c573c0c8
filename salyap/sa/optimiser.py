"""An optax transformation as the update. The gradient that it is given is -y."""

from typing import Any, final

import equinox as eqx
import jax
import numpy as np

from salyap.graph.function import Function
from salyap.inputs import InputError
from salyap.sa.capture import (
    capture,
    flat_value,
    outputs_of,
    packed,
    unpacked,
    vector_like,
    widest,
)
from salyap.sa.sources import State
from salyap.system.layout import Layout


@final
class Optimiser(eqx.Module):
    """A captured transformation.

    An optimiser such as `optax.adam` reverses its gradient, and a preconditioner such as
    `optax.scale_by_adam` does not. `sign` makes both move along y.
    """

    first_memory: Function
    transform: Function
    sign: float

    def __init__(self, update: Any, layout: Layout, theta0: np.ndarray) -> None:
        if not (hasattr(update, "init") and hasattr(update, "update")):
            raise InputError(
                f"update must be an optax transformation such as optax.adam(1e-2), not {update!r}"
            )
        try:
            self.first_memory, self.transform = _capture(update, layout, widen=True)
        except InputError:
            # Some transformations branch between their own int32 values and the counter.
            self.first_memory, self.transform = _capture(update, layout, widen=False)
        self.sign = -1.0 if _response(self.first_memory, self.transform, theta0) > 0 else 1.0

    def start(self, theta: jax.Array) -> State:
        return tuple(outputs_of(self.first_memory, theta))

    def direction(self, theta: jax.Array, y: jax.Array, memory: State) -> tuple[jax.Array, State]:
        change, *after = outputs_of(self.transform, -y, theta, *memory)
        return self.sign * change, tuple(after)


def _capture(update: Any, layout: Layout, widen: bool) -> tuple[Function, Function]:
    like: Any = None

    def first_memory(theta: jax.Array) -> list[jax.Array]:
        nonlocal like
        like = update.init(layout.unflatten(theta))
        # With optax's int32 counter, 1 / (count + 1) is a float32.
        return [part.astype(widest(part.dtype)) if widen else part for part in packed(like)]

    def transform(gradient: jax.Array, theta: jax.Array, *memory: jax.Array) -> list[jax.Array]:
        change, after = update.update(
            layout.unflatten(gradient), unpacked(memory, like), layout.unflatten(theta)
        )
        kept = (new.astype(old.dtype) for new, old in zip(packed(after), memory, strict=True))
        return [flat_value("update", layout, change), *kept]

    vector = vector_like(layout)
    start = capture("update", first_memory, vector)
    memory = [jax.ShapeDtypeStruct(*start.graph.types[slot]) for slot in start.graph.outputs]
    return start, capture("update", transform, vector, vector, *memory)


@jax.jit
def _response(first_memory: Function, transform: Function, theta: jax.Array) -> jax.Array:
    """How the first change follows the gradient. Taking a difference cancels decay and noise."""
    memory, ones = outputs_of(first_memory, theta), jax.numpy.ones_like(theta)
    up, down = (outputs_of(transform, gradient, theta, *memory)[0] for gradient in (ones, -ones))
    return (up - down).sum()
