"""Fields whose truth is known by hand, shared between test files.

`truth` has a letter for each of (F1), (F2), (F2'), (F3), (F4): T, F, or - where it is undefined.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import salyap

TURN = np.array([[0.0, -1.0], [1.0, 0.0]])
OBLIQUE = np.array([[3.0, 4.0], [-4.0, 3.0]])
ROTATED = OBLIQUE / 5
SHEAR = np.array([[-1.0, 400.0], [0.0, -2.0]])
FAR = np.array([1e6, -2e6, 3e6])
DATA = np.array([[1.0, 0.5], [0.25, -1.25], [0.75, -1.0], [-0.5, 0.25]])

# The maxima of |z·tanh''(z)| and of |z·(z/(1 + z²))''|.
TANH_K, RATIONAL_K = 0.6397861058, 0.7580756165


class Known(NamedTuple):
    f: Callable
    guess: list
    truth: str
    attracts: bool = True
    L: float | None = None
    K: float | None = None


def soft(x):
    return -x - x / jnp.sqrt(1 + x @ x)


def slowly_worsening(x):
    level = 1 + jnp.log1p(x**2) / 2
    return -x * (2 + jnp.sin(level**2) / (2 * level))


def naive_logistic_loss(w):
    return jnp.mean(jnp.log(1 + jnp.exp(-DATA @ w))) + 0.05 * w @ w


def bandit(x):
    return jax.grad(lambda x: jax.nn.softmax(x)[0])(x)


KNOWN = {
    "shear": Known(lambda x: SHEAR @ x, [1, 1], "TTTTT", L=np.linalg.norm(SHEAR, 2), K=0),
    "rotation": Known(lambda x: TURN @ x, [1, 1], "TTTFT", False, L=1),
    "weak_saddle": Known(
        lambda x: ROTATED @ np.diag([-1, 1e-8]) @ ROTATED.T @ x, [1, 1], "TTTFT", False
    ),
    "line_of_roots": Known(lambda x: -jnp.full(2, x[0] - x[1]), [0, 0], "FTTFT", False, L=2),
    "soft_far": Known(lambda x: soft(x - FAR), FAR + 1, "TTTTT", L=2, K=3**-0.5),
    "tanh": Known(lambda x: -x + jnp.tanh(x) / 2, [1], "TTTTT", L=1, K=TANH_K / 2),
    "log_periodic": Known(
        lambda x: -x * (2 + jnp.sin(jnp.log1p(x**2) / 2)), [0.1], "TTTTT", L=2 + 2**0.5, K=2**0.5
    ),
    "slab": Known(lambda x: -x + OBLIQUE.T @ jnp.tanh(OBLIQUE @ x) / 50, [1, 1], "TTTTF", L=1),
    "log_growth": Known(slowly_worsening, [1], "TTTTF"),
    "naive_logistic": Known(
        lambda w: -jax.grad(naive_logistic_loss)(w),
        [0, 0],
        "TTTTF",
        L=0.1 + np.linalg.norm(DATA, 2) ** 2 / 16,
    ),
    "saturating": Known(lambda x: -1e6 * jnp.tanh(x / 1e6), [1], "TTTFT", L=1, K=TANH_K),
    "flat": Known(lambda x: -(x**3) / (1 + x**2), [1], "TTTFT", L=9 / 8, K=RATIONAL_K),
    "tiny_cubic": Known(lambda x: -x + 1e-30 * x**3, [1], "FFFFF", False),
    "narrow_bump": Known(
        lambda x: -x + 7 * jnp.exp(-(((x - 7) / 1e-4) ** 2)), [1], "FTTFT", False, K=9.8e9
    ),
    "kink": Known(lambda x: -x - jnp.maximum(x - 3, 0) / 2, [1], "TTFT-", L=1.5),
    "jump": Known(lambda x: -x * jnp.where(jnp.abs(x) > 3, 2.0, 1.0), [1], "TFFT-"),
    "relay": Known(lambda x: 2 * jnp.tanh(x) - x - 2 * jnp.sign(x), [0], "TFFT-"),
    "cone": Known(lambda x: -x + 0.3 * jnp.linalg.norm(x - np.array([5, 2])), [1, 1], "TTFT-"),
    "smooth_max": Known(lambda x: -x - jnp.maximum(x - 1, 0) ** 3 / (1 + x**2), [0], "TTTTT"),
    "q_learning": Known(lambda q: np.array([1, 0]) + 0.9 * jnp.max(q) - q, [0, 0], "TTFT-"),
    "slow_spiral": Known(lambda x: TURN @ x - x / (1 + x @ x), [0, 0], "TTTFT"),
    "huge_overshoot": Known(lambda x: jnp.array([x[0] * x[1] - x[0], -x[1]]), [0, 0], "TFFFF"),
    "bandit": Known(bandit, [0, 0], "FTTFF", False, L=3**-1.5),
    "straight_through": Known(lambda x: jax.lax.stop_gradient(2 * x) - x, [1], "TTTFT", False),
}


@cache
def known_system(name):
    return salyap.System(KNOWN[name].f, guess=KNOWN[name].guess)


@cache
def gallery_system(name, *arguments):
    return getattr(salyap.gallery, name)(*arguments)


def relative_error(got, expected):
    return np.abs(np.asarray(got) - expected).max() / np.abs(expected).max()
