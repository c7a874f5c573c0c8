"""The integral (30) at any number of points: the fastest method first, sturdier ones as needed."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

from salyap.batching.kernel import kernel
from salyap.batching.tiles import local_hardware, map_tiles, power_below
from salyap.flow.equations import INCONSISTENT, UNFINISHED, Problem
from salyap.flow.sensitivity import Integrals, solve_tile, uses_adjoints
from salyap.flow.stepping import Dopri8, Method, stiff_solver
from salyap.system import System
from salyap.system.layout import is_traced
from salyap.system.points import derivatives_along, linearise
from salyap.system.resolution import resolution
from salyap.system.root import EPS
from salyap.system.system import beside

# Beyond this product of the horizon and the fastest rate, an implicit solver takes less time.
STIFF = 5000.0
FEW_LANES = 8
CACHED_NUMBERS = 10_000


@dataclass(frozen=True, eq=False)
class FlowIntegral:
    problem: Problem
    solver: diffrax.AbstractSolver | None
    stiff_at_root: bool
    stiff_elsewhere: bool
    singular: bool
    """Whether autodiff gives NaN at θ*, as it does for a norm."""
    patient: bool = True
    """Whether to spend seconds on one hard point. A search, which meets thousands, does not."""

    @classmethod
    def of(
        cls, system: System, kappa: float, horizon: float, rtol: float, solver: Any
    ) -> "FlowIntegral":
        root = system.flat_root
        radii = np.geomspace(1e-2, 1e8, 16)[:, None]
        probes = root + radii * np.random.default_rng(0).normal(size=(len(radii), system.dim))
        elsewhere = horizon * np.abs(linearise(system.field, probes)[1]).sum(axis=2).max()
        at_root = horizon * np.abs(np.linalg.eigvals(np.nan_to_num(system.jacobian))).max()
        singular = not np.isfinite(derivatives_along(system.field, root[None], probes[:1])).all()
        problem = Problem(
            system.field,
            root,
            kappa,
            horizon,
            tolerance=rtol / 4,
            least_tolerance=np.clip(EPS * at_root, 1e-14, 1e-8),
            max_defect=max(rtol / 5, 1e-10),
            near=resolution(system).near,
            noise=resolution(system).noise,
            beside_root=beside(root),
        )
        return cls(problem, solver, at_root > STIFF, not elsewhere < STIFF, singular)

    def tightest(self) -> "FlowIntegral":
        return replace(self, problem=self.problem._replace(tolerance=0.0))

    def hasty(self, rtol: float) -> "FlowIntegral":
        problem = self.problem._replace(tolerance=rtol / 10, max_defect=rtol / 5)
        return replace(self, problem=problem, patient=False)

    def __call__(self, offsets: Any, order: int) -> Integrals:
        """Integrals at θ − θ* = each row of `offsets`; NaN for a row that no method solves."""
        return self._traced(offsets, order) if is_traced(offsets) else self._eager(offsets, order)

    def _methods(self, order: int) -> list[Method]:
        implicit = Method(self.solver or stiff_solver(), 0.004, 4096, 2048, shared_steps=False)
        if isinstance(self.solver, diffrax.AbstractImplicitSolver) or (
            self.solver is None and self.stiff_at_root
        ):
            return [implicit]
        first = Method(Dopri8(), 1.0, 512, 48, shared_steps=True)
        # A tolerance this tight finds the thin layers that `Equations.defect` reports missed.
        alone = Method(Dopri8(), 4e-8, 32768, 4096, shared_steps=False)
        if self.solver is not None:
            first = first._replace(solver=self.solver, tighten=0.01)
            return [first, alone._replace(solver=self.solver, tighten=0.001)]
        longer = first._replace(max_steps=2048, max_stored_steps=512)
        stores = uses_adjoints(len(self.problem.root), order)
        if not self.patient:
            return [first, alone._replace(tighten=1e-4, max_steps=1024, max_stored_steps=512)]
        # At the very tightest, the adjoint can drown in the rounding of the path that it follows.
        looser = alone._replace(tighten=4e-7)
        return [first, longer, alone, looser, implicit] if stores else [first, alone, implicit]

    def _width(self, count: int, order: int, method: Method, hardware: Any) -> int:
        d, graph = len(self.problem.root), self.problem.field.graph
        largest = max([d, *(math.prod(graph.types[n.outputs[0]].shape) for n in graph.nodes)])
        adjoint = uses_adjoints(d, order)
        numbers = largest * ((1, 2, d + 1) if adjoint else (1, d + 1, (d + 1) ** 2))[order]
        narrow = min(power_below(CACHED_NUMBERS // numbers), 2048)
        if count <= FEW_LANES or not method.shared_steps:
            narrow = min(narrow, FEW_LANES)
        stored = 16 * (d + 1) * method.max_stored_steps if adjoint else 0
        return hardware.tile_width(count, narrow, 8 * (40 * numbers + stored))

    def _eager(self, offsets: np.ndarray, order: int) -> Integrals:
        hardware = local_hardware()
        sizes = functools.reduce(np.maximum, np.abs(offsets).T)
        # Points at like distances need like steps.
        pending, results = np.argsort(sizes), None

        # The weight e^{2κτ} magnifies rounding in f as much as a start this much nearer would.
        shrink = math.exp(-self.problem.kappa * self.problem.horizon)

        def solve(method: Method, tile: np.ndarray, sizes: np.ndarray) -> Integrals:
            careful = self.singular or bool(sizes[0] * shrink < self.problem.near)
            return _solve_rows(self.problem, tile, order=order, method=method, careful=careful)

        for method in self._methods(order):
            width = self._width(len(pending), order, method, hardware)
            work = functools.partial(solve, method)
            solved = map_tiles(work, offsets.take(pending, axis=0), sizes[pending], width=width)
            if results is None:
                places = np.empty_like(pending)
                places[pending] = np.arange(len(pending))
                results = jax.tree.map(functools.partial(np.take, indices=places, axis=0), solved)
            else:
                for whole, part in zip(*map(jax.tree.leaves, (results, solved)), strict=True):
                    whole[pending] = part
            pending = pending[_worth_retrying(solved.outcome, method)]
            if not len(pending):
                break
        assert results is not None
        return results

    def _traced(self, offsets: jax.Array, order: int) -> Integrals:
        """The same inside the user's transformations, where every method must be compiled."""

        @custom_vmap
        def solve(rows: jax.Array) -> Integrals:
            careful, plan = (
                self.singular or self.problem.near > 0,
                self._traced_plan(len(rows), order),
            )
            return _solve_traced(self.problem, rows, order, careful, plan)

        @solve.def_vmap
        def as_more_rows(size: int, batched: Any, rows: jax.Array) -> tuple[Any, Any]:
            flat = solve(rows.reshape(-1, rows.shape[-1]))
            results = jax.tree.map(lambda a: a.reshape(size, -1, *a.shape[1:]), flat)
            return results, jax.tree.map(lambda _: True, results)

        return solve(offsets)

    def _traced_plan(self, count: int, order: int) -> tuple[tuple[Method, int], ...]:
        methods = self._methods(order)
        if len(methods) > 2 and self.solver is None and not self.stiff_elsewhere:
            methods.pop()
        if count <= FEW_LANES:
            methods = [method for method in methods if not method.shared_steps]
        hardware = local_hardware()
        return tuple((m, min(self._width(count, order, m, hardware), count)) for m in methods)


def _worth_retrying(outcome: Any, last: Method) -> Any:
    """What is still inconsistent alone, at the tightest tolerance, has crossed a kink."""
    return (outcome == UNFINISHED) | ((outcome == INCONSISTENT) & last.shared_steps)


@kernel("order", "method", "careful")
def _solve_rows(
    problem: Problem, rows: jax.Array, order: int, method: Method, careful: bool
) -> Integrals:
    def together(rows: jax.Array) -> Integrals:
        solved = solve_tile(problem, rows.T, order, method, careful)
        return jax.tree.map(lambda part: jnp.moveaxis(part, -1, 0), solved)

    if method.shared_steps:
        return together(rows)
    return jax.tree.map(lambda part: part[:, 0], jax.vmap(together)(rows[:, None]))


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _solve_traced(
    problem: Problem,
    rows: jax.Array,
    order: int,
    careful: bool,
    plan: tuple[tuple[Method, int], ...],
) -> Integrals:
    count, d = rows.shape
    blank = [jnp.zeros((count, *shape)) for shape in [(), (), (d,), (d, d)][: order + 2]]
    results = Integrals(*blank, *[None] * (2 - order), jnp.full(count, UNFINISHED))  # type: ignore[call-arg]
    pending = jnp.ones(count, bool)
    for method, width in plan:

        def retry(tile: Any, method: Method = method) -> Integrals:
            rows, pending, old = tile

            def solve() -> Integrals:
                chosen = jnp.where(pending[:, None], rows, rows[jnp.argmax(pending)])
                new = _solve_rows.function(problem, chosen, order, method, careful)
                return jax.tree.map(lambda a, b: jnp.where(pending, a.T, b.T).T, new, old)

            return jax.lax.cond(pending.any(), solve, lambda: old)

        tiles = np.minimum(np.arange(-(-count // width) * width), count - 1).reshape(-1, width)
        solved = jax.lax.map(retry, jax.tree.map(lambda a, i=tiles: a[i], (rows, pending, results)))
        results = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:count], solved)
        pending &= _worth_retrying(results.outcome, method)
    return results
