"""Where a search looks: shells a decade thick about a centre, and points to start from."""

import math
from dataclasses import dataclass, replace

import jax
import numpy as np

from salyap.graph.function import Function
from salyap.search.landing import critical_features, land
from salyap.system.points import norms

INWARD, OUTWARD = 1e-8, 1e12
WIDEST_SCALE = 1e40


@dataclass(frozen=True, eq=False)
class Space:
    function: Function
    centre: np.ndarray
    edges: np.ndarray
    """The radii between the shells."""
    finest: float
    """The least length on which the function's graph does something."""
    core: float
    """The greatest such length."""
    seeds: np.ndarray
    """Offsets from the centre: random ones, and ones on the function's thin features."""
    strides: np.ndarray
    """For each seed, a step that the function changes little over."""

    @property
    def shells(self) -> int:
        return len(self.edges) - 1

    def shell_of(self, offsets: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.edges, norms(offsets)) - 1, 0, self.shells - 1)

    def highest(self, offsets: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
        """The rows of the `count` highest values in each shell, innermost first. NaN ranks last."""
        shells = self.shell_of(offsets)
        order = np.lexsort((-values, shells))
        rank = np.arange(len(order)) - np.searchsorted(shells[order], shells[order])
        return order[rank < count]

    def along(self, directions: np.ndarray) -> np.ndarray:
        """Offsets in the middle of every shell, both ways along each direction."""
        units = directions / norms(directions)[:, None]
        radii = np.sqrt(self.edges[:-1] * self.edges[1:])
        return (radii[:, None, None] * np.vstack([units, -units])).reshape(-1, len(self.centre))

    def thinned(self, per_shell: int) -> "Space":
        """The same with fewer seeds, for a costly quantity. Those on thin features come first."""
        chance = np.random.default_rng(0).random(len(self.seeds))
        on_feature = self.strides < 0.05 * norms(self.seeds)
        kept = self.highest(self.seeds, -chance / np.where(on_feature, 3, 1), per_shell)
        return replace(self, seeds=self.seeds[kept], strides=self.strides[kept])

    def seeded_with(self, offsets: np.ndarray) -> "Space":
        return replace(self, seeds=offsets, strides=0.1 * norms(offsets))

    def within(self, outer: float) -> "Space":
        kept = norms(self.seeds) <= outer
        edges = self.edges[self.edges <= outer]
        return replace(self, edges=edges, seeds=self.seeds[kept], strides=self.strides[kept])

    def widened(self, factor: float) -> "Space":
        edges = _decades(self.edges[0], self.edges[-1] * factor)
        return _seeded(self.function, self.centre, edges, self.finest, self.core)


def explore(function: Function, centre: np.ndarray, resolved_from: float) -> Space:
    """The space about `centre`. Nearer than `resolved_from`, float64 shows nothing."""
    finest, core = _feature_lengths(function, centre)
    # A tiny coefficient has no feature, but takes over somewhere: 1e-30·θ³ does at 1e15.
    sizes = [1.0] + [
        float(np.abs(constant).max())
        for constant in function.constants
        if jax.dtypes.issubdtype(constant.dtype, np.floating) and np.size(constant)
    ]
    spread = max(max(size, 1 / size) for size in sizes if 0 < size < math.inf)
    spread = min(spread, WIDEST_SCALE) if spread > 100 else 1.0
    inner = max(INWARD * min(finest, 1 / spread), resolved_from)
    edges = _decades(inner, OUTWARD * max(core, spread, float(norms(centre))))
    return _seeded(function, centre, edges, finest, core)


def _decades(inner: float, outer: float) -> np.ndarray:
    return 10.0 ** np.arange(round(math.log10(inner)), math.ceil(math.log10(outer)) + 1)


def _scatter(rng: np.random.Generator, edges: np.ndarray, per_shell: int, dim: int) -> np.ndarray:
    count = per_shell * (len(edges) - 1)
    radii = edges[0] * (edges[-1] / edges[0]) ** ((np.arange(count) + rng.random(count)) / count)
    directions = rng.normal(size=(count, dim))
    # A third lie along axes and diagonals, where separable fields do their worst.
    sparse = np.sign(directions) * (rng.random((count, dim)) < rng.random((count, 1)))
    chosen = (np.arange(count) % 3 == 0) & sparse.any(axis=1)
    directions[chosen] = sparse[chosen]
    return directions * (radii / norms(directions))[:, None]


@np.errstate(all="ignore")
def _feature_lengths(function: Function, centre: np.ndarray) -> tuple[float, float]:
    """The thinnest feature, and the distance to the farthest."""
    count = len(critical_features(function, len(centre)))
    unit = max(1.0, 1e-3 * float(norms(centre)))
    if not count:
        return unit, unit
    rng = np.random.default_rng(0)
    which = np.resize(rng.permutation(count), 128)
    starts = centre + rng.normal(size=(len(which), len(centre)))
    landing = land(function, starts, which, rng.choice([-0.5, 0.5, 1.5], len(which)))
    arrived = np.abs(landing.gaps) < 1e-3
    distances = norms(landing.points - centre)
    nearest = [distances[arrived & (which == j)].min() for j in np.unique(which[arrived])]
    widths = landing.widths[arrived & np.isfinite(landing.widths)]
    finest, core = min([unit, *widths]), max([unit, *nearest])
    return max(float(finest), 1 / WIDEST_SCALE), min(float(core), WIDEST_SCALE)


@np.errstate(all="ignore")
def _seeded(
    function: Function, centre: np.ndarray, edges: np.ndarray, finest: float, core: float
) -> Space:
    rng, dim = np.random.default_rng(1), len(centre)
    per_shell = int(np.clip(2e6 // (function.cost + dim), 24, 192))
    seeds = _scatter(rng, edges, per_shell, dim)
    strides = 0.1 * norms(seeds)
    count = len(critical_features(function, dim))
    if count:
        starts = _scatter(rng, edges, per_shell // 3, dim)
        which = np.resize(rng.permutation(count), len(starts))
        landing = land(function, centre + starts, which, rng.normal(size=len(starts)))
        offsets = landing.points - centre
        radii = norms(offsets)
        kept = (np.abs(landing.gaps) < 0.5) & (edges[0] <= radii) & (radii <= edges[-1])
        seeds = np.vstack([seeds, offsets[kept]])
        strides = np.concatenate([strides, np.fmin(0.1 * radii, 0.2 * landing.widths)[kept]])
    return Space(function, centre, edges, finest, core, seeds, strides)
