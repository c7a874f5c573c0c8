"""How θ moves, given a measurement: recursion (2) and its variants."""

from typing import Any, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from salyap.graph.function import Function
from salyap.inputs import InputError, real_number
from salyap.sa.capture import capture, flat_value, require_function, vector_like
from salyap.sa.optimiser import Optimiser
from salyap.sa.schedules import Constant, PerLeaf, Schedule, as_schedule
from salyap.sa.sources import State
from salyap.system.layout import Layout


@final
class Rule(eqx.Module):
    """θ ← projection(θ + α_t · update(y)), and the Polyak-Ruppert average of θ."""

    schedule: Schedule
    optimiser: Optimiser | None
    projection: Function | None
    average_from: float | None

    def __init__(
        self,
        layout: Layout,
        theta0: np.ndarray,
        schedule: Any,
        update: Any,
        projection: Any,
        average: bool,
        average_from: int | None,
    ) -> None:
        if schedule is None and update is None:
            raise InputError("give schedule=, such as salyap.PowerLaw(), or an optax update=")
        self.schedule = Constant(1.0) if schedule is None else as_schedule(schedule, layout)
        self.optimiser = None if update is None else Optimiser(update, layout, theta0)
        self.projection = None if projection is None else _capture_projection(projection, layout)
        if not isinstance(average, bool | np.bool_):
            raise InputError("average must be True or False; average_from= sets where it starts")
        if average_from is None:
            self.average_from = 0.0 if average else None
        else:
            self.average_from = real_number("average_from", average_from, at_least=0) // 1

    @property
    def is_plain(self) -> bool:
        extras = self.optimiser is not None or self.projection is not None
        return not extras and not isinstance(self.schedule, PerLeaf)

    def first_memory(self, theta: jax.Array) -> State:
        return () if self.optimiser is None else self.optimiser.start(theta)

    def first_average(self, theta: jax.Array) -> jax.Array | None:
        return None if self.average_from is None else theta

    def move(
        self, theta: jax.Array, memory: State, size: jax.Array, y: jax.Array
    ) -> tuple[jax.Array, State, jax.Array]:
        """The next θ, the optimiser's next memory, and the change that was asked for."""
        if self.optimiser is not None:
            y, memory = self.optimiser.direction(theta, y, memory)
        change = size * y
        moved = theta + change
        if self.projection is not None:
            # A projection must not bring a diverged run back.
            moved = jnp.where(jnp.isfinite(moved).all(), self.projection(moved), jnp.nan)
        return moved, memory, change

    def averaged(self, average: Any, theta: jax.Array, step: jax.Array) -> jax.Array | None:
        """The mean of the iterates after `average_from`, of which `theta` follows step `step`."""
        if self.average_from is None:
            return None
        weight = 1 / jnp.maximum(step + 1 - self.average_from, 1)
        return jnp.where(weight == 1, theta, average + weight * (theta - average))


def _capture_projection(projection: Any, layout: Layout) -> Function:
    require_function("projection", projection, "lambda theta: jnp.clip(theta, -1, 1)")

    def project(theta: jax.Array) -> jax.Array:
        return flat_value("projection", layout, projection(layout.unflatten(theta)))

    return capture("projection", project, vector_like(layout))
