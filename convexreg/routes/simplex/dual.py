"""minimise  y'theta   subject to  least <= theta <= greatest,  lam low <= -X'theta <= lam high,  sum theta = 0.

Row i's term of the loss is  max(least_i (eta_i - y_i), greatest_i (eta_i - y_i)).
The last constraint is the intercept's.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, Solution, Witness
from convexreg.rounding import noise

NAME = "simplex"
TOLERANCE = 1e-10  # the tightest that HiGHS allows, on numbers that are scaled to about 1
FEW = 20  # columns are taken in no fewer at a time


class Dual:
    least: Array
    greatest: Array

    def __init__(self, problem: Problem) -> None:
        assert problem.penalty is not None
        (term,), data = problem.loss.terms, problem.data
        self.problem, (self.low, self.high, _) = problem, problem.penalty.separable
        self.slopes = term.argument.adjoint(np.ones(data.n))
        self.y = -term.argument(np.zeros(data.n)) / self.slopes
        self.least, self.greatest = np.sort([term.function.low * self.slopes, term.function.high * self.slopes], axis=0)
        self.unit = float(np.mean(self.greatest - self.least))  # of theta
        self.deviations = data.lengths / data.total**0.5

    def end(self, is_over: Array) -> Array:
        """The theta of rows that the fit passes over, or under."""
        return np.where(is_over, self.greatest, self.least)

    def matrix(self, columns: Array, dense: bool = True) -> Any:
        """Those columns with no weights in them. A sparse one keeps its mean, which  sum theta = 0  makes harmless."""
        design = self.problem.data.design.take(columns)
        if design.sparse and not dense:
            return design.base
        return design.dense() / np.sqrt(self.problem.data.observed[1])[:, None]

    def violated(self, theta: Array, lam: float, columns: Array, active: int, anticipation: float = 1.0) -> Array:
        """The other columns whose constraints `theta` breaks, or those that it breaks most."""
        gradient, lam = self.problem.predictor.adjoint(theta), anticipation * lam
        excess = np.maximum(-gradient - lam * self.high, gradient + lam * self.low) / self.deviations
        excess[columns] = 0
        new = np.flatnonzero(excess > TOLERANCE * self.unit)
        return new[np.argsort(-excess[new])[: FEW + active // 2]]

    def vertex(self, theta: Array, lam: float, rows: Array, active: Array, has_level: bool) -> Solution:
        """The fit on the `active` columns through `rows`, whose theta then balances those columns."""
        Z = self.matrix(active)
        is_rising = -theta @ Z > lam * (self.high[active] + self.low[active]) / 2
        slopes = lam * np.where(is_rising, self.high[active], self.low[active])
        if has_level:
            Z, slopes = np.column_stack([Z, np.ones(len(Z))]), np.append(slopes, 0.0)
        x, moved = np.zeros((2, Z.shape[1]))
        if len(rows):
            lu = scipy.linalg.lapack.dgetrf(Z[rows])[:2]
            for _ in range(2):  # the second pass is iterative refinement
                x += scipy.linalg.lapack.dgetrs(*lu, self.y[rows] - Z[rows] @ x)[0]
                theta[rows] -= scipy.linalg.lapack.dgetrs(*lu, theta @ Z + slopes, trans=1)[0]
            moved = scipy.linalg.lapack.dgetrs(*lu, EPS * noise(len(rows)) * (np.abs(Z[rows]) @ np.abs(x)))[0]
        coef, change = np.zeros((2, self.problem.data.p))
        coef[active], change[active] = x[: len(active)], moved[: len(active)]
        coef[np.abs(coef) <= 4 * np.abs(change * self.deviations).max() / self.deviations] = 0  # a degenerate vertex
        room = np.minimum(theta - self.least, self.greatest - theta)[rows]
        error = self.problem.relative(change, coef) if (room > TOLERANCE * self.unit).all() else None
        doubtful = error is not None and error > ACCURATE
        return Solution(
            coef, x[-1] if has_level else 0.0, lam, Witness(loss=(theta / self.slopes,)), NAME, error, doubtful
        )
