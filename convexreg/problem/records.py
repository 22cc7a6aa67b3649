"""What a route is asked for, and what it hands back."""

from __future__ import annotations

from typing import Any, NamedTuple

from convexreg.inputs import Array


class Strength(NamedTuple):
    """The radius t of the ball form, or the lam of the penalty form."""

    ball: bool
    value: float

    def __str__(self) -> str:
        return f"{'t' if self.ball else 'lam'} = {self.value:.10g}"


class Candidate(NamedTuple):
    """An answer that nobody has checked yet."""

    coef: Array
    lam: float | None  # None leaves the ball's multiplier for the check to find
    route: str
    level: float = 0.0  # the fit at the column means, less the problem's origin
    error: float | None = None  # estimated error of coef, relative to the scale of y
    tied: bool = False  # rounding hides which of several answers is the one
    witness: Any = None  # cone multipliers, which the check verifies and does not trust
