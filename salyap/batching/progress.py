"""A progress bar for work that turns out to be long."""

import sys
from typing import Any

from tqdm import tqdm

QUIET_SECONDS = 2.0


def progress_bar(total: int, unit: str, shown: bool | None = None) -> Any:
    """A tqdm bar. By default it shows only in a terminal or a notebook, after a pause."""
    if sys.stderr is None:  # As under pythonw.
        shown = False
    elif shown is None:
        shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        total=total, unit=unit, unit_scale=True, delay=QUIET_SECONDS, leave=False, disable=not shown
    )
