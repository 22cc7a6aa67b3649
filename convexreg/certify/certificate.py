"""The four KKT conditions and the duality gap, each beside its tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.policy import POORLY_DETERMINED, STALLED
from convexreg.inputs import Array
from convexreg.problem.solution import Witness
from convexreg.report import Report, Table


class Verdict(StrEnum):
    certified = "certified"  # every condition holds
    refuted = "refuted"  # the point is shown not to be optimal
    inconclusive = "inconclusive"  # some condition fails, but a better witness might meet it


class Residual(float):
    """A scale-free residual: a number that also knows its `tolerance`."""

    tolerance: float

    def __new__(cls, value: float, tolerance: float = 0.0) -> Residual:
        residual = super().__new__(cls, value)
        residual.__dict__["tolerance"] = float(tolerance)
        return residual

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A residual cannot be changed.")

    @property
    def value(self) -> float:
        return float(self)

    @property
    def ok(self) -> bool:
        return self <= self.tolerance


class Stationarity(NamedTuple):
    """gradient + penalty + constraints = 0 in each column, but for `violation` times `size`."""

    gradient: Array
    penalty: Array
    constraints: Array
    size: Array
    violation: Array
    intercept_violation: float
    leftover: Array  # the same sum with the witness's dual variables, which need not be subgradients


class Bound(NamedTuple):
    """A constraint's multiplier, beside its slack."""

    name: str
    multiplier: Any
    slack: Any

    @property
    def product(self) -> Any:
        return np.where(self.slack == 0, 0.0, self.multiplier) * self.slack

    def lines(self) -> list[tuple[Any, ...]]:
        """(name, multiplier, slack, product), for each entry."""
        columns = [np.asarray(values) for values in (self.multiplier, self.slack, self.product)]
        names = {index: f"{self.name} {list(index)}" if index else self.name for index in np.ndindex(columns[1].shape)}
        return [(name, *(float(column[index]) for column in columns)) for index, name in names.items()]


def slackness_table(bounds: Iterable[Bound]) -> Table:
    return Table(("constraint", "multiplier", "slack", "product"), [line for bound in bounds for line in bound.lines()])


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Report):
    """Evidence that `coef` is optimal at multiplier `lam`, or the condition that it breaks.

    Each KKT residual is a backward error: a violation over the size of the terms that make it.
    `gap` bounds the objective's excess. `coef_error` is a route's estimate, which the verdict never uses.
    """

    verdict: Verdict
    stationarity: Residual
    primal_feasibility: Residual
    dual_feasibility: Residual
    slackness: Residual
    gap: Residual
    lam: float
    coef: Array
    balance: Stationarity
    constraints: tuple[Bound, ...]
    witness: Witness
    labels: tuple[str, ...] | None = None
    doubt: str | None = None  # why residuals that all hold are not enough
    coef_error: float | None = None

    @property
    def residuals(self) -> dict[str, Residual]:
        names = ("stationarity", "primal_feasibility", "dual_feasibility", "slackness", "gap")
        return {name: getattr(self, name) for name in names}

    @property
    def ok(self) -> bool:
        return self.verdict is Verdict.certified

    def noted(self, coef_error: float | None, at_infinite_lam: bool = False) -> Certificate:
        """With a route's estimate. The claim at lam = inf is checked as one with constraints in the penalty's place."""
        noted = object.__new__(Certificate)  # `replace` would cost a twentieth of a small fit
        noted.__dict__.update(self.__dict__, coef_error=coef_error, lam=math.inf if at_infinite_lam else self.lam)
        return noted

    def __bool__(self) -> bool:
        return self.ok

    @property
    def worst(self) -> float:
        """The largest of the four KKT residuals."""
        return float(np.max(list(self.residuals.values())[:4]))

    @property
    def reason(self) -> str:
        """The first condition that fails, in words."""
        if self.ok:
            return "The duality gap is closed." if self.stalled else "All four KKT conditions hold."
        if not self.primal_feasibility.ok:
            return "Primal feasibility fails: the point is outside the ball or a constraint."
        if not self.slackness.ok:
            return "Complementary slackness fails: a constraint has both slack and a multiplier."
        if not self.stationarity.ok:
            return self._stationarity_in_words()
        if not self.dual_feasibility.ok:
            return "Dual feasibility fails."
        if not self.gap.ok:
            return f"The objective may be too high by {self.gap:.1e} of its size."
        return self.doubt or "Another feasible point has a lower objective."

    @property
    def stalled(self) -> bool:
        """Whether the gap carries the verdict, because stationarity could not be refined to rounding."""
        return self.stationarity.tolerance == STALLED.stationarity

    def _stationarity_in_words(self) -> str:
        balance, tolerance = self.balance, self.stationarity.tolerance
        j = int(np.argmax(balance.violation))
        if balance.intercept_violation > max(balance.violation[j], tolerance):
            return "Stationarity fails at the intercept: moving it would lower the loss."
        if balance.violation[j] <= tolerance:
            return "Stationarity fails: the slopes that balance are not subgradients at this point."
        return self._unbalanced(j)

    def _unbalanced(self, j: int) -> str:
        balance = self.balance
        balanced = -balance.penalty[j] - balance.constraints[j] + 0.0
        return (
            f"Stationarity fails at coefficient {self.labels[j] if self.labels else j}: it is "
            f"{self.coef[j] + 0.0:.6g}, and its gradient is {balance.gradient[j]:.8g}, but at lam = "
            f"{self.lam:.8g} the nearest gradient that can be balanced is {balanced:.8g}."
        )

    def _parts(self) -> Iterator[str | Table]:
        yield f"{'Certified' if self.ok else f'NOT certified ({self.verdict})'}. {self.reason}"
        yield Table(
            ("condition", "residual", "tolerance", ""),
            [
                (name.replace("_", " "), f"{r:.1e}", f"{r.tolerance:.1e}", "holds" if r.ok else "FAILS")
                for name, r in self.residuals.items()
            ],
        )
        yield from self.caveats()

    def caveats(self) -> Iterator[str]:
        if self.ok and self.stalled:
            yield (
                f"Refinement stalled with stationarity at {self.stationarity:.0e}, so zeros and ties may be inexact. "
                f"The objective is within {self.gap:.0e} of its least value."
            )
        if self.coef_error is not None and self.coef_error > POORLY_DETERMINED:
            yield f"The data determine the coefficients poorly: estimated error {self.coef_error:.0e}."
