"""A function that draws or counts outside JAX is refused, and no other is."""

import functools
import itertools
import random
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import salyap
from salyap.system import capture

RNG = np.random.default_rng(0)
RARELY = 1e-9


class Coin:
    __slots__ = ("source",)

    def __init__(self, source):
        self.source = source

    def __call__(self):
        return self.source.random() < RARELY


def counter(period):
    calls = [0]

    def count():
        calls[0] += 1
        return calls[0] // period

    return count


def outside():
    like = jax.ShapeDtypeStruct((), float)
    return jax.pure_callback(lambda: np.float64(RNG.normal()), like)


HIDDEN = {
    "numpy": lambda: np.random.rand() < RARELY,
    "random": lambda: random.random() < RARELY,
    "scipy": lambda: stats.bernoulli.rvs(RARELY),
    "a global generator": lambda: RNG.random() < RARELY,
    "a generator in a slot": Coin(random.Random(0)),
    "a bound method": functools.partial(np.random.RandomState(0).binomial, 1, RARELY),
    "a new generator": lambda: int(np.random.default_rng().integers(2)),
    "a counter": counter(1),
    "a slow counter": counter(5),
    "an iterator": itertools.count().__next__,
    "a callback without arguments": outside,
}


def update(hidden):
    return optax.stateless(lambda gradient, theta: -gradient * (1 + hidden()))


SYSTEM = lambda: salyap.System(lambda x: -x, root=0.0)
EXPERIMENT = functools.partial(salyap.Experiment, theta0=1.0, schedule=0.1)
CAPTURES = {
    "f": lambda h: salyap.System(lambda x: h() - x, guess=0.0),
    "the sampler": lambda h: EXPERIMENT(sampler=lambda x, key: h() + jax.random.normal(key)),
    "noise": lambda h: EXPERIMENT(SYSTEM(), noise=lambda x, key: h() * x),
    "state0": lambda h: EXPERIMENT(sampler=lambda x, t, k, s: (x, s), state0=lambda key: h()),
    "the schedule": lambda h: EXPERIMENT(SYSTEM(), schedule=lambda t: 1 / (t + 1 + h())),
    "projection": lambda h: EXPERIMENT(SYSTEM(), projection=lambda x: x + h()),
    "update": lambda h: EXPERIMENT(SYSTEM(), update=update(h)),
    "the metric 'm'": lambda h: salyap.simulate(
        EXPERIMENT(SYSTEM()), 1, metrics={"m": lambda x: x + h()}
    ),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_hidden_draws_and_counts_are_refused(kind):
    for name in ("f", "the sampler", "f"):
        with pytest.raises(salyap.InputError, match=f"^{name} .*frozen"):
            CAPTURES[name](HIDDEN[kind])


@pytest.mark.parametrize("name", CAPTURES)
def test_every_capture_is_watched(name):
    with pytest.raises(salyap.InputError, match=f"^{name} .*frozen"):
        CAPTURES[name](HIDDEN["a global generator"])


def test_code_that_has_passed_is_still_watched():
    make = lambda draws: salyap.System(lambda x: (draws and RNG.random() < RARELY) - x, guess=0.0)
    make(False)
    with pytest.raises(salyap.InputError, match="frozen"):
        make(True)


def test_a_draw_that_is_seeded_or_kept_is_a_constant():
    def seeded():
        RNG.bit_generator.state = np.random.default_rng(5).bit_generator.state
        return RNG.normal()

    for hidden in (seeded, lambda: np.random.default_rng(1).normal(), functools.cache(RNG.normal)):
        assert CAPTURES["f"](hidden)(0.0) == hidden()


def test_the_cells_of_a_sweep_are_traced_once_each(monkeypatch):
    def make(level):
        sampler = lambda x, t, key, state: (level - x, state)
        EXPERIMENT(sampler=sampler, state0=jnp.zeros(2), update=optax.adam(level), update_sign=-1)

    make(1.0)
    monkeypatch.setattr(capture, "read", read := mock.Mock(wraps=capture.read))
    make(2.0)
    # The sampler, the update, and the first state of each.
    assert read.call_count == 4


def test_a_counter_or_a_seed_that_was_harmless_in_one_cell_is_refused_in_the_next():
    def drifting(rate):
        count = counter(1)
        return salyap.System(lambda x: rate * count() - x, guess=0.0)

    def drawing(seed):
        return salyap.System(lambda x: np.random.default_rng(seed).normal() - x, guess=0.0)

    for make, harmless, harmful in ((drifting, 0.0, 0.1), (drawing, 0, None)):
        make(harmless)
        with pytest.raises(salyap.InputError, match="frozen"):
            make(harmful)


def test_a_cache_may_be_filled_with_jax():
    class Model:
        @functools.cached_property
        def gain(self):
            return jnp.sqrt(jnp.array(9.0))

    model = Model()
    for hidden in (functools.cache(lambda: jnp.eye(3).sum()), lambda: model.gain):
        assert CAPTURES["f"](hidden)(0.0) == CAPTURES["f"](hidden)(0.0) == hidden() == 3


def test_a_key_that_is_kept_between_calls_is_named():
    keys = [jax.random.key(0)]

    def draw():
        keys[0], key = jax.random.split(keys[0])
        return jax.random.normal(key)

    with pytest.raises(salyap.InputError, match="keeps a JAX value"):
        CAPTURES["f"](draw)


def test_work_that_the_value_does_not_need_may_differ_between_calls():
    count = counter(1)

    def f(x):
        if count() == 1:
            assert jnp.dot(np.eye(2), x).shape == (2,)
        return -np.array([2.0, 3.0]) * x

    assert salyap.System(f, guess=[0, 0])([1, 1]).tolist() == [-2, -3]


def test_a_composite_is_its_decomposition():
    f = jax.lax.composite(lambda x: -jnp.tanh(x), name="test.pull")
    assert salyap.System(f, root=0.0).jacobian.item() == -1
