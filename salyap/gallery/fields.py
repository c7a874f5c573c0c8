"""Fields that each make one point about the hypotheses."""

import jax
import jax.numpy as jnp
import numpy as np

from salyap.inputs import whole_number
from salyap.system import System

_QUARTER_TURN = ((0.0, -1.0), (1.0, 0.0))


def soft_radial(dim: int = 3) -> System:
    """−θ − θ/√(1 + ‖θ‖²). Every theorem applies, in any dimension."""
    root = np.zeros(whole_number("dim", dim))
    return System(lambda theta: -theta - theta / jnp.sqrt(1 + theta @ theta), root=root)


def log_twist() -> System:
    """A non-normal linear flow, turned by an angle that grows like log ‖θ‖.

    Theorem 7 covers it. Theorem 1 does not, since it is not passive, nor Theorem 2, since it
    has no f∞. Turning keeps lengths, so μ and γ are those of the linear flow: √17 and 1.
    """
    linear, quarter = np.array([[-1.0, 4.0], [0.0, -2.0]]), np.array(_QUARTER_TURN)

    def f(theta: jax.Array) -> jax.Array:
        squared = theta @ theta
        angle = jnp.log1p(squared) / 2
        turn = jnp.cos(angle) * np.eye(2) + jnp.sin(angle) * quarter
        pulled_back = turn.T @ linear @ turn @ theta
        return pulled_back - theta @ pulled_back / (1 + squared) * (quarter @ theta)

    return System(f, root=np.zeros(2))


def tanh_cascade() -> System:
    """(−θ₁ + tanh θ₂, −θ₂). (F4) fails, V of (30) has an unbounded Hessian, and SA converges."""
    return System(lambda theta: jnp.array([jnp.tanh(theta[1]), 0]) - theta, root=np.zeros(2))


def hidden_cycle() -> System:
    """A rotation with a stable cycle at radius 101, just outside an unstable one at 100.

    It meets every printed hypothesis of Theorem 2, and SA from outside never reaches θ*.
    """
    inner, outer = 100.0**2, 101.0**2

    def f(theta: jax.Array) -> jax.Array:
        squared = theta @ theta
        pull = (squared - inner) * (squared - outer) / (squared**2 + inner * outer)
        return np.array(_QUARTER_TURN) @ theta - pull * theta

    return System(f, root=np.zeros(2))


def cubic() -> System:
    """−θ − θ³. The ODE is exponentially stable, but f is not Lipschitz and SA can blow up."""
    return System(lambda theta: -theta - theta**3, root=0.0)


def reversed_van_der_pol() -> System:
    """The Van der Pol oscillator run backwards. θ* attracts only from inside the cycle."""

    def f(theta: jax.Array) -> jax.Array:
        x, y = theta
        return jnp.array([-y, x + (x**2 - 1) * y])

    return System(f, root=np.zeros(2))
