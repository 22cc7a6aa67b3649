"""The four KKT conditions and the duality gap, each beside its tolerance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.report import Report, Table

TOLERANCE = 1e-13  # exact answers score about 1e-16, and a 1% error in a tiny lam 1e-11
LOOSE = 1e-11  # for exponential, power and semidefinite cones
SWAMPED = 1e10  # terms this far above the loss cancel so heavily that a backward error says nothing
DOUBTFUL = 1e-7  # an estimated coefficient error worth telling


class Residual(float):
    """A scale-free residual: a number that also knows its `tolerance`."""

    tolerance: float

    def __new__(cls, value: float, tolerance: float = TOLERANCE) -> Residual:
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


class Balance(NamedTuple):
    """Stationarity, column by column: gradient + penalty + constraints = 0, to within size."""

    gradient: Array
    penalty: Array
    constraints: Array
    size: Array
    violation: Array
    slope: Array  # lam times the size of the penalty's own slope at its kinks; 0 where it shows none


class Bound(NamedTuple):
    """A constraint's multiplier, beside its slack."""

    name: str
    multiplier: Any
    slack: Any

    @property
    def product(self) -> Any:
        return np.where(self.slack == 0, 0.0, self.multiplier) * self.slack


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Report):
    """Evidence that `coef` is optimal at multiplier `lam`, or the condition that it breaks.

    Each residual is a backward error: a violation over the size of the terms that make it.
    `coef_error` estimates how far rounding may have moved the coefficients, where a route knows.
    """

    stationarity: Residual
    primal_feasibility: Residual
    dual_feasibility: Residual
    slackness: Residual
    gap: Residual
    lam: float
    coef: Array
    balance: Balance
    constraints: tuple[Bound, ...] = ()
    labels: tuple[str, ...] | None = None
    coef_error: float | None = None
    intercept_violation: float = 0.0
    swamped: bool = False  # rounding could hide a real violation, and no route vouches for the answer
    falling: bool = False  # the objective may go on falling along a ray, too slowly for any residual to show

    @property
    def residuals(self) -> dict[str, Residual]:
        names = ("stationarity", "primal_feasibility", "dual_feasibility", "slackness", "gap")
        return {name: getattr(self, name) for name in names}

    @property
    def ok(self) -> bool:
        return not (self.swamped or self.falling) and all(residual.ok for residual in self.residuals.values())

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
            return "All four KKT conditions hold."
        if not self.primal_feasibility.ok:
            return "Primal feasibility fails: the point is outside the ball or a constraint."
        if not self.slackness.ok:
            return "Complementary slackness fails: a constraint has both slack and a multiplier."
        if self.falling:
            return "The objective can go on falling along a ray, too slowly for the residuals to show it."
        if self.swamped and self.stationarity.ok:
            return "The columns are so nearly dependent, or cancel so heavily, that rounding hides any violation."
        if self.stationarity.ok:
            return (
                "Dual feasibility fails."
                if self.gap.ok
                else f"The objective may be too high by {self.gap:.1e} of its size."
            )
        j = int(np.argmax(self.balance.violation))
        if self.intercept_violation > max(self.balance.violation[j], self.stationarity.tolerance):
            return "Stationarity fails at the intercept: moving it would lower the loss."
        gradient = self.balance.gradient[j]
        pull = -self.balance.penalty[j] - self.balance.constraints[j] + 0.0
        return (
            f"Stationarity fails at coefficient {self.labels[j] if self.labels else j}: it is "
            f"{self.coef[j] + 0.0:.6g}, and its gradient is {gradient:.8g}, but at lam = "
            f"{self.lam:.8g} the nearest gradient that can be balanced is {pull:.8g}."
        )

    def _parts(self) -> Iterator[str | Table]:
        yield f"{'Certified' if self.ok else 'NOT certified'}. {self.reason}"
        yield Table(
            ("condition", "residual", "tolerance", ""),
            [
                (name.replace("_", " "), f"{r:.1e}", f"{r.tolerance:.1e}", "holds" if r.ok else "FAILS")
                for name, r in self.residuals.items()
            ],
        )
        yield from self.caveats()

    def caveats(self) -> Iterator[str]:
        if self.coef_error is not None and self.coef_error > DOUBTFUL:
            yield f"The data determine the coefficients poorly: estimated error {self.coef_error:.0e}."
