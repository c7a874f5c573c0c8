"""Move points onto the thin sets where a function bends or switches."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from salyap.batching.kernel import kernel
from salyap.batching.tiles import map_tiles
from salyap.graph.features import features
from salyap.graph.function import Function
from salyap.system.points import norms

NEWTON_STEPS = 64


class Landing(NamedTuple):
    points: Any
    gaps: Any
    """How far each feature still is from its level."""
    normals: Any
    """The gradient of each feature."""

    @property
    def widths(self) -> np.ndarray:
        """The distance over which each feature changes by one."""
        with np.errstate(all="ignore"):
            return 1 / norms(self.normals)


def critical_features(function: Function, dim: int) -> np.ndarray:
    """For each feature, whether the function may be rough where it is zero."""
    found = []
    example = jax.ShapeDtypeStruct((dim,), np.float64)
    jax.eval_shape(lambda theta: found.append(features(function, theta)[1]), example)
    return found[0]


def land(function: Function, starts: np.ndarray, which: np.ndarray, levels: np.ndarray) -> Landing:
    """From each start, the shortest Newton steps to where feature `which` equals its level."""
    work = functools.partial(_land, function)
    return map_tiles(work, starts, which, levels, width=tile_width(function))


def tile_width(function: Function) -> int:
    return 128 if function.cost < 10_000 else 32


@kernel()
def _land(function: Function, starts: jax.Array, which: jax.Array, levels: jax.Array) -> Landing:
    function = function.capped()

    def one(start: jax.Array, index: jax.Array, level: jax.Array) -> Landing:
        def gap(theta: jax.Array) -> tuple[jax.Array, jax.Array]:
            return (features(function, theta)[0][index] - level,) * 2

        def advance(_: int, state: Landing) -> Landing:
            step = -state.gaps / (state.normals @ state.normals) * state.normals
            # A saturated feature has a tiny gradient, and would throw the point far away.
            reach = 3 * jnp.linalg.norm(state.points) + 1
            step *= jnp.minimum(1, reach / jnp.linalg.norm(step))
            point = jnp.where(jnp.isfinite(step).all(), state.points + step, state.points)
            normal, value = function.gradient(gap, has_aux=True)(point)
            return Landing(point, value, normal)

        nowhere = Landing(start, jnp.zeros(()), jnp.zeros_like(start))
        return jax.lax.fori_loop(0, NEWTON_STEPS, advance, nowhere)

    return jax.vmap(one)(starts, which, levels)
