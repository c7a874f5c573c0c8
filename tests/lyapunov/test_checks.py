import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known_fields import gallery_system, known_system

import salyap


@pytest.mark.slow
def test_the_hessian_is_bounded_where_theorem_6_applies():
    system = gallery_system("log_twist")
    V = salyap.converse(system)
    report = salyap.verify_lyapunov(system, V)
    assert all(report.values())
    for verdict in report.values():
        for name, found in verdict.constants.items():
            promised = verdict.evidence["theory"][name]
            assert found >= promised if name in ("a", "c") else found <= promised
    angles = np.linspace(0, np.pi, 400)
    circle = 1e5 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    scanned = np.linalg.norm(V.hessian(circle), 2, axis=(1, 2)).max()
    assert 2 * report["hessian"].constants["M"] >= 0.99 * scanned


@pytest.mark.slow
def test_the_hessian_is_unbounded_on_a_cascade():
    system = gallery_system("tanh_cascade")
    V = salyap.converse(system)
    report = salyap.verify_lyapunov(system, V)
    assert [verdict.holds for verdict in report.values()] == [True, True, True, False]
    sizes = np.linalg.norm(V.hessian(report["hessian"].witness.points), 2, axis=(1, 2))
    assert sizes[-1] > 1e4 * sizes[0]


def test_the_users_quadratic_has_its_closed_form_constants():
    report = salyap.verify_lyapunov(gallery_system("tanh_cascade"), lambda x: x @ x)
    constants = {name: v for verdict in report.values() for name, v in verdict.constants.items()}
    assert constants == pytest.approx({"a": 1, "b": 1, "c": 1, "L_prime": 2, "M": 1}, rel=1e-4)


@pytest.mark.parametrize(
    ("V", "failing"),
    [
        (lambda x: x**4, {"bounds", "decrease", "gradient", "hessian"}),
        (lambda x: x**2 * (2 + jnp.sin(x)), {"decrease", "gradient", "hessian"}),
        (lambda x: x**2 + jnp.maximum(x - 5, 0), {"hessian"}),
        (lambda x: x**2 + 1 - jnp.cos(x), set()),
    ],
)
def test_each_way_for_a_candidate_to_fail(V, failing):
    report = salyap.verify_lyapunov(known_system("tanh"), V)
    assert {claim for claim, verdict in report.items() if verdict.fails} == failing
    assert all(verdict.holds for claim, verdict in report.items() if claim not in failing)


def test_a_loss_less_its_least_value_is_a_lyapunov_function():
    def loss(w):
        return jnp.sum(jax.nn.softplus(w * np.array([1.3, -0.4]))) + 0.05 * w**2

    system = salyap.System(lambda w: -jax.grad(loss)(w), guess=0.0)
    least = loss(system.root)
    report = salyap.verify_lyapunov(system, lambda w: loss(w) - least)
    assert all(report.values()) and report["bounds"].constants["a"] == pytest.approx(0.05)


def test_the_witness_against_class_b_is_the_zero():
    verdict = salyap.verify_class(lambda r: r**2 * (r - 3.3) ** 2, "B")
    assert verdict.witness.points == pytest.approx([3.3], rel=1e-4)


def test_too_short_a_horizon_gives_no_decrease():
    system = known_system("shear")
    assert salyap.verify_lyapunov(system, salyap.converse(system))["decrease"].holds
    short = salyap.converse(system, kappa=0.25, horizon=0.1)
    assert salyap.verify_lyapunov(system, short)["decrease"].fails


@pytest.mark.parametrize(
    ("phi", "classes"),
    [
        (jnp.log1p, "K KR B"),
        (lambda r: jax.nn.softplus(r) - np.log(2), "K KR B"),
        (jnp.tanh, "K B"),
        (lambda r: jnp.minimum(r, 1), "B"),
        (lambda r: r + (r > 2), "B"),
        (lambda r: r * (r - 3.3) ** 2, ""),
        (lambda r: 1 + r, ""),
    ],
)
def test_comparison_classes(phi, classes):
    for name in ("K", "KR", "B"):
        expected = "supported" if name in classes.split() else "refuted"
        assert salyap.verify_class(phi, name).status == expected
