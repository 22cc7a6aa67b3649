"""The simplex route: a piecewise-linear loss with an l1 penalty, through its dual linear program.

    minimise  y'theta   subject to  least <= theta <= greatest,  -lam high <= X'theta <= -lam low,  sum theta = 0

HiGHS holds one row for each column of a working set, and starts each solve from the basis of the last.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, Solution, Strength, Witness
from convexreg.rounding import noise
from convexreg.terms.kinked import Kinked

NAME = "simplex"
MIN_ENTRIES = 2000  # of X; on less the cone route is as quick
FEW = 20  # columns are taken in no fewer at a time
SLICE = 0.5  # seconds
TOLERANCE = 1e-10  # the tightest that HiGHS allows, on numbers that are scaled to about 1


def accepts(problem: Problem) -> bool:
    P, loss = problem.penalty, problem.loss
    if P is None or P.others or P.has_ridge or problem.rules or problem.data.n * problem.data.p < MIN_ENTRIES:
        return False
    if not len(loss.terms) == len(loss.composites) == 1:
        return False
    (term,) = loss.terms
    return isinstance(term.function, Kinked) and (term.argument.A is None or term.argument.diagonal is not None)


def solve(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    if not strength.ball and strength.value > 0:
        is_warm = start is not None and isinstance(start.state, Program) and start.state.problem is problem
        if (found := (start.state if start and is_warm else Program(problem)).solve(strength.value)) is not None:
            yield found


def trace(problem: Problem, lams: Iterable[float], count: int) -> Iterator[Solution]:
    program = Program(problem)
    for lam in lams:
        if (found := program.solve(lam)) is None:
            return
        yield found


class Program:
    """Row i's term is  max(least_i (eta_i - y_i), greatest_i (eta_i - y_i))."""

    def __init__(self, problem: Problem) -> None:
        import highspy

        assert problem.penalty is not None
        (term,), n = problem.loss.terms, problem.data.n
        self.problem, (self.low, self.high, _) = problem, problem.penalty.separable
        self.slopes = term.argument.adjoint(np.ones(n))
        self.y = -term.argument(np.zeros(n)) / self.slopes
        self.least, self.greatest = np.sort([term.function.low * self.slopes, term.function.high * self.slopes], axis=0)
        self.unit, self.deviations = np.mean(self.greatest - self.least), problem.data.lengths / problem.data.total**0.5
        self.columns, self.first = np.zeros(0, int), int(problem.data.intercept)
        self.highs: Any = highspy.Highs()
        options = {"output_flag": False, "presolve": "off", "simplex_scale_strategy": 0}
        options |= {"primal_feasibility_tolerance": TOLERANCE, "dual_feasibility_tolerance": TOLERANCE}
        for option in options.items():
            self.highs.setOptionValue(*option)
        self.highs.addVars(n, self.least / self.unit, self.greatest / self.unit)
        self.highs.changeColsCost(n, np.arange(n), self.y / problem.spread)
        if self.first:
            self.highs.addRow(0, 0, n, np.arange(n), np.ones(n))

    def solve(self, lam: float) -> Solution | None:
        count = len(self.columns)
        self.highs.changeRowsBounds(count, self.first + np.arange(count), *self._bounds(self.columns, lam))
        while True:
            if not self._run():
                return None
            found = self.highs.getSolution()
            theta = np.clip(self.unit * np.array(found.col_value), self.least, self.greatest)
            gradient = self.problem.predictor.adjoint(theta)
            excess = np.maximum(-gradient - lam * self.high, gradient + lam * self.low) / self.deviations
            excess[self.columns] = 0
            new = np.flatnonzero(excess > TOLERANCE * self.unit)
            if not len(new):
                return self._at_basis(theta, lam)
            room = FEW + np.count_nonzero(found.row_dual) // 2
            self._add(new[np.argsort(-excess[new])[:room]], lam)

    def _run(self) -> bool:
        """Whether HiGHS reaches the optimum. It runs in slices, between which Ctrl-C is heard."""
        limit, status = SLICE, "kTimeLimit"
        while status == "kTimeLimit":
            self.highs.setOptionValue("time_limit", self.highs.getRunTime() + limit)
            self.highs.run()
            status = self.highs.getModelStatus().name
            limit *= 1 if self.highs.getInfo().simplex_iteration_count else 2  # its set-up took the whole slice
        return status == "kOptimal"

    def _bounds(self, columns: Array, lam: float) -> tuple[Array, Array]:
        per_lam = -lam / self.unit / self.deviations[columns]
        return per_lam * self.high[columns], per_lam * self.low[columns]

    def _matrix(self, columns: Array) -> Any:
        """Those columns with no weights in them. A sparse X keeps its means, which  sum theta = 0  makes harmless."""
        design = self.problem.data.design.take(columns)
        return design.base if design.sparse else design.dense() / np.sqrt(self.problem.data.observed[1])[:, None]

    def _add(self, new: Array, lam: float) -> None:
        rows = sp.csr_array((self._matrix(new) / self.deviations[new]).T)
        self.highs.addRows(len(new), *self._bounds(new, lam), rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
        self.columns = np.append(self.columns, new)

    def _at_basis(self, theta: Array, lam: float) -> Solution:
        """The fit passes through the basic rows, and their theta balances the columns that are not basic."""
        problem, basic = self.problem, self.highs.getBasicVariables()[1]
        rows, is_active = basic[basic >= 0], np.ones(self.first + len(self.columns), bool)
        is_active[-1 - basic[basic < 0]] = False
        has_level, active = bool(self.first and is_active[0]), self.columns[is_active[self.first :]]
        Z = problem.data.design.take(active).dense() / np.sqrt(problem.data.observed[1])[:, None]
        is_rising = -theta @ Z > lam * (self.high[active] + self.low[active]) / 2
        slopes = lam * np.where(is_rising, self.high[active], self.low[active])
        if has_level:
            Z, slopes = np.column_stack([Z, np.ones(len(Z))]), np.append(slopes, 0.0)
        x, moved = np.zeros((2, Z.shape[1]))
        if len(rows):
            lu = scipy.linalg.lu_factor(Z[rows], check_finite=False)
            for _ in range(2):  # the second pass is iterative refinement
                x += scipy.linalg.lu_solve(lu, self.y[rows] - Z[rows] @ x, check_finite=False)
                theta[rows] -= scipy.linalg.lu_solve(lu, theta @ Z + slopes, trans=1, check_finite=False)
            moved = scipy.linalg.lu_solve(
                lu, EPS * noise(len(rows)) * (np.abs(Z[rows]) @ np.abs(x)), check_finite=False
            )
        coef, change = np.zeros((2, problem.data.p))
        coef[active], change[active] = x[: len(active)], moved[: len(active)]
        coef[np.abs(coef) <= 4 * np.abs(change * self.deviations).max() / self.deviations] = 0  # at a degenerate vertex
        room = np.minimum(theta - self.least, self.greatest - theta)[rows]
        error = problem.relative(change, coef) if (room > TOLERANCE * self.unit).all() else None
        witness, doubtful = Witness(loss=(theta / self.slopes,)), error is not None and error > ACCURATE
        return Solution(coef, x[-1] if has_level else 0.0, lam, witness, NAME, error, doubtful, state=self)
