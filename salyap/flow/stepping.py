"""One diffrax solve for a whole tile of points, which lie along the last axis."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import optimistix


class Method(NamedTuple):
    """One way to integrate a tile."""

    solver: diffrax.AbstractSolver
    tighten: float
    """The factor on the problem's tolerance."""
    max_steps: int
    max_stored_steps: int
    """The limit for a solve that is kept whole, for the adjoint to run back along."""
    shared_steps: bool
    """Whether the points step together. That is fast, but one hard point holds up the rest."""


class Dopri8(diffrax.AbstractAdaptiveSolver):
    """diffrax's Dopri8 with the sum for each stage written out, which runs up to 4x as fast."""

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar[Callable[..., Any]] = diffrax.LocalLinearInterpolation

    def order(self, terms: Any) -> int:
        return 8

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        tableau, dt = diffrax.Dopri8.tableau, terms.contr(t0, t1)
        # The last stage serves only interpolation.
        count = tableau.num_stages - 1
        nodes = jnp.asarray([0.0, *tableau.c[: count - 1]])

        def combined(weights: Any, slopes: Any) -> jax.Array:
            return dt * sum(w * slopes[j] for j, w in enumerate(weights) if w != 0)

        points = [lambda _: y0] + [
            lambda slopes, row=row: y0 + combined(row, slopes)
            for row in tableau.a_lower[: count - 1]
        ]

        def stage(i: Any, slopes: jax.Array) -> jax.Array:
            point = jax.lax.switch(i, points, slopes)
            return slopes.at[i].set(terms.vf(t0 + nodes[i] * (t1 - t0), point, args))

        slopes = jax.lax.fori_loop(0, count, stage, jnp.zeros((count, *y0.shape)))
        y1 = y0 + combined(tableau.b_sol[:count], slopes)
        error = combined(tableau.b_error[:count], slopes)
        return y1, error, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful


def stiff_solver() -> diffrax.AbstractSolver:
    # The default root finder takes rounding noise for divergence, and rejects every other step.
    return diffrax.Kvaerno5(root_finder=diffrax.with_stepsize_controller_tols(optimistix.Chord)())


class Controller(diffrax.AbstractAdaptiveStepSizeController):
    """Keeps the error of every lane under `allowance(state)`, an array like the state.

    diffrax's own controller allows an error entry by entry, with one absolute floor. Here sizes
    span a hundred decades between lanes, and an entry matters only beside the others of its block.
    """

    # Implicit solvers read rtol, atol and norm for their Newton iterations.
    rtol: Any
    atol: Any
    allowance: Callable[[jax.Array], jax.Array]
    norm: Callable[..., Any]
    first_step: Any
    """Not passed to diffrax, whose check on it is a host callback that stops export to CUDA."""

    def wrap(self, direction: Any) -> "Controller":
        return self

    def init(
        self, terms: Any, t0: Any, t1: Any, y0: Any, dt0: Any, args: Any, func: Any, order: Any
    ) -> tuple[Any, None]:
        return t0 + self.first_step, None

    def adapt_step_size(
        self,
        t0: Any,
        t1: Any,
        y0: Any,
        y1_candidate: Any,
        args: Any,
        y_error: Any,
        error_order: Any,
        controller_state: Any,
    ) -> Any:
        allowed = self.allowance(jnp.maximum(jnp.abs(y0), jnp.abs(y1_candidate)))
        ratios = jnp.abs(y_error) / (allowed + 1e-300)
        excess = jnp.max(jnp.where(jnp.isfinite(ratios + y1_candidate), ratios, jnp.inf))
        keep = excess <= 1
        start = jnp.where(keep, t1, t0)
        end = start + (t1 - t0) * jnp.clip(0.85 * excess ** (-1 / error_order), 0.2, 5.0)
        stuck = ~keep & (end - start <= 1e-15 * jnp.abs(start) + 1e-200)
        results = diffrax.RESULTS
        result = results.where(stuck, results.dt_min_reached, results.successful)
        return keep, start, end, False, None, result


def integrate(
    rate: Callable[[Any, jax.Array], jax.Array],
    start: jax.Array,
    span: tuple[Any, Any],
    controller: Controller,
    solver: diffrax.AbstractSolver,
    max_steps: int,
    **options: Any,
) -> diffrax.Solution:
    # diffrax calls the rate many times over while tracing; this way it is traced once.
    rate = jax.jit(rate)
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, state, _: rate(t, state)),
        solver,
        *span,
        None,
        start,
        stepsize_controller=controller,
        max_steps=max_steps,
        # Nothing is differentiated through the solve, and this adjoint keeps no checkpoints.
        adjoint=diffrax.ForwardMode(),
        throw=False,
        **options,
    )
