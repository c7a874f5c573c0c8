"""(F2), (F2') and (F4) do not turn on units, on where the root lies, or on a fast coordinate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import salyap

CASES = 2
"""For each field. All share one graph, so further cases compile little."""

CLAIMS = ["F2", "F2'", "F4"]


def slowly_steeper(x, a):
    return -a * x * jnp.log1p(x**2)


def huber(x, a):
    return -jnp.where(jnp.abs(x) < a, x * x / 2, a * (jnp.abs(x) - a / 2)) / 4


# A term to add to −x in R², with a letter for each claim: T, F, or - where it is undefined.
FIELDS = {
    "radial": (lambda x, a: -a * x / jnp.sqrt(1 + x @ x), "TTT"),
    "slabs": (lambda x, a: a * jnp.tanh(x[::-1]) / 3, "TTF"),
    "log growth": (lambda x, a: jnp.stack([jnp.tanh(x[1]), slowly_steeper(x[1], a)]), "FFF"),
    "kink": (lambda x, a: jnp.stack([jnp.tanh(x[1]), -jax.nn.relu(x[0] - a) / 100]) / 2, "TF-"),
    "jump": (lambda x, a: jnp.stack([jnp.tanh(x[1]), (x[0] + x[1] > a) / 10]) / 2, "FF-"),
    "huber": (huber, "TF-"),
    "cubed": (lambda x, a: -(jax.nn.relu(x - a) ** 3) / (1 + x**2), "TTF"),
}


def transformed(term, has_fast):
    def f(theta, args):
        a, scales, root, rate = args
        x = (theta[:2] - root) / scales
        value = scales * (term(x, a) - x)
        return jnp.append(value, -rate * theta[2]) if has_fast else value

    return f


@pytest.mark.slow
@pytest.mark.parametrize("name", FIELDS)
def test_no_claim_flips(name):
    term, truth = FIELDS[name]
    random, decided = np.random.default_rng(list(FIELDS).index(name)), 0
    for case in range(CASES):
        has_fast = (case // 2 + len(name)) % 2 == 1
        scales = np.ones(2)
        scales[random.integers(2)] = 10.0 ** random.choice([-9, -4.5, 0, 4.5, 9, 9])
        root = scales * random.normal(size=2) * random.choice([0, 1, 1e3, 1e6])
        args = random.uniform(0.3, 2), scales, root, 10.0 ** random.choice([3, 6])
        start = np.append(root, 0) if has_fast else root
        system = salyap.System(transformed(term, has_fast), root=start, args=args)
        report = salyap.verify(system, claims=CLAIMS, method="search")
        # Along an added coordinate the curvature does not decay, so (F4) fails.
        expected = truth[:2] + truth[2].replace("T", "F") if has_fast else truth
        for claim, letter in zip(CLAIMS, expected, strict=True):
            verdict = report[claim]
            assert verdict.holds <= (letter == "T"), (claim, args, has_fast, verdict)
            assert verdict.fails <= (letter == "F"), (claim, args, has_fast, verdict)
            decided += verdict.holds or verdict.fails
    assert decided >= 0.75 * CASES * len(truth.replace("-", ""))
