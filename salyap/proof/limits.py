"""What stops a proof: the deadline, the size of its formulas, or a gap in the method."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np


class NoProof(Exception):
    """This route gives no proof. The message says why, in the user's terms."""


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass
class _Limits:
    deadline: float
    terms: float


_current: ContextVar[_Limits | None] = ContextVar("limits", default=None)


@contextmanager
def limits(deadline: float | None = None, terms: float = math.inf) -> Iterator[None]:
    """Set the deadline (by default the enclosing one) and how many terms may be written.

    Overflow and NaN are part of interval arithmetic, so NumPy is silent about them inside.
    """
    if deadline is None:
        outer = _current.get()
        deadline = outer.deadline if outer else math.inf
    token = _current.set(_Limits(deadline, terms))
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _current.reset(token)


def checkpoint(terms: int = 0) -> None:
    current = _current.get()
    if current is None:
        return
    if time.monotonic() > current.deadline:
        raise OutOfTime
    current.terms -= terms
    if current.terms < 0:
        raise NoProof("the formulas for f grow too large")
