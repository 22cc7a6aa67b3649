"""What a route is asked for, and the plain arrays that it hands back."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from convexreg.inputs import Array


class Stuck(Exception):
    """A route's steps did not converge within their budget."""


class Strength(NamedTuple):
    """The radius t of the ball form, or the lam of the penalty form."""

    ball: bool
    value: float

    def __str__(self) -> str:
        return f"{'t' if self.ball else 'lam'} = {self.value:.10g}"


UNPENALISED = Strength(False, 0.0)
INFINITE_LAM = Strength(False, math.inf)  # keeps P at its least
ACCURATE = 1e-8  # past this estimated error in the coefficients, a stronger route is tried


class Witness(NamedTuple):
    """A dual variable for each term, in the order of the terms, with lam included in the penalty's.

    An empty tuple or a None leaves the choice to the checker, where a term has closed forms.
    """

    loss: tuple[Any, ...] = ()
    penalty: tuple[Any, ...] = ()
    constraints: tuple[Any, ...] = ()
    rival: tuple[Array, float] | None = None  # (coef, level) of a point that is claimed to be better

    @property
    def is_empty(self) -> bool:
        return not (self.loss or self.penalty or self.constraints)


class Solution(NamedTuple):
    """An answer that nobody has checked yet. The checker reads the first four fields only."""

    coef: Array
    level: float = 0.0  # the fit at the column means, less the problem's origin
    lam: float = 0.0  # the ball's multiplier; in the penalty form the checker ignores it
    witness: Witness = Witness()
    route: str = "given"
    error: float | None = None  # an estimate of the error in coef, relative to the size of the fit
    doubtful: bool = False  # a later route may well do better, even if this is certified
    least: bool = False  # the route has broken ties: this has the least multiplier, and then the least P
    state: Any = None  # lets the same route start from here
    stalled: bool = False  # refinement failed, and trying again would cost far more than the fit
