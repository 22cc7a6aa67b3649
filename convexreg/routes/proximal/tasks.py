"""The search on a stacked design, whose entries each belong to one task and share their columns of X."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.problem.stacked import LEVEL, Stacked
from convexreg.routes.proximal.hessian import NO_MATRIX, Hessian
from convexreg.routes.proximal.kernel import add_rows
from convexreg.routes.proximal.newton_search import NewtonSearch
from convexreg.routes.proximal.search import LeastSquares

MOST_FACTORED = 120  # unknowns on a face; past these, conjugate gradients on the tasks' one Gram matrix are quicker


class TaskHessian(NamedTuple):
    """factors_i factors_j shared[column_i, column_j] where i and j are of one task, and else 0. See `Hessian`."""

    lengths: Array
    shared: Array
    column: Array
    task: Array
    tasks: int
    factors: Array
    A: Array = NO_MATRIX

    times, with_equalities = Hessian.times, Hessian.with_equalities

    @property
    def work(self) -> int:
        return max(self.shared.size * self.tasks, 1)

    def may_have_rank(self, dimension: int) -> bool:
        return True

    def is_worth_factoring(self, dimension: int) -> bool:
        return dimension <= MOST_FACTORED

    def on_face(self, label: Array, sign: Array, dimension: int) -> Array:
        free = np.flatnonzero(label >= 0)
        column, task, factors = self.column[free], self.task[free], self.factors[free]
        gram = self.shared[np.ix_(column, column)] * (task[:, None] == task) * np.outer(factors, factors)
        return Hessian(self.lengths[free], gram, A=self.A[:, free] if len(self.A) else NO_MATRIX).on_face(
            label[free], sign[free], dimension
        )

    def add_product_of_loss(self, x: Array, total: Array) -> None:
        table, products = np.zeros((self.tasks, len(self.shared))), np.zeros((self.tasks, len(self.shared)))
        for j in range(len(x)):
            table[self.task[j], self.column[j]] = self.factors[j] * x[j]
        for task in range(self.tasks):
            add_rows(self.shared, table[task], products[task])
        for j in range(len(x)):
            total[j] += self.factors[j] * products[self.task[j], self.column[j]]


class TaskColumns(NamedTuple):
    """The working set's design, in x and with no weights in it."""

    part: Stacked
    factors: Array
    root: Any = 1.0

    def predict(self, x: Array) -> Array:
        return self.part.predict(self.factors * x) / self.root

    def correlate(self, v: Array) -> Array:
        return self.factors * self.part.correlate(v / self.root)


class TaskSquares(LeastSquares):
    def _hessian_after(self, kept: Array | None, new: Array) -> Any:
        data, factors = self.problem.data, 1 / self.units[self.columns]
        part, column = data.design.take(self.columns), data.design.column[self.columns]
        self.B = TaskColumns(part, factors)
        if self.whole:
            shared = data.source.gram[np.ix_(*[np.unique(column)] * 2)]  # type: ignore[attr-defined]
        else:
            shared = part.design.gram()
        lengths = np.sqrt(2) * data.norms[self.columns] * factors
        return TaskHessian(lengths, np.ascontiguousarray(2 * shared), part.column, part.task, part.tasks, factors)

    def _first_columns(self) -> Array:
        return super(LeastSquares, self)._first_columns()

    def _gradient(self) -> Array:
        data = self.problem.data
        if not self.whole:
            return 2 * data.design.correlate(self.B.predict(self.x) - data.target) / self.units
        coef = self.problem.layout.coef(self.coef)
        used = np.flatnonzero(coef.any(axis=1))
        return self.first_gradient + 2 * (coef[used].T @ data.source.gram[used]).T.ravel() / self.units  # type: ignore[attr-defined]


class TaskNewton(NewtonSearch):
    """The levels are entries of x, so no model has an intercept."""

    def _first_columns(self) -> Array:
        return np.union1d(super()._first_columns(), np.flatnonzero(self.problem.data.design.column == LEVEL))

    def _hessian_after(self, kept: Array | None, new: Array) -> Hessian:
        part = self.problem.data.design.take(self.columns)
        self.B = TaskColumns(part, 1 / self.units[self.columns], self.problem.predictor.root)
        self.vectors = part.columns().T[part.column] * self.B.factors[:, None] / part.ones  # one entry to a row
        if self.x[len(self.x) - len(new) :].any():
            self._stand_at(self.B.predict(self.x))
        return self._hessian()

    def _hessian_at(self, curvature: Array) -> Hessian:
        """Each task's own block, less F'F where the loss ties the entries of eta together."""
        part, gram = self.B.part, np.zeros((len(self.x), len(self.x)))
        members = [np.flatnonzero(part.task == task) for task in range(part.tasks)]
        for task, own in enumerate(members):
            scaled = self.vectors[own] * np.sqrt(curvature[task :: part.tasks])
            gram[np.ix_(own, own)] = scaled @ scaled.T
        for shares, A in self.problem.loss.couplings(self.eta):
            F = np.empty((len(self.x), shares.shape[0]))
            for own, rows in zip(members, self._rows_of_tasks(A), strict=True):
                F[own] = (
                    shares @ rows @ self.vectors[own].T
                    if sp.issparse(shares)
                    else shares @ (rows @ self.vectors[own].T)
                ).T
            gram -= F @ F.T
        return Hessian.of_gram(gram)

    def _rows_of_tasks(self, A: Any) -> list[Any]:
        """The columns of A that read each task's entries of eta."""
        if (key := ("by task", id(A))) not in self.problem.cache:
            self.problem.cache[key] = [A[:, task :: self.B.part.tasks] for task in range(self.B.part.tasks)]
        return self.problem.cache[key]
