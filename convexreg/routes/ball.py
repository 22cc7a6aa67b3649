"""The ball form through the penalty form: P falls as lam grows, so search for the lam at which P = t."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Protocol

from convexreg.certify.policy import STALLED
from convexreg.inputs import EPS
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import ROUNDING, TINY
from convexreg.routes.judge import Answer, judge

STRIDE, STRIDES = 30.0, 25  # the search for a bracket covers 37 decades either way
SAME_LAM = 1e-13  # a step in lam that the checker could not tell
NO_LAM = 1e-20  # of the first lam: a ball that is not yet reached here is taken to be slack

Solver = Callable[[Problem, Strength, Solution | None], Answer | None]


class Search(Protocol):
    """A route's state, which can move to the fit at any lam."""

    def minimise(self, lam: float) -> None: ...

    @property
    def penalty(self) -> float: ...

    def slope(self) -> float:
        """dP / dlam; 0 where it is not known."""


def multiplier(search: Search, t: float, lam: float) -> float:
    """The lam at which P = t, by Newton's method inside a bracket; 0 if the ball seems slack."""
    low, high, first = 0.0, math.inf, lam
    last: tuple[float, float] | None = None
    while lam > NO_LAM * first:
        search.minimise(lam)
        excess, slope = search.penalty - t, search.slope()
        if slope == 0 and last is not None and last[0] != lam:  # take a secant's
            slope = (excess - last[1]) / (lam - last[0])
        last = lam, excess
        low, high = (lam, high) if excess > 0 else (low, lam)
        step = -excess / slope if slope < 0 else -math.inf
        if abs(step) <= SAME_LAM * lam or abs(excess) <= ROUNDING * t or high - low <= SAME_LAM * lam:
            return lam
        if max(low, lam / 10) < lam + step < high:
            lam += step
        elif low > 0 and high < math.inf:
            lam = math.sqrt(low * high)
        else:
            lam *= 10 if excess > 0 else 0.1
    return 0.0


class NoFit(Exception):
    """The penalty form could not be certified either."""


def solve(penalty_form: Solver, problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    """By certified fits of any route. It serves where the ball's own cones cannot be scaled."""
    if not strength.ball or problem.penalty is None:
        return
    if start is not None and judge(problem, strength, start, STALLED).ok:  # the penalty form would stall too
        return
    from scipy.optimize import brentq

    t, fits = strength.value, dict[float, Solution]()

    def excess(lam: float) -> float:
        if lam not in fits:
            answer = penalty_form(problem, Strength(False, lam), next(reversed(fits.values()), None))
            if answer is None or not answer.ok:
                raise NoFit
            fits[lam] = answer.solution._replace(lam=lam, least=False)
        return problem.penalty_at(fits[lam].coef) - t

    with contextlib.suppress(NoFit):
        lam = start.lam if start is not None and 0 < start.lam < math.inf else 1.0
        stride = STRIDE if excess(lam) > 0 else 1 / STRIDE
        for _ in range(STRIDES):
            if (excess(lam) > 0) != (excess(stride * lam) > 0):
                yield fits[brentq(excess, lam, stride * lam, xtol=TINY, rtol=4 * EPS, disp=False)]
                outside = max(lam for lam in fits if excess(lam) > 0)
                inside = min(lam for lam in fits if excess(lam) <= 0)
                yield _blend(fits[outside], fits[inside], excess(outside) / (excess(outside) - excess(inside)))
                return
            lam *= stride


def _blend(outside: Solution, inside: Solution, share: float) -> Solution:
    """Where P jumps at one lam, every point between its two fits is optimal there, and P is linear on them."""
    coef = outside.coef + share * (inside.coef - outside.coef)
    return inside._replace(coef=coef, level=outside.level + share * (inside.level - outside.level), state=None)
