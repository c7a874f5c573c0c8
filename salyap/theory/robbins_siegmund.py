"""Theorem 3 at work: the sequences of (33), and a Monte Carlo check of (32) along real runs."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from salyap.hypotheses.inquiry import Inquiry
from salyap.inputs import InputError, real_number, require_x64, whole_number
from salyap.lyapunov.checks import Checks
from salyap.lyapunov.converse import converse
from salyap.sa.bits import key_words
from salyap.sa.experiment import Experiment
from salyap.sa.simulate import simulate
from salyap.system.points import norms
from salyap.theory.predict import require_theory
from salyap.verdict import Verdict, Witness
from salyap.verdict.verdict import refuted, supported, unknown

FALSE_ALARM = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Supermartingale:
    """E[z_{t+1} | F_t] ≤ (1 + η_t)z_t + γ_t − ψ_t with z = V(θ), equation (12), at `times`.

    Attributes:
        eta, gamma: η_t = α_t²M(L² + σ²)/a and γ_t = α_t²Mσ², as in (33).
        z, psi: V(θ_t) and ψ_t = −α_t V̇(θ_t), each of shape (runs, times).
        expected, stderr: the Monte Carlo estimate of E[V(θ_{t+1}) | F_t], and its error.
        bound: the right side of (32).
        constants: the a, M, L and σ² that were used.
        verdict: whether (32) held wherever it was checked.
    """

    times: np.ndarray
    eta: np.ndarray
    gamma: np.ndarray
    z: np.ndarray
    psi: np.ndarray
    expected: np.ndarray
    stderr: np.ndarray
    bound: np.ndarray
    constants: dict[str, float]
    verdict: Verdict

    def __repr__(self) -> str:
        return f"Supermartingale({self.verdict})"


def robbins_siegmund(
    experiment: Experiment,
    V: Any = None,
    *,
    steps: int = 10_000,
    runs: int = 8,
    draws: int = 512,
    key: Any = 0,
    M: float | None = None,
) -> Supermartingale:
    """Follow V along `runs` runs, and at each recorded step test (32) on `draws` fresh steps.

    V is any function of θ, by default that of (30). M is that of (23), by default the least that
    a search finds. A true inequality is refuted with probability about 1e-4.

    Example:
        >>> system = salyap.System(lambda theta: -theta, root=0.0)
        >>> experiment = salyap.Experiment(
        ...     system, theta0=1.0, schedule=salyap.PowerLaw(), noise=salyap.Gaussian(1.0)
        ... )
        >>> salyap.robbins_siegmund(experiment, steps=100).verdict.holds
        True
    """
    require_x64()
    noise = require_theory("robbins_siegmund", experiment)
    system, draws = experiment.mean_system(), whole_number("draws", draws)
    if draws < 100:
        raise InputError("draws must be at least 100, for the test to hold its false-alarm rate")
    checks = Checks(system, converse(system) if V is None else V)
    a = _constant(checks["bounds"], "a", "(22) for V")
    M = _constant(checks["hessian"], "M", "(23) for V") if M is None else real_number("M", M)
    L = _constant(Inquiry(system, "search")["linear_growth"], "growth", "linear growth of f")
    sigma2 = max(noise.floor, noise.slope)

    simulated = simulate(experiment, steps, runs, key, paths=whole_number("runs", runs))
    times, form = simulated.times, checks.V.form
    points = system.layout.flatten("paths", simulated.paths)
    offsets = np.nan_to_num(points - system.flat_root)
    alive, alpha = np.isfinite(points).all(axis=-1), experiment.schedule.values(times)
    rows = offsets.reshape(-1, system.dim)
    z, vdot = (
        np.where(alive, v.reshape(alive.shape), np.nan)
        for v in (form.derivative(rows, 0), form.vdot(rows))
    )
    squares = norms(offsets) ** 2
    bound = z + alpha * vdot + alpha**2 * M * (L**2 * squares + sigma2 * (1 + squares))

    # Fresh draws, unrelated to those that moved the runs.
    seeds = np.random.default_rng(key_words(key)).integers(2**31, size=len(times))
    after = np.empty((*alive.shape, draws))
    for k, step in enumerate(times):
        here = np.repeat(offsets[:, k], draws, axis=0)
        measured = experiment.measure(system.flat_root + here, int(step), int(seeds[k]))
        after[:, k] = form.derivative(here + alpha[k] * measured, 0).reshape(-1, draws)
    expected, stderr = after.mean(axis=-1), after.std(axis=-1, ddof=1) / np.sqrt(draws)
    return Supermartingale(
        times,
        eta=alpha**2 * M * (L**2 + sigma2) / a,
        gamma=alpha**2 * M * sigma2,
        z=z,
        psi=-alpha * vdot,
        expected=np.where(alive, expected, np.nan),
        stderr=stderr,
        bound=bound,
        constants={"a": a, "M": M, "L": L, "sigma2": sigma2},
        verdict=_judge(experiment, times, points, expected - bound - 1e-6 * z, stderr),
    )


def _constant(verdict: Verdict, name: str, what: str) -> float:
    if not verdict.holds:
        raise InputError(f"(32) needs {what}, which is {verdict}")
    return verdict.constants[name]


def _judge(
    experiment: Experiment, times: np.ndarray, points: np.ndarray, excess: Any, stderr: Any
) -> Verdict:
    count = int(np.isfinite(excess).sum())
    if not count:
        return unknown("V could not be evaluated along the runs")
    # One standard error is added, for the skew of a mean of few draws.
    limit = 1 - NormalDist().inv_cdf(FALSE_ALARM / count)
    broken = np.argwhere(excess > limit * stderr)
    if not len(broken):
        return supported(f"(32) held at {count} points of real runs, within Monte Carlo error")
    run, k = broken[0]
    found = Witness("point", experiment.layout.unflatten(points[run, k][None]))
    reason = f"(32) fails at {len(broken)} of {count} points, as at step {times[k]} of run {run}"
    return refuted(reason, found, rigorous=False)
