"""Bounds at finite times: on the mean-square error, and on the chance of leaving a ball."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from salyap.batching.kernel import kernel
from salyap.inputs import InputError
from salyap.sa.schedules import Constant, LogPowerLaw, PowerLaw, Schedule
from salyap.theory.drift import Drift

BLOCK_FRACTION = 1 / 2000
CHUNK = 4096


class Blocks(NamedTuple):
    """Stretches of steps so short that α hardly changes, so a billion steps cost little."""

    edges: np.ndarray
    smallest: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, schedule: Schedule, times: np.ndarray) -> "Blocks":
        count = int(math.log(times[-1] + 1) / BLOCK_FRACTION) + 2
        edges = np.union1d(np.geomspace(1, times[-1], count).astype(np.int64), times)
        if isinstance(schedule, PowerLaw | LogPowerLaw | Constant):
            ends = schedule.values(np.stack([edges[:-1], edges[1:] - 1]))
            return cls(edges, ends.min(axis=0), ends.max(axis=0))
        extremes = []
        for group in np.array_split(np.arange(len(edges) - 1), 200):
            if len(group):
                first, last = edges[group[0]], edges[group[-1] + 1]
                sizes, cuts = schedule.values(np.arange(first, last)), edges[group] - first
                extremes.append([f.reduceat(sizes, cuts) for f in (np.minimum, np.maximum)])
        smallest, largest = np.concatenate(extremes, axis=1)
        wrong = ~((smallest >= 0) & np.isfinite(largest))
        if wrong.any():
            step = edges[np.argmax(wrong)]
            raise InputError(f"the schedule turns negative or not finite at about step {step:,}")
        return cls(edges, smallest, largest)

    @np.errstate(all="ignore")
    def iterate(self, drift: Drift, least_factor: float = 0.0) -> np.ndarray:
        """u ← max(ρ, `least_factor`)·u + Dα², at each edge."""
        factors = np.maximum(drift.factor(self.smallest), drift.factor(self.largest))
        logs, lengths = np.log(np.maximum(factors, least_factor)), np.diff(self.edges)
        sums = np.where(logs == 0, lengths, np.expm1(lengths * logs) / np.expm1(logs))
        added = np.where(drift.D * self.largest > 0, drift.D * self.largest**2 * sums, 0.0)
        levels = [float(drift.start)]
        for power, extra in zip(np.exp(lengths * logs).tolist(), added.tolist(), strict=True):
            levels.append((power * levels[-1] if power and levels[-1] else 0.0) + extra)
        return np.array(levels)


def mean_square_bound(drift: Drift, blocks: Blocks, times: np.ndarray) -> np.ndarray:
    return blocks.iterate(drift)[np.searchsorted(blocks.edges, times)] / drift.a


@np.errstate(all="ignore")
def escape_scales(drift: Drift, blocks: Blocks, schedule: Schedule) -> tuple[float, float]:
    """C with P(sup ‖θ_t − θ*‖ ≥ R) ≤ C/R², up to the last step and for ever.

    V divided by the running product of max(ρ, 1), plus the noise still to come, is a nonnegative
    supermartingale, to which Ville's inequality applies.
    """
    level = blocks.iterate(drift, least_factor=1.0)[-1]
    tail = _squares_from(schedule, int(blocks.edges[-1]))
    if drift.decay < 0 or math.isinf(tail):
        return level / drift.a, math.inf
    # The steps only shrink from here, so once ρ ≤ 1 it stays so.
    calm = drift.factor(blocks.smallest[-1:])[0] <= 1
    growth = 1.0 if calm else np.exp(drift.B / drift.a * tail)
    return level / drift.a, float((level + drift.D * tail) * growth / drift.a)


def _squares_from(schedule: Schedule, step: int) -> float:
    """An upper bound on Σα_t² over t ≥ `step`, by the integral; infinite if none is known."""
    if not isinstance(schedule, PowerLaw | LogPowerLaw):
        return math.inf
    n, p, q = step - 1 + schedule.offset, schedule.exponent, getattr(schedule, "log_exponent", 0)
    if p == 0.5 and q > 0.5:
        return schedule.gain**2 * math.log(n) ** (1 - 2 * q) / (2 * q - 1)
    # Beyond n, α falls at least as fast as this power.
    power = p + min(q, 0) / math.log(n) if q else p
    last = float(schedule.values([step - 1])[0])
    return last**2 * n / (2 * power - 1) if power > 0.5 else math.inf


def linear_mean_square(
    A: np.ndarray,
    covariance: np.ndarray,
    growth: float,
    offset: np.ndarray,
    schedule: Schedule,
    times: np.ndarray,
) -> np.ndarray:
    """E‖x_t‖² itself, for f = Ax and E[ξξᵀ | x] = (1 + growth·‖x‖²)·covariance."""
    moment, traces = np.outer(offset, offset), [offset @ offset]
    for first in range(0, times[-1], CHUNK):
        steps = np.arange(first, first + CHUNK)
        moment, chunk = _advance(moment, A, covariance, growth, schedule.values(steps))
        wanted = times[(first < times) & (times <= first + CHUNK)]
        traces += np.asarray(chunk)[wanted - first - 1].tolist()
    return np.nan_to_num(traces, nan=np.inf, posinf=np.inf)


@kernel()
def _advance(moment: Any, A: Any, covariance: Any, growth: Any, sizes: Any) -> Any:
    def step(moment: jax.Array, alpha: jax.Array) -> tuple[jax.Array, jax.Array]:
        contraction = jnp.eye(len(A)) + alpha * A
        carried = jnp.einsum("ij,jk,lk->il", contraction, moment, contraction, precision="highest")
        moment = carried + alpha**2 * (1 + growth * jnp.trace(moment)) * covariance
        return moment, jnp.trace(moment)

    return jax.lax.scan(step, moment, sizes)
