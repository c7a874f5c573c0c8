"""Check a Lyapunov function against (22), (26), (27) and (31), and against Theorems 4 and 5."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from salyap.batching.deadline import OutOfTime, time_limit
from salyap.hypotheses.common import bound_verdict, growth_refutation, show, witness
from salyap.inputs import InputError, require_x64, seconds
from salyap.lyapunov.candidate import RATIOS, Candidate, as_lyapunov_function, candidate_of
from salyap.lyapunov.converse import ConverseLyapunov
from salyap.lyapunov.forms import QuadraticForm
from salyap.search.ascent import maximise
from salyap.search.profile import Profile, Trend
from salyap.search.sign import stays_negative
from salyap.system import System, require_system
from salyap.verdict import Report, Verdict
from salyap.verdict.verdict import refuted, supported, unknown

CLAIMS = ("bounds", "decrease", "gradient", "hessian")


def verify_lyapunov(system: System, V: Any, *, timeout: float | None = None) -> Report:
    """Check V by search: `bounds` (22), `decrease` (26), `gradient` (31) and `hessian` (27).

    V comes from `converse`, or is any function of θ. The constants are the worst values found;
    for V of (30), `evidence["theory"]` has those that Theorem 6 promises. `evidence["profile"]`
    has the worst value against radius.

    Example:
        >>> system = salyap.System(lambda theta: -theta - jnp.tanh(theta), root=0.0)
        >>> report = salyap.verify_lyapunov(system, lambda theta: theta**2)
        >>> round(report["decrease"].constants["c"], 6)
        2.0
    """
    require_x64()
    require_system("verify_lyapunov", system)
    checks = Checks(system, V)
    with time_limit(seconds(timeout)):
        verdicts = {claim: checks[claim] for claim in CLAIMS}
        verdicts = {claim: _beside_theory(checks.V, found) for claim, found in verdicts.items()}
    failed = [claim for claim in CLAIMS if verdicts[claim].fails]
    open_ = [claim for claim in CLAIMS if not verdicts[claim].holds]
    if not open_:
        conclusion = "V has all that Theorem 6 promises, with a bounded Hessian (supported)."
    elif failed:
        conclusion = f"V does not have all that Theorem 6 promises: it fails {', '.join(failed)}."
    else:
        conclusion = f"The search could not settle {', '.join(open_)} for V."
    return Report(f"d = {system.dim}, θ* = {show(system.flat_root)}", conclusion, verdicts)


def _beside_theory(V: Any, verdict: Verdict) -> Verdict:
    if not isinstance(V, ConverseLyapunov) or not verdict.holds:
        return verdict
    try:
        theory = {name: V.constants[name] for name in verdict.constants}
    except (InputError, OutOfTime):
        return verdict
    return replace(verdict, evidence={**verdict.evidence, "theory": theory})


class Checks:
    """The verdicts on one V. Beside `CLAIMS`: "proper" (20), "negative" (24) and "nonpositive"."""

    def __init__(self, system: System, V: Any) -> None:
        _ = system.flat_root
        self.system = system
        self.V = as_lyapunov_function(system, V)
        self._profiles: dict[str, Profile] = {}

    def __getitem__(self, claim: str) -> Verdict:
        if isinstance(self.V.form, QuadraticForm):
            return _of_quadratic(self.system, self.V.form, claim)
        try:
            with np.errstate(all="ignore"):
                verdict: Verdict = getattr(self, f"_{claim}")()
        except OutOfTime:
            return unknown("time ran out")
        return verdict

    @cached_property
    def _candidate(self) -> Candidate:
        return candidate_of(self.V)

    def _profile(self, ratio: str) -> Profile:
        if ratio not in self._profiles:
            self._profiles[ratio] = maximise(self._candidate.quantity(ratio), self._candidate.space)
        return self._profiles[ratio]

    def _bounded(self, ratio: str, constant: str) -> Verdict:
        profile = self._profile(ratio)
        return bound_verdict(self.system, RATIOS[ratio], constant, profile, profile.both_ways())

    def _signed(self, ratio: str, what: str) -> Verdict:
        """Whether the ratio is negative off θ*."""
        profile = self._profile(ratio)
        if stays_negative(self._candidate.quantity(ratio), profile):
            return supported(f"{what} over {profile.coverage}")
        if not profile.maximum >= 0:
            return unknown(f"{what} only to within rounding, or the solver failed")
        offset = profile.offsets[profile.worst]
        reason = f"it is not so that {what} at {show(self.system.centre + offset)}"
        return refuted(reason, witness(self.system, "point", offset), rigorous=True)

    def _bounded_away(self, ratio: str, constant: str, sign: Verdict) -> Verdict:
        """Whether a negative ratio keeps clear of zero."""
        if not sign.holds:
            return sign
        inverse = self._profile(ratio).reciprocal()
        verdict = bound_verdict(self.system, RATIOS[ratio], constant, inverse, inverse.both_ways())
        return replace(verdict, constants={c: 1 / value for c, value in verdict.constants.items()})

    def _bounds(self) -> Verdict:
        lower = self._bounded_away("lower", "a", self._signed("lower", "V is positive"))
        upper = self._bounded("upper", "b")
        if lower.holds and upper.holds:
            return replace(upper, constants={**lower.constants, **upper.constants})
        return lower if lower.fails or upper.holds else upper

    def _decrease(self) -> Verdict:
        return self._bounded_away("rate", "c", self._negative())

    def _gradient(self) -> Verdict:
        return self._bounded("gradient", "L_prime")

    def _hessian(self) -> Verdict:
        rough = self._candidate.roughness()
        # A second derivative that only jumps is harmless: ∇V is still Lipschitz.
        if rough is not None and (rough.order < 2 or rough.unbounded):
            points = witness(self.system, "pair", rough.points - self.system.centre)
            reason = f"∇V is not Lipschitz at {show(rough.points[-1].round(9))}"
            return refuted(reason, points, rigorous=False)
        verdict = self._bounded("hessian", "M")
        return replace(verdict, constants={c: value / 2 for c, value in verdict.constants.items()})

    def _negative(self) -> Verdict:
        return self._signed("rate", "V̇ is negative")

    def _nonpositive(self) -> Verdict:
        profile = self._profile("rate")
        if profile.maximum <= 0 and np.isfinite(profile.rough_values).all():
            return supported(f"V̇ is never positive over {profile.coverage}")
        return self._negative()

    def _proper(self) -> Verdict:
        """V lies between two functions of class KR."""
        positive = self._signed("lower", "V is positive")
        if not positive.holds:
            return positive
        least, most = (
            replace(p, values=np.abs(p.values) * p.radii**2)
            for p in (self._profile("lower"), self._profile("upper"))
        )
        outward = least.outward()
        if outward.trend is Trend.BOUNDED:
            found = growth_refutation(self.system, "V", least, outward.rows)
            return replace(found, reason="V does not grow without bound in every direction")
        if outward.trend is Trend.UNCLEAR or most.reciprocal().inward().trend is not Trend.GROWING:
            return unknown("V was not seen to vanish at θ* and to grow without bound")
        return supported(f"V is positive and grows without bound over {least.coverage}")


def _of_quadratic(system: System, form: QuadraticForm, claim: str) -> Verdict:
    if not (np.isfinite(form.P).all() and np.isfinite(form.Q).all()):
        return unknown("V overflows float64")
    reason = "V is quadratic, since f is affine"
    if claim in ("decrease", "negative", "nonpositive"):
        rates, directions = np.linalg.eigh(form.Q + form.Q.T)
        if abs(rates[-1]) <= 1e-12 * max(np.abs(rates).max(), 1):
            return unknown("V̇ is zero to within rounding in some direction")
        if rates[-1] < 0:
            return supported(reason, {"c": -rates[-1] / 2})
        point = witness(system, "point", directions[:, -1])
        return refuted(f"V̇ is positive along {show(directions[:, -1])}", point, rigorous=True)
    least, most = np.linalg.eigvalsh(form.P)[[0, -1]]
    constants = {"gradient": {"L_prime": 2 * most}, "hessian": {"M": most}}
    radii = np.geomspace(1e-8, 1e12, 21)
    profile = {"radius": radii, "value": np.full(len(radii), most * (1 + (claim in constants)))}
    if claim not in constants and least <= 1e-15 * most:
        return unknown("V is singular to within rounding")
    return supported(reason, constants.get(claim, {"a": least, "b": most}), profile=profile)
