"""A grid of experiments, run with common random numbers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from salyap.batching.memory import require_memory
from salyap.batching.progress import progress_bar
from salyap.batching.tiles import local_hardware
from salyap.inputs import InputError
from salyap.sa.capture import require_function
from salyap.sa.dispatch import Finished, run_locally, run_remotely
from salyap.sa.experiment import Experiment
from salyap.sa.grid import Grid, groups
from salyap.sa.jobs import Job, Outcome, Plan, numbers_held
from salyap.sa.recursion import Recursion
from salyap.sa.request import Request, make_request, named_metrics
from salyap.sa.statistics import summarise, warn_of_frozen
from salyap.sa.store import Store
from salyap.sa.table import device_name, empty_table, fill

if TYPE_CHECKING:
    import xarray

Batch = tuple[int, ...]


def sweep(
    make_experiment: Callable[..., Experiment],
    grid: Mapping[str, Any],
    steps: int,
    runs: int = 1,
    key: Any = 0,
    *,
    metrics: Mapping[str, Callable[[Any], Any]] | None = None,
    quantiles: Sequence[float] = (),
    paths: int = 0,
    times: Any = None,
    escape_radius: float | None = None,
    dtype: Any = np.float64,
    progress: bool | None = None,
    store: Any = None,
    executor: Executor | None = None,
) -> "xarray.Dataset":
    """Simulate `make_experiment(**cell)` for each cell of a grid.

    Run i has the same draws in every cell, and those that `simulate` gives it. Cells that differ
    only in numbers share one compilation.

    Args:
        grid: the values of each axis, by the name of its argument. An axis may also be a dict
            from labels to values.
        store: a file to which cells are saved as they finish. The same call resumes from it.
        executor: runs the work in place of the local devices, as Dask's
            `Client.get_executor()` does.

    The other arguments are those of `simulate`.

    Returns:
        A dataset over the axes and `step`, with `mse`, `mse_stderr`, `surviving_mse`, the share
        of runs `diverged`, and your metrics.

    Example:
        >>> system = salyap.System(lambda theta: -theta, root=0.0)
        >>> def make(size):
        ...     return salyap.Experiment(system, 1.0, salyap.Constant(size), salyap.Gaussian(1.0))
        >>> data = salyap.sweep(make, {"size": [0.1, 1.0, 3.0]}, steps=100, runs=64)
        >>> data["diverged"].sel(step=100).values
        array([0., 0., 1.])
    """
    request = make_request(steps, runs, key, times, quantiles, paths, dtype)
    require_function("make_experiment", make_experiment, "lambda gain: salyap.Experiment(...)")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor; for Dask, pass client.get_executor()"
        )
    axes, hardware = Grid(grid), local_hardware()
    require_memory(math.prod(axes.shape) * (256 + 5 * len(request.times)), "use fewer cells")
    cells, digest = axes.recursions(make_experiment, named_metrics(metrics), escape_radius)
    table = empty_table(axes, cells, digest, request, device_name(hardware, executor))
    # Plans are made for the whole grid, so that a resumed sweep rounds as the first one did.
    plans = [(group, Plan([cells[i] for i in group], request, hardware)) for group in groups(cells)]
    held = max(numbers_held(plan, cells[group[0]]) for group, plan in plans)
    require_memory(held, "ask for fewer runs, times, paths or quantiles")
    saved = None if store is None else Store(store, table)
    missing = ~table["finished"].values.ravel()
    jobs = _jobs(plans, missing)
    with progress_bar(request.steps * request.runs * int(missing.sum()), "step", progress) as bar:
        finished = (
            run_locally(jobs, hardware, bar)
            if executor is None
            else run_remotely(jobs, executor, bar)
        )
        with closing(finished):
            _collect(finished, cells, request, table, saved)
    warn_of_frozen(int((table["frozen"].values > 0).sum()), "runs in {:,} of the cells")
    return table


def _jobs(plans: list[tuple[list[int], Plan]], missing: np.ndarray) -> Iterator[tuple[Batch, Job]]:
    for group, plan in plans:
        positions, together = np.flatnonzero(missing[group]), plan.program.tiling.cells
        for start in range(0, len(positions), together):
            chosen = positions[start : start + together].tolist()
            batch = tuple(group[position] for position in chosen)
            yield from ((batch, job) for job in plan.jobs(chosen))


def _collect(
    finished: Finished,
    cells: list[Recursion],
    request: Request,
    table: "xarray.Dataset",
    store: Store | None,
) -> None:
    """Enter each batch of cells in the table, and save it, once all its runs are in."""
    tiles: dict[Batch, dict[int, Outcome]] = {}
    runs: dict[Batch, int] = {}
    arrays = {name: variable.values for name, variable in table.variables.items()}
    try:
        for batch, first_run, outcome in finished:
            tiles.setdefault(batch, {})[first_run] = outcome
            runs[batch] = runs.get(batch, 0) + outcome.frozen.shape[1]
            if runs[batch] < request.runs:
                continue
            outcomes = [outcome for _, outcome in sorted(tiles.pop(batch).items())]
            with nullcontext() if store is None else store.changing():
                for position, cell in enumerate(batch):
                    summary = summarise(outcomes, position, cells[cell].quantities, request)
                    fill(arrays, cell, summary)
            del outcomes
    finally:
        if store is not None:
            store.flush()
