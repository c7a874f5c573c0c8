"""Bounds on how fast a field that vanishes at the origin moves a quadratic form V = xᵀPx."""

import math
from collections.abc import Sequence
from typing import final

import numpy as np
from gmpy2 import mpq

from salyap.proof.algebra import power, times
from salyap.proof.branch import Cells, Supremum, maximise
from salyap.proof.calculus import derivative, expand
from salyap.proof.expression import Expr, combine, in_order, variable
from salyap.proof.interval import TINY, Interval, norm
from salyap.proof.limits import NoProof
from salyap.proof.program import Program


def _axes(dim: int) -> tuple[list[Expr], list[Expr]]:
    """The variables x and u of a cell."""
    return [variable(i) for i in range(dim)], [variable(dim + i) for i in range(dim)]


def _along_rays(field: Sequence[Expr]) -> list[Expr]:
    """Df(x)·u. On a cell that reaches the origin, its mean along each ray is f(x)/t."""
    return derivative(field, dict(zip(*_axes(len(field)), strict=True)))


def _inner(metric: np.ndarray, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    """leftᵀ·P·right, through the exact LDLᵀ factors of P, so that a square stays a square."""
    rest, terms = np.frompyfunc(mpq, 1, 1)(metric), []
    for k in range(len(metric)):
        pivot = rest[k, k]
        if pivot <= 0:
            raise NoProof("the matrix P is not positive definite")
        column = rest[k] / pivot
        rest = rest - np.outer(column, column) * pivot
        a, b = (combine(zip(side, column, strict=True)) for side in (left, right))
        terms.append((power(a, 2) if a is b else times(a, b), pivot))
    return combine(terms)


def _lowest(uppers: np.ndarray) -> np.ndarray:
    """The best of several bounds, of which some may be NaN."""
    return np.fmin.reduce(uppers, axis=0)


@final
class Rate:
    """xᵀPf(x)/xᵀPx, which is V̇/2V."""

    def __init__(self, field: Sequence[Expr], metric: np.ndarray) -> None:
        self.dim = len(field)
        x, u = _axes(self.dim)
        value, slope = _inner(metric, x, field), _inner(metric, u, _along_rays(field))
        # Multiplied out, terms cancel. As written, signs show. Either may enclose better.
        self._value = Program([_inner(metric, u, u), value, expand(value)])
        self._slope = Program([slope, expand(slope)])
        self._has_logs = any(node.op in ("log", "asinh") for node in in_order(field))

    def _enclose(self, cells: Cells) -> tuple[np.ndarray, np.ndarray, Interval]:
        """Upper bounds on the rate, where V̇ is known to be negative, and uᵀPu."""
        scale, values = cells.scale, cells.enclose(self._value)
        size, values = values.plain[0], values.at(slice(1, None))
        upper = _lowest(values.over(2, scale).hi)
        near, far = np.isinf(scale.lo), np.isinf(scale.hi)
        if near.any():
            upper[near] = np.fmin(
                upper[near], _lowest(cells.at(near).enclose(self._slope).plain.hi)
            )
        if self._has_logs and far.any():
            flat = cells.at(far).scale._replace(logs_grow=False)
            again = self._value(cells.at(far).inputs, flat).at(slice(1, None))
            upper[far] = np.fmin(upper[far], _lowest(again.over(2, flat).hi))
        falls = (upper < 0) | (values.strict & (values.plain.hi <= 0)).any(axis=0)
        rate = (Interval(upper) / size).hi
        return np.where(upper <= 0, np.fmin(rate, 0), rate), falls, size

    def supremum(self, work: float, **stop: float) -> Supremum:
        return maximise(
            lambda cells: self._enclose(cells)[0], self.dim, self._programs, work, **stop
        )

    def is_negative(self, work: float) -> bool:
        """Whether sup V̇ < 0 on every annulus."""

        def bound(cells: Cells) -> np.ndarray:
            rate, falls, _ = self._enclose(cells)
            return np.where(falls, -1.0, np.maximum(rate, 0))

        return maximise(bound, self.dim, self._programs, work, enough=-1, hopeless=0).upper < 0

    def is_nonpositive(self, work: float) -> bool:
        return self.supremum(work, tolerance=0, enough=0, hopeless=TINY).upper <= 0

    def near_origin(self) -> float:
        """About the greatest rate beside the origin. It is an estimate, not a bound."""
        points = Cells.covering(self.dim).divided(1024).centres
        points.lo[:, -1] = -20.0
        return float(self._enclose(points)[0].max())

    def largest_level(self, decay: float, work: float) -> float:
        """A level such that V̇ ≤ −2·decay·V wherever V is under it."""

        def bound(cells: Cells) -> np.ndarray:
            rate, _, size = self._enclose(cells)
            return np.where(rate <= -decay, -math.inf, -(cells.radii**2 * size).lo)

        return -maximise(bound, self.dim, self._programs, work, tolerance=0.02).upper

    @property
    def _programs(self) -> list[Program]:
        return [self._value, self._slope]


def growth_bound(field: Sequence[Expr], work: float) -> float:
    """A bound on sup ‖f(x)‖/‖x‖."""
    value, slope = Program(field), Program(_along_rays(field))

    def bound(cells: Cells) -> np.ndarray:
        upper = norm(cells.enclose(value).over(1, cells.scale)).hi
        near = np.isinf(cells.scale.lo)
        if near.any():
            upper[near] = np.fmin(upper[near], norm(cells.at(near).enclose(slope).plain).hi)
        return (Interval(upper) / norm(cells.directions)).hi

    return maximise(bound, len(field), [value, slope], work, tolerance=0.02).upper


def possible_roots(field: Sequence[Expr], work: float) -> Cells | None:
    """Cells that may hold a root other than the origin, or None if there is no such root."""
    value, slope = Program(field), Program(_along_rays(field))

    def bound(cells: Cells) -> np.ndarray:
        clear = cells.enclose(value).strict.any(axis=0)
        near = np.isinf(cells.scale.lo)
        if near.any():
            clear[near] |= cells.at(near).enclose(slope).plain.excludes_zero.any(axis=0)
        return 1.0 - clear

    found = maximise(bound, len(field), [value, slope], work, enough=0, tolerance=-0.5)
    return found.worst if found.upper > 0 else None
