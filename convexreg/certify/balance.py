"""Take one plane from each term, and add them up. At an optimum their slopes cancel.

A term offers two kinds of plane. A tangent's slope is a subgradient at the point, which is what
stationarity asks about. A minorant's slope is any member of the dual set, and its `excess` is the price.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.claim import Claim, per_point
from convexreg.certify.policy import MAX_CANCELLING, RESOLUTION
from convexreg.inputs import Array
from convexreg.terms.term import Plane, Point, Term

# (term, point, weight, dual variable) -> a plane under weight * term
PlaneOf = Callable[[Term, Point, Any, Any], Plane]


class Balance(NamedTuple):
    """gradient + penalty + constraints = residual, with one entry a column."""

    theta: Plane  # the loss's plane, as a function of eta
    gradient: Array  # X' theta
    penalty: Array
    constraints: Array
    residual: Array
    other_terms: Any  # the size of the terms of `penalty` and `constraints`
    excess: Any  # how far the sum of all the planes lies under the Lagrangian, at the point
    snapped: bool  # whether some plane was taken at a kink beside the point
    multipliers: list[Any]  # the dual variable of each constraint


class Summand(NamedTuple):
    """weight * term, a function of beta, with the witness's dual variable for it."""

    term: Any
    weight: Any
    dual: Any
    is_constraint: bool

    @property
    def is_left_to_us(self) -> bool:
        """Whether its best dual variable is missing, and follows from the other terms' slopes."""
        return self.dual is None and not self.term.smooth and not self.term.needs_witness


def tangents(claim: Claim, tolerance: float, like: Balance | None = None) -> Balance:
    """The subgradients nearest to the witness's duals. An entry within `tolerance` of a kink is on it."""
    return _add_up(claim, lambda term, x, weight, dual: term.subgradient(x, weight, dual, tolerance), claim.eta, like)


def minorants(claim: Claim, like: Balance | None = None) -> Balance:
    """The witness's duals themselves, each moved into its dual set.

    A plane's excess leaves out what the rounding of its argument can cost, and `eta.terms` sets that.
    """
    from_centring = claim.eta.terms.mean(axis=-1, keepdims=True)  # it spreads each row's rounding over all
    eta = claim.eta._replace(terms=claim.eta.terms + (from_centring + RESOLUTION * claim.problem.typical_eta))
    return _add_up(claim, lambda term, x, weight, dual: term.minorant(x, weight, dual), eta, like)


def _add_up(claim: Claim, plane_of: PlaneOf, eta: Point, like: Balance | None) -> Balance:
    """`like` is an earlier balance, whose product X' theta serves again if theta is the same."""
    problem = claim.problem
    of_loss = [plane_of(term, eta, 1.0, dual) for term, dual in zip_longest(problem.loss.terms, claim.witness.loss)]
    theta = reduce(Plane.plus, of_loss)
    if like is not None and np.array_equal(theta.slope, like.theta.slope):
        gradient = like.gradient
    else:
        gradient = problem.predictor.adjoint(theta.slope)

    residual, excess, snapped = gradient, theta.excess, theta.snapped
    penalty = constraints = sizes = np.zeros(gradient.shape)
    duals = {}
    for summand in _summands(claim):
        term = summand.term
        duals[term] = term.cancelling(residual, claim.beta) if summand.is_left_to_us else summand.dual
        plane = plane_of(term, claim.beta, summand.weight, duals[term])
        if summand.is_constraint:
            constraints = constraints + plane.slope
        else:
            penalty = penalty + plane.slope
        residual = residual + plane.slope
        sizes = sizes + plane.size
        excess = excess + plane.excess
        snapped = snapped or plane.snapped
    multipliers = [duals[rule] for rule in problem.rules]
    return Balance(theta, gradient, penalty, constraints, residual, sizes, excess, snapped, multipliers)


def _summands(claim: Claim) -> list[Summand]:
    """The penalty's terms and the constraints, with those that are left to us last."""
    problem, witness, found = claim.problem, claim.witness, []
    if problem.penalty is not None and np.count_nonzero(claim.lam):
        for term, dual in zip_longest(problem.penalty.terms, witness.penalty):
            found.append(Summand(term, per_point(claim.lam), dual, is_constraint=False))
    for rule, dual in zip_longest(problem.rules, witness.constraints):
        found.append(Summand(rule, 1.0, dual, is_constraint=rule in problem.constraints))
    return sorted(found, key=lambda summand: summand.is_left_to_us) if len(found) > 1 else found


def could_hide_a_slope(claim: Claim, tangents: Balance) -> bool:
    """Whether the duals are so large, and so free to cancel, that their rounding swamps the loss's gradient."""
    if claim.witness.is_empty and not claim.strength.ball:  # the checker chose them all, from the data
        return False
    if claim.problem.separable is not None:  # they can cancel only at a coefficient that lam does hold at zero
        return False
    terms = [summand.term for summand in _summands(claim)]
    if not terms or (len(terms) == 1 and terms[0].has_one_dual):  # stationarity itself fixes the dual
        return False
    of_data = np.vecdot(tangents.theta.size, claim.eta.scale) + abs(
        claim.loss if claim.strength.ball else claim.objective
    )

    def is_modest(planes: Balance) -> bool:
        return bool((planes.other_terms * claim.beta.scale).max() <= MAX_CANCELLING * of_data)

    # A tangent's size also holds its curvature, which cancels nothing. It is at hand, and usually small enough.
    return not is_modest(tangents) and not is_modest(minorants(claim, like=tangents))


def residual_terms(claim: Claim, balance: Balance, wanted: Array) -> Array:
    """|X|' (terms of theta) + the other terms: all that was added up to make each residual in the mask `wanted`."""
    columns = wanted if wanted.ndim == 1 else np.asarray(wanted.any(axis=0))
    return claim.problem.predictor.adjoint_terms(balance.theta.size, columns) + balance.other_terms


def intercept_residual(claim: Claim, balance: Balance) -> tuple[Any, Any]:
    """The residual and its terms for the intercept, whose column is all ones."""
    problem, level = claim.problem, claim.level
    if not problem.data.intercept:
        return level, abs(level)  # the level must be zero
    if not problem.squared:
        return balance.theta.slope.sum(axis=-1), balance.theta.size.sum(axis=-1)
    # On centred data the best level is zero. The intercept is mean(y) + level - mean(X)'beta.
    of_y, of_x = problem.spread + abs(problem.origin.value), claim.beta.terms @ np.abs(problem.data.x_mean.value)
    return level, abs(level) + of_y + of_x
