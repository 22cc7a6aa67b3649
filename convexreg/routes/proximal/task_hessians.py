"""Hessians on a stacked design, in forms that never hold a block for each pair of tasks. See `Hessian`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dsymm
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from convexreg.inputs import Array
from convexreg.rounding import TINY
from convexreg.routes.jit import compiled, index
from convexreg.routes.proximal.hessian import NO_MATRIX, SHIFT, Hessian

MOST_FACTORED = 120  # unknowns on a face; past these, conjugate gradients on the tasks' one Gram matrix are quicker


class SharedHessian(NamedTuple):
    """For least squares:  factors_i factors_j shared[column_i, column_j]  where i and j are of one task, and else 0."""

    lengths: Array
    shared: Array
    column: Array
    task: Array
    tasks: int
    factors: Array
    has_whole_rows: bool  # whether the penalty is a sum of the norms of the coefficients' rows, and perhaps a ridge
    A: Array = NO_MATRIX

    times, with_equalities = Hessian.times, Hessian.with_equalities  # type: ignore[misc]

    @property
    def work(self) -> int:
        return max(self.shared.size * self.tasks, 1)

    def may_have_rank(self, dimension: int) -> bool:
        return True

    def is_worth_factoring(self, dimension: int) -> bool:
        return dimension <= MOST_FACTORED or self.has_whole_rows

    def factoring_work(self, dimension: int) -> int:
        return 4 * (dimension // self.tasks) ** 3 // 3 if self.has_whole_rows else dimension**3 // 3

    def inverse(self, P: Any, x: Array, lam: float, label: Array, sign: Array, dimension: int) -> Any:
        if self.has_whole_rows:
            return self._inverse_by_rows(P, x, lam, np.flatnonzero(label >= 0))
        return Hessian.inverse(self, P, x, lam, label, sign, dimension)  # type: ignore[arg-type]

    def on_face(self, label: Array, sign: Array, dimension: int) -> Array:
        free = np.flatnonzero(label >= 0)
        gram = self._among(free) * (self.task[free, None] == self.task[free])
        on_free = Hessian(self.lengths[free], gram, A=self.A[:, free] if len(self.A) else NO_MATRIX)
        return on_free.on_face(label[free], sign[free], dimension)

    def _among(self, entries: Array) -> Array:
        column, factors = self.column[entries], self.factors[entries]
        return self.shared.take(column, axis=0).take(column, axis=1) * factors * factors[:, None]

    def _inverse_by_rows(self, P: Any, x: Array, lam: float, free: Array) -> Callable[[Array], Array] | None:
        """A row's norm has the Hessian  bend (I - u u'),  for its direction u. So the whole is K in each task, for
        K = shared + diag(bend), less one rank for each row, and Woodbury's identity inverts it."""
        rows, firsts = x[free].reshape(-1, self.tasks), free[:: self.tasks]
        lengths = np.linalg.norm(rows, axis=1) + TINY
        bend = lam * P.norm.weights[P.norm.group[firsts]] / lengths
        K, U = self._among(firsts), rows * (np.sqrt(bend) / lengths)[:, None]
        K.flat[:: len(K) + 1] += SHIFT * K.diagonal() + bend + 2 * lam * P.l2[firsts]
        factor, failed = dpotrf(K.T, overwrite_a=True)
        if failed:
            return None
        upper = dpotri(factor, overwrite_c=True)[0]
        capacitance = -(U @ U.T).T * upper
        capacitance.flat[:: len(K) + 1] += 1 + SHIFT
        second, failed = dpotrf(capacitance, overwrite_a=True, clean=False)

        def solve(right: Array) -> Array:
            first = dsymm(1.0, upper, right.reshape(rows.shape))
            return (first + dsymm(1.0, upper, dpotrs(second, np.vecdot(U, first))[0][:, None] * U)).ravel()

        return None if failed else solve

    def add_product_of_loss(self, x: Array, total: Array) -> None:
        table, products = np.zeros((len(self.shared), self.tasks)), np.zeros((self.tasks, len(self.shared)))
        for j in range(len(x)):
            table[self.column[j], self.task[j]] = self.factors[j] * x[j]
        for i in range(len(table)):
            for task in range(self.tasks):
                weight, row, product = table[i, task], self.shared[i], products[task]
                for j in range(len(row) if weight != 0 else 0):
                    product[j] += weight * row[j]
        for j in range(len(x)):
            total[j] += self.factors[j] * products[self.task[j], self.column[j]]


class SparseHessian(NamedTuple):
    """B' (diag(curvature) - F'F) B. Column j of B is a compressed one, less means_j on the rows of its task.

    Row k of F is set_factors_k times `shares`, on a set of the `members` of eta: those up to ends_k, from the
    end before or, if the sets are nested, from the first.
    """

    lengths: Array
    starts: Array
    rows: Array
    values: Array
    means: Array
    task: Array
    tasks: int
    curvature: Array
    members: Array
    shares: Array
    set_factors: Array
    ends: Array
    are_nested: bool
    A: Array = NO_MATRIX

    times, with_equalities = Hessian.times, Hessian.with_equalities  # type: ignore[misc]

    @property
    def work(self) -> int:
        return 2 * len(self.values) + 4 * len(self.curvature)

    def may_have_rank(self, dimension: int) -> bool:
        return dimension - len(self.A) <= len(self.curvature)

    def is_worth_factoring(self, dimension: int) -> bool:
        return False

    def add_product_of_loss(self, x: Array, total: Array) -> None:
        fit, by_task = np.zeros(len(self.curvature)), np.zeros(self.tasks)
        for j in range(len(x)):
            if x[j] != 0:
                by_task[self.task[j]] += self.means[j] * x[j]
                for at in range(index(self.starts[j]), index(self.starts[j + 1])):
                    fit[index(self.rows[at])] += self.values[at] * x[j]
        for task in range(self.tasks):
            for i in range(task, len(fit), self.tasks):
                fit[i] -= by_task[task]
        force = _curved(self, fit)
        for task in range(self.tasks):
            by_task[task] = 0.0
            for i in range(task, len(fit), self.tasks):
                by_task[task] += force[i]
        for j in range(len(x)):
            inner = -self.means[j] * by_task[self.task[j]]
            for at in range(index(self.starts[j]), index(self.starts[j + 1])):
                inner += self.values[at] * force[index(self.rows[at])]
            total[j] += inner


@compiled
def _curved(G: SparseHessian, fit: Array) -> Array:
    """(diag(curvature) - F'F) fit"""
    force, of_sets, total, first = np.empty(len(fit)), np.empty(len(G.ends)), 0.0, 0
    for i in range(len(fit)):
        force[i] = G.curvature[i] * fit[i]
    for k in range(len(G.ends)):
        total *= G.are_nested
        for at in range(index(first), index(G.ends[k])):
            total += G.shares[at] * fit[index(G.members[at])]
        of_sets[k], first = G.set_factors[k] ** 2 * total, G.ends[k]
    total = 0.0
    for k in range(len(G.ends) - 1, -1, -1):
        total = total * G.are_nested + of_sets[k]
        for at in range(index(G.ends[k - 1] if k else 0), index(G.ends[k])):
            force[index(G.members[at])] -= G.shares[at] * total
    return force
