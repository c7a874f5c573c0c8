import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sa_cases import ROOT, START, STEPS, A, linear_experiment

import salyap


def optax_by_hand(optimiser, steps):
    def advance(carry, _):
        theta, state = carry
        change, state = optimiser.update(-A @ (theta - ROOT), state, theta)
        return (optax.apply_updates(theta, change), state), None

    return jax.lax.scan(advance, (START, optimiser.init(START)), length=steps)[0][0]


def final(steps=20, **options):
    return salyap.simulate(linear_experiment(noise=None, **options), steps).final[0]


@pytest.mark.parametrize(
    "optimiser",
    [
        optax.adamw(0.1),
        optax.sgd(STEPS, momentum=0.5),
        optax.MultiSteps(optax.sgd(0.1), 3),
        optax.chain(optax.add_noise(0.1, 0.5, key=0), optax.sgd(optax.linear_schedule(0, 0.1, 5))),
    ],
)
def test_an_optimiser_moves_as_it_does_in_optax(optimiser):
    expected = optax_by_hand(optimiser, 20)
    np.testing.assert_allclose(final(schedule=None, update=optimiser), expected, rtol=1e-5)


def test_a_preconditioner_with_a_schedule_descends():
    expected = optax_by_hand(optax.adam(STEPS), 20)
    np.testing.assert_allclose(final(update=optax.scale_by_adam()), expected, rtol=1e-5)


def test_counters_are_wide_enough_for_float64():
    expected = final(schedule=salyap.PowerLaw(offset=3))
    harmonic = lambda count: 1 / (count + 3)
    np.testing.assert_allclose(final(schedule=harmonic), expected, rtol=1e-13)
    np.testing.assert_allclose(final(schedule=lambda t: (t + 3) ** -1), expected, rtol=1e-13)
    np.testing.assert_allclose(final(schedule=None, update=optax.sgd(harmonic)), expected, 1e-13)


def test_schedules_give_their_values():
    steps = np.array([0, 5, 10**12])
    cosine = linear_experiment(schedule=optax.cosine_decay_schedule(2.0, 10)).schedule
    np.testing.assert_allclose(cosine.values(steps), [2, 1, 0], atol=1e-15)
    expected = 2 / ((steps + 3) ** 0.5 * np.log(steps + 3) ** 2)
    np.testing.assert_allclose(salyap.LogPowerLaw(2, 3, 0.5, 2).values(steps), expected, 1e-13)


def test_each_leaf_may_have_its_own_schedule():
    start = {"slow": np.ones(2), "fast": {"a": 1.0, "b": 1.0}}
    system = salyap.System(lambda theta: jax.tree.map(jnp.negative, theta), guess=start)
    experiment = salyap.Experiment(system, start, {"slow": salyap.PowerLaw(0.5), "fast": 0.5})
    ends = salyap.simulate(experiment, 3).final
    np.testing.assert_allclose(ends["slow"], 0.5 * 0.75 * 5 / 6)
    assert ends["fast"]["a"] == ends["fast"]["b"] == 0.125 and not experiment.is_plain


def test_projection_keeps_runs_in_the_set():
    ends = final(500, projection=lambda theta: optax.projections.projection_box(theta, 0, 10))
    np.testing.assert_allclose(ends, [2.2, 0], atol=1e-6)


def test_init_and_step_repeat_simulate():
    options = {"schedule": STEPS, "update": optax.trace(0.5), "average": True}
    options["projection"] = lambda theta: jnp.clip(theta, -1.5, 4)
    experiment, state = linear_experiment(**options), salyap.init(START.tolist(), **options)
    for t in range(15):
        state = salyap.step(state, experiment.measure([state.theta], t, 0)[0].tolist())
        state = pickle.loads(pickle.dumps(state))
    runs = salyap.simulate(experiment, 15)
    np.testing.assert_allclose([state.theta, state.average], [*runs.final, *runs.average], 1e-12)
    with pytest.raises(salyap.InputError, match="y must be finite"):
        salyap.step(state, [np.nan, 0])
