"""No verdict turns on units, on the origin, on a fast coordinate beside it, or on spelling.

`python tests/hypotheses/test_invariance.py FIRST LAST` checks the fields of more seeds.
"""

import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import salyap

SEEDS = [2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 1, 3, 4, 5, 6, 7))]

CLAIMS = {
    *("converges", "bounded", "F1", "F2", "F2'", "F3", "F4", "theorem1", "theorem2", "theorem4"),
    *("theorem5", "theorem5_bounded", "theorem7", "passive", "linear_growth", "decrease"),
    *("nonincrease", "stable_limit", "attracts"),
}
# Passivity is about the Euclidean norm, and (F4) fails along any slab that a coordinate adds.
KEPT_BY_UNITS = CLAIMS - {"passive", "theorem1"}
KEPT_BY_A_COORDINATE = CLAIMS - {"F4", "theorem7"}

# Each is one function, written in two ways.
UNITS = [
    (jnp.tanh, lambda z: 2 * jax.nn.sigmoid(2 * z) - 1),
    (lambda z: jnp.maximum(z, 0), lambda z: (z + jnp.abs(z)) / 2),
    (lambda z: z**3, lambda z: z * jnp.square(z)),
    (lambda z: z / (1 + z**2), lambda z: z * jax.lax.rsqrt(1 + z * z) ** 2),
    (jax.nn.softplus, lambda z: jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-jnp.abs(z)))),
    (jnp.sin, lambda z: 2 * jnp.sin(z / 2) * jnp.cos(z / 2)),
    (lambda z: jnp.clip(z, -1, 1), lambda z: jnp.where(jnp.abs(z) < 1, z, jnp.sign(z))),
    (lambda z: z, lambda z: jnp.cumsum(z) - jnp.append(0.0, z[0])),
]


class Field(NamedTuple):
    """θ = shift + scales·x, where x' = Ax + B·(unit(Ux + b) − unit(b)), and z' = −rate·z."""

    unit: object
    A: np.ndarray
    B: np.ndarray
    U: np.ndarray
    b: np.ndarray
    scales: np.ndarray = np.ones(2)
    shift: np.ndarray = np.zeros(2)
    rate: float | None = None

    def system(self):
        def f(theta):
            x = (theta[:2] - self.shift) / self.scales
            bent = self.unit(self.U @ x + self.b) - self.unit(jnp.asarray(self.b))
            value = self.scales * (self.A @ x + self.B @ bent)
            return value if self.rate is None else jnp.append(value, -self.rate * theta[2])

        return salyap.System(f, root=np.append(self.shift, [0.0] * (self.rate is not None)))


def draw(seed):
    """A field, and its changed forms, each with the claims whose truth it keeps."""
    rng = np.random.default_rng(seed)
    unit, respelled = UNITS[seed % len(UNITS)]
    A, B, U = rng.normal(size=(3, 2, 2))
    A = rng.choice([0.2, 1.0]) * A - rng.choice([0.3, 1.0, 2.0]) * np.eye(2)
    B = rng.choice([0.3, 1.0, 3.0]) * (B if rng.random() < 0.7 else -U.T)
    field = Field(unit, A, B, U, rng.normal(size=2) * rng.integers(2))
    scale = 10.0 ** rng.choice([-9, -6, -3, 3, 6, 9])
    return field, {
        f"scaled by {scale:g}": (
            field._replace(scales=rng.permutation([1, scale])),
            KEPT_BY_UNITS,
        ),
        "shifted": (field._replace(shift=rng.normal(size=2) * 10 ** rng.uniform(0, 9, 2)), CLAIMS),
        "with a fast coordinate": (
            field._replace(rate=10.0 ** rng.choice([2, 4, 6])),
            KEPT_BY_A_COORDINATE,
        ),
        "respelled": (field._replace(unit=respelled), CLAIMS),
    }


def flips(seed, methods=("search", "auto")):
    """Each claim that holds for one form or method and is refuted for another."""
    field, changed = draw(seed)
    verdicts = {claim: {} for claim in CLAIMS}
    for name, (form, kept) in {"as drawn": (field, CLAIMS), **changed}.items():
        system = form.system()
        for method in (*methods, *["proof"] * (form is field)):
            report = salyap.verify(system, claims=sorted(kept), method=method)
            assert method != "proof" or "supported" not in {v.status for v in report.values()}
            for claim, verdict in report.items():
                verdicts[claim][name, method] = verdict
    return {
        claim: {how: str(verdict) for how, verdict in found.items()}
        for claim, found in verdicts.items()
        if any(v.holds for v in found.values()) and any(v.fails for v in found.values())
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_no_claim_flips_between_holding_and_refuted(seed):
    assert flips(seed) == {}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for seed in range(*map(int, sys.argv[1:])):
        print(seed, flips(seed) or "no flips", flush=True)
