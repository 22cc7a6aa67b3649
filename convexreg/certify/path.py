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
from convexreg.rounding import TINY
from convexreg.terms.term import Point

STRIDE = 4  # points; over so few, a path is nearly straight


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
    """Whether |x_j'theta| <= l1_j at every point, for theta = 2 r / lam. If beta_j = 0 too, its residuals are all 0.

    Only some points are multiplied out. Any other is a mix of two of those plus a remainder, and
    the remainder adds at most its length times |x_j|.
    """
    data, P = problem.data, problem.as_ridge
    assert P is not None
    theta = 2 * (data.target - data.design.take(used).predict(coefs[:, used])) / lams[:, None]
    anchors = np.append(np.arange(0, len(lams), STRIDE), len(lams) - 1)
    stretch = np.arange(len(lams)) // STRIDE
    first, chord = theta[anchors[stretch]], np.diff(theta[anchors], axis=0)[stretch]
    share = np.clip(np.vecdot(theta - first, chord) / (np.vecdot(chord, chord) + TINY), 0, 1)
    remainders = np.linalg.norm(theta - first - share[:, None] * chord, axis=1)
    pressures = P.pressure(data.design.correlate(theta[anchors]))
    margins = np.outer(np.maximum.reduceat(remainders, anchors[:-1]), data.norms)
    return (np.maximum(pressures[:-1], pressures[1:]) + margins <= P.l1).all(axis=0)
