"""The kinds of field that are timed, each with its root at zero.

`ops` supplies `tanh` and `sqrt`, so that JAX and heyoka run one formula.
"""

import jax.numpy as jnp
import numpy as np

KINDS = ("rational", "tanh", "data", "affine", "stiff")
SAMPLES = 200


def field(kind, dim, ops=jnp):
    random = np.random.default_rng(dim)
    W, U = (m / np.linalg.norm(m, 2) for m in random.normal(size=(2, dim, dim)))
    W = W / 2
    X = random.normal(size=(SAMPLES, dim))
    rates = np.geomspace(1, 1e5, dim)
    return {
        "rational": lambda x: W @ (x / ops.sqrt(1 + x * x)) - x,
        "tanh": lambda x: W @ ops.tanh(U @ x) - x,
        "data": lambda x: -0.5 * x - X.T @ ops.tanh(X @ x) / SAMPLES,
        "affine": lambda x: W @ x - x,
        "stiff": lambda x: W @ ops.tanh(x) - rates * x,
    }[kind]


def points(count, dim):
    """At distances from about 0.1 to 10."""
    random = np.random.default_rng(0)
    return random.normal(size=(count, dim)) * 10 ** random.uniform(-1, 1, (count, 1)) / dim**0.5
