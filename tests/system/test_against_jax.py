"""Random compositions of what a capture rewrites, held against plain `jax.jit`."""

import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import salyap

ROUNDS = 1
DEPTH = 6
A = np.array([[2.0, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])
TWICE = np.array([0, 0, 2])


@jax.custom_batching.custom_vmap
def misbatched(x):
    return jnp.sin(x)


misbatched.def_vmap(lambda size, batched, x: (jnp.cos(x), batched[0]))


def shrink(x):
    return lax.while_loop(lambda y: jnp.sum(y**2) > 0.3, lambda y: y * 0.7, x)


def scanned(x, length, reverse):
    def turn(carry, row):
        y, count = carry
        return (0.5 * y + row[0] * x + row[1], count + 1), (y, count, x)

    rows = jnp.linspace(0, 1, length), jnp.ones((length, 3))
    (y, count), (ys, counts, same) = lax.scan(turn, (x, 0), rows, reverse=reverse)
    return y + ys[1] + same[0] + counts[1] / count


def outside(x, method):
    like = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(lambda a, b: np.tanh(a) + b, like, x, A[0], vmap_method=method)


PIECES = {
    "cond": lambda x: lax.cond(x[0] > 0, jnp.sin, lambda y: y[::-1], x),
    "switch": lambda x: lax.switch((3 * x[1]).astype(int), [jnp.cos, shrink, jnp.negative], x),
    "while": shrink,
    "vmapped while": jax.vmap(shrink),
    "nested while": lambda x: lax.while_loop(
        lambda c: c[0] < 3 * x[0], lambda c: (c[0] + 1, shrink(c[1] + x)), (0, x)
    )[1],
    "short scan": lambda x: scanned(x, 3, False),
    "reversed scan": lambda x: scanned(x, 3, True),
    "long scan": lambda x: scanned(x, 400, True),
    "empty scan": lambda x: lax.scan(lambda c, _: (c + 1, c), x, length=0)[0],
    "apply": lambda x: x.at[1].apply(jnp.exp).at[7].apply(jnp.sin).at[::2].apply(jnp.cos),
    "apply twice": lambda x: x.at[TWICE].apply(jnp.cos),
    "scatters": lambda x: x.at[TWICE].add(x).at[TWICE].max(x).at[1].mul(x[0]).at[5].set(9.0),
    "stray index": lambda x: x * x[(4 * x[0]).astype(int)] + x.at[9].get(mode="fill", fill_value=2),
    "solve": lambda x: jnp.linalg.solve(A + jnp.outer(x, x), x),
    "cg": lambda x: jax.scipy.sparse.linalg.cg(lambda v: A @ v + x**2 * v, x, tol=1e-14)[0],
    "custom_root": lambda x: lax.custom_root(
        lambda y: 2 * y - x, x, lambda g, y: y - g(y) / 2, lambda g, y: y / 2
    ),
    "platform": lambda x: lax.platform_dependent(x, tpu=jnp.cos, default=jnp.sin),
    "custom_vmap": misbatched,
    "identities": lambda x: jax.checkpoint(jnp.sin)(jax.device_put(lax.stop_gradient(x))),
    "reduce_precision": lambda x: lax.reduce_precision(x, 5, 4),
    "reduce": lambda x: x + lax.reduce(x / 4, 0.0, lambda a, b: a + b + a * b, (0,)),
    "integers": lambda x: x + (100 * x).astype(jnp.int8) // 7 % 3 + (x > 0).sum() * True,
    "weak types": lambda x: x * np.float32(0.1) + jnp.float32(0.3) * 3 + jnp.uint8(200) * 2,
    "special": lambda x: jnp.logaddexp(x, 1) + jnp.logaddexp2(x[0], x) + jax.scipy.special.ndtr(x),
    "sorted": lambda x: jnp.sort(x) + jnp.interp(x, A[0, ::-1], A[1]) + jnp.einsum("i,ij", x, A),
    "complex": lambda x: jnp.fft.fft(x).imag + jnp.abs(x + 1j),
    "gradient": jax.grad(lambda x: jax.nn.logsumexp(A @ jax.nn.relu(x))),
    "check": lambda x: eqx.error_if(x, jnp.isnan(x).any(), "NaN"),
    "fixed draw": lambda x: x * jax.random.normal(jax.random.key(4), (3,)),
    **{f"{m} callback": lambda x, m=m: outside(x, m) for m in (None, "expand_dims")},
}


def compositions():
    rng = np.random.default_rng(0)
    names = np.concatenate([rng.permutation(list(PIECES)) for _ in range(ROUNDS)]).tolist()
    return [names[start : start + DEPTH] for start in range(0, len(names), DEPTH)]


@pytest.mark.parametrize("names", compositions(), ids=", ".join)
def test_a_capture_computes_what_jit_does(names):
    def f(x):
        y = x
        for name in names:
            y = jnp.sin(y + PIECES[name](y))
        return y - x

    plain, points = jax.jit(f), np.random.default_rng(1).normal(size=(6, 3))
    system = salyap.System(f, guess=np.zeros(3))
    np.testing.assert_allclose(jax.jit(system)(points), list(map(plain, points)), atol=1e-11)
    theta = points[0]
    for _ in range(3):
        theta = theta + 0.3 * plain(theta)
    experiment = salyap.Experiment(theta0=points[0], schedule=0.3, sampler=lambda x, key: f(x))
    np.testing.assert_allclose(salyap.simulate(experiment, 3, 2).final, [theta] * 2, atol=1e-11)


@pytest.mark.parametrize("name", ["nested while", "long scan", "cg", "check", "fixed draw"])
def test_a_graph_equals_a_second_capture_and_its_pickle(name):
    one, other = (salyap.System(lambda x: PIECES[name](x), np.zeros(3)).field for _ in range(2))
    assert one.graph == other.graph == pickle.loads(pickle.dumps(one)).graph


@pytest.mark.parametrize(
    ("make", "equal"),
    [
        (lambda c: lambda x: x.at[TWICE].apply(lambda y: y * c), False),
        (lambda c: lambda x: x.at[(x > 0) * 9].get(mode="fill", fill_value=c), False),
        (lambda c: lambda x: lax.while_loop(lambda y: y[0] < 1, lambda y: y + c * A[0], x), True),
        (lambda c: lambda x: eqx.error_if(c * x, x[0] > c, "too large"), True),
    ],
)
def test_numbers_are_constants_of_a_graph_or_tell_it_apart(make, equal):
    numbers = 1.0, 1.0, np.nextafter(1.0, 2).item()
    one, same, other = (salyap.System(make(c), np.zeros(3)).field.graph for c in numbers)
    assert one == same and (one == other) == equal
