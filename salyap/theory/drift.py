"""Inequality (32) as a recursion: E[V_{t+1} | F_t] ≤ ρ(α_t)·V_t + D·α_t², for each V at hand."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from salyap.hypotheses.inquiry import Inquiry
from salyap.lyapunov.checks import Checks
from salyap.lyapunov.converse import converse, default_horizon
from salyap.sa.noise import NoiseMoments
from salyap.system import System
from salyap.verdict import Status, Verdict

# Constants that a search found are approached from below.
SEARCH_MARGIN = 1.02


class Drift(NamedTuple):
    """a‖x‖² ≤ V ≤ b‖x‖², V̇ ≤ −decay·V − c‖x‖², and a step adds α²(B‖x‖² + D) to E V."""

    name: str
    proved: bool
    start: float
    a: float
    b: float
    decay: float
    c: float
    B: float
    D: float

    def factor(self, alpha: np.ndarray) -> np.ndarray:
        """ρ(α)."""
        gain = self.c * alpha - self.B * alpha**2
        return np.maximum(0, 1 - self.decay * alpha - gain / np.where(gain >= 0, self.b, self.a))


def drifts(system: System, noise: NoiseMoments, offset: np.ndarray) -> list[Drift]:
    """Every recursion that the verdicts on f allow, from θ_0 = θ* + `offset`."""
    found = [
        drift
        for method in ("auto", "search")
        for drift in _from_certificates(Inquiry(system, method), noise, offset)
    ]
    if not any(drift.decay > 0 for drift in found):
        found += _from_converse(Inquiry(system, "search"), noise, offset)
    return found


def _bound(verdict: Verdict, name: str) -> float:
    return verdict.constants[name] * (1 if verdict.status is Status.PROVED else SEARCH_MARGIN)


def _from_certificates(inquiry: Inquiry, noise: NoiseMoments, x: np.ndarray) -> Iterator[Drift]:
    growth = inquiry["linear_growth"]
    if not growth.holds:
        return
    L = _bound(growth, "growth")

    def proved(*verdicts: Verdict) -> bool:
        return all(verdict.status is Status.PROVED for verdict in (growth, *verdicts))

    def quadratic(name: str, P: np.ndarray, gamma: float, *grounds: Verdict) -> Drift:
        a, b = np.linalg.eigvalsh(P)[[0, -1]]
        D = (
            float(np.sum(P * noise.covariance))
            if noise.additive and noise.exact
            else b * noise.floor
        )
        B = b * (L**2 + noise.slope)
        return Drift(name, proved(*grounds), x @ P @ x, a, b, 2 * gamma, 0.0, B, D)

    stable = inquiry["F3"]
    if stable.holds and "P" in stable.evidence:
        gamma = stable.evidence.get("P_gamma", stable.constants["gamma"])
        yield quadratic("a quadratic V", np.asarray(stable.evidence["P"]), gamma, stable)
    elif stable.holds and "weights" in stable.evidence and (slope := inquiry["F2"]):
        drift = _weighted_norm(stable, _bound(slope, "L"), L, noise, x)
        yield drift._replace(proved=proved(stable, slope))
    elif (level := inquiry["nonincrease"]).holds:
        name = "a quadratic V that does not increase"
        yield quadratic(name, np.asarray(level.evidence["P"]), 0.0, level)
    yield quadratic("linear growth alone", np.eye(len(x)), -L)


def _weighted_norm(
    stable: Verdict, lipschitz: float, growth: float, noise: NoiseMoments, x: np.ndarray
) -> Drift:
    """V = ‖x/w‖_p², for a contraction in the sup norm with weights w.

    With Λ ≥ ‖Df‖, g = f + Λx has ‖g/w‖_∞ ≤ (Λ − γ)‖x/w‖_∞, so V̇ ≤ −2(Λ − (Λ − γ)d^{1/p})V.
    """
    w, gamma, d = np.asarray(stable.evidence["weights"]), stable.constants["gamma"], len(x)
    slope = max(lipschitz, 1.5 * gamma)
    p = max(2.0, math.log(d) / math.log((slope - gamma / 2) / (slope - gamma)))
    rate = slope - (slope - gamma) * d ** (1 / p)
    M = (p - 1) / w.min() ** 2
    peak = np.abs(x / w).max()
    start = (peak * np.linalg.norm(x / w / peak, p)) ** 2 if peak else 0.0
    a, b = d ** (2 / p - 1) / w.max() ** 2, 1 / w.min() ** 2
    B, D = M * (growth**2 + noise.slope), M * noise.floor
    return Drift(f"V = ‖x/w‖² in the {p:.0f}-norm", False, start, a, b, 2 * rate, 0.0, B, D)


def _from_converse(inquiry: Inquiry, noise: NoiseMoments, x: np.ndarray) -> list[Drift]:
    """V of (30) with the constants that a search finds for it. Theory's M is far too large."""
    system, growth = inquiry.system, inquiry["linear_growth"]
    if not (inquiry["F3"].holds and growth.holds):
        return []
    # The pair that was found: one that the user stated may be wrong.
    mu, gamma = (inquiry["F3"].constants[name] for name in ("mu", "gamma"))
    V = converse(system, kappa=gamma / 4, horizon=default_horizon(mu, gamma, gamma / 4))
    checks = Checks(system, V)
    if not ((bounds := checks["bounds"]) and (hessian := checks["hessian"])):
        return []
    a, b, M = bounds.constants["a"] / 1.1, 1.1 * bounds.constants["b"], 1.1 * hessian.constants["M"]
    start = float(V.form.derivative(x[None], 0)[0])
    B, D = M * (_bound(growth, "growth") ** 2 + noise.slope), M * noise.floor
    return [Drift("V of (30)", False, start, a, b, 2 * V.kappa, 0.5, B, D)]
