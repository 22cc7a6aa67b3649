"""The point that is claimed to be optimal, and the sizes that its errors are measured against.

A `Point` holds a vector's `value`, the `terms` that were summed to make each entry (|X| |beta| for eta),
and a `scale`: the same, but never under a typical size, so that a zero has one too.
A claim may hold a whole path, one point to a row.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.policy import MAX_ROUNDING
from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength, Witness
from convexreg.terms.term import Point


class Claim(NamedTuple):
    """`beta` and `level` minimise the problem at `strength`, with multiplier `lam`."""

    problem: Problem
    strength: Strength
    beta: Point
    level: Any  # the intercept of the centred columns
    eta: Point  # the linear predictor
    lam: Any
    witness: Witness
    loss: Any  # its value at the point
    penalty: Any  # likewise
    objective: Any  # |loss| + |lam P|, which the gap is a share of

    @staticmethod
    def of(problem: Problem, strength: Strength, solution: Solution) -> Claim:
        coef, level = solution.coef, solution.level
        lam = np.float64(solution.lam if strength.ball else strength.value)  # a route has no say in a given lam
        fit, terms = problem.predictor(coef, per_point(level))
        eta = Point(fit, terms, terms + problem.typical_eta)
        loss = problem.loss.value(fit)
        if problem.squared:  # on centred data the level stands apart from the fit
            loss = loss + problem.data.total * level**2
        penalty = problem.penalty_at(coef)
        objective = abs(loss) + abs(times(lam, penalty))
        beta = coefficients(problem, coef)
        return Claim(problem, strength, beta, level, eta, lam, solution.witness, loss, penalty, objective)

    @property
    def is_mostly_rounding(self) -> bool:
        """Whether eta keeps under two digits."""
        return bool(
            EPS * self.eta.terms.max() > MAX_ROUNDING * (self.problem.typical_eta + np.abs(self.eta.value).max())
        )


def coefficients(problem: Problem, coef: Array) -> Point:
    """A coefficient's scale is its own size or, if that is less, the size at which it would show in the fit."""
    data, sizes = problem.data, np.abs(coef)
    length_of_y = problem.spread * data.total**0.5
    visible = (length_of_y + largest(sizes * data.norms)) / data.lengths
    # A very short column's is huge, and a coefficient within 1e-13 of that would pass for a zero though
    # the penalty feels it. So cap it at the largest coefficient, or else the least visible size, in P's units.
    cap = np.maximum(largest(sizes * problem.scale), -largest(-visible * problem.scale)) / problem.scale
    return Point(coef, sizes, np.maximum(sizes, np.minimum(visible, cap)))


def times(lam: Any, value: Any) -> Any:
    """lam * value, where 0 * inf is 0."""
    return np.where(lam == 0, 0.0, lam * value) if lam.ndim else lam and lam * value


def largest(values: Array) -> Any:
    """The largest entry of each point, shaped to multiply that point's row."""
    return per_point(np.maximum.reduce(values, axis=-1))


def per_point(value: Any) -> Any:
    """One number a point, shaped to multiply that point's row."""
    return value[:, None] if isinstance(value, np.ndarray) and value.ndim else value
