"""A V, a V̇ or a φ that touches zero is told from a twin that keeps clear of it."""

import jax.numpy as jnp
import numpy as np
import pytest

import salyap
from salyap.lyapunov.checks import Checks

CASES = 2


def decay(dim, root=0.0):
    centre = np.full(dim, root)
    return salyap.System(lambda x: centre - x, root=centre)


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("power", [0.5, 1.0, 2.0])
def test_a_zero_of_phi_at_a_random_place(seed, power):
    rng = np.random.default_rng(seed)
    place, floor = 10 ** rng.uniform(-3, 5), 10 ** rng.uniform(-20, -3)

    def verdict(floor):
        def phi(r):
            return r * (jnp.minimum(1, jnp.abs(r * r / place**2 - 1) ** power) + floor)

        return salyap.verify_class(phi, "B")

    assert verdict(0.0).fails and verdict(0.0).witness.points == pytest.approx([place])
    assert verdict(floor).holds


def test_only_an_exact_zero_is_rigorous():
    exact = salyap.verify_class(lambda r: r * jnp.abs(r - 3), "B")
    assert exact.fails and exact.rigorous and exact.witness.points == [3]
    between = salyap.verify_class(lambda r: jnp.abs(jnp.sin(r)), "B")
    assert between.fails and not between.rigorous


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize(("dim", "unit"), [(20, 1.0), (5, 1e9), (5, 1e-9)])
def test_a_random_null_direction(seed, dim, unit):
    rng = np.random.default_rng(seed)
    full = rng.normal(size=(dim, dim))
    full[:, rng.integers(dim)] *= unit
    root = rng.choice([0.0, 1.3])

    def bounds(B):
        return Checks(decay(dim, root), lambda x: jnp.sum((B @ (x - root)) ** 2))["bounds"]

    assert not bounds(full * (np.arange(dim) > 0)[:, None]).holds
    definite = bounds(full)
    assert definite.holds or (unit != 1 and not definite.fails)
    if definite.holds:
        a, b = np.linalg.norm(np.linalg.inv(full), 2) ** -2, np.linalg.norm(full, 2) ** 2
        assert definite.constants == pytest.approx({"a": a, "b": b}, rel=0.02, abs=0)


@pytest.mark.parametrize("seed", range(CASES))
def test_a_zero_of_v_at_a_random_corner(seed):
    corner = 5 * np.random.default_rng(seed).normal(size=3)

    def bounds(floor):
        def V(x):
            return x @ x * (jnp.minimum(1, jnp.abs(x - corner).sum()) + floor)

        return Checks(decay(3), V)["bounds"]

    assert not bounds(0.0).holds
    assert bounds(1e-3).constants["a"] == pytest.approx(1e-3, rel=0.02)


def test_the_null_direction_of_differences_is_an_exact_witness():
    report = salyap.verify_lyapunov(decay(12), lambda x: jnp.sum(jnp.diff(x) ** 2))
    for claim in ("bounds", "decrease"):
        assert report[claim].fails and report[claim].rigorous
        assert (
            report[claim].witness.points.any() and not np.diff(report[claim].witness.points).any()
        )
    assert report["hessian"].constants["M"] == pytest.approx(2 + 2 * np.cos(np.pi / 12), rel=1e-3)


def test_the_energy_of_a_damped_pendulum_only_does_not_increase():
    def pendulum(x):
        return jnp.array([x[1], -9.81 / 0.7 * jnp.sin(x[0]) - 0.3 * x[1]])

    def energy(x):
        return 0.7**2 * x[1] ** 2 / 2 + 9.81 * 0.7 * (1 - jnp.cos(x[0]))

    checks = Checks(salyap.System(pendulum, root=[0.0, 0.0]), energy)
    assert checks["decrease"].fails and checks["decrease"].witness.points[0, 1] == 0
    assert checks["nonpositive"].holds


@pytest.mark.parametrize("seed", range(CASES))
def test_passivity_with_a_direction_that_is_not_damped(seed):
    B = np.random.default_rng(seed).normal(size=(11, 12))

    def passive(floor):
        def f(x):
            return -B.T @ (B @ x + jnp.tanh(B @ x)) - floor * x

        system = salyap.System(f, root=np.zeros(12))
        return salyap.verify(system, claims=["passive"], method="search")["passive"]

    assert not passive(0.0).holds and passive(1e-4).holds
