"""Somebody's answer, measured against the certified optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convexreg.certify.certificate import Certificate
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.candidate import with_intercept
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.solution import Strength
from convexreg.rounding import has_independent_columns
from convexreg.verify.audit.solutions import Solutions
from convexreg.verify.excess import Excess, excess


@dataclass(frozen=True, eq=False, repr=False)
class Measures:
    """An answer and its verdict. What needs the certified optimum is computed on first use."""

    model: Model
    coef: Array
    intercept: Any
    strength: Strength
    tol: float
    optimal: bool
    violation: float
    violations: Array
    certificate: Certificate

    @cached_property
    def optimum(self) -> Fit:
        return self.model.at(self.strength)

    @cached_property
    def excess(self) -> Excess:
        """objective - optimal objective, with the intercept that was given, or else the best one."""
        problem = self.model.problem
        intercept = self.intercept if self.model.intercept else None
        point = with_intercept(problem, self.strength, self.coef[problem.layout.coefs], intercept)
        return excess(self.optimum, point.coef, point.level)

    @property
    def suboptimality(self) -> float:
        """(objective - optimal objective) / optimal objective. An infeasible point may be below 0."""
        if self.certificate.primal_feasibility > self.tol:
            return self.excess.relative
        return max(self.excess.relative, 0.0)

    @property
    def distance(self) -> float:
        """|coef - optimum| / |optimum|, or |coef| where the optimum is 0."""
        best = self.optimum.point
        return float(np.linalg.norm(self.coef - best) / (np.linalg.norm(best) or 1))

    @cached_property
    def implied_lam(self) -> float:
        """The multiplier at t = P(coef): the strength at which the answer is optimal, if at any."""
        problem = self.model.problem
        if self.certificate.ok and problem.as_ridge and problem.penalty_at(self.coef) > 0:
            return self.certificate.lam
        return implied_lam(self.model, self.coef)

    @property
    def broken(self) -> Array:
        """The columns whose violation exceeds `tol`."""
        return np.flatnonzero(self.violations > self.tol)

    @property
    def wrong_zeros(self) -> Array:
        """The columns that are zero here, though they are not in any optimum."""
        least, greatest = self._known_ranges.T
        return self._blamed((self.coef == 0) & ((least > 0) | (greatest < 0)))

    @property
    def wrong_nonzeros(self) -> Array:
        """The columns that are not zero here, though they are in every optimum."""
        least, greatest = self._known_ranges.T
        return self._blamed((self.coef != 0) & (least == 0) & (greatest == 0))

    def _blamed(self, differs: Array) -> Array:
        """Without `ranges` only one optimum is known, and an optimal answer may well be another."""
        may_be_another_optimum = self.optimal and self.ranges is None and not self.unique
        return np.flatnonzero(differs & (not may_be_another_optimum))

    @cached_property
    def unique(self) -> bool | None:
        """Whether there is one solution only; None where that is not known."""
        if self._solutions is not None:
            return self._solutions.unique
        design = self.model.problem.data.design
        problem = self.model.problem
        if problem.layout.is_plain and problem.smooth and not design.sparse and has_independent_columns(design.dense()):
            return True  # the loss is strictly convex in the coefficients
        return None

    @property
    def ranges(self) -> Array | None:
        """Each coefficient's least and greatest value over all solutions, one row a column.

        None outside the lasso's family; and, for dependent columns, past 300 of them or in a ball whose lam is 0.
        """
        return None if self._solutions is None else self._solutions.ranges

    @property
    def _known_ranges(self) -> Array:
        if self.ranges is None:
            return np.column_stack([self.optimum.point, self.optimum.point])
        return self.ranges

    @cached_property
    def _solutions(self) -> Solutions | None:
        P = self.model.problem.as_ridge
        return None if P is None else Solutions(self.optimum, P)


def implied_lam(model: Model, coef: Array) -> float:
    """The multiplier of the ball whose surface passes through `coef`."""
    if model.penalty is None:
        return 0.0
    try:
        return model.solve(t=model.problem.penalty_at(coef)).lam
    except (InputError, CertificationError):  # the point may be outside the penalty's domain
        return math.nan
