"""The ball form through the penalty form: P falls as lam grows, so search for the lam at which P = t.

It serves where the ball's own cones cannot be scaled, since a penalty's squares need no cone.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from convexreg.certify.policy import STALLED
from convexreg.inputs import EPS
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import TINY
from convexreg.routes.judge import Answer, judge

STRIDE, STRIDES = 30.0, 25  # the search for a bracket covers 37 decades either way

Solver = Callable[[Problem, Strength, Solution | None], Answer | None]


class NoFit(Exception):
    """The penalty form could not be certified either."""


def solve(penalty_form: Solver, problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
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
        lam = start.lam if start is not None and 0 < start.lam < float("inf") else 1.0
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
