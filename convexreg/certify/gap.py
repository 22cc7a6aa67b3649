"""How far the objective could still fall.

Every term lies above its plane, and a constraint is a term that is 0 where it holds. So for any feasible z

    objective(z) >= objective(beta) - excess + residual'(z - beta),

and in the ball form lam |t - P(beta)| joins the excess. The residual is never exactly zero, so it is
charged at the furthest that z can be from beta.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg.certify.balance import Balance, intercept_residual, residual_terms
from convexreg.certify.claim import Claim, per_point, times
from convexreg.certify.policy import HORIZON
from convexreg.inputs import Array
from convexreg.rounding import ROUNDING, TINY


def gap(claim: Claim, planes: Balance, excused: float = 0.0) -> Any:
    """A bound on (objective - least objective) / objective.

    With `excused`, each residual is first lessened by that share of its own terms. The bound is then for
    a problem whose numbers differ from these by rounding.
    """
    leftover = np.abs(planes.residual)
    in_intercept, intercept_terms = intercept_residual(claim, planes)
    in_intercept = abs(in_intercept)
    if excused:
        leftover = np.maximum(leftover - excused * residual_terms(claim, planes, leftover > 0), 0)
        in_intercept = np.maximum(in_intercept - excused * intercept_terms, 0)
    gain = _gain_in_coefficients(claim, leftover) + _gain_in_intercept(claim, in_intercept)
    size = claim.objective
    if claim.strength.ball:  # lam is the route's, so lam P counts only as far as the loss's gradient bears it out
        size = np.minimum(size, abs(claim.loss) + np.vecdot(np.abs(planes.gradient), claim.beta.terms))
    return (abs(planes.excess) + _ball_excess(claim) + gain) / (size + TINY)


def _ball_excess(claim: Claim) -> Any:
    """lam |t - P|, beyond the rounding of P."""
    if not claim.strength.ball or claim.problem.penalty is None:
        return 0.0
    distance = abs(claim.strength.value - claim.penalty) - ROUNDING * claim.problem.penalty.magnitude(claim.beta)
    return times(claim.lam, np.maximum(distance, 0))


def _gain_in_intercept(claim: Claim, leftover: Any) -> Any:
    if claim.problem.squared:  # the leftover is the level itself
        return claim.problem.data.total * leftover**2
    return leftover * HORIZON * (abs(claim.level) + claim.problem.spread)


def _gain_in_coefficients(claim: Claim, leftover: Array) -> Any:
    """The most that  leftover'|z - beta|  can be worth to a z that is no worse than beta."""
    gains = leftover * radius(claim)
    P = claim.problem.penalty
    if P is not None and P.has_ridge and _ridge_is_tangent(claim):
        # lam l2_j z_j^2 rises above its tangent by lam l2_j (z_j - beta_j)^2, which soon outgrows the gain.
        gains = np.fmin(gains, leftover**2 / (4 * per_point(claim.lam) * P.separable.l2))
    return np.add.reduce(gains, axis=-1)


def radius(claim: Claim) -> Array:
    """A bound on |z - beta|: the penalty's own if it gives one, and at most the horizon."""
    horizon, P = HORIZON * claim.beta.scale, claim.problem.penalty
    if P is None or not (claim.strength.ball or claim.problem.loss.is_nonneg):
        return horizon
    # z has P(z) <= t, or lam P(z) <= objective. And P(z) >= least_slope_j |z_j|.
    budget = claim.strength.value if claim.strength.ball else claim.objective / claim.lam
    return np.fmin(horizon, claim.beta.terms + abs(per_point(budget)) / P.least_slopes)


def _ridge_is_tangent(claim: Claim) -> bool:
    """Whether the witness leaves the plane of the ridge term, which comes first, to be its tangent."""
    return not claim.witness.penalty or claim.witness.penalty[0] is None
