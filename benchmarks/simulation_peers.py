"""The loops that a user would otherwise write: threaded Numba, NumPy, and plain `vmap(scan)`.

Each returns the last θ of every run. The field is f = -θ + W·θ/√(1+θ²), by coordinate.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def in_threads(work, runs):
    """Join `work(index, count)` over an even share of the runs for each core."""
    counts = [len(share) for share in np.array_split(np.arange(runs), min(CORES, runs))]
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(work, range(len(counts)), counts)))


@functools.cache
def compiled(function):
    import numba

    return numba.njit(function, nogil=True, fastmath=True, error_model="numpy")


def _field_loop(weights, sizes, scale, runs, generator):
    dim = len(weights)
    final, squashed, theta = np.empty((runs, dim)), np.empty(dim), np.empty(dim)
    for run in range(runs):
        theta[:] = 1
        for size in sizes:
            for j in range(dim):
                squashed[j] = theta[j] / np.sqrt(1 + theta[j] * theta[j])
            for i in range(dim):
                value = -theta[i]
                for j in range(dim):
                    value += weights[i, j] * squashed[j]
                theta[i] += size * (value + scale * generator.standard_normal())
        final[run] = theta
    return final


def numba_field(weights, sizes, scale, runs):
    loop = compiled(_field_loop)
    return in_threads(lambda i, n: loop(weights, sizes, scale, n, np.random.default_rng(i)), runs)


def numba_sweep(weights, schedules, scale, runs):
    """A cell to a thread, each with the same seed, for common random numbers."""
    loop = compiled(_field_loop)
    cell = lambda sizes: loop(weights, sizes(), scale, runs, np.random.default_rng(0))
    with ThreadPoolExecutor(CORES) as pool:
        return np.stack(list(pool.map(cell, schedules)))


def numpy_field(weights, sizes, scale, runs):
    def share(index, count):
        generator, theta = np.random.default_rng(index), np.ones((len(weights), count))
        for size in sizes:
            y = generator.standard_normal(theta.shape, np.float32) * scale - theta
            y += weights @ (theta / np.sqrt(1 + theta * theta))
            theta += size * y
        return theta.T

    return in_threads(share, runs)


@functools.partial(jax.jit, static_argnames="runs")
def _scan_field(weights, sizes, scale, key, runs):
    def step(theta, inputs):
        size, key = inputs
        y = weights @ (theta / jnp.sqrt(1 + theta * theta)) - theta
        return theta + size * (y + scale * jax.random.normal(key, theta.shape)), None

    def run(key):
        counted = lambda theta, at: step(theta, (at[0], jax.random.fold_in(key, at[1])))
        return jax.lax.scan(counted, jnp.ones(len(weights)), (sizes, jnp.arange(len(sizes))))[0]

    return jax.vmap(run)(jax.random.split(key, runs))


def scan_field(weights, sizes, scale, runs):
    share = lambda i, n: np.asarray(_scan_field(weights, sizes, scale, jax.random.key(i), runs=n))
    return in_threads(share, runs) if jax.default_backend() == "cpu" else share(0, runs)


def _td_loop(thresholds, successors, rewards, features, discount, sizes, runs, generator):
    dim = features.shape[1]
    final, theta = np.empty((runs, dim)), np.empty(dim)
    for run in range(runs):
        theta[:] = 0
        here = generator.integers(0, len(rewards))
        for size in sizes:
            uniform, move = generator.random(), 0
            for threshold in range(thresholds.shape[1]):
                move += uniform >= thresholds[here, threshold]
            there, error = successors[here, move], rewards[here]
            for i in range(dim):
                error += (discount * features[there, i] - features[here, i]) * theta[i]
            for i in range(dim):
                theta[i] += size * error * features[here, i]
            here = there
        final[run] = theta
    return final


def numba_td(transitions, rewards, features, discount, sizes, runs):
    """TD(0) along a trajectory. A move is drawn, without branches, among those that can happen."""
    successors = np.argsort(-transitions, axis=1)[:, : (transitions > 0).sum(axis=1).max()]
    thresholds = np.take_along_axis(transitions, successors, axis=1).cumsum(axis=1)[:, :-1]
    tables = (thresholds.copy(), successors.copy(), rewards, features, discount, sizes)
    loop = compiled(_td_loop)
    return in_threads(lambda i, n: loop(*tables, n, np.random.default_rng(i)), runs)
