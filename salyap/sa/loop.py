"""The compiled loop. It advances a tile of (cells, ..., runs), on a CPU or a GPU alike.

Cells differ in their numbers and share their random draws. `simulate` is the case of one cell.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from salyap.batching.kernel import kernel
from salyap.graph.lanewise import lanewise
from salyap.sa.bits import Key, draw_block, draws_at, run_keys, start_keys
from salyap.sa.recursion import Carry, Recursion
from salyap.sa.tiling import Tiling

NEVER = np.iinfo(np.int64).max
FROZEN_PROBE_STEPS = 32


class Program(NamedTuple):
    """All that a compilation depends on. `varies` marks the numbers that differ between cells."""

    structure: Any
    varies: tuple[bool, ...]
    tiling: Tiling
    dtype: str
    keeps_values: bool
    paths: int

    def __reduce__(self) -> tuple[Any, ...]:
        # The structure of an equinox module does not survive pickling, but a module does.
        return _restore_program, (self.structure.unflatten(self.varies), *self[1:])


def _restore_program(skeleton: Recursion, *others: Any) -> Program:
    return Program(jax.tree.structure(skeleton), *others)


class Record(NamedTuple):
    """A tile at one step. `mean` and `spread`, the sum of squared deviations, are of survivors."""

    survivors: Any
    mean: Any
    spread: Any
    values: Any
    paths: Any


class Tile:
    """The functions of a `Recursion`, mapped over cells and runs."""

    def __init__(self, program: Program, numbers: Any, key: jax.Array, first_run: Any) -> None:
        self.program, self.numbers = program, list(numbers)
        self.draws = program.structure.unflatten(numbers).source.draws
        self.runs = first_run + jnp.arange(program.tiling.width)
        self.keys = run_keys(key, self.runs)

    def over_cells(self, function: Callable[..., Any], *arguments: Any, axis: int = 0) -> Any:
        def one_cell(numbers: Any, own: Any) -> Any:
            return function(self.program.structure.unflatten(numbers), *own)

        axes = [0 if varies else None for varies in self.program.varies]
        mapped = jax.vmap(one_cell, (axes, 0), axis, axis_size=self.program.tiling.cells)
        return mapped(self.numbers, arguments)

    def start(self) -> Carry:
        def first(recursion: Recursion) -> Carry:
            def one_run(key: Key) -> Carry:
                return recursion.start(key, self.program.dtype)

            return lanewise(one_run)(start_keys(self.keys))

        return self.over_cells(first)

    def stepper(self, first: jax.Array, steps: int) -> Callable[[Any, Carry], tuple[Carry, Any]]:
        """Prepare the draws and sizes of a block, and give the function for its step `index`."""
        block = draw_block(self.draws, self.keys, first, steps)
        times = first + jnp.arange(steps)
        sizes = self.over_cells(lambda r: jax.vmap(lambda t: r.rule.schedule(t))(times), axis=1)

        def step(index: jax.Array, carry: Carry) -> tuple[Carry, jax.Array]:
            def one_cell(recursion: Recursion, carry: Carry, size: jax.Array) -> Any:
                def one_run(carry: Carry, drawn: jax.Array) -> Any:
                    return recursion.step(carry, first + index, size, drawn)

                return lanewise(one_run)(carry, draws_at(self.draws, block, index))

            size = lax.dynamic_index_in_dim(sizes, index, 0, False, allow_negative_indices=False)
            return self.over_cells(one_cell, carry, size)

        return step

    def record(self, carry: Carry, runs: jax.Array) -> Record:
        values = self.over_cells(lambda recursion, own: lanewise(recursion.observe)(own), carry)
        alive = ~jnp.isnan(carry.theta).any(axis=1, keepdims=True)
        counted = alive & (self.runs < runs)
        survivors = counted.sum(axis=-1)
        mean = jnp.where(counted, values, 0).sum(axis=-1) / jnp.maximum(survivors, 1)
        spread = (jnp.where(counted, values - mean[..., None], 0) ** 2).sum(axis=-1)
        kept = jnp.where(alive, values, jnp.inf) if self.program.keeps_values else None
        paths = jnp.where(alive, carry.theta, jnp.nan)[..., : self.program.paths]
        return Record(survivors, mean, spread, kept, paths)

    def frozen(self, carry: Carry, time: jax.Array) -> jax.Array:
        """The runs in which rounding swallows most of the next changes to some coordinate."""
        step, theta = self.stepper(time & -2, FROZEN_PROBE_STEPS), carry.theta

        def add(index: jax.Array, balance: jax.Array) -> jax.Array:
            change = jnp.abs(step(index, carry)[1])
            lost = change <= jnp.abs(jnp.spacing(theta)) / 2
            return balance + jnp.where(lost, change, -change)

        def arrived(recursion: Recursion, theta: jax.Array) -> jax.Array:
            near = 8 * jnp.finfo(theta.dtype).eps * jnp.abs(theta)
            return recursion.has_root & (jnp.abs(theta - recursion.centre[:, None]) <= near)

        balance = lax.fori_loop(0, FROZEN_PROBE_STEPS, add, jnp.zeros_like(theta))
        return ((balance > 0) & ~self.over_cells(arrived, theta)).any(axis=1)


@kernel("program")
def advance(
    numbers: Any, key: jax.Array, span: jax.Array, stops: jax.Array, carry: Carry, program: Program
) -> tuple[Carry, Record, jax.Array]:
    """Take a tile from step `begin` to `end`, with a record at each of `stops` on the way.

    `span` is (first run, count of all runs, begin, end). `stops` ends with `NEVER`, and `carry`
    is ignored when `begin` is 0. Also gives the runs that rounding has frozen.
    """
    first_run, runs, begin, end = span
    tile, (block, unroll) = Tile(program, numbers, key, first_run), program.tiling[2:4]
    carry = jax.tree.map(lambda new, old: jnp.where(begin == 0, new, old), tile.start(), carry)
    shapes = jax.eval_shape(tile.record, carry, runs)
    records = jax.tree.map(lambda s: jnp.zeros((len(stops) - 1, *s.shape), s.dtype), shapes)

    def run_block(state: Any) -> Any:
        first = state[0] & -block
        step, limit = tile.stepper(first, block), jnp.minimum(first + block, end)

        def run_to_stop(state: Any) -> Any:
            time, carry, log = state
            stop = jnp.minimum(stops[log[0]], limit)
            carry = _repeat(step, time - first, stop - first, carry, unroll)

            def write(log: Any) -> Any:
                row, record = log[0], tile.record(carry, runs)
                return row + 1, jax.tree.map(lambda a, b: a.at[row].set(b), log[1], record)

            # A loop of at most one turn updates the records in place, where `cond` would copy.
            return stop, carry, lax.while_loop(lambda log: stops[log[0]] == stop, write, log)

        return lax.while_loop(lambda state: state[0] < limit, run_to_stop, state)

    state = (begin, carry, (jnp.int64(0), records))
    _, carry, (_, records) = lax.while_loop(lambda state: state[0] < end, run_block, state)
    if program.dtype == "float64":
        return carry, records, jnp.zeros(program.tiling[:2], bool)
    return carry, records, tile.frozen(carry, end)


def _repeat(step: Callable[..., Any], begin: Any, end: Any, carry: Carry, unroll: int) -> Carry:
    """Steps `begin` to `end` of a block, `unroll` to an iteration while that many remain."""

    def group(number: jax.Array, carry: Carry) -> Carry:
        first = begin + number * unroll
        return lax.fori_loop(0, unroll, lambda i, c: step(first + i, c)[0], carry, unroll=True)

    if unroll > 1:
        groups = (end - begin) // unroll
        carry, begin = lax.fori_loop(0, groups, group, carry), begin + groups * unroll
    return lax.fori_loop(begin, end, lambda index, carry: step(index, carry)[0], carry)
