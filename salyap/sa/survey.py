"""Sample a noise function or a sampler over radii and steps, to see its mean and its variance."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import numpy as np

from salyap.graph.function import Function
from salyap.sa.measuring import Dependence, Measurer
from salyap.sa.noise import NoiseMoments
from salyap.sa.sources import Source, UserSampler

FALSE_ALARM = 1e-6
RADII = 10.0 ** np.arange(-8, 13)
DIRECTIONS = 4
STEPS = (0, 1, 10, 10**3, 10**5, 10**7, 10**9)
SAMPLE_NUMBERS = 2**19
# With the same draws everywhere, a variance that has levelled off changes by far less than this.
GROWTH = 1.02


class Bias(NamedTuple):
    point: np.ndarray
    step: int
    size: float


class Growth(NamedTuple):
    """E‖ξ‖² / (1 + ‖θ-θ*‖²) at `points`, where it keeps growing `with_what`."""

    with_what: str
    points: np.ndarray
    ratios: np.ndarray


class Tail(NamedTuple):
    """Hill's estimate of the order from which moments are infinite, and its upper limit."""

    index: float
    upper: float
    point: np.ndarray


@dataclass(frozen=True, eq=False)
class Survey:
    """`squares` is E‖ξ‖² at each of `steps` and of `points`, which are (radii, directions, d).

    The first radius is 0, and `errors` holds the standard errors of `squares`.
    """

    points: np.ndarray
    radii: np.ndarray
    steps: tuple[int, ...]
    samples: int
    squares: np.ndarray
    errors: np.ndarray
    covariance: np.ndarray
    bias: Bias | None
    tail: Tail
    additive: bool

    @property
    def ratios(self) -> np.ndarray:
        return self.squares / (1 + self.radii[:, None] ** 2)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.squares).all())

    @property
    def has_doubtful_tail(self) -> bool:
        return self.tail.index < 2.25

    def growth(self) -> Growth | None:
        """Where the ratio that (N2) bounds is still rising at the end of the survey."""
        ratios = np.where(np.isfinite(self.ratios), self.ratios, np.nan)
        for step, direction in np.ndindex(len(self.steps), self.points.shape[1]):
            ray = ratios[step, :, direction]
            outwards, inwards = np.flatnonzero(~np.isnan(ray))[-5:], np.arange(5, 0, -1)
            for with_what, rows in (("far from θ*", outwards), ("towards θ*", inwards)):
                if _rises(ray[rows]):
                    return Growth(with_what, self.points[rows, direction], ray[rows])
        for radius, direction in np.ndindex(self.points.shape[:2]):
            late = ratios[-4:, radius, direction]
            if _rises(late):
                return Growth("with the step", self.points[radius, [direction] * len(late)], late)
        return None

    def moments(self) -> NoiseMoments | None:
        if self.bias or self.growth() or self.has_doubtful_tail or not self.is_finite:
            return None
        upper = (self.squares + 3 * self.errors).max(axis=(0, 2))
        if self.additive:
            floor, slope = upper.max(), 0.0
        else:
            # A variance with a term linear in θ-θ* needs a floor above its value at θ*.
            floor = 1.25 * upper[0]
            excess = np.maximum(upper[1:] - floor, 0) / self.radii[1:] ** 2
            if excess.argmax() == 0 and excess[0] > GROWTH * excess[1]:
                floor = upper[self.radii <= 1].max()
                excess = np.maximum(upper[1:] - floor, 0) / self.radii[1:] ** 2
            slope = excess.max()
        higher = self.tail.index > 2.5
        return NoiseMoments(
            float(floor), float(slope), self.covariance, self.additive, False, higher
        )


@np.errstate(all="ignore")
def survey(
    source: Source, depends: Dependence, field: Function | None, centre: Any, start: Any
) -> Survey:
    """Sample ξ = y - f(θ) around `centre`. Without a `field`, f is the mean of y at a late step."""
    dim, steps = len(centre), STEPS if depends.on_step else (0,)
    radii = np.append(0.0, RADII * max(np.linalg.norm(centre), np.linalg.norm(start - centre), 1))
    directions = np.random.default_rng(0).normal(size=(DIRECTIONS // 2, dim))
    directions = np.vstack([directions, -directions])[:: 2 if dim == 1 else 1]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = centre + radii[:, None, None] * directions
    probe = _Probe(source, field, steps[-1], tests=points.size * len(steps))
    many = int(np.clip(SAMPLE_NUMBERS // dim, 2**12, 2**16))
    few = many // (16 if depends.on_step else 8)
    squares, errors = np.zeros((2, len(steps), *points.shape[:2]))
    suspects = [Bias(points[row, 0], step, np.inf) for step in steps for row in (0, 9)]
    for where in np.ndindex(squares.shape):
        point, step = points[where[1:]], steps[where[0]]
        noise, bias = probe(point, step, few, key=0)
        lengths = np.einsum("ij,ij->i", noise, noise)
        squares[where], errors[where] = lengths.mean(), lengths.std() / math.sqrt(few)
        suspects += [bias] if bias else []
    # A suspect is sampled afresh, and more. The first ones are there to catch a small bias.
    checked = (probe(point, step, many, key=1)[1] for point, step, _ in suspects[:32])
    near, far = (probe(points[row, 0], steps[-1], many, key=2)[0] for row in (0, 11))
    tail = min(_tail(near, points[0, 0]), _tail(far, points[11, 0]), key=lambda t: t.index)
    return Survey(
        points, radii, steps, few, squares, errors, near.T @ near / many,
        next(filter(None, checked), None), tail, not depends.noise_on_theta,
    )  # fmt: skip


class _Probe:
    """Draws ξ at a point, and tests its mean at a level shared among `tests` tests."""

    def __init__(self, source: Source, field: Function | None, late: int, tests: int) -> None:
        self.source, self.field, self.late = source, field, late
        self.is_noise = isinstance(source, UserSampler) and source.field is not None
        if isinstance(source, UserSampler):
            self.source = UserSampler(source.sample, source.first_state, None)
        self.level = -NormalDist().inv_cdf(FALSE_ALARM / (2 * tests))
        self.draw = Measurer(self.source)

    def __call__(
        self, point: np.ndarray, step: int, count: int, key: int
    ) -> tuple[np.ndarray, Bias | None]:
        copies = np.broadcast_to(point, (count, len(point)))
        y = self.draw(copies, step, key)
        if self.is_noise:
            noise = deviations = y
        elif self.field is not None:
            noise = deviations = y - np.asarray(_value(self.field, point))
        else:
            late = y if step == self.late else self.draw(copies, self.late, key)
            noise, deviations = y - late.mean(axis=0), y - late
        rounding = 1e-12 * (np.abs(y).max() + (not self.is_noise) * np.abs(point).max())
        mean = deviations.mean(axis=0)
        # Bernstein's second term allows for values too rare to have shown in the variance.
        allowed = self.level * deviations.std(axis=0) / math.sqrt(count) + rounding
        allowed += self.level**2 * np.abs(deviations - mean).max() / (3 * count)
        biased = (np.abs(mean) > allowed).any()
        return noise, Bias(point, step, float(np.linalg.norm(mean))) if biased else None


@jax.jit
def _value(field: Function, point: jax.Array) -> jax.Array:
    return field(point)


def _rises(values: np.ndarray) -> bool:
    """Whether each value is clearly above the last, and the rises are not dying away."""
    rises = np.diff(values)
    steady = len(rises) >= 3 and rises[-1] >= 0.7 * rises[-2]
    return bool(steady and (values[1:] > GROWTH * values[:-1]).all())


def _tail(noise: np.ndarray, point: np.ndarray) -> Tail:
    """The tail counts as heavy only if it is so at every depth: rare jumps alone are not."""
    logs = np.log(np.sort(np.abs(noise).max(axis=1))[::-1])
    index = {k: 1 / (logs[:k] - logs[k]).mean() for k in (16, 128, 512)}
    if not index[16] < 4 or not 0 < index[512] < math.inf:
        return Tail(math.inf, math.inf, point)
    margin = -NormalDist().inv_cdf(FALSE_ALARM)
    upper = max(index[k] * (1 + margin / math.sqrt(k)) for k in (128, 512))
    return Tail(max(index[512], 0.75 * index[128]), upper, point)
