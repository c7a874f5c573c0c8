"""The sweeps whose stores are kept in `stores/`. Every later salyap must resume those files.

`python tests/store_cases.py` adds the stores of a new format. It never replaces a file. Those of
format 1 were made by it with salyap 0.1.0 and JAX 0.10.2.
"""

import os
from contextlib import suppress
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray

import salyap

FOLDER = Path(__file__).with_name("stores")
ROWS = np.arange(120).reshape(60, 2) % 17 / 8


def averaged(gain):
    f = lambda theta: -theta + 0.3 * jnp.tanh(theta[::-1])
    system, schedule = salyap.System(f, guess=[1, 1]), salyap.PowerLaw(gain, 10, 0.75)
    return salyap.Experiment(system, [3, 1], schedule, salyap.Gaussian(0.5), average_from=5)


def overshooting(gain):
    """It passes 1e10 and comes back, which format 1 recorded as diverged."""
    system = salyap.System(lambda theta: -50.5 * theta, root=0.0)
    return salyap.Experiment(system, 1.0, salyap.PowerLaw(gain), salyap.Uniform(0.1))


def minibatch(gain):
    def sampler(theta, step, key, bias):
        row = jnp.asarray(ROWS)[jax.random.randint(key, (), 0, len(ROWS))]
        return row + bias - theta, 0.9 * bias

    return salyap.Experiment(
        theta0=[0, 0],
        schedule=lambda step: gain / (3.0 + step),
        sampler=sampler,
        state0=lambda key: jax.random.normal(key, (2,)),
        root=ROWS.mean(axis=0),
        update=optax.adam(0.4),
        projection=lambda theta: jnp.clip(theta, -5, 5),
    )


def callback(gain):
    def sampler(theta, step, key):
        like, row = jax.ShapeDtypeStruct((), float), jax.random.randint(key, (), 0, len(ROWS))
        measure = lambda theta, row: np.asarray(ROWS[np.asarray(row), 0] - np.asarray(theta))
        return jax.pure_callback(measure, like, theta, row, vmap_method="broadcast_all")

    return salyap.Experiment(theta0=0.0, schedule=salyap.PowerLaw(gain), sampler=sampler)


def temporal_difference(gain):
    moves = np.random.RandomState(0).uniform(size=(5, 5))
    problem = salyap.gallery.td0(moves / moves.sum(axis=1, keepdims=True), np.arange(5), 0.9)
    return problem.experiment(salyap.PowerLaw(gain, 10))


KINDS = {
    1: [averaged, overshooting, minibatch],
    2: [averaged, minibatch, callback, temporal_difference],
}


def kept_sweep(version, store, gains=(1.0, 1.25), **changes):
    request = {"steps": 150, "runs": 8, "key": 7, "times": 8, "quantiles": [0.25, 0.5], "paths": 2}
    request["metrics"] = {"theta": jnp.ravel, "size": lambda theta: jnp.abs(theta).sum()}
    grid = {"kind": changes.pop("kinds", KINDS[version]), "gain": gains}
    return salyap.sweep(lambda kind, gain: kind(gain), grid, store=store, **request | changes)


def make_stores(version):
    finished, unfinished = (FOLDER / f"format_{version}{end}.nc" for end in ("", "_unfinished"))
    if finished.exists() or unfinished.exists():
        raise SystemExit(f"the stores of format {version} exist")
    kept_sweep(version, finished)

    def fill_the_disk(descriptor):
        if unfinished.exists() and xarray.load_dataset(unfinished)["finished"].sum() > 2:
            raise OSError

    with mock.patch.object(os, "fsync", fill_the_disk), suppress(OSError):
        kept_sweep(version, unfinished)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    make_stores(salyap.sweep(overshooting, {"gain": [1.0]}, 1).attrs["salyap_format"])
