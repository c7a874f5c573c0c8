"""(F2): f is globally Lipschitz, equation (5). (F2'): it is also C²."""

import numpy as np

from salyap.graph.features import hidden_smoothness
from salyap.hypotheses.common import bound_verdict, remembered, show, space_of, witness
from salyap.hypotheses.measures import JACOBIAN_NORM
from salyap.search.ascent import settle
from salyap.search.profile import Profile
from salyap.search.quantity import Formula
from salyap.search.roughness import Roughness, find_roughness
from salyap.system import System
from salyap.verdict import Verdict
from salyap.verdict.verdict import refuted, supported, unknown

_HIDDEN = "f switches between formulas inside a loop, where the search cannot look for {}"
_DERIVATIVES = ("f", "the derivative of f", "the second derivative of f")


@remembered
def roughness(system: System) -> Roughness | None:
    return None if system.is_affine else find_roughness(space_of(system))


@remembered
def lipschitz(system: System) -> Verdict:
    if system.is_affine:
        _, sizes, directions = np.linalg.svd(system.jacobian)
        worst = {"worst_offset": np.zeros(system.dim), "worst_direction": directions[0]}
        return supported("f is affine, and L is the norm of its matrix", {"L": sizes[0]}, **worst)
    rough = roughness(system)
    if rough is not None and rough.breaks_lipschitz:
        return _rough_verdict(system, rough)
    quantity = Formula(JACOBIAN_NORM, system.field, system.centre)
    verdict = bound_verdict(
        system, "‖Df‖", "L", *settle(quantity, space_of(system), Profile.outward)
    )
    if verdict.holds and hidden_smoothness(system.field) == 0:
        return unknown(_HIDDEN.format("a jump"))
    return verdict


def twice_differentiable(system: System) -> Verdict:
    rough = roughness(system)
    if rough is not None:
        return _rough_verdict(system, rough)
    if hidden_smoothness(system.field) < 2:
        return unknown(_HIDDEN.format("a kink"))
    return supported("no kink or jump was found where f's formula switches")


@remembered
def smooth_lipschitz(system: System) -> Verdict:
    smooth = twice_differentiable(system)
    if smooth.fails:
        return smooth
    bounded = lipschitz(system)
    if not bounded.holds:
        return bounded
    return supported("(F2), and no kink or jump was found", bounded.constants) if smooth else smooth


def _rough_verdict(system: System, rough: Roughness) -> Verdict:
    what = "grows without bound towards" if rough.unbounded else "jumps at"
    place = rough.points[-1] if rough.unbounded else rough.points.mean(axis=0)
    return refuted(
        f"{_DERIVATIVES[rough.order]} {what} {show(place.round(9))}",
        witness(system, "sequence" if rough.unbounded else "pair", rough.points - system.centre),
        rigorous=not rough.unbounded,
    )
