"""Take one plane from each term, and add them up. At an optimum their slopes cancel."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.claim import Claim, column
from convexreg.inputs import Array
from convexreg.terms.term import Plane, Point, Term

# (term, point, weight, dual variable) -> a plane under weight * term
Rule = Callable[[Term, Point, Any, Any], Plane]


class Balance(NamedTuple):
    """gradient + penalty + constraints = residual, with one entry a column."""

    theta: Plane  # the loss's plane, as a function of eta
    gradient: Array  # X' theta
    penalty: Array
    constraints: Array
    residual: Array
    other_terms: Array  # the size of the terms of `penalty` and `constraints`
    excess: Any  # how far the sum of all the planes lies under the Lagrangian, at the point
    multipliers: list[Any]  # the dual variable of each constraint


def add_up(claim: Claim, rule: Rule, eta: Point, like: Balance | None = None) -> Balance:
    """`like` is an earlier balance, whose X' theta is reused if theta is the same."""
    problem, witness = claim.problem, claim.witness
    planes = [rule(term, eta, 1.0, dual) for term, dual in zip_longest(problem.loss.terms, witness.loss)]
    theta = reduce(Plane.plus, planes)
    same = like is not None and np.array_equal(theta.slope, like.theta.slope)
    gradient = like.gradient if like is not None and same else problem.predictor.adjoint(theta.slope)

    zero = np.zeros(gradient.shape)
    slopes, sizes, excess, residual, duals = {"penalty": zero, "constraints": zero}, zero, theta.excess, gradient, {}
    for part, term, weight, dual in _in_order(claim):
        if dual is None and not term.smooth and not term.needs_witness:
            dual = term.cancelling(residual, claim.beta)
        plane = rule(term, claim.beta, weight, dual)
        slopes[part], residual = slopes[part] + plane.slope, residual + plane.slope
        sizes, excess, duals[id(term)] = sizes + plane.size, excess + plane.excess, dual
    multipliers = [duals[id(term)] for term in problem.rules]
    return Balance(theta, gradient, slopes["penalty"], slopes["constraints"], residual, sizes, excess, multipliers)


def _in_order(claim: Claim) -> list[tuple[str, Any, Any, Any]]:
    """The terms in beta, with those whose dual is left to the checker last."""
    problem, witness, found = claim.problem, claim.witness, []
    if problem.penalty is not None and np.any(claim.lam):
        for term, dual in zip_longest(problem.penalty.terms, witness.penalty):
            found.append(("penalty", term, column(claim.lam), dual))
    for number, (rule, dual) in enumerate(zip_longest(problem.rules, witness.constraints)):
        found.append(("constraints" if number < len(problem.constraints) else "penalty", rule, 1.0, dual))
    return sorted(found, key=lambda entry: entry[3] is None and not entry[1].smooth)


def terms_of(claim: Claim, balance: Balance, wanted: Array) -> Array:
    """|X|' (terms of theta) + the other terms: all that was added up to make each residual in the mask `wanted`."""
    columns = wanted if wanted.ndim == 1 else np.asarray(wanted.any(axis=0))
    return claim.problem.predictor.adjoint_terms(balance.theta.size, columns) + balance.other_terms


def intercept_residual(claim: Claim, balance: Balance) -> tuple[Any, Any]:
    """The residual and its terms for the intercept, whose column is all ones."""
    problem = claim.problem
    if not problem.data.intercept:
        return claim.level, np.abs(claim.level)  # the level must be zero
    if problem.squared:  # on centred data the level stands apart, and adds total * level^2 to the loss
        typical = problem.spread + abs(problem.origin.value) + claim.beta.terms @ np.abs(problem.data.x_mean.value)
        return claim.level, np.abs(claim.level) + typical
    return balance.theta.slope.sum(axis=-1), balance.theta.size.sum(axis=-1)
