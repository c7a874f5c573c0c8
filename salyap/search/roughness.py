"""Find the jumps, kinks and singular points that autodiff hides."""

import functools
from typing import Any, NamedTuple

import numpy as np

from salyap.graph.function import freeze
from salyap.graph.precise import precise_value
from salyap.search.landing import critical_features, land
from salyap.search.space import Space
from salyap.system.points import derivatives_along, jet, norms

# Distances from a suspect point, relative to its size, on each of two sides.
_LADDER = np.array([1e-12, 3e-12, 1e-9, 1e-6, 1e-2])
MAX_RECHECKS = 8


class Roughness(NamedTuple):
    order: int
    """Which derivative misbehaves: 0 for the function itself."""
    unbounded: bool
    """Whether it grows without bound. If not, it jumps."""
    points: np.ndarray
    """Two points either side of the jump, or a sequence closing in on the singular point."""

    @property
    def severity(self) -> tuple[int, bool]:
        """The worst sorts first."""
        return self.order, not self.unbounded

    @property
    def breaks_lipschitz(self) -> bool:
        return self.order == 0 or (self.order == 1 and self.unbounded)


@np.errstate(all="ignore")
def find_roughness(space: Space) -> Roughness | None:
    """The worst place found at which the function is not twice continuously differentiable."""
    function, dim = space.function, len(space.centre)
    critical = np.flatnonzero(critical_features(function, dim))
    if not len(critical):
        return None
    points, directions = _approaches(space, critical)
    flat = points.reshape(-1, dim), np.repeat(directions, points.shape[1], axis=0)
    rough = derivatives_along(function, *flat)
    rough = rough.reshape(len(points), -1, 3, dim)
    # Rounding can fake a jump or turn one to NaN, so suspects are judged again, precisely.
    suspicions = sorted(
        (found.severity, i)
        for i, pair in enumerate(zip(points, rough, strict=True))
        if (found := _judge(*pair)) is not None
    )[:MAX_RECHECKS]
    undefined = np.flatnonzero(np.isnan(rough[:, 1:]).any(axis=(1, 2, 3)))[:3]
    exact = freeze(functools.partial(jet, function), space.centre, space.centre)
    worst = None
    for severity, i in [((-1, False), i) for i in undefined] + suspicions:
        if worst is not None and worst.severity <= severity:
            break
        jets = np.stack([precise_value(exact, point, directions[i]) for point in points[i]])
        found = _judge(points[i], jets)
        if found is not None and (worst is None or found.severity < worst.severity):
            worst = found
    return worst


def _approaches(space: Space, critical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each suspect: itself, then the ladder on one side and on the other; and a direction."""
    rng, dim = np.random.default_rng(0), len(space.centre)
    count = int(np.clip(8 * len(critical), 128, 512))
    radii = np.geomspace(0.1 * space.finest, 100 * space.core, count)
    starts = space.centre + rng.permutation(radii)[:, None] * rng.normal(size=(count, dim))
    which, zeros = np.resize(rng.permutation(critical), count), np.zeros(count)
    # Twice: at the tip of a cone, Newton's method only halves the distance at each step.
    landing = land(space.function, land(space.function, starts, which, zeros).points, which, zeros)
    sizes = norms(landing.points) + space.finest
    arrived = (landing.gaps == 0) | (np.abs(landing.gaps) * landing.widths < 1e-13 * sizes)
    arrived &= sizes < 1e3 * (space.core + norms(space.centre))
    places = np.vstack([[space.centre, np.zeros(dim)] * 2, landing.points[arrived]])
    normals = np.vstack([np.zeros((4, dim)), landing.normals[arrived]])

    def unit(vectors: Any) -> np.ndarray:
        return np.nan_to_num(vectors / norms(vectors)[:, None])

    def tilted(sign: float) -> np.ndarray:
        # Off the normal, so that a cone is not probed along one straight line.
        return unit(sign * normals + 0.4 * unit(rng.normal(size=normals.shape)))

    normals = unit(
        np.where(unit(normals).any(axis=1, keepdims=True), normals, rng.normal(size=normals.shape))
    )
    distances = (norms(places) + space.finest)[:, None, None] * _LADDER[:, None]
    sides = [places[:, None] + distances * tilted(sign)[:, None] for sign in (1, -1)]
    return np.concatenate([places[:, None], *sides], axis=1), tilted(1)


def _judge(points: np.ndarray, derivatives: np.ndarray) -> Roughness | None:
    """`derivatives` holds the function and two directional derivatives at each of `points`."""
    rungs = len(_LADDER)
    sides = derivatives[1:].reshape(2, rungs, *derivatives.shape[1:])
    sizes = norms(sides)
    # How much rounding the function's own constants could part two formulas that should meet.
    slack = 1e-10 * np.fmax.reduce(sizes[:, [0, -1]], axis=(0, 1))
    allowed = slack + 20 * norms(sides[:, 1] - sides[:, 0]).sum(axis=0)
    gaps = norms(sides[0, 0] - sides[1, 0])
    near, middle, far = sizes[:, 0], sizes[:, 2], sizes[:, 3]
    grows = (middle > 1.1 * far) & (near - middle > 0.7 * (middle - far))
    for order in range(3):
        for side in np.flatnonzero(grows[:, order]):
            return Roughness(order, True, points[1 + side * rungs + np.array([3, 2, 0])])
        if gaps[order] > allowed[order]:
            return Roughness(order, False, points[[1, 1 + rungs]])
        if order == 0 and norms(derivatives[0, 0] - sides[0, 0, 0]) > allowed[0]:
            return Roughness(0, False, points[:2])
    return None
