"""Slow checks of `sweep`: kills at random moments, a file that cannot grow, and peak memory.

Run `python benchmarks/sweep_endurance.py`. Each sweep runs in a process of its own (POSIX only).
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import xarray

import salyap

KILLS = 20
SPAWN = multiprocessing.get_context("spawn")


def run_sweep(cells, steps, runs, store=None):
    jax.config.update("jax_enable_x64", True)
    system = salyap.System(lambda x: -x + x[::-1] / jnp.sqrt(4 + x @ x), root=np.zeros(2))

    def make(gain):
        schedule = salyap.PowerLaw(gain, 10, 0.75)
        return salyap.Experiment(system, np.ones(2), schedule, salyap.Gaussian(0.5))

    grid = {"gain": np.linspace(0.5, 2, cells)}
    return salyap.sweep(make, grid, steps, runs, store=store, progress=False)


def finished(path):
    return xarray.load_dataset(path)["finished"].values if path.exists() else np.False_


def start_and_await_a_save(path, sizes):
    saved = finished(path).sum()
    process = SPAWN.Process(target=run_sweep, args=(*sizes, path))
    process.start()
    while process.is_alive() and finished(path).sum() == saved:
        time.sleep(0.03)
    return process


def check_kills(path, sizes, reference, seconds):
    random, counts, before = np.random.default_rng(0), [], finished(path)
    for _ in range(KILLS):
        process = start_and_await_a_save(path, sizes)
        until = time.monotonic() + random.uniform(0, 0.5 * seconds / KILLS)
        while time.monotonic() < until:
            before = before | finished(path)
            time.sleep(0.01)
        process.kill()
        process.join()
        assert (finished(path) >= before).all(), "a finished cell was lost"
        counts.append(int(finished(path).sum()))
    assert any(0 < count < sizes[0] for count in counts), "no kill fell inside the sweep"
    xarray.testing.assert_identical(run_sweep(*sizes, path), reference)
    print(f"{KILLS} kills, with these counts of cells saved: {counts}; the result is identical")


def resume_without_room(path, sizes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, resource.RLIM_INFINITY))
    run_sweep(*sizes, path)


def check_no_room(path, sizes, reference):
    process = start_and_await_a_save(path, sizes)
    process.kill()
    process.join()
    before = path.read_bytes()
    with ProcessPoolExecutor(1, SPAWN) as pool:
        error = pool.submit(resume_without_room, path, sizes).exception()
    assert isinstance(error, OSError) and path.read_bytes() == before
    xarray.testing.assert_identical(run_sweep(*sizes, path), reference)
    print(f"a write that fails midway ({error.strerror}) leaves the store whole; it resumes")


def peak_megabytes(*sizes):
    run_sweep(*sizes)
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def check_memory():
    for sizes in ((256, 1000, 64), (256, 10_000, 64), (2, 100, 10**6), (256, 100, 4096)):
        with ProcessPoolExecutor(1, SPAWN) as pool:
            peak = pool.submit(peak_megabytes, *sizes).result()
        print("{} cells, {:,} steps, {:,} runs a cell:".format(*sizes), f"peak {peak:.0f} MB")


def main():
    check_memory()
    sizes = (256, 20_000, 256)
    run_sweep(256, 1, 256)
    began = time.monotonic()
    reference = run_sweep(*sizes)
    seconds = time.monotonic() - began
    with tempfile.TemporaryDirectory() as folder:
        check_no_room(Path(folder, "cramped"), sizes, reference)
        check_kills(Path(folder, "killed"), sizes, reference, seconds)


if __name__ == "__main__":
    main()
