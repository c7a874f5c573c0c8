"""Ways to compute a Lyapunov function and its derivatives at rows of θ − θ*."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from salyap.batching.tiles import map_tiles
from salyap.flow.equations import INCONSISTENT
from salyap.graph.features import has_switches
from salyap.graph.function import Function
from salyap.system.layout import is_traced

if TYPE_CHECKING:
    from salyap.flow.integral import FlowIntegral

RELATIVE_STEP = 2e-4


class Form(Protocol):
    """Each method takes an array (n, d), from NumPy or traced by JAX."""

    def derivative(self, offsets: Any, order: int) -> Any:
        """V, ∇V or ∇²V, for order 0, 1 or 2."""

    def vdot(self, offsets: Any) -> Any: ...


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """V = xᵀPx with V̇ = xᵀQx, as V of (30) is for an affine f."""

    P: np.ndarray
    Q: np.ndarray

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of_linear_flow(cls, A: np.ndarray, kappa: float, horizon: float) -> "QuadraticForm":
        """P = ∫e^{Bᵀτ}e^{Bτ}dτ with B = A + κI: a series on a short interval, then doubling.

        A Lyapunov equation would fail where two eigenvalues of B sum to zero.
        """
        identity = np.eye(len(A))
        B = A + kappa * identity
        size = max(np.linalg.norm(B, 1), np.linalg.norm(B, np.inf)) * horizon
        doublings = max(0, math.ceil(math.log2(8 * size))) if size else 0
        step = horizon / 2**doublings
        P = term = step * identity
        for k in range(2, 14):
            half = term @ B * (step / k)
            term = half + half.T
            P = P + term
        flow = scipy.linalg.expm(step * B)
        for _ in range(doublings):
            P, flow = P + flow.T @ P @ flow, flow @ flow
        P = (P + P.T) / 2
        # AᵀP + PA is the same, but cancels when A is stiff.
        return cls(P, flow.T @ flow - identity - 2 * kappa * P)

    def derivative(self, offsets: Any, order: int) -> Any:
        if order == 2:
            return 2 * self.P + 0 * offsets.sum(axis=1)[:, None, None]
        return 2 * offsets @ self.P if order else (offsets @ self.P * offsets).sum(axis=1)

    def vdot(self, offsets: Any) -> Any:
        return (offsets @ self.Q * offsets).sum(axis=1)


@dataclass(frozen=True, eq=False)
class FlowForm:
    """V of (30) by integration.

    Autodiff does not see what a trajectory gains by crossing a kink or a jump of f. At points
    where that shows, a derivative is taken as central differences of the one below it.
    """

    integral: "FlowIntegral"

    def derivative(self, offsets: Any, order: int) -> Any:
        solved = self.integral(offsets, order)
        values = (solved.value, solved.grad, solved.hessian)[order]
        crossed = solved.outcome == INCONSISTENT
        if order == 0 or not has_switches(self.integral.problem.field):
            return values
        if is_traced(offsets):
            return jax.lax.cond(
                crossed.any(),
                lambda: jnp.where(crossed, self._differenced(offsets, order).T, values.T).T,
                lambda: values,
            )
        if crossed.any():
            values[crossed] = self._differenced(offsets[crossed], order)
        return values

    def vdot(self, offsets: Any) -> Any:
        return self.integral(offsets, 0).vdot

    def _differenced(self, offsets: Any, order: int) -> Any:
        count, d = offsets.shape
        step = RELATIVE_STEP * abs(offsets).max(axis=1)
        shifted = offsets[:, None] + step[:, None, None] * np.vstack([np.eye(d), -np.eye(d)])
        around = FlowForm(self.integral.tightest()).derivative(shifted.reshape(-1, d), order - 1)
        around = around.reshape(count, 2, d, *around.shape[1:])
        slopes = ((around[:, 0] - around[:, 1]).T / (2 * step)).T
        return slopes if order == 1 else (slopes + slopes.swapaxes(1, 2)) / 2


@dataclass(frozen=True, eq=False)
class AutodiffForm:
    """The user's own V, a function of flat θ."""

    function: Callable[[jax.Array], jax.Array]
    field: Function
    root: np.ndarray

    def derivative(self, offsets: Any, order: int) -> Any:
        return self._mapped(order, offsets)

    def vdot(self, offsets: Any) -> Any:
        return self._mapped(3, offsets)

    @cached_property
    def _compiled(self) -> list[Any]:
        def vdot(theta: jax.Array) -> jax.Array:
            return jax.jvp(self.function, (theta,), (self.field(theta),))[1]

        parts = self.function, jax.grad(self.function), jax.hessian(self.function), vdot
        return [jax.jit(jax.vmap(part)) for part in parts]

    def _mapped(self, part: int, offsets: Any) -> Any:
        if is_traced(offsets):
            return self._compiled[part](self.root + offsets)
        return map_tiles(self._compiled[part], self.root + offsets, width=128)
