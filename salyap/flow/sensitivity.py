"""Solve for the integral (30) and its derivatives on one tile of points."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix

from salyap.flow.equations import BROKEN, INCONSISTENT, SOLVED, UNFINISHED, Equations, Problem
from salyap.flow.stepping import Controller, Dopri8, Method, integrate
from salyap.graph.features import has_switches
from salyap.graph.lanewise import lanewise

# Tangents cost d⁴ and the adjoint d³, but the adjoint takes two solves and stores the first.
MAX_TANGENT_DIM = 3
GROSS = 100


class Integrals(NamedTuple):
    """Results for each point. Derivatives beyond the order asked for are None."""

    value: Any
    vdot: Any
    grad: Any
    hessian: Any
    outcome: Any


def _each_lane(function: Callable[..., Any]) -> Callable[..., Any]:
    """`lanewise`, but for one lane, where writing out products would only slow compilation."""

    def mapped(*arrays: jax.Array) -> Any:
        if arrays[0].shape[-1] > 1:
            return lanewise(function)(*arrays)
        return function(*(array[..., 0] for array in arrays))[..., None]

    return mapped


class _Blocks(NamedTuple):
    """The parts of a state, stacked along its first axis."""

    shapes: Sequence[tuple[int, ...]]

    def split(self, state: jax.Array) -> list[jax.Array]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes]).tolist()
        return [
            state[start:end].reshape(*shape, *state.shape[1:])
            for start, end, shape in zip([0, *ends], ends, self.shapes, strict=False)
        ]

    def join(self, parts: Sequence[Any]) -> jax.Array:
        return jnp.concatenate([jnp.ravel(part) for part in parts])

    def rate(self, equations: Callable[..., Any], kappa: Any, *fixed: Any) -> Callable[..., Any]:
        def tile_rate(tau: jax.Array, *arrays: jax.Array) -> jax.Array:
            shrink = jnp.exp(-kappa * tau)
            return _each_lane(
                lambda *lane: self.join(equations(shrink, *lane[:-1], *self.split(lane[-1])))
            )(*fixed, *arrays)

        return tile_rate

    def controller(
        self, floors: Callable[..., Any], tolerance: Any, first_step: Any, *fixed: Any
    ) -> Controller:
        """Errors relative to the size of each block, or to its floor once it has died away."""

        def allowance(state: jax.Array, tolerance: jax.Array, *lane: Any) -> jax.Array:
            sizes = [jnp.max(block) for block in self.split(state)]
            pairs = zip(self.shapes, sizes, floors(*lane, *sizes), strict=False)
            return self.join([jnp.full(shape, tolerance * (s + low)) for shape, s, low in pairs])

        least = jnp.min(tolerance)
        return Controller(
            first_step=first_step,
            rtol=least,
            atol=least,
            norm=optimistix.max_norm,
            allowance=lambda state: _each_lane(allowance)(state, tolerance, *fixed),
        )


class _Start(NamedTuple):
    """For each lane its scale, its scaled offset and its tolerance; and the tile's first step."""

    r: Any
    y0: Any
    tolerance: Any
    first_step: Any


def uses_adjoints(dim: int, order: int) -> bool:
    return order > 0 and dim > MAX_TANGENT_DIM


def solve_tile(
    problem: Problem, offsets: jax.Array, order: int, method: Method, careful: bool
) -> Integrals:
    """Integrals for θ − θ* = `offsets`, of shape (d, lanes). The lanes stay last."""
    tightened = jnp.maximum(problem.tolerance * method.tighten, problem.least_tolerance)
    problem = problem._replace(tolerance=tightened)
    size = jnp.max(jnp.abs(offsets), axis=0)
    # At θ* itself, the Hessian is its limit from a point very near.
    r = jnp.maximum(size, 1e-100)
    y0 = offsets / jnp.where(size > 0, size, 1.0)
    equations = Equations(problem, careful)
    speeds = _each_lane(lambda r, y: equations.state(1.0, r, y)[0])(r, y0)
    usable = jnp.isfinite(speeds).all(axis=0)
    r, y0 = jnp.where(usable, r, r[jnp.argmax(usable)]), jnp.where(usable, y0, 0.0)
    closest = jnp.maximum(r * jnp.exp(-problem.kappa * problem.horizon), problem.near + 1e-300)
    tolerance = problem.tolerance + jnp.where(r < problem.near, 0.0, problem.noise / closest)
    speed = jnp.max(jnp.where(usable, jnp.abs(speeds), 0.0))
    start = _Start(r, y0, tolerance, jnp.minimum(problem.horizon / 2, 0.6 / speed))

    solve = _by_adjoints if uses_adjoints(len(y0), order) else _by_tangents
    (y, v, *derivatives), outcome = solve(equations, start, order, method)
    # Differentiating V(s(t, θ)) at t = 0 gives V̇ without a gradient, even where f is not smooth.
    vdot = jnp.sum(y * y - y0 * y0, axis=0) - 2 * problem.kappa * v
    if order:
        drift = speeds - problem.kappa * y0
        defect = _each_lane(equations.defect)(r, y0, drift, vdot, *derivatives)
        excess = defect / (problem.max_defect + 10 * (tolerance - problem.tolerance))
        # A kink explains any defect. Without one, a gross defect means that the answer is wrong.
        explained = has_switches(problem.field) | (excess < GROSS)
        failure = jnp.where(explained, INCONSISTENT, UNFINISHED)
        outcome = jnp.maximum(outcome, jnp.where(excess <= 1, SOLVED, failure))
    if method.shared_steps:
        outcome = jnp.minimum(outcome, UNFINISHED)  # The fault may be another lane's.
    outcome = jnp.where(usable, outcome, BROKEN)
    grad, hessian = size * derivatives[0] if order else None, derivatives[1] if order > 1 else None
    results = (size**2 * v, size**2 * vdot, grad, hessian)
    masked = jax.tree.map(lambda part: jnp.where(outcome < UNFINISHED, part, jnp.nan), results)
    return Integrals(*masked, outcome)  # type: ignore[call-arg]


def _forward(
    equations: Equations, start: _Start, order: int, **how: Any
) -> tuple[list[jax.Array], diffrax.Solution]:
    problem, d = equations.problem, len(start.y0)
    pairs = d * (d + 1) // 2
    blocks = _Blocks([(d,), (), (d, d), (d,), (pairs, d), (pairs,)][: 2 * order + 2])
    rest = [np.eye(d) if i == 2 else np.zeros(s) for i, s in enumerate(blocks.shapes) if i > 0]
    state = _each_lane(lambda y: blocks.join([y, *rest]))(start.y0)

    def floors(y: Any, v: Any, phi: Any = 0, grad: Any = 0, w: Any = 0, hessian: Any = 0) -> Any:
        # An error in y or a tangent matters only as far as it can move the integrals.
        typical = jnp.sqrt(v / problem.horizon) + 1e-150
        reach = 1 / (problem.horizon * typical)
        by_hessian = jnp.sqrt(hessian / problem.horizon) if order == 2 else jnp.inf
        by_grad = jnp.where(v > 0, grad * reach, jnp.inf if order == 2 else 0.0)
        return typical, 0, jnp.minimum(by_grad, by_hessian), 0, hessian * reach, 0

    rate = blocks.rate(equations.tangents, problem.kappa, start.r)
    controller = blocks.controller(floors, start.tolerance, start.first_step)
    solution = integrate(rate, state, (0.0, problem.horizon), controller, **how)
    return blocks.split(_final(solution)), solution


def _by_tangents(
    equations: Equations, start: _Start, order: int, method: Method
) -> tuple[list[jax.Array], jax.Array]:
    """y(T) and v; by order also ∇v, then ∇²v and the gradient of ‖y(T)‖². And the outcome."""
    how = {"solver": method.solver, "max_steps": method.max_steps}
    parts, solution = _forward(equations, start, order, **how)
    results = [parts[0], parts[1], *parts[3:4]]
    if order == 2:
        square = np.zeros((len(start.y0),) * 2, int)
        rows, columns = np.triu_indices(len(square))
        square[rows, columns] = square[columns, rows] = np.arange(len(rows))
        results += [parts[5][square], 2 * jnp.sum(parts[2] * parts[0], axis=1)]
    return results, _outcome(solution)


def _by_adjoints(
    equations: Equations, start: _Start, order: int, method: Method
) -> tuple[list[jax.Array], jax.Array]:
    problem, d = equations.problem, len(start.y0)
    # Interpolation between steps is of lower order than the steps.
    tighter = jnp.maximum(start.tolerance - 0.99 * problem.tolerance, problem.least_tolerance)
    (y, v), path = _forward(
        equations,
        start._replace(tolerance=tighter),
        order=0,
        solver=diffrax.Dopri8() if isinstance(method.solver, Dopri8) else method.solver,
        max_steps=method.max_stored_steps,
        saveat=diffrax.SaveAt(t1=True, dense=True),
    )
    blocks = _Blocks([(d,), (d, d), (d,)][: 2 * order - 1])
    rate = blocks.rate(equations.adjoints, problem.kappa, start.r)
    horizon = jnp.where(_outcome(path) == SOLVED, problem.horizon, 0.0)
    first_step = jnp.maximum(start.first_step, 1e-4 * problem.horizon)
    zeros = [np.zeros(d), np.zeros((d, d))]
    solution = integrate(
        lambda tau, state: rate(tau, path.evaluate(jnp.clip(tau, 0, horizon))[:d], state),
        _each_lane(lambda y: blocks.join([*zeros, 2 * y][: len(blocks.shapes)]))(y),
        (horizon, 0.0),
        blocks.controller(lambda v, *_: (0.01 * v, 0, 0.01), start.tolerance, first_step, v),
        method.solver,
        method.max_steps,
    )
    return [y, v, *blocks.split(_final(solution))], jnp.maximum(_outcome(path), _outcome(solution))


def _final(solution: diffrax.Solution) -> jax.Array:
    assert solution.ys is not None
    return solution.ys[-1]


def _outcome(solution: diffrax.Solution) -> jax.Array:
    results = diffrax.RESULTS
    unfinished = jnp.where(solution.result == results.max_steps_reached, UNFINISHED, BROKEN)
    return jnp.where(solution.result == results.successful, SOLVED, unfinished)
