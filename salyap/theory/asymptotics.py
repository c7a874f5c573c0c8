"""The rate of the mean-square error, and the normal limits of the scaled error."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from salyap.sa.schedules import Constant, LogPowerLaw, PowerLaw, Schedule


class Figure(NamedTuple):
    value: np.ndarray | float | None
    meaning: str
    """What the value is, or why there is none."""
    certain: bool = True
    """False where the value describes the mean square only approximately, or not always."""


def asymptotics(
    A: np.ndarray, decay: float, noise: np.ndarray, schedule: Schedule, affine: bool, heavy: bool
) -> dict[str, Figure]:
    """`rate`, `covariance` and `averaged_covariance`, for a Hurwitz A = Df(θ*).

    `heavy` says that the noise has only some of its moments.
    """
    if isinstance(schedule, Constant):
        gain, p, q = schedule.size, 0.0, 0.0
    elif isinstance(schedule, PowerLaw | LogPowerLaw):
        gain, p, q = schedule.gain, schedule.exponent, getattr(schedule, "log_exponent", 0.0)
    else:
        return without("the limit of an arbitrary schedule cannot be read from its values")
    if p > 1 or (p == 1 and q > 1):
        return without("the steps are summable, so the error does not tend to zero", rate=0.0)
    if p == 1 and q > 0:
        return without("the steps shrink so fast that the error falls slower than any power", 0.0)
    if p == 1 and q == 0:
        figures = _harmonic(A, decay, noise, gain)
        if heavy and not affine:
            # One huge early draw then decays at the far field's rate, which 1/t steps never outrun.
            meaning = "of the squared error in distribution; heavy tails can make its mean slower"
            figures["rate"] = Figure(figures["rate"].value, meaning, certain=False)
        return figures
    if p == 0 and (q < 0 or (q == 0 and np.abs(1 + gain * np.linalg.eigvals(A)).max() >= 1)):
        return without("steps this large are unstable at θ*")
    inverse = np.linalg.inv(A)
    averaged = Figure(inverse @ noise @ inverse.T, "of √t·(average − θ*), which is A⁻¹ΓA⁻ᵀ")
    if p == 1 or (p <= 0.5 and not (affine and p > 0)):
        averaged = Figure(None, "averaging attains A⁻¹ΓA⁻ᵀ only for exponents between 1/2 and 1")
    rate = Figure(p, f"the mean-square error falls like α_t, as t^-{p:g}")
    covariance = Figure(_stationary(A, noise), "of (θ_t − θ*)/√α_t")
    if p == 0:
        rate = Figure(p, "the mean-square error is about proportional to α_t", certain=False)
        covariance = Figure(covariance.value, f"{covariance.meaning}, for small steps", False)
    return {
        "rate": rate,
        "covariance": covariance,
        "averaged_covariance": averaged,
    }


def without(reason: str, rate: float | None = None) -> dict[str, Figure]:
    nothing = Figure(None, reason)
    return {"rate": Figure(rate, reason), "covariance": nothing, "averaged_covariance": nothing}


def _harmonic(A: np.ndarray, decay: float, noise: np.ndarray, gain: float) -> dict[str, Figure]:
    """Steps gain/t."""
    rate = 2 * gain * decay
    if rate <= 1 + 1e-12:
        # Noise of lower rank may leave the slowest mode unexcited.
        how = "only" if np.linalg.matrix_rank(noise) == len(A) else "at least"
        return without(
            f"the gain {gain:g} is too small to ensure the 1/t rate: the mean-square error falls "
            f"{how} as t^-{rate:.4g}, up to logarithms; any gain above {0.5 / decay:.4g} gives 1/t",
            rate,
        )
    # The average moves by (θ − average)/t, so the pair is one linear recursion with steps 1/t.
    d, identity = len(A), np.eye(len(A))
    joint = np.block([[gain * A, 0 * identity], [identity, -identity]]) + np.eye(2 * d) / 2
    both = _stationary(joint, scipy.linalg.block_diag(gain**2 * noise, 0 * identity))
    return {
        "rate": Figure(1.0, "the mean-square error falls as 1/t"),
        "covariance": Figure(both[:d, :d], "of √t·(θ_t − θ*)"),
        "averaged_covariance": Figure(both[d:, d:], "of √t·(average − θ*)"),
    }


def _stationary(A: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Σ with AΣ + ΣAᵀ + Γ = 0."""
    solution = scipy.linalg.solve_continuous_lyapunov(A, -noise)
    return (solution + solution.T) / 2
