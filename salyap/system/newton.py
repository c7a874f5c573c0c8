"""Iterations that head for roots of f from many starts at once. They certify nothing."""

import functools

import jax
import numpy as np

from salyap.batching.kernel import kernel
from salyap.batching.tiles import map_tiles
from salyap.graph.function import Function


@kernel()
def _linearise(field: Function, points: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.vmap(jax.jacfwd(lambda theta: (field(theta),) * 2, has_aux=True))(points)[::-1]


@kernel()
def _values(field: Function, points: jax.Array) -> jax.Array:
    return jax.vmap(field)(points)


def linearise(field: Function, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """f and its Jacobian at each row of `points`."""
    width = int(np.clip(2**15 // points.shape[1] ** 2, 1, 256))
    return map_tiles(functools.partial(_linearise, field), points, width=width)


def values_at(field: Function, points: np.ndarray) -> np.ndarray:
    """f at each row of `points`. In low dimension this shares the code compiled for `linearise`."""
    if points.shape[1] <= 8:
        return linearise(field, points)[0]
    return map_tiles(functools.partial(_values, field), points, width=64)


def norms(vectors: np.ndarray) -> np.ndarray:
    """Euclidean norms along the last axis, without overflow or underflow."""
    return np.hypot.reduce(vectors, axis=-1, initial=0.0)


def solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve a batch of linear systems: by least squares if singular, as NaN if not finite."""
    result = np.full(vectors.shape, np.nan)
    finite = np.isfinite(matrices).all(axis=(1, 2)) & np.isfinite(vectors).all(axis=1)
    singular = finite.copy()
    singular[finite] = np.linalg.slogdet(matrices[finite])[0] == 0
    regular = finite & ~singular
    result[regular] = np.linalg.solve(matrices[regular], vectors[regular, :, None])[..., 0]
    result[singular] = (np.linalg.pinv(matrices[singular]) @ vectors[singular, :, None])[..., 0]
    return result


@np.errstate(all="ignore")
def newton(field: Function, starts: np.ndarray, iterations: int = 120) -> np.ndarray:
    """Newton's method within a trust radius that shrinks whenever ‖f‖ fails to fall."""
    points = starts.copy()
    values, jacobians = linearise(field, points)
    radius = np.full(len(points), np.inf)
    active = np.arange(len(points))
    for _ in range(iterations):
        steps = -solve(jacobians[active], values[active])
        length = np.minimum(norms(steps), radius[active])
        steps *= (length / norms(steps))[:, None]
        moving = length > 1e-16 * norms(points[active])
        active, steps, length = active[moving], steps[moving], length[moving]
        if not len(active):
            break
        new_values, new_jacobians = linearise(field, points[active] + steps)
        better = norms(new_values) < norms(values[active])
        reach = 10 * (norms(points[active]) + 1)
        radius[active] = np.where(better, 4 * length, np.minimum(length / 4, reach))
        moved = active[better]
        points[moved] += steps[better]
        values[moved], jacobians[moved] = new_values[better], new_jacobians[better]
    return points


@np.errstate(all="ignore")
def descend(field: Function, starts: np.ndarray, iterations: int = 300) -> np.ndarray:
    """Follow θ' = f(θ) roughly, in strides that double until f turns round.

    This reaches an attracting root across plateaus and humps of ‖f‖, where Newton runs off.
    """
    points, values = starts.copy(), values_at(field, starts)
    stride = 0.1 * norms(points) + 1e-3
    for _ in range(iterations):
        # Where f has underflowed to zero, the origin is the best direction to try.
        heading = np.where(values.any(axis=1, keepdims=True), values, -points)
        heading /= norms(heading)[:, None]
        trial = points + stride[:, None] * heading
        new_values = values_at(field, trial)
        onward = (np.sum(heading * new_values, axis=1) >= 0) & (norms(trial) < 1e100)
        points[onward], values[onward] = trial[onward], new_values[onward]
        stride *= np.where(onward, 2.0, 0.3)
    return points
