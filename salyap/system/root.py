"""Find θ*, polish it to full precision, and tell a root from a point where f is merely small."""

from collections.abc import Iterator

import numpy as np

from salyap.graph.function import Function
from salyap.graph.precise import is_exactly_zero, precise_value
from salyap.system.newton import descend, newton, solve
from salyap.system.points import linearise, norms

EPS = float(np.finfo(np.float64).eps)
POLISH_STEPS = 100


def find_root(field: Function, guess: np.ndarray, affine: bool) -> np.ndarray | None:
    size = max(float(norms(guess)), 1.0)
    for candidate in [guess] if affine else _candidates(field, guess, size):
        root = polish(field, candidate, size, reach=np.inf if affine else 1e-3 * size)
        if root is not None:
            return root
    return None


def _candidates(field: Function, guess: np.ndarray, size: float) -> Iterator[np.ndarray]:
    """The cheapest attempts first, and those nearest the guess."""
    yield guess if not linearise(field, guess[None])[0].any() else newton(field, guess[None])[0]
    yield newton(field, descend(field, guess[None]))[0]
    radii = size * np.geomspace(1e-3, 1e6, 28 if len(guess) <= 200 else 3)
    around = radii[:, None] * np.random.default_rng(0).normal(size=(len(radii), len(guess)))
    starts = np.vstack([np.zeros_like(guess), guess + around])
    ends = newton(field, np.vstack([starts, descend(field, starts)]))
    yield from ends[is_near_root(field, ends, size)][:12]
    yield starts[0]


@np.errstate(all="ignore")
def is_near_root(field: Function, points: np.ndarray, size: float) -> np.ndarray:
    """A quick float64 filter for points worth polishing."""
    values, jacobians = linearise(field, points)
    slope = norms(jacobians.reshape(len(points), -1))
    small = norms(values) <= 1e-9 * slope * (norms(points) + size)
    return (small & (slope > 0)) | (~values.any(axis=1) & np.isnan(slope))


@np.errstate(all="ignore")
def polish(field: Function, point: np.ndarray, size: float, reach: float) -> np.ndarray | None:
    """The root near `point` to the last bit, or None if there is none within `reach`.

    The residual is computed precisely, so Newton's method is not stopped by rounding in f.
    `size` is the problem's scale, against which a coordinate may be taken for zero.
    """
    if not np.isfinite(point).all():
        return None
    start, previous = point, np.inf
    if is_exactly_zero(field, point):
        return point
    for _ in range(POLISH_STEPS):
        jacobian = linearise(field, point[None])[1][0]
        residual = precise_value(field, point)
        step = -_correction(jacobian, residual)
        length = float(norms(step))
        # A multiple root at zero is approached for ever and never reached.
        tidy = np.where(np.abs(point) < 1e-4 * size, 0.0, point)
        within_reach = not norms(tidy - point) > 16 * length
        if within_reach and (tidy != point).any() and is_exactly_zero(field, tidy):
            return tidy
        if not length < previous or np.array_equal(point + step, point):
            break
        point, previous = point + step, length
        if norms(point - start) > reach + 1e-3 * norms(start):
            return None
    settled = length <= 1e-9 * norms(point) + 1e-14 * size
    explained = norms(residual + jacobian @ step) <= 0.5 * norms(residual)
    if is_exactly_zero(field, point) or (
        settled and explained and _dips(field, point, jacobian, step)
    ):
        return point
    return None


def _correction(jacobian: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """J⁻¹f, leaving out the directions in which J is singular to within rounding."""
    if not np.isfinite(jacobian).all() or not np.isfinite(residual).all():
        return np.full(len(residual), np.nan)
    # Rows are scaled first: a slow equation is not a singular one.
    rows = np.where(jacobian.any(axis=1), np.abs(jacobian).max(axis=1), 1.0)
    scaled, target = jacobian / rows[:, None], residual / rows
    step = solve(scaled[None], target[None])[0]
    if norms(step) * EPS * len(step) > 0.01 * norms(target) and np.isfinite(target).all():
        return np.linalg.lstsq(scaled, target)[0]
    return step


def _dips(field: Function, point: np.ndarray, jacobian: np.ndarray, step: np.ndarray) -> bool:
    """Whether f is far larger on both sides of `point`. It is not, where f only fades away."""
    length = norms(step)
    if length == 0:
        return bool(np.linalg.matrix_rank(jacobian) == len(point))
    aside = step / length * 1e3 * max(length, EPS * norms(point))
    return all(
        norms(_correction(jacobian, precise_value(field, point + side))) > 30 * length
        for side in (aside, -aside)
    )
