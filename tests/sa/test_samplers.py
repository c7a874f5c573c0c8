import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sa_cases import START, STEPS, replay

import salyap

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 2))
Y = X @ [1.0, -2.0] + RANDOM.normal(size=40)
LEAST_SQUARES = np.linalg.lstsq(X, Y)[0]


def minibatch(theta, step, key):
    rows = jax.random.randint(key, (4,), 0, len(X))
    x, y = jnp.asarray(X)[rows], jnp.asarray(Y)[rows]
    return -jax.grad(lambda w: jnp.mean((x @ w - y) ** 2) / 2)(theta)


def autoregressive(theta, step, key, state):
    state = 0.5 * state + 1 + jax.random.normal(key)
    return state - theta, state


def test_a_minibatch_sampler_needs_no_system():
    experiment = salyap.Experiment(theta0=START, schedule=STEPS, sampler=minibatch)
    short = salyap.simulate(experiment, 9, 256, key=2)
    np.testing.assert_allclose(short.final, replay(experiment, 9, 256, 2)[-1], rtol=1e-10)
    final = salyap.simulate(experiment, 2000, 256).final
    np.testing.assert_allclose(final.mean(axis=0), LEAST_SQUARES, atol=0.01)
    with pytest.raises(salyap.InputError, match="root="):
        _ = short.mse
    assert experiment.is_sampled and experiment.mean_system().is_affine
    np.testing.assert_allclose(experiment.mean_system().root, LEAST_SQUARES, atol=0.08)


def test_markov_noise_carries_its_state():
    experiment = salyap.Experiment(
        theta0=0, schedule=salyap.PowerLaw(), sampler=autoregressive, state0=0, root=2
    )
    runs = salyap.simulate(experiment, 1000, 2048)
    # θ is the running mean, and the chain's long-run variance is 1 / (1 - 0.5)².
    assert runs.mse[-1] == pytest.approx(4 / 1000, rel=0.12)
    assert experiment.mean_system().root == pytest.approx(2, abs=0.15)
    assert experiment.noise_moments() is None


def test_a_first_state_may_be_drawn_and_hold_keys():
    def sampler(theta, step, key, state):
        return state["level"] + jax.random.normal(state["key"]) + step - theta, state

    first = lambda key: {"level": 10.0 * jax.random.bernoulli(key), "key": jax.random.key(1)}
    experiment = salyap.Experiment(theta0=0, schedule=1, sampler=sampler, state0=first)
    levels = salyap.simulate(experiment, 5, 256).final - 4 - jax.random.normal(jax.random.key(1))
    assert set(np.round(levels, 9).tolist()) == {0, 10}


def test_the_mean_field_of_a_chain_that_theta_steers():
    def sampler(theta, step, key, state):
        return 1 - state, 0.5 * state + theta

    experiment = salyap.Experiment(theta0=0.0, schedule=STEPS, sampler=sampler, state0=0.0)
    assert experiment.mean_system()(3.0) == pytest.approx(-5)


def test_a_sampler_is_captured_once():
    level = np.array(1.0)
    experiment = salyap.Experiment(theta0=0, schedule=1, sampler=lambda x, t, key: level - x)
    level += 1
    assert salyap.simulate(experiment, 3).final == 1


def test_choices_in_a_sampler_are_those_of_jax():
    def sampler(theta, step, key):
        return jnp.array([theta.argmax(), theta.argmin(), theta.astype(int)[0] // 2])

    points = np.vstack([RANDOM.integers(-5, 5, size=(50, 3)), [[-1, 2, 2]]]).astype(float)
    experiment = salyap.Experiment(theta0=np.zeros(3), schedule=STEPS, sampler=sampler)
    expected = np.stack([points.argmax(1), points.argmin(1), points[:, 0] // 2], axis=1)
    np.testing.assert_array_equal(experiment.measure(points, 0, 0), expected)
