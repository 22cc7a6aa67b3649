"""Somebody's answer, measured against the certified optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convexreg.certify.certificate import Certificate
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.solution import Strength
from convexreg.routes.intercept import best_level
from convexreg.verify.audit import tolerance


@dataclass(frozen=True, eq=False, repr=False)
class Measures:
    """`optimal` says whether every KKT violation is within `tol` of the penalty's gradient.

    `violations` has one entry a coefficient, and `violation` is the worst of all conditions.
    What needs the certified optimum is computed on first use.
    """

    model: Model
    coef: Array
    intercept: float | None
    strength: Strength
    tol: float
    optimal: bool
    violation: float
    violations: Array
    certificate: Certificate

    def __bool__(self) -> bool:
        return self.optimal

    @cached_property
    def optimum(self) -> Fit:
        return tolerance.optimum(self.model, self.strength)

    @cached_property
    def suboptimality(self) -> float:
        """(objective - optimal objective) / optimal objective. An infeasible point may be below 0."""
        problem, best = self.model.problem, self.optimum
        given = self.intercept is not None and self.model.intercept
        level = self.intercept - problem.intercept_of(self.coef, 0.0) if given else best_level(problem, self.coef)
        charged = not self.strength.ball and 0 < best.lam < math.inf
        excess = (
            problem.loss_at(self.coef, level)
            + (best.lam * problem.penalty_at(self.coef) if charged else 0)
            - best.objective
        )
        excess = excess if self.certificate.primal_feasibility > self.tol else max(excess, 0.0)
        return excess / (abs(best.objective) + 1e-16 * abs(problem.loss_at(0 * self.coef, 0.0)) + 1e-300)

    @property
    def distance(self) -> float:
        """|coef - optimum| / |optimum|, or |coef| where the optimum is 0."""
        return float(np.linalg.norm(self.coef - self.optimum.coef) / (np.linalg.norm(self.optimum.coef) or 1))

    @cached_property
    def implied_lam(self) -> float:
        """The strength at which the answer is optimal, if at any: the multiplier at t = P(coef)."""
        if self.certificate.ok and self.model.problem.as_ridge and self.model.problem.penalty_at(self.coef) > 0:
            return self.certificate.lam
        return implied_lam(self.model, self.coef)

    @property
    def broken(self) -> Array:
        """The columns whose violation exceeds `tol`."""
        return np.flatnonzero(self.violations > self.tol)

    @property
    def wrong_zeros(self) -> Array:
        """The columns that are zero here, though they are not in any optimum."""
        return np.flatnonzero((self.coef == 0) & (np.sign(self._bounds).prod(axis=1) > 0))

    @property
    def wrong_nonzeros(self) -> Array:
        """The columns that are not zero here, though they are in every optimum."""
        return np.flatnonzero((self.coef != 0) & ~self._bounds.any(axis=1))

    @property
    def _bounds(self) -> Array:
        return np.column_stack([self.optimum.coef] * 2) if self.ranges is None else self.ranges

    @cached_property
    def _free(self) -> tuple[Array, Array] | None:
        """The columns that an optimum may use without a ridge term, and X on them at unit length."""
        best, problem = self.optimum, self.model.problem
        if (P := problem.as_ridge) is None:
            return None
        lam, balance = min(best.lam, 1e200), best.certificate.balance
        pull = -balance.gradient if P.nonneg else np.abs(balance.gradient)
        at_bound = pull >= lam * P.l1 * (1 - 1e-11) - 1e-14 * balance.size
        columns = np.flatnonzero((at_bound | (best.coef != 0)) & (lam * P.l2 == 0))
        norms = problem.data.norms[columns]
        return columns, problem.data.design.take(columns).dense() / np.where(norms > 0, norms, 1)

    @cached_property
    def unique(self) -> bool | None:
        """Whether there is one solution only; None where that is not known."""
        problem = self.model.problem
        if self._free is None:
            full = (
                problem.smooth
                and not problem.data.design.sparse
                and _independent(problem.data.design.dense() / (problem.data.norms + 1e-300))
            )
            return True if full else None
        if _independent(self._free[1]):
            return True
        return self.ranges is not None and bool((self.ranges[:, 0] == self.ranges[:, 1]).all())

    @cached_property
    def ranges(self) -> Array | None:
        """Each coefficient's least and greatest value over all solutions, one row a column.

        The solutions share X coef and the signs of the gradients, so each end is a linear program.
        None outside the lasso's family, and past 300 columns in play.
        """
        if self._free is None:
            return None
        (columns, Z), best, P = self._free, self.optimum, self.model.problem.as_ridge
        ranges = np.column_stack([best.coef] * 2)
        if _independent(Z):
            return ranges
        if len(columns) > 300 or P is None or (best.lam == 0 and self.strength.ball):
            return None
        from scipy.linalg import null_space
        from scipy.optimize import linprog

        norms = self.model.problem.data.norms[columns]
        unit = (np.abs(best.coef[columns] * norms).max() or 1) / np.where(norms > 0, norms, 1)
        N, x = null_space(Z, 1e-12), best.coef[columns] / unit
        signed = P.nonneg | (best.lam * P.l1[columns] > 0)
        sign = np.where(P.nonneg, 1, -np.sign(best.certificate.balance.gradient[columns]))[signed]
        for i in np.flatnonzero(np.abs(N).max(axis=1) > 1e-10):
            for end, way in enumerate((1, -1)):
                found = linprog(way * N[i], -sign[:, None] * N[signed], sign * x[signed], bounds=(None, None))
                move = way * found.fun if found.status == 0 else -way * math.inf
                if abs(move) > 1e-9:
                    ranges[columns[i], end] = (x[i] + move) * unit[i] * (abs(x[i] + move) > 1e-9)
        return ranges + 0.0


def implied_lam(model: Model, coef: Array) -> float:
    """The multiplier of the ball whose surface passes through `coef`."""
    try:
        return model.solve(t=model.problem.penalty_at(coef)).lam if model.penalty else 0.0
    except (InputError, CertificationError):  # the point may be outside the penalty's domain
        return math.nan


def _independent(Z: Array) -> bool:
    n, k = Z.shape
    if k == 0 or k > n:
        return k == 0
    return bool(np.abs(np.diagonal(np.linalg.qr(Z, mode="r"))).min() > 1e-12)
