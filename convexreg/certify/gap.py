"""How far the objective could still fall.

Every term lies above its plane, so for any feasible z

    objective(z) >= objective(beta) - excess - lam (t - P(beta)) + residual'(z - beta).

The residual is never exactly zero. The part that is rounding in its own terms is excused. The rest
is charged at the furthest that z can be from beta.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.certify.balance import Balance, intercept_residual, terms_of
from convexreg.certify.claim import Claim, column
from convexreg.certify.policy import HORIZON
from convexreg.inputs import Array
from convexreg.rounding import ROUNDING, TINY


def gap(claim: Claim, minorants: Balance, tolerance: float) -> Any:
    """A bound on (objective - least objective) / objective."""
    objective = claim.objective + TINY
    excess = np.maximum(minorants.excess, 0) + _ball_excess(claim) + _intercept_excess(claim, minorants)
    leftover = np.abs(minorants.residual)
    gain = _gain(claim, leftover)
    if not np.all(excess + gain <= tolerance * objective):  # excusing rounding costs a pass over X
        gain = _gain(claim, np.maximum(leftover - ROUNDING * terms_of(claim, minorants, leftover > 0), 0))
    return (excess + gain) / objective


def _ball_excess(claim: Claim) -> Any:
    """lam |t - P|, beyond the rounding of P."""
    if not claim.strength.ball or claim.problem.penalty is None:
        return 0.0
    distance = np.abs(claim.strength.value - claim.penalty) - ROUNDING * claim.problem.penalty.magnitude(claim.beta)
    return np.where(claim.lam > 0, claim.lam * np.maximum(distance, 0), 0.0)


def _intercept_excess(claim: Claim, minorants: Balance) -> Any:
    problem = claim.problem
    residual, terms = intercept_residual(claim, minorants)
    leftover = np.maximum(np.abs(residual) - ROUNDING * terms, 0)
    if problem.squared:
        return problem.data.total * leftover**2
    return leftover * HORIZON * (np.abs(claim.level) + problem.spread)


def _gain(claim: Claim, leftover: Array) -> Any:
    """The most that  leftover'|z - beta|  can be worth to a z that is no worse than beta."""
    radius, P, lam = HORIZON * claim.beta.scale, claim.problem.penalty, column(claim.lam)
    if P is None:
        return np.vecdot(leftover, radius)
    l2 = P.separable.l2
    if claim.strength.ball or claim.problem.loss.is_nonneg:
        # Such a z has P(z) <= t, or lam P(z) <= objective, and P(z) >= least_slope_j |z_j|.
        budget = claim.strength.value if claim.strength.ball else claim.objective / claim.lam
        radius = np.fmin(radius, claim.beta.terms + np.abs(column(budget)) / P.least_slopes)
    gains = leftover * radius
    if l2.any():  # lam l2_j z_j^2 rises above its tangent by lam l2_j (z_j - beta_j)^2
        gains = np.fmin(gains, np.where(_is_tangent(claim), leftover**2 / (4 * lam * l2), math.inf))
    return gains.sum(axis=-1)


def _is_tangent(claim: Claim) -> bool:
    """Whether the plane under the ridge term, which comes first, is its tangent at beta."""
    return not claim.witness.penalty or claim.witness.penalty[0] is None
