"""The dual program in HiGHS, with one row for each column of a working set. Each solve starts from the last basis."""

from __future__ import annotations

from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.problem.solution import Solution
from convexreg.routes.simplex.dual import TOLERANCE, Dual

SLICE = 0.5  # seconds
OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
}


class Program:
    """Only the theta of the rows `free` varies. The others' stays at `held`."""

    def __init__(self, dual: Dual, free: Array, held: Array) -> None:
        self.dual, self.free, self.held, count = dual, free, held.copy(), len(free)
        self.held[free] = 0
        self.columns, self.offsets = np.zeros(0, int), np.zeros(0)  # and X'held on them
        self.first = int(dual.problem.data.intercept)  # the number of the first column's row
        self.highs: Any = highspy.Highs()
        for option in OPTIONS.items():
            self.highs.setOptionValue(*option)
        self.highs.addVars(count, dual.least[free] / dual.unit, dual.greatest[free] / dual.unit)
        self.highs.changeColsCost(count, np.arange(count), dual.y[free] / dual.problem.spread)
        if self.first:
            rest = -self.held.sum() / dual.unit
            self.highs.addRow(rest, rest, count, np.arange(count), np.ones(count))

    def add(self, new: Array) -> None:
        X = self.dual.matrix(new, dense=False)
        rows, unbounded = sp.csr_array((X[self.free] / self.dual.deviations[new]).T), np.full(len(new), np.inf)
        self.highs.addRows(len(new), -unbounded, unbounded, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
        self.columns, self.offsets = np.append(self.columns, new), np.append(self.offsets, self.held @ X)

    def solve(self, lam: float) -> Solution | None:
        dual, theta = self.dual, self.held.copy()
        while self._run(lam):
            found = self.highs.getSolution()
            theta[self.free] = dual.unit * np.array(found.col_value)
            theta = np.clip(theta, dual.least, dual.greatest)
            if not len(new := dual.violated(theta, lam, self.columns, int(np.count_nonzero(found.row_dual)))):
                return self._at_basis(theta, lam)
            self.add(new)
        return None

    def _run(self, lam: float) -> bool:
        """Whether HiGHS reaches the optimum. It runs in slices, between which Ctrl-C is heard."""
        dual, columns = self.dual, self.columns
        bounds = -(lam * np.array([dual.high[columns], dual.low[columns]]) + self.offsets)
        numbers = self.first + np.arange(len(columns))
        self.highs.changeRowsBounds(len(columns), numbers, *bounds / (dual.unit * dual.deviations[columns]))
        limit, status = SLICE, "kTimeLimit"
        while status == "kTimeLimit":
            self.highs.setOptionValue("time_limit", self.highs.getRunTime() + limit)
            self.highs.run()
            status = self.highs.getModelStatus().name
            limit *= 1 if self.highs.getInfo().simplex_iteration_count else 2  # its set-up took the whole slice
        return status == "kOptimal"

    def _at_basis(self, theta: Array, lam: float) -> Solution:
        """A constraint that is not basic is active."""
        basic = self.highs.getBasicVariables()[1]
        is_active = np.ones(self.first + len(self.columns), bool)
        is_active[-1 - basic[basic < 0]] = False
        has_level, active = bool(self.first and is_active[0]), self.columns[is_active[self.first :]]
        return self.dual.vertex(theta, lam, self.free[basic[basic >= 0]], active, has_level)
