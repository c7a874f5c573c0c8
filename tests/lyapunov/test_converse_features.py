"""V of (30) and its derivatives on fields with narrow bumps, windows and kinks, against SciPy.

The coordinates z = Q·twist(θ) have the length of θ, and each obeys a scalar equation. So V is a sum
of scalar integrals, while in θ the coordinates are coupled and the switches are curved.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known_fields import TURN, relative_error
from scipy.integrate import solve_ivp
from scipy.stats import ortho_group

import salyap

KAPPA, HORIZON, CASES = 0.2, 1.2, 2


class Features(NamedTuple):
    """Of one coordinate, or of each."""

    bump: np.ndarray
    window: np.ndarray
    kink: np.ndarray
    width: np.ndarray
    height: np.ndarray


def smooth(z, at, xp=jnp):
    return -z * (1 + at.height * xp.exp(-((z - at.bump) ** 2) / at.width**2))


def switching(z, at, xp=jnp):
    window = xp.where((z - at.window) ** 2 < at.width**2, 1 + xp.minimum(at.height, 2), 1.0)
    return smooth(z, at, xp) * window - 2 * xp.maximum(z - at.kink, 0)


SLOPES = {g: jax.jit(jax.grad(g)) for g in (smooth, switching)}


def scalar_truth(g, at, z):
    """V, V′ and V″ for z' = g(z), with z as the time, and a stop at each feature."""
    stops = [at.kink, at.window - at.width, at.window + at.width]
    stops += list(at.bump + at.width * np.arange(-7, 8))
    stops = [z, *sorted((s for s in stops if s < z), reverse=True), 1e-3 * z]
    ended = lambda _, y: y[0] - HORIZON
    ended.terminal, state = True, [0.0, 0.0]
    for start, stop in itertools.pairwise(stops):
        rates = lambda x, y: np.array([1, np.exp(2 * KAPPA * y[0]) * x * x]) / g(x, at, np)
        span, how = (start * (1 - 2e-15), stop * (1 + 2e-15)), {"rtol": 1e-13, "atol": 1e-15}
        leg = solve_ivp(
            rates, span, state, "DOP853", events=ended, max_step=(start - stop) / 8, **how
        )
        state = leg.y[:, -1]
        if leg.status:
            break
    # These differentiate V(s(t, z)) at t = 0, and use ∂s(T, z)/∂z = g(s(T, z))/g(z).
    end, weight, speed = leg.t[-1], np.exp(2 * KAPPA * HORIZON), g(z, at, np)
    first = (weight * end**2 - z**2 - 2 * KAPPA * state[1]) / speed
    pulled = (2 * KAPPA + float(SLOPES[g](z, at))) * first
    return state[1], first, (2 * weight * end * g(end, at, np) / speed - 2 * z - pulled) / speed


def twist(x, sign=1.0):
    if len(x) != 2:  # Above that, it takes too long to compile.
        return x
    angle = sign * jnp.log1p(x @ x) / 4
    return jnp.cos(angle) * x + jnp.sin(angle) * TURN @ x


def field(g, theta, args):
    Q, at = args
    y = twist(theta)
    return jax.jvp(functools.partial(twist, sign=-1.0), (y,), (g(Q @ y, at) @ Q,))[1]


@jax.jit
def chained(theta, Q, parts):
    def V(x):
        shift = Q @ (twist(x) - twist(theta))
        return jnp.sum(parts[:, 0] + parts[:, 1] * shift + parts[:, 2] * shift**2 / 2)

    return V(theta), jax.grad(V)(theta), jax.hessian(V)(theta)


def random_case(g, dim, seed):
    """V, twelve points, the true V, ∇V and ∇²V at each, and what rounding may leave in ∇²V."""
    random = np.random.default_rng([seed, dim])
    scale = 10 ** random.uniform(-1, 1.5)
    width = scale * 10 ** random.uniform(-4, -1.5, dim)
    height = random.choice([-0.9, -0.5, 3.0, 30.0], dim)
    at = Features(*scale * random.uniform(0.5, 1, (3, dim)), width, height)
    Q = ortho_group.rvs(dim, random_state=random) if dim > 1 else np.eye(1)
    z = scale * random.uniform(0.6, 2.0, (12, dim))
    # On the flank of the bump, inside the window, and on either side of the kink.
    z[:4, 0] = at.bump[0] + width[0] / 2, at.window[0], *at.kink[0] * (1 + np.array([1e-7, -1e-7]))
    points = np.array(jax.vmap(lambda y: twist(y, -1.0))(z @ Q))
    each = [Features(*row) for row in np.transpose(at)]
    truths = [
        chained(
            theta, Q, np.array([scalar_truth(g, *pair) for pair in zip(each, row, strict=True)])
        )
        for theta, row in zip(points, z, strict=True)
    ]
    rounding = 2.0**-52 * np.max((1 + np.abs(height)) * scale / width) ** 2
    system = salyap.System(functools.partial(field, g), root=np.zeros(dim), args=(Q, at))
    return salyap.converse(system, kappa=KAPPA, horizon=HORIZON), points, truths, rounding


@pytest.mark.parametrize(
    ("g", "dim"),
    [
        (switching, 1),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(smooth, 2), (switching, 2), (switching, 4)]
        ),
    ],
)
def test_random_features_alone_and_in_a_batch(g, dim):
    for seed in range(CASES):
        V, points, truths, rounding = random_case(g, dim, seed)
        # Each order is compiled apart, and a Hessian's solve holds the lower ones.
        for order in range(3) if dim == 1 else [2]:
            compute = (V, V.grad, V.hessian)[order]
            got = [*compute(points), compute(points[-1])]
            for value, truth in zip(got, [*truths, truths[-1]], strict=True):
                # The manual's limit: where float64 cannot give six digits, NaN and no number.
                declined = order == 2 and dim > 1 and rounding > 1e-7 and np.isnan(value).all()
                assert declined or relative_error(value, np.asarray(truth[order])) < 1e-6


def build(f, dim):
    return salyap.converse(salyap.System(f, root=np.zeros(dim)), kappa=KAPPA, horizon=HORIZON)


@pytest.mark.slow
def test_switches_met_at_once_at_the_start_and_inside_a_sort():
    def exact(x):
        lead, time = x - 0.75, jnp.log(4 * x - 3) / 4
        E = lambda z, a, b: (
            (jnp.exp((2 * KAPPA + z) * b) - jnp.exp((2 * KAPPA + z) * a)) / (2 * KAPPA + z)
        )
        before = 0.5625 * E(0, 0, time) + 1.5 * lead * E(-4, 0, time) + lead**2 * E(-8, 0, time)
        return before + jnp.exp(2 * time) * E(-2, time, HORIZON)

    def f(x):
        return -x - 3 * jnp.stack(
            [jnp.maximum(x[0] - 1, 0), jnp.sort(jnp.stack([x[1] - 1, 0.0]))[1]]
        )

    points = np.array([[3.0, 3.0], [1.00001, 2.0], [2.0, 1.00001], [1.0, 2.0]])
    curvatures = np.array(jax.vmap(jax.hessian(exact))(points.ravel())).reshape(-1, 2)
    curvatures[-1, 0] = 2 * np.expm1(2 * (KAPPA - 1) * HORIZON) / (2 * (KAPPA - 1))
    for got, diagonal in zip(jax.jit(build(f, 2).hessian)(points), curvatures, strict=True):
        assert relative_error(got, np.diag(diagonal)) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "starts"), [(1, [1e4, 1e5, 1e6, 1e8]), (2, [1e4])])
def test_a_wave_far_out(dim, starts):
    def truth(x):
        # The wave moves the path by O(1/x), so V and the end are those of −θ but for O(1/x²).
        shrunk, speed = np.exp(2 * (KAPPA - 1) * HORIZON), np.sin(x) / 2 - x
        first = (shrunk - 1) / (1 - KAPPA) * x * x / speed
        end = x * np.exp(-HORIZON)
        pulled = 2 * shrunk * x * x / end * (np.sin(end) / 2 - end) / speed
        return first, (pulled - 2 * x - (2 * KAPPA - 1 + np.cos(x) / 2) * first) / speed

    V = build(lambda x: -x + jnp.sin(x) / 2, dim)
    points = np.pad(np.array(starts)[:, None], [(0, 0), (0, dim - 1)])
    first, second = truth(np.array(starts))
    np.testing.assert_allclose(V.hessian(points)[:, 0, 0], second, rtol=1e-6)
    if dim == 1:
        np.testing.assert_allclose(V.grad(points)[:, 0], first, rtol=1e-6)
