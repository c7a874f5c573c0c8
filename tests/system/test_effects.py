"""Side effects, run-time checks and callbacks: each acts as in plain JAX, or is refused."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback

import salyap

NUMBER = jax.ShapeDtypeStruct((), float)
POINTS = np.array([-2.0, 0.5, 3.0, 7.0])


def through_a_ref(x):
    ref = jax.new_ref(x)
    ref[...] = 2 * x
    return ref[...]


def sharded(x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "i")
    return jax.shard_map(jnp.sin, mesh=mesh, in_specs=jax.P(), out_specs=jax.P())(x)


PLACES = [
    lambda g: g,
    jax.jit,
    lambda g: lambda x: lax.cond(x > 0, g, jnp.sin, x),
    lambda g: lambda x: lax.fori_loop(0, 5000, lambda i, y: g(y), x),
    lambda g: lambda x: lax.while_loop(lambda y: y > 1, g, x),
]


@pytest.mark.parametrize(
    ("g", "name"),
    [
        (through_a_ref, "jax.new_ref"),
        (lambda x: jax.debug.print("{}", x) or x, "jax.debug.print"),
        (lambda x: jax.debug.callback(print, x) or x, "jax.debug.callback"),
        (lambda x: io_callback(np.negative, NUMBER, x), "io_callback"),
        (lambda x: checkify.check(x > 0, "negative") or x, "checkify.check"),
        (sharded, "shard_map"),
    ],
)
def test_what_no_graph_stands_for_is_refused_by_name(g, name):
    for place in PLACES:
        with pytest.raises(salyap.InputError, match=f"^f uses {name}"):
            salyap.System(place(g), guess=1.0)
    with pytest.raises(salyap.InputError, match=f"^projection uses {name}"):
        salyap.init(1.0, schedule=0.1, projection=g)


def test_a_ref_that_is_closed_over_is_refused():
    ref = jax.new_ref(jnp.ones(()))
    with pytest.raises(salyap.InputError, match="new_ref"):
        salyap.System(lambda x: ref[...] - x, guess=1.0)


def checked(x):
    return eqx.error_if(x, x > 5, "too large")


def count_down(x):
    steps = eqx.error_if(x.astype(int), x < 0, "negative")
    return lax.while_loop(lambda c: c[0] != 0, lambda c: (c[0] - 1, c[1] + x), (steps, x))[1]


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: jnp.where(checked(x) > 0, 1.0, 2.0), [2, 1, 1, np.nan]),
        (lambda x: (checked(x), -x)[1], -POINTS),
        (lambda x: lax.cond(x < 6, checked, jnp.negative, x), [-2, 0.5, 3, -7]),
        (count_down, [np.nan, 0.5, 12, 56]),
        (
            lambda x: lax.fori_loop(0, 1024, lambda i, y: checked(y) + 2**-8, x),
            [2, 4.5, np.nan, np.nan],
        ),
        (
            lambda x: lax.while_loop(lambda y: y < 6, lambda y: checked(y) + 2.5, x),
            [np.nan, np.nan, np.nan, 7],
        ),
        (
            lambda x: lax.while_loop(lambda y: y < 4, lambda y: checked(y) + 3, x),
            [4, 6.5, 6, 7],
        ),
        (
            lambda x: lax.while_loop(lambda y: checked(y) < 4, lambda y: y + 3, x),
            [4, np.nan, np.nan, np.nan],
        ),
        (
            lambda x: lax.cond(
                x < 0, lambda: lax.while_loop(lambda y: y > -9, lambda y: 2 * y, x), lambda: x
            ),
            [-16, 0.5, 3, 7],
        ),
    ],
)
def test_checks_and_loops_run_only_where_plain_jax_runs_them(f, expected):
    np.testing.assert_array_equal(jax.jit(salyap.System(f, guess=1.0))(POINTS), expected)


def test_a_failed_check_ends_only_its_own_run():
    def sampler(theta, step, key, state):
        return -theta, eqx.error_if(state, state, "heads")

    experiment = salyap.Experiment(
        theta0=1.0, schedule=0.5, sampler=sampler, state0=jax.random.bernoulli
    )
    runs = salyap.simulate(experiment, 2, 64)
    assert 10 < runs.diverged.sum() < 54 and (runs.final[~runs.diverged] == 0.25).all()


@pytest.mark.parametrize("method", [None, "sequential", "expand_dims", "broadcast_all"])
def test_a_callback_sees_only_the_points_that_reach_it(method, caplog):
    seen = set()

    def simulator(x):
        seen.update(np.ravel(x).tolist())
        if (np.asarray(x) > 5).any():
            raise ValueError("out of range")
        return np.sqrt(x)

    def f(x):
        return lax.cond(
            x > 0, lambda: jax.pure_callback(simulator, NUMBER, x, vmap_method=method), lambda: x
        )

    values = jax.jit(jax.vmap(salyap.System(f, guess=1.0)))(POINTS.reshape(2, 2))
    np.testing.assert_array_equal(values.ravel(), [-2, 0.5**0.5, 3**0.5, np.nan])
    assert seen == {0.5, 3, 7}
    assert caplog.text.count("ValueError: out of range") == 1


@dataclasses.dataclass(frozen=True)
class Simulator:
    """All of them are equal, and print alike."""

    level: float = dataclasses.field(compare=False, repr=False)

    def __call__(self, theta):
        return self.level - np.asarray(theta)


def test_callbacks_are_told_apart_and_one_callback_is_compiled_once(compilations):
    def final(simulator, gain):
        def sampler(theta, key):
            return gain * jax.pure_callback(simulator, NUMBER, theta, vmap_method="expand_dims")

        return salyap.simulate(salyap.Experiment(theta0=0.0, schedule=1, sampler=sampler), 1).final

    first, second = Simulator(1.0), Simulator(2.0)
    assert (final(first, 1.0), final(second, 1.0)) == (1, 2)
    compilations.clear()
    assert final(first, 3.0) == 3 and not compilations
