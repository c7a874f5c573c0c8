"""Choose the shape of a tile: narrow enough for a CPU's cache, or wide enough for a GPU."""

from typing import NamedTuple

from salyap.batching.tiles import Hardware
from salyap.sa.footprint import Footprint

CPU_LANES = 256
CPU_BLOCK_DRAWS = 2**16
CPU_ARRAY_NUMBERS = 2**19
MAX_ARRAY_NUMBERS = 2**24
GPU_BLOCK = 64
GPU_FUSED_NODES = 1000
ROWS = 64
ROW_NUMBERS = 2**23


class Tiling(NamedTuple):
    """A tile is `cells` by `width` runs.

    Its draws are made `block` steps at a time, `unroll` steps are fused into one iteration, and
    one call makes at most `rows` records.
    """

    cells: int
    width: int
    block: int
    unroll: int
    rows: int


def choose_tiling(
    hardware: Hardware, cells: int, runs: int, draws: int, step: Footprint, recorded: int
) -> Tiling:
    """A tiling for a step that consumes `draws` words, and records of `recorded` numbers a run."""
    if hardware.wide:
        lane_bytes = 32 * step.largest + 4 * GPU_BLOCK * draws
        lanes = hardware.tile_width(cells * _power_above(runs), 1, lane_bytes)
        width = min(lanes, _power_above(runs))
    else:
        roomy = max(CPU_ARRAY_NUMBERS // step.largest, min(16, MAX_ARRAY_NUMBERS // step.largest))
        lanes = min(CPU_LANES, power_below(roomy))
        width = min(lanes, _cpu_width(cells, runs))
    together = min(lanes // width, _power_above(cells))
    if hardware.wide:
        block, unroll = GPU_BLOCK, min(16, power_below(GPU_FUSED_NODES // max(step.nodes, 1)))
    else:
        fits = power_below(CPU_BLOCK_DRAWS // (width * max(draws, 1)))
        block, unroll = max(2, min(fits, 8192 // (together * width), 2048)), 1
    rows = min(ROWS, max(2, ROW_NUMBERS // (together * width * max(recorded, 1))))
    return Tiling(together, width, block, unroll, rows)


def _cpu_width(cells: int, runs: int) -> int:
    if cells == 1:
        # Few widths, so that another count of runs seldom means another compilation.
        return 1 if runs <= 4 else 16 if runs <= 32 else 64 if runs <= 128 else CPU_LANES
    # Cells in a tile share their draws, so several are better than one, if little is padding.
    widest = max(64, CPU_LANES // power_below(cells))
    widths = (widest >> halvings for halvings in range(widest.bit_length()))
    return next(width for width in widths if -runs % width <= runs / 4)


def _power_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


def power_below(count: int) -> int:
    """The greatest power of two that is at most `count`, or 1."""
    return 1 << max(count.bit_length() - 1, 0)
