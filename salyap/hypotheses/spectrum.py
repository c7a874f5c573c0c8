"""The linear part of f at θ*: singular or not, stable or not, and whether rounding could decide."""

from enum import Enum, auto
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from salyap.graph.precise import precisely
from salyap.hypotheses.common import remembered, space_of
from salyap.system import System
from salyap.system.points import linearise
from salyap.system.root import EPS

MAX_EXACT_DIM = 16


class Stability(Enum):
    STABLE = auto()
    UNSTABLE = auto()
    MARGINAL = auto()
    """Exact arithmetic shows an eigenvalue that is not in the open left half plane."""
    UNRESOLVED = auto()
    """Marginal to within rounding."""
    NOT_DIFFERENTIABLE = auto()


class Spectrum(NamedTuple):
    stability: Stability
    abscissa: float
    """The largest real part of an eigenvalue."""
    radius: float
    mode: np.ndarray
    """A real unit vector in that eigenvalue's invariant plane."""


@remembered
def spectrum(system: System) -> Spectrum:
    A, d = system.jacobian, system.dim
    if not _is_differentiable(system):
        return Spectrum(Stability.NOT_DIFFERENTIABLE, np.nan, np.nan, np.eye(d)[0])
    eigenvalues, vectors = np.linalg.eig(A)
    lead = np.argmax(eigenvalues.real)
    abscissa, radius = float(eigenvalues[lead].real), float(np.abs(eigenvalues).max())
    mode = max(vectors[:, lead].real, vectors[:, lead].imag, key=np.linalg.norm)
    # How far rounding of the entries moves the eigenvalue, measured by doing it.
    rng = np.random.default_rng(0)
    shaken = [
        np.linalg.eigvals(A * (1 + 16 * EPS * rng.normal(size=A.shape))).real.max()
        for _ in range(4 if d <= 200 else 1)
    ]
    if abs(abscissa) > 4 * np.ptp([abscissa, *shaken]) + 8 * d * EPS * radius:
        stability = Stability.STABLE if abscissa < 0 else Stability.UNSTABLE
    elif d <= MAX_EXACT_DIM and not _is_hurwitz(characteristic(exact_jacobian(system))):
        stability = Stability.MARGINAL
    else:
        stability = Stability.UNRESOLVED
    return Spectrum(stability, abscissa, radius, mode / np.linalg.norm(mode))


def _is_differentiable(system: System) -> bool:
    """Whether f beside θ* follows `system.jacobian`, as it does not at a kink or a jump."""
    if not np.isfinite(system.jacobian).all():
        return False
    if system.is_affine:
        return True
    space = space_of(system)
    directions = np.random.default_rng(0).normal(size=(3, system.dim))
    offsets = space.edges[0] * np.vstack([directions, -directions])

    def departure(offsets: np.ndarray) -> float:
        values, jacobians = linearise(system.field, system.centre + offsets)
        # Across a jump the Jacobians agree, and only the values show it.
        remainder = np.abs(values - offsets @ system.jacobian.T).max() / np.abs(offsets).max()
        return max(np.abs(jacobians - system.jacobian).max(), remainder)

    near, far = departure(offsets), departure(100 * offsets)
    return bool(near <= 1e-3 * np.abs(system.jacobian).max() or near <= far / 3)


def exact_jacobian(system: System) -> np.ndarray:
    """Df(θ*) in rational numbers: for affine f from its graph, unrounded by any product in it."""
    rational = np.frompyfunc(gmpy2.mpq, 1, 1)
    if not system.is_affine:
        return rational(system.jacobian)
    points = np.vstack([np.zeros(system.dim), np.eye(system.dim)])
    values = rational(np.stack([precisely(system.field, point)[0] for point in points]))
    return (values[1:] - values[0]).T


def characteristic(matrix: np.ndarray) -> list[Any]:
    """The coefficients of det(sI − matrix), highest power first, by Faddeev and LeVerrier."""
    identity = np.eye(len(matrix), dtype=int).astype(object)
    coefficients, product = [gmpy2.mpq(1)], 0 * identity
    for k in range(1, len(matrix) + 1):
        product = matrix @ (product + coefficients[-1] * identity)
        coefficients.append(-np.trace(product) / k)
    return coefficients


def _is_hurwitz(coefficients: list[Any]) -> bool:
    """Routh's test."""
    upper, lower = coefficients[0::2], coefficients[1::2]
    while lower:
        if lower[0] <= 0:
            return False
        rest = zip(upper[1:], [*lower[1:], 0], strict=False)
        upper, lower = lower, [a - upper[0] / lower[0] * b for a, b in rest]
    return True
