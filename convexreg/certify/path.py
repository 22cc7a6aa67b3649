"""A whole path of fits that need no witness, checked in a few matrix products.

The residuals are `check`'s own, on a smaller problem that has the same KKT conditions at these points.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from convexreg.certify.check import examine
from convexreg.certify.claim import Claim
from convexreg.certify.declared import is_as_declared
from convexreg.certify.policy import TO_ROUNDING
from convexreg.inputs import Array
from convexreg.problem.design import FEW
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.terms.term import Point


@np.errstate(all="ignore")
def check_path(problem: Problem, coefs: Array, levels: Array, lams: Array, ts: Array | None) -> tuple[Array, Array]:
    """For one point to a row: whether each is certified with no witness, and its largest KKT residual.

    With `ts` the points are in balls, and `lams` are their multipliers.
    """
    assert ts is None or problem.as_ridge, "another model's multipliers could cancel, which only `check` looks for"
    values: Any = lams if ts is None else ts
    smaller = problem.compressed if problem.squared and problem.data.is_worth_compressing(len(lams)) else problem
    points = np.asfortranarray(coefs) if problem.data.p <= FEW else coefs
    used = coefs.any(axis=0) if problem.data.p > FEW and problem.as_ridge else None
    if used is not None and 0 < np.count_nonzero(used) < problem.data.p / 2:
        columns = np.flatnonzero(used | ~_stays_inside(smaller, coefs, lams, np.flatnonzero(used)))
        smaller, points = smaller.on_columns(columns), coefs[:, columns]
    claim = Claim.of(smaller, Strength(ts is not None, values), Solution(points, levels, lams))  # type: ignore[arg-type]
    *kkt, gaps = examine(claim, TO_ROUNDING).residuals
    worst = reduce(np.maximum, kkt)
    last = Point(coefs[-1], sizes := np.abs(coefs[-1]), sizes)  # one point shows a fault in making the smaller problem
    declared = is_as_declared(problem, last, levels[-1], claim.loss[-1], claim.penalty[-1])
    return (worst <= TO_ROUNDING.kkt) & (gaps <= TO_ROUNDING.gap) & declared, worst


def _stays_inside(problem: Problem, coefs: Array, lams: Array, used: Array) -> Array:
    """Whether |2 x_j'r| <= lam l1_j at every point. If beta_j = 0 as well, all of column j's residuals are 0."""
    data, P = problem.data, problem.as_ridge
    assert P is not None
    residuals = data.target - data.design.take(used).predict(coefs[:, used])
    per_lam = data.design.correlate(2 * residuals / lams[:, None])
    return np.maximum(P.pressure(per_lam.max(axis=0)), P.pressure(per_lam.min(axis=0))) <= P.l1
