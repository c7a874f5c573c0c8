"""Solve for the integral (30) and its derivatives on one tile of points."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix

from salyap.flow.control import Controller, Lookout
from salyap.flow.crossing import Crossing, cross
from salyap.flow.equations import (
    BROKEN,
    IN_DOUBT,
    MAX_TANGENT_DIM,
    SOLVED,
    UNFINISHED,
    Equations,
    Problem,
)
from salyap.flow.lanes import each_lane, only_lane
from salyap.flow.stepping import Dopri8, Method, Solved, integrate, retrace
from salyap.flow.watch import GRAIN, Reading, Watch, switches

# Past a narrow feature tangents keep more digits, and need no path to be retraced.
MAX_HARD_TANGENT_DIM = 12
# The error of a whole solve, in tolerances of one step.
BUILD_UP = 10
# The defect sees only part of an error, so its bound is cut to this while a tighter try remains.
WARY = 0.05
# The narrowest band around a switch, relative to θ − θ*, that leaves room for rounding.
FINEST = 1e-12
# A start is moved off a switch only by less than this share of θ − θ*.
MAX_NUDGE = 1e-8


class Integrals(NamedTuple):
    """Results for each point. Derivatives beyond the order asked for are None."""

    value: Any
    vdot: Any
    grad: Any
    hessian: Any
    outcome: Any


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
            return each_lane(
                lambda *lane: self.join(equations(shrink, *lane[:-1], *self.split(lane[-1])))
            )(*fixed, *arrays)

        return tile_rate

    def controller(
        self, floors: Callable[..., Any], tolerance: Any, *fixed: Any, **settings: Any
    ) -> Controller:
        """Errors relative to the size of each block, or to its floor once it has died away."""

        def allowance(state: jax.Array, tolerance: jax.Array, *lane: Any) -> jax.Array:
            sizes = [jnp.max(block) for block in self.split(state)]
            pairs = zip(self.shapes, sizes, floors(*lane, *sizes), strict=False)
            return self.join([jnp.full(shape, tolerance * (s + low)) for shape, s, low in pairs])

        least = jnp.min(tolerance)
        return Controller(
            **settings,
            rtol=least,
            atol=least,
            norm=optimistix.max_norm,
            allowance=lambda state: each_lane(allowance)(state, tolerance, *fixed),
        )


class _Start(NamedTuple):
    """For each lane its scale, its scaled offset and its tolerance; and the tile's first step."""

    r: Any
    y0: Any
    tolerance: Any
    first_step: Any


def uses_adjoints(dim: int, order: int, method: Method) -> bool:
    return order > 0 and dim > (MAX_HARD_TANGENT_DIM if method.retraces else MAX_TANGENT_DIM)


def solve_tile(
    problem: Problem, offsets: jax.Array, tighten: Any, order: int, method: Method, careful: bool
) -> Integrals:
    """Integrals for θ − θ* = `offsets`, of shape (d, lanes). The lanes stay last."""
    tightened = jnp.maximum(problem.tolerance * tighten, problem.least_tolerance)
    problem = problem._replace(tolerance=tightened)
    size = jnp.max(jnp.abs(offsets), axis=0)
    # At θ* itself, the Hessian is its limit from a point very near.
    r = jnp.maximum(size, 1e-100)
    y0 = offsets / jnp.where(size > 0, size, 1.0)
    equations = Equations(problem, careful)
    if order and not (method.shared_steps or method.by_identities) and switches(problem.field):
        y0 = each_lane(functools.partial(_off_switches, problem))(r, y0)
    speeds = each_lane(lambda r, y: equations.state(1.0, r, y)[0])(r, y0)
    usable = jnp.isfinite(speeds).all(axis=0)
    r, y0 = jnp.where(usable, r, r[jnp.argmax(usable)]), jnp.where(usable, y0, 0.0)
    closest = jnp.maximum(r * jnp.exp(-problem.kappa * problem.horizon), problem.near + 1e-300)
    tolerance = problem.tolerance + jnp.where(r < problem.near, 0.0, problem.noise / closest)
    speed = jnp.max(jnp.where(usable, jnp.abs(speeds), 0.0))
    start = _Start(r, y0, tolerance, jnp.minimum(problem.horizon / 2, 0.6 / speed))

    solve = _by_adjoints if uses_adjoints(len(y0), order, method) else _by_tangents
    (y, v, *derivatives), outcome = solve(
        equations, start, 0 if method.by_identities else order, method
    )
    # Differentiating V(s(t, θ)) at t = 0 gives V̇ without a gradient, even where f is not smooth.
    vdot = jnp.sum(y * y - y0 * y0, axis=0) - 2 * problem.kappa * v
    if order:
        drift = speeds - problem.kappa * y0
        if method.by_identities:
            *derivatives, first, second = each_lane(equations.by_identities)(r, y0, y, drift, vdot)
            defect = BUILD_UP * tolerance * (first, second)[order - 1]
        else:
            defect = each_lane(equations.defect)(r, y0, drift, vdot, *derivatives)
        bound = problem.max_defect * jnp.where(
            method.wary | (tighten > method.tighten[-1]), WARY, 1.0
        )
        sound = defect <= bound + BUILD_UP * (tolerance - problem.tolerance)
        outcome = jnp.maximum(outcome, jnp.where(sound, SOLVED, IN_DOUBT))
    if method.shared_steps:
        outcome = jnp.minimum(outcome, UNFINISHED)  # The fault may be another lane's.
    outcome = jnp.where(usable, outcome, BROKEN)
    grad, hessian = size * derivatives[0] if order else None, derivatives[1] if order > 1 else None
    results = (size**2 * v, size**2 * vdot, grad, hessian)
    masked = jax.tree.map(lambda part: jnp.where(outcome == SOLVED, part, jnp.nan), results)
    return Integrals(*masked, outcome)  # type: ignore[call-arg]


def _off_switches(problem: Problem, r: jax.Array, y0: jax.Array) -> jax.Array:
    """A start that is exactly on a switch, moved on a hair, so that one side's formula holds."""
    watch, theta = Watch(problem.field, problem.root, problem.horizon, True), problem.root + r * y0
    velocity, nudge = problem.field(theta), GRAIN * jnp.max(jnp.abs(theta)) / r
    value, slope = watch.along(theta, velocity)
    on_one = jnp.any(watch.critical & (value == 0) & (jnp.abs(slope) > 0)) & (nudge < MAX_NUDGE)
    return jnp.where(on_one, y0 + nudge * velocity / jnp.max(jnp.abs(velocity)), y0)


def _lookout(
    watch: Watch,
    kappa: Any,
    start: _Start,
    y_at: Callable[[jax.Array, jax.Array], jax.Array],
    order: int,
    carry: Callable[[Crossing, jax.Array, jax.Array], jax.Array],
) -> Lookout:
    """`y_at(time, state)` is y, and `carry(crossing, y, state)` takes one lane over a switch."""

    def scale(time: jax.Array) -> jax.Array:
        return start.r * jnp.exp(-kappa * watch.direction * time)

    def read(time: jax.Array, state: jax.Array) -> Reading:
        offsets = scale(time) * y_at(time, state)
        return each_lane(watch.read)(
            jnp.full_like(start.r, time), offsets, jnp.maximum(start.tolerance, FINEST)
        )

    def over(time: jax.Array, state: jax.Array, ends: tuple[Reading, Reading]) -> jax.Array:
        ends, size, y, state = only_lane((ends, scale(time), y_at(time, state), state))
        return cross(watch, ends, size, order, lambda at, s: carry(at, y, s), state)[:, None]

    corrects = order > 0 and watch.locates and switches(watch.field)
    return Lookout(watch, read, over if corrects else None)


def _forward(
    equations: Equations, start: _Start, order: int, method: Method, dense: bool = False
) -> tuple[list[jax.Array], Solved]:
    problem, d = equations.problem, len(start.y0)
    pairs = d * (d + 1) // 2
    blocks = _Blocks([(d,), (), (d, d), (d,), (pairs, d), (pairs,)][: 2 * order + 2])
    rest = [np.eye(d) if i == 2 else np.zeros(s) for i, s in enumerate(blocks.shapes) if i > 0]
    state = each_lane(lambda y: blocks.join([y, *rest]))(start.y0)

    def floors(y: Any, v: Any, phi: Any = 0, grad: Any = 0, w: Any = 0, hessian: Any = 0) -> Any:
        # An error in y or a tangent matters only as far as it can move the integrals.
        typical = jnp.sqrt(v / problem.horizon) + 1e-150
        reach = 1 / (problem.horizon * typical)
        by_hessian = jnp.sqrt(hessian / problem.horizon) if order == 2 else jnp.inf
        by_grad = jnp.where(v > 0, grad * reach, jnp.inf if order == 2 else 0.0)
        return typical, 0, jnp.minimum(by_grad, by_hessian), 0, hessian * reach, 0

    rate = blocks.rate(equations.tangents, problem.kappa, start.r)
    lookout = _lookout(
        Watch(problem.field, problem.root, problem.horizon, locates=not method.shared_steps),
        problem.kappa,
        start,
        lambda _, state: state[:d],
        order,
        lambda crossing, _, state: blocks.join(crossing.tangents(*blocks.split(state))),
    )
    controller = blocks.controller(
        floors,
        start.tolerance,
        first_step=start.first_step,
        end=problem.horizon,
        max_steps=method.max_stored_steps if dense else method.max_steps,
        lookout=lookout,
    )
    solved = integrate(rate, 0.0, state, controller, method.solver, dense)
    return blocks.split(solved.state), solved


def _by_tangents(
    equations: Equations, start: _Start, order: int, method: Method
) -> tuple[list[jax.Array], jax.Array]:
    """y(T) and v; by order also ∇v, then ∇²v and the gradient of ‖y(T)‖². And the outcome."""
    parts, solution = _forward(equations, start, order, method)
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
    interpolates = isinstance(method.solver, Dopri8) and not method.retraces
    storing = method._replace(solver=diffrax.Dopri8()) if interpolates else method
    (y, v), forward = _forward(equations, start._replace(tolerance=tighter), 0, storing, dense=True)
    blocks = _Blocks([(d,), (d, d), (d,)][: 2 * order - 1])
    rate = blocks.rate(equations.adjoints, problem.kappa, start.r)
    horizon = jnp.where(jnp.any(_outcome(forward) == SOLVED), problem.horizon, 0.0)

    # The time of this solve is −τ, which keeps the resolution of τ where the path is fastest.
    @jax.jit
    def y_at(time: jax.Array, _: jax.Array) -> jax.Array:
        assert forward.path is not None
        tau = jnp.clip(-time, 0, horizon)
        if not method.retraces:
            return forward.path.evaluate(tau)[:d]
        onward = _Blocks([(d,), ()]).rate(equations.tangents, problem.kappa, start.r)
        return retrace(onward, forward.path, tau)[:d]

    lookout = _lookout(
        Watch(problem.field, problem.root, problem.horizon, locates=True, direction=-1.0),
        problem.kappa,
        start,
        y_at,
        order,
        lambda crossing, y, state: blocks.join(crossing.adjoints(y, *blocks.split(state))),
    )
    controller = blocks.controller(
        lambda v, *_: (0.01 * v, 0, 0.01),
        start.tolerance,
        v,
        first_step=jnp.maximum(start.first_step, 1e-4 * problem.horizon),
        end=0.0,
        max_steps=method.max_steps,
        # Lanes that still share their steps have met nothing narrow.
        lookout=None if method.shared_steps else lookout,
    )
    zeros = [np.zeros(d), np.zeros((d, d))]
    backward = integrate(
        lambda time, state: -rate(-time, y_at(time, state), state),
        -horizon,
        each_lane(lambda y: blocks.join([*zeros, 2 * y][: len(blocks.shapes)]))(y),
        controller,
        method.solver,
        left=forward.left,
    )
    return [y, v, *blocks.split(backward.state)], jnp.maximum(_outcome(forward), _outcome(backward))


def _outcome(solved: Solved) -> jax.Array:
    results = diffrax.RESULTS
    unfinished = jnp.where(solved.result == results.max_steps_reached, UNFINISHED, BROKEN)
    outcome = jnp.where(solved.result == results.successful, SOLVED, unfinished)
    return jnp.where(solved.left, IN_DOUBT, outcome)
