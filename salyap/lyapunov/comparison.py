"""Definition 1: comparison functions of class K, KR and B."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from salyap.graph.function import freeze
from salyap.graph.precise import precise_value
from salyap.inputs import InputError, require_x64
from salyap.lyapunov.candidate import zeroed
from salyap.search.ascent import maximise
from salyap.search.profile import Trend
from salyap.search.quantity import Formula, Measure
from salyap.search.roughness import find_roughness
from salyap.search.sign import stays_negative, touching
from salyap.search.space import Space, explore
from salyap.system.capture import capture_scalar
from salyap.system.layout import Layout
from salyap.verdict import Verdict, Witness
from salyap.verdict.verdict import refuted, supported, unknown

_VALUE = Measure(lambda phi, r, x, probes, sign: sign * phi(r)[0], signed=True)
_FALL = Measure(lambda phi, r, *_: -jax.jvp(phi, (r,), (jnp.sign(r),))[1][0], signed=True)


def verify_class(phi: Callable[[Any], Any], name: str) -> Verdict:
    """Whether φ, a JAX function of r ≥ 0, is of class "K", "KR" or "B". It is checked by search.

    Class K is continuous and strictly increasing, KR is also unbounded, and B is bounded away
    from zero on every [ε, M]. All have φ(0) = 0.

    Example:
        >>> [salyap.verify_class(jnp.tanh, name).holds for name in ("K", "KR")]
        [True, False]
    """
    require_x64()
    if name not in ("K", "KR", "B"):
        raise InputError(f'the class must be "K", "KR" or "B", not {name!r}')
    captured, zero = capture_scalar("phi", phi, Layout.of("r", 0.0)), np.zeros(1)
    exact = zeroed(captured, zero)
    even = freeze(lambda r: exact(jnp.abs(r))[None], zero)
    at_zero = float(precise_value(captured, zero))
    if at_zero != 0 and exact is captured:
        return _refuted(f"φ(0) is {at_zero:.4g}, not 0", "point", zero)
    space = explore(even, zero, 0.0)
    with np.errstate(all="ignore"):
        verdict = _positive(space)
        if verdict.holds and name != "B":
            verdict = _increasing(space)
        return _unbounded(space) if verdict.holds and name == "KR" else verdict


def _refuted(reason: str, kind: str, points: np.ndarray, rigorous: bool = True) -> Verdict:
    return refuted(reason, Witness(kind, np.abs(points).ravel()), rigorous=rigorous)


def _positive(space: Space) -> Verdict:
    quantity = Formula(_VALUE, space.function, space.centre, -1.0)
    profile = maximise(quantity, space)
    if np.isnan(profile.rough_values).any():
        return unknown("φ is NaN for some r")
    if stays_negative(quantity, profile):
        return supported(f"φ is positive over {profile.coverage}")
    row = next(iter(touching(quantity, profile)), profile.worst)
    r = profile.offsets[row]
    reason = f"φ falls to {-profile.values[row] + 0.0:.3g} at r = {abs(r[0]):.4g}"
    return _refuted(reason, "point", r, rigorous=profile.values[row] >= 0)


def _increasing(space: Space) -> Verdict:
    rough = find_roughness(space)
    if rough is not None and rough.order == 0:
        return _refuted(f"φ jumps at r = {abs(rough.points[-1, 0]):.4g}", "pair", rough.points)
    quantity = Formula(_FALL, space.function, space.centre)
    profile = maximise(quantity, space)
    for r in profile.offsets[profile.values >= 0]:
        # A slope of zero at one point does not stop φ from increasing strictly.
        slopes = [quantity.recheck(k * r, np.stack([r, r])) for k in (1 - 1e-9, 1, 1 + 1e-9)]
        if slopes[1] > 0 or slopes.count(0) > 1:
            return _refuted(f"φ does not increase at r = {abs(r[0]):.4g}", "point", r)
    return supported(f"φ is continuous and increasing over {profile.coverage}")


def _unbounded(space: Space) -> Verdict:
    profile = maximise(Formula(_VALUE, space.function, space.centre, 1.0), space)
    trend, rows = profile.outward()
    if trend is Trend.GROWING:
        return supported(f"φ is continuous and keeps increasing over {profile.coverage}")
    if trend is Trend.UNCLEAR:
        return unknown("φ neither levels off nor grows steadily")
    return _refuted(
        f"φ levels off at {profile.maximum:.4g}", "sequence", profile.offsets[rows], False
    )
