"""How far a point's objective lies above the certified optimum's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED
from convexreg.rounding import ROUNDING, TINY
from convexreg.routes.complete import completed

# A fit that interpolates has a least objective of rounding alone, which is no scale to measure by.
# This share of the loss with no columns stands in for it.
LEAST_SCALE = 1e-6

Objective = Callable[[Array, float], float]  # of (coef, level)


class Excess(NamedTuple):
    """`amount` is f(point) - f(optimum), and `scale` the size of f(optimum)."""

    amount: float
    scale: float

    @property
    def relative(self) -> float:
        return self.amount / self.scale

    def beyond(self, rounding: float) -> float:
        """The relative excess that is left once `rounding` is excused."""
        return max(self.amount - rounding, 0.0) / self.scale


def excess(best: Fit, coef: Array, level: float, f: Objective | None = None) -> Excess:
    """f(coef, level) - f(best), on the scale max(|f(best)|, 1e-6 |loss with no columns|).

    f is the objective of `best`'s own form, unless another that `best` minimises is given.
    """
    problem = best.model.problem
    if f is None:
        f = problem.loss_at if best.strength.ball else lagrangian(best)
    least = f(best.point, best.level)
    scale = max(abs(least), LEAST_SCALE * abs(empty_loss(problem)), TINY)
    return Excess(f(coef, level) - least, scale)


def empty_loss(problem: Problem, level: float = 0.0) -> float:
    """With no columns. A loss's own variables take their best values, since at 0 it may be infinite."""
    zero = np.zeros(problem.data.p)
    if problem.layout.is_stacked:
        zero = completed(problem, UNPENALISED, zero[problem.layout.coefs]).coef
    return problem.loss_at(zero, level)


def lagrangian(best: Fit) -> Objective:
    """loss + lam P at the multiplier of `best`, which minimises it in either form."""
    problem = best.model.problem
    if not 0 < best.lam < math.inf:
        return problem.loss_at
    return lambda coef, level: problem.loss_at(coef, level) + best.lam * problem.penalty_at(coef)


def rounding_at(best: Fit, scale: float) -> float:
    """(|r| + e)^2 - |r|^2: what rounding the fit by e can add to a sum of squares |r|^2 = `scale`."""
    error = 2 * ROUNDING * np.abs(best.point) @ best.model.problem.data.norms  # once in coef, once in X coef
    return float(error * (error + 2 * math.sqrt(scale)))
