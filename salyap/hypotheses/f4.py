"""(F4): ‖∇²f_i‖·‖θ − θ*‖ is bounded, equation (7)."""

from salyap.hypotheses.common import NO_ROOT, bound_verdict, remembered, space_of
from salyap.hypotheses.f2 import twice_differentiable
from salyap.hypotheses.measures import CURVATURE
from salyap.search.ascent import settle
from salyap.search.profile import Profile
from salyap.search.quantity import Formula
from salyap.system import System
from salyap.verdict import Verdict
from salyap.verdict.verdict import supported, unknown


@remembered
def decaying_curvature(system: System) -> Verdict:
    if system.is_affine:
        return supported("f is affine", {"K": 0})
    smooth = twice_differentiable(system)
    if not smooth.holds:
        return unknown(f"undefined unless f is C², and {smooth.reason}")
    quantity = Formula(CURVATURE, system.field, system.centre)
    found = settle(quantity, space_of(system), Profile.outward)
    # Whether the product is bounded does not depend on the centre, so it can fail with no root.
    verdict = bound_verdict(system, "‖∇²f_i‖·‖θ−θ*‖", "K", *found)
    return unknown(NO_ROOT) if verdict.holds and system.found_root is None else verdict
