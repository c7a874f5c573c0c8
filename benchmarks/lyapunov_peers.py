"""V of (30) and its derivatives by heyoka and by plain diffrax, each on every core."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from problems import field

CORES = os.cpu_count()
POOL = ThreadPoolExecutor(CORES)


def with_diffrax(kind, dim, kappa, horizon, order):
    """A vmapped `jacfwd` through the solver. Gives solve(points, tolerance) for each tiling."""
    f = field(kind, dim)

    def value(theta, tolerance):
        def rate(t, state, _):
            return jnp.append(f(state[:-1]), jnp.exp(2 * kappa * t) * state[:-1] @ state[:-1])

        return diffrax.diffeqsolve(
            diffrax.ODETerm(rate),
            diffrax.Dopri8(),
            0.0,
            horizon,
            None,
            jnp.append(theta, 0.0),
            stepsize_controller=diffrax.PIDController(tolerance, tolerance / 100),
            adjoint=diffrax.ForwardMode(),
            throw=False,
        ).ys[0, -1]

    for _ in range(order):
        value = jax.jacfwd(value)
    mapped = jax.jit(jax.vmap(value, (0, None)))

    def in_tiles(width):
        def solve(points, tolerance):
            tiles = np.split(points, max(len(points) // width, 1))
            return np.concatenate(list(POOL.map(lambda t: np.asarray(mapped(t, tolerance)), tiles)))

        return solve

    return [in_tiles(width) for width in (32, 256)]


def with_heyoka(kind, dim, kappa, horizon, order):
    """Variational equations in batch mode. Gives solve(points, tolerance) for each batch size."""
    import heyoka

    ops = SimpleNamespace(tanh=np.vectorize(heyoka.tanh), sqrt=np.vectorize(heyoka.sqrt))
    *x, v = heyoka.make_vars(*(f"x{i}" for i in range(dim)), "v")
    weight = heyoka.exp(2 * kappa * heyoka.time)
    equations = [*zip(x, field(kind, dim, ops)(np.array(x)), strict=True)]
    equations.append((v, weight * heyoka.sum([entry**2 for entry in x])))
    if order:
        equations = heyoka.var_ode_sys(equations, x, order)

    # Written out in full, so many equations take heyoka minutes to compile at each tolerance.
    large = order > 0 and dim > 4

    def in_batches(width):
        built = {}

        def integrators(tolerance):
            if tolerance not in built:
                first = heyoka.taylor_adaptive_batch(
                    equations,
                    np.zeros((dim + 1, width)),
                    tol=tolerance,
                    compact_mode=large,
                    fast_math=True,
                )
                built[tolerance] = [copy.deepcopy(first) for _ in range(CORES)], first.state.copy()
            return built[tolerance]

        def solve(points, tolerance):
            copies, initial = integrators(tolerance)
            rows = copies[0].get_vslice(order=order, component=dim) if order else slice(dim, None)

            def share(integrator, batches):
                results, state = [], integrator.state
                for batch in batches:
                    state[:] = initial
                    state[:dim] = batch
                    integrator.set_time(0.0)
                    integrator.propagate_until(horizon)
                    results.append(state[rows].T.copy())
                return np.concatenate(results)

            batches = points.reshape(CORES, -1, width, dim).swapaxes(2, 3)
            flat = np.concatenate(list(POOL.map(share, copies, batches)))
            if order < 2:
                return flat if order else flat[:, 0]
            hessians = np.empty((len(points), dim, dim))
            i, j = np.triu_indices(dim)
            hessians[:, i, j] = hessians[:, j, i] = flat
            return hessians

        return solve

    widths = (1, 4, 16) if not large else (1, 2)
    return [in_batches(k * heyoka.recommended_simd_size()) for k in widths]
