"""The verdict on one claim."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from salyap.verdict.console import printable
from salyap.verdict.frozen import frozen


class Status(StrEnum):
    """How a claim stands."""

    PROVED = "proved"
    """It holds on all of R^d, with rounding accounted for."""
    SUPPORTED = "supported"
    """A determined search found no violation."""
    REFUTED = "refuted"
    """There is a witness against it, rechecked at higher accuracy."""
    UNKNOWN = "unknown"
    """The numerics failed, time ran out, or the claim is undefined."""


class _Points:
    """Read-only arrays in the user's own containers, which are made anew at each reading."""

    def __get__(self, witness: object, _: type) -> PyTree[np.ndarray]:
        if witness is None:
            raise AttributeError("a witness has no default points")
        return jax.tree.map(lambda leaf: leaf, vars(witness)["points"])

    def __set__(self, witness: object, points: PyTree[np.ndarray]) -> None:
        vars(witness)["points"] = jax.tree.map(frozen, points)


@dataclass(frozen=True, eq=False)
class Witness:
    """What refutes a claim.

    `points` has the shape of θ with one more leading axis. `kind` says what they are: "root",
    "point", "pair", "trajectory" (its start) or "sequence". `values` holds the quantity that
    the claim bounds, where there is one.
    """

    kind: str
    points: _Points = _Points()
    values: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values))

    def __reduce__(self) -> tuple[object, ...]:
        return Witness, (self.kind, self.points, self.values)


@dataclass(frozen=True, eq=False)
class Verdict:
    """The status of one claim, and the grounds for it.

    `constants` are valid bounds when the claim is proved, and otherwise the worst values found.
    `rigorous` is true of a proof, and of a refutation that was enclosed or checked exactly.
    `evidence` holds what else was learned, such as a certificate or a profile against radius.
    """

    status: Status
    reason: str
    constants: Mapping[str, float] = field(default_factory=dict)
    witness: Witness | None = None
    rigorous: bool = False
    evidence: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "constants", frozen(self.constants))
        object.__setattr__(self, "evidence", frozen(self.evidence))

    @property
    def holds(self) -> bool:
        """Whether the claim is proved or supported."""
        return self.status in (Status.PROVED, Status.SUPPORTED)

    @property
    def fails(self) -> bool:
        """Whether the claim is refuted."""
        return self.status is Status.REFUTED

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return printable(f"{self.status}: {self.reason}")

    def __repr__(self) -> str:
        shown = ("status", "reason", "constants", "witness", "rigorous")
        return printable(
            f"Verdict({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
        )


def proved(reason: str, constants: Mapping[str, float] | None = None, **evidence: Any) -> Verdict:
    return Verdict(Status.PROVED, reason, _floats(constants), rigorous=True, evidence=evidence)


def supported(
    reason: str, constants: Mapping[str, float] | None = None, **evidence: Any
) -> Verdict:
    return Verdict(Status.SUPPORTED, reason, _floats(constants), evidence=evidence)


def refuted(reason: str, witness: Witness | None, *, rigorous: bool, **evidence: Any) -> Verdict:
    return Verdict(Status.REFUTED, reason, {}, witness, rigorous, evidence)


def unknown(reason: str, **evidence: Any) -> Verdict:
    return Verdict(Status.UNKNOWN, reason, evidence=evidence)


def _floats(constants: Mapping[str, float] | None) -> dict[str, float]:
    return {name: float(value) for name, value in (constants or {}).items()}
