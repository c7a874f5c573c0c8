"""Rounding, overflow and slow trends are no witness against a V or a φ, and spoil no constant."""

import jax.numpy as jnp
import numpy as np
import pytest

import salyap
from salyap.lyapunov.checks import Checks


def log_cosh(x):
    return jnp.logaddexp(x, -x)


@pytest.mark.parametrize(
    ("root", "V", "a", "b"),
    [
        (0.0, lambda x: x**2 + jnp.log(jnp.cosh(x)), 1, 1.5),
        (0.0, lambda x: x**2 + 10 * (log_cosh(x) - np.log(2)), 1, 6),
        (0.0, lambda x: x**2 + 10 * log_cosh(x) - 10 * log_cosh(0.0), 1, 6),
        (0.1, lambda x: x * x - 0.2 * x + 0.01, 1, 1),
        (0.0, lambda x: 1e200 * x**2, 1e200, 1e200),
    ],
)
def test_the_bounds_of_v_as_it_was_meant(root, V, a, b):
    bounds = Checks(salyap.System(lambda x: root - x, root=root), V)["bounds"]
    assert bounds.constants == pytest.approx({"a": a, "b": b}, rel=1e-3)


@pytest.mark.parametrize(
    ("V", "claim", "status"),
    [
        (lambda x: x**2 + 1e-20, "bounds", "refuted"),
        (lambda x: x**2 * (2 - (1 + x**2) ** -0.025), "bounds", "unknown"),
        (lambda x: x**2 * (1 + x**2) ** 0.0005, "bounds", "unknown"),
        (lambda x: 1 - (1 + x**2) ** -0.025, "proper", "unknown"),
        (lambda x: x**2 * (1 + jnp.tanh(jnp.sqrt(x + 5))), "bounds", "unknown"),
        (lambda x: x**2 * (1 + (abs(x) < 2)), "negative", "unknown"),
    ],
)
def test_what_a_few_decades_of_values_would_get_wrong(V, claim, status):
    assert Checks(salyap.System(lambda x: -x, root=0.0), V)[claim].status == status


@pytest.mark.parametrize(
    ("phi", "name", "status"),
    [
        (lambda r: r**0.02, "KR", "supported"),
        (lambda r: jnp.log1p(jnp.log1p(r)), "KR", "supported"),
        (lambda r: r**3 / 3 - 0.1 * r**2 + 0.01 * r, "K", "supported"),
        (lambda r: 1 - (1 + r) ** -0.05, "KR", "refuted"),
        (lambda r: r**0.02 + (r > 2), "K", "refuted"),
        (lambda r: r - jnp.clip(r - 3, 0, 1e-6), "K", "refuted"),
        (lambda r: r * (r * r - 0.2 * r + 0.01), "B", "unknown"),
    ],
)
def test_slow_powers_and_rounded_constants_in_phi(phi, name, status):
    assert salyap.verify_class(phi, name).status == status


def test_a_fall_of_phi_is_shown_by_two_points():
    verdict = salyap.verify_class(lambda r: r + 1.001 * jnp.sin(r), "K")
    low, high = verdict.witness.points
    assert verdict.rigorous and low < high
    assert low + 1.001 * np.sin(low) > high + 1.001 * np.sin(high)


def test_the_slope_that_autodiff_gives_on_a_switch_is_no_witness():
    def V(x):
        return (jnp.sign(x - 3) * jnp.abs(x - 3) + 3) ** 2

    assert not Checks(salyap.System(lambda x: -x, root=0.0), V)["decrease"].fails


def test_a_float_eigenvalue_is_not_rigorous():
    system = salyap.System(lambda x: np.array([[-1, 400], [0, -2]]) @ x, root=[0.0, 0.0])
    short = salyap.converse(system, kappa=0.25, horizon=0.1)
    decrease = salyap.verify_lyapunov(system, short)["decrease"]
    assert decrease.fails and not decrease.rigorous
    assert short.vdot(decrease.witness.points[0]) > 0


@pytest.mark.parametrize(
    ("f", "V"),
    [
        (lambda x: 1 - 3 * x, None),
        (lambda x: -3 * x, None),
        (lambda x: -3 * x, lambda x: x**2 + 1 - jnp.cos(x)),
    ],
)
def test_runs_without_noise_obey_32_down_to_the_last_bit(f, V):
    experiment = salyap.Experiment(salyap.System(f, guess=0.0), 5.0, salyap.Constant(0.1))
    assert salyap.robbins_siegmund(experiment, V, steps=2000, runs=1).verdict.holds
    assert salyap.robbins_siegmund(experiment, V, steps=2000, runs=1, M=0.01).verdict.fails


def test_an_expanded_square_obeys_32_and_the_result_cannot_be_edited():
    system = salyap.System(lambda x: 1000 - x, root=1000.0)
    experiment = salyap.Experiment(system, 1001.0, salyap.PowerLaw(), salyap.Gaussian(1e-4))
    checked = salyap.robbins_siegmund(experiment, lambda x: x * x - 2000 * x + 1e6, steps=1000)
    assert checked.verdict.holds and checked.constants["a"] == pytest.approx(1)
    with pytest.raises(ValueError, match="read-only"):
        checked.z[0, 0] = 0
    with pytest.raises(TypeError):
        checked.constants["a"] = 2
