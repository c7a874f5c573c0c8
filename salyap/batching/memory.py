"""Refuse work whose results cannot fit."""

import functools
import math
import os
from contextlib import suppress
from pathlib import Path

from salyap.inputs import InputError


def require_memory(numbers: int, cure: str) -> None:
    """Refuse to go on unless so many float64 numbers fit in this machine's memory."""
    needed, available = 8 * numbers, _memory()
    if needed > available:
        raise InputError(
            f"the results need about {needed / 1e9:,.1f} GB of memory, "
            f"and this machine has {available / 1e9:,.1f} GB; {cure}"
        )


@functools.cache
def _memory() -> float:
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
