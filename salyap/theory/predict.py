"""`predict`: what the theory says of an experiment before it is run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from salyap.hypotheses.inquiry import Inquiry
from salyap.hypotheses.spectrum import Stability, spectrum
from salyap.inputs import InputError, real_array, require_x64
from salyap.sa.experiment import Experiment
from salyap.sa.noise import NoiseMoments, StudentT
from salyap.sa.request import make_request
from salyap.system import System
from salyap.theory.asymptotics import Figure, asymptotics, without
from salyap.theory.drift import drifts
from salyap.theory.finite_time import Blocks, escape_scales, linear_mean_square, mean_square_bound
from salyap.theory.theorems import Theorems
from salyap.verdict import Status, Verdict
from salyap.verdict.report import text_table
from salyap.verdict.verdict import proved, supported, unknown

# The exact recursion for an affine f costs about steps × (d³ + 300) operations.
MAX_EXACT_WORK = 4e9
ROUNDING = 1 + 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """The result of `predict`. A figure that does not exist is None, and `basis` says why.

    Attributes:
        times: the steps that `simulate` records.
        mse_bound: an upper bound on E‖θ_t − θ*‖² at `times`; infinite where there is none.
        rate: the mean-square error falls like t^-rate.
        covariance: of the limit of (θ_t − θ*)/√α_t, or for exponent 1, of √t·(θ_t − θ*).
        averaged_covariance: of the limit of √t times the error of the Polyak-Ruppert average.
        mse_asymptote: the mean-square error that the normal limit implies at `times`.
        least_gain: steps gain/t give the 1/t rate for every gain above this.
        basis: for each figure, a `Verdict` that says how it was got, and whether from proved or
            only from supported constants.
    """

    times: np.ndarray
    mse_bound: np.ndarray
    rate: Any
    covariance: Any
    averaged_covariance: Any
    mse_asymptote: np.ndarray | None
    least_gain: float | None
    basis: Mapping[str, Verdict]
    _escape: tuple[float, float]

    def escape_probability(self, radius: Any, *, ever: bool = True) -> Any:
        """A bound on the chance that ‖θ_t − θ*‖ reaches `radius`: ever, or by the last step."""
        radii = real_array("radius", radius)
        if (radii <= 0).any():
            raise InputError("radius must be greater than 0")
        return np.minimum(1.0, self._escape[bool(ever)] / radii**2)[()]

    def _rows(self) -> list[tuple[str, Status, str, str]]:
        def trace(matrix: Any) -> str:
            return "none" if matrix is None else f"trace {np.trace(matrix):.4g}"

        figures = {
            "mse_bound": f"{self.mse_bound[-1]:.4g} at step {self.times[-1]:,}",
            "escape_probability": f"{self._escape[True]:.4g}/R²",
            "rate": "none" if self.rate is None else f"{self.rate:.4g}",
            "covariance": trace(self.covariance),
            "averaged_covariance": trace(self.averaged_covariance),
        }
        return [
            (n, self.basis[n].status, text, self.basis[n].reason) for n, text in figures.items()
        ]

    def __repr__(self) -> str:
        return text_table(self._rows())

    def _repr_html_(self) -> str:
        from salyap.html.tables import table

        return table("Prediction", self._rows())


def predict(experiment: Experiment, steps: int, *, times: Any = None) -> Prediction:
    """Bound the error of an experiment at each step, and give its rate and normal limit.

    `times` is as for `simulate`.

    Example:
        >>> system = salyap.System(lambda theta: -theta, root=0.0)
        >>> experiment = salyap.Experiment(
        ...     system, theta0=1.0, schedule=salyap.PowerLaw(gain=0.25), noise=salyap.Gaussian(1.0)
        ... )
        >>> theory = salyap.predict(experiment, steps=1000)
        >>> theory.rate, theory.least_gain
        (0.5, 0.5)
    """
    require_x64()
    noise = require_theory("predict", experiment)
    recorded = make_request(steps, 1, 0, times, (), 0, np.float64).times
    system, schedule = experiment.mean_system(), experiment.schedule
    certain = noise.exact and not experiment.is_sampled
    bound, escape, basis = _finite_time(experiment, noise, recorded)

    linear = spectrum(system)
    stable = linear.stability is Stability.STABLE
    if not stable:
        figures = without("Df(θ*) is not a Hurwitz matrix, or does not exist")
    elif not noise.covariance.any():
        figures = without("the noise vanishes at θ*, so it does not set the rate")
    else:
        A, decay = system.jacobian, -linear.abscissa
        heavy = isinstance(experiment.noise, StudentT)
        figures = asymptotics(A, decay, noise.covariance, schedule, system.is_affine, heavy)
    grounds = _grounds_for_limits(system, noise) if stable else Status.UNKNOWN
    basis |= {name: _asymptotic_basis(figure, grounds) for name, figure in figures.items()}
    if not certain:
        basis = {name: supported(v.reason) if v.holds else v for name, v in basis.items()}

    covariance, asymptote = figures["covariance"].value, None
    if covariance is not None:
        harmonic = getattr(schedule, "exponent", 0) == 1 and not getattr(
            schedule, "log_exponent", 0
        )
        scale = 1 / (recorded + schedule.offset) if harmonic else schedule.values(recorded)  # type: ignore[attr-defined]
        asymptote = np.trace(covariance) * scale
    return Prediction(
        recorded,
        bound,
        figures["rate"].value,
        covariance,
        figures["averaged_covariance"].value,
        asymptote,
        -0.5 / linear.abscissa if stable else None,
        basis,
        escape,
    )


def require_theory(verb: str, experiment: Any) -> NoiseMoments:
    """The noise's moments, if the experiment is one that the paper's inequalities describe."""
    if not isinstance(experiment, Experiment):
        raise InputError(f"{verb} takes an Experiment, not {type(experiment).__name__}")
    if not experiment.is_plain:
        raise InputError(
            f"{verb} covers recursion (2) alone: no optax update, projection or per-leaf schedule"
        )
    _ = experiment.mean_system().flat_root
    noise = experiment.noise_moments()
    if noise is None:
        raise InputError(f"{verb} needs noise with (N1) and (N2); verify says why this has not")
    return noise


def _finite_time(
    experiment: Experiment, noise: NoiseMoments, times: np.ndarray
) -> tuple[np.ndarray, tuple[float, float], dict[str, Verdict]]:
    system, schedule = experiment.mean_system(), experiment.schedule
    offset = experiment.flat_theta0 - system.flat_root
    available = drifts(system, noise, offset)
    if not available:
        none = unknown("f is not known to grow at most linearly, so (32) bounds nothing")
        infinite = np.where(times == 0, offset @ offset, np.inf)
        return infinite, (math.inf, math.inf), {"mse_bound": none, "escape_probability": none}
    blocks = Blocks.of(schedule, times)

    def best(scores: list[Any]) -> tuple[int, Verdict]:
        """The lowest, where a proved bound is worth twice a supported one."""
        weights = [1 if drift.proved else 2 for drift in available]
        i = min(range(len(scores)), key=lambda i: tuple(weights[i] * np.ravel(scores[i])))
        return i, (proved if available[i].proved else supported)(f"from {available[i].name}")

    scales = [escape_scales(drift, blocks, schedule) for drift in available]
    bounds = [mean_square_bound(drift, blocks, times) for drift in available]
    chosen, escape_basis = best([scale[::-1] for scale in scales])
    lowest, basis = best([bound[-1] for bound in bounds])
    bound = bounds[lowest]
    affordable = times[-1] * (system.dim**3 + 300) <= MAX_EXACT_WORK
    if system.is_affine and not experiment.has_sampler and affordable:
        growth = noise.slope / noise.floor if noise.floor else 0.0
        A, covariance = system.jacobian, noise.covariance
        bound = linear_mean_square(A, covariance, growth, offset, schedule, times)
        basis = proved("the exact recursion for second moments, since f is affine")
    bound[0] = offset @ offset
    return (
        ROUNDING * bound,
        scales[chosen],
        {"mse_bound": basis, "escape_probability": escape_basis},
    )


def _grounds_for_limits(system: System, noise: NoiseMoments) -> Status:
    """The limit theorems ask for convergence, a smooth f and more than two moments of noise."""
    inquiry = Inquiry(system)
    if not Theorems(inquiry).converges().holds:
        return Status.UNKNOWN
    certain = all(inquiry[claim].status is Status.PROVED for claim in ("F2'", "F3"))
    return Status.PROVED if certain and noise.has_higher_moment else Status.SUPPORTED


def _asymptotic_basis(figure: Figure, grounds: Status) -> Verdict:
    if figure.value is None:
        return unknown(figure.meaning)
    if grounds is Status.UNKNOWN:
        return unknown(f"{figure.meaning}, but only on runs that converge to θ*")
    return (proved if grounds is Status.PROVED and figure.certain else supported)(figure.meaning)
