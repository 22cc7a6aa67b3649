"""The point that is claimed to be optimal, and the sizes that its errors are measured against.

All sizes come from the data and the point. A claim may hold a whole path, one point to a row.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Strength, Witness
from convexreg.terms.term import Point


class Claim(NamedTuple):
    """`beta` and `level` minimise the problem at `strength`, with multiplier `lam`."""

    problem: Problem
    strength: Strength
    beta: Point
    level: Any
    eta: Point
    lam: Any
    witness: Witness
    loss: Any  # the value of each at the point
    penalty: Any

    @property
    def objective(self) -> Any:
        """|loss| + |lam P|, which the gap is a share of."""
        return np.abs(self.loss) + np.abs(np.where(self.lam == 0, 0.0, self.lam * self.penalty))


def claim(problem: Problem, strength: Strength, coef: Array, level: Any, lam: Any, witness: Witness) -> Claim:
    lam = lam if strength.ball else strength.value  # a route has no say in the penalty form's strength
    fit, terms = problem.predictor(coef, column(level))
    eta = Point(fit, terms, terms + problem.typical_eta)
    loss = problem.loss.value(fit)
    if problem.squared:
        loss = loss + problem.data.total * level**2
    return Claim(
        problem, strength, coefficients(problem, coef), level, eta, lam, witness, loss, problem.penalty_at(coef)
    )


def coefficients(problem: Problem, coef: Array) -> Point:
    """A coefficient's scale is the size at which it would show in the fit.

    For a short column that is huge, so it is capped at the largest coefficient as the penalty sees it.
    """
    sizes, norms = np.abs(coef), problem.data.lengths
    fit = problem.spread * problem.data.total**0.5 + (sizes * problem.data.norms).max(axis=-1, keepdims=True)
    visible = fit / norms
    largest = (sizes * problem.scale).max(axis=-1, keepdims=True)
    cap = np.maximum(largest, (visible * problem.scale).min(axis=-1, keepdims=True)) / problem.scale
    return Point(coef, sizes, np.maximum(sizes, np.minimum(visible, cap)))


def column(value: Any) -> Any:
    """One number a point, shaped to multiply that point's row."""
    return value[:, None] if isinstance(value, np.ndarray) and value.ndim else value
