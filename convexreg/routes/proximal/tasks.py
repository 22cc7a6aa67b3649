"""The search on a stacked design, whose entries each belong to one task and share their columns of X."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.problem.stacked import LEVEL, Stacked
from convexreg.routes.proximal.hessian import NO_INDEX, NO_VECTOR, Hessian
from convexreg.routes.proximal.newton_search import NewtonSearch
from convexreg.routes.proximal.search import LeastSquares
from convexreg.routes.proximal.task_hessians import SharedHessian, SparseHessian
from convexreg.terms.coupled import Sets

FEW_ENTRIES = 0.2  # a sparse X that is filled no more than this is quicker left so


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
        shared = np.ascontiguousarray(2 * shared)
        return SharedHessian(lengths, shared, part.column, part.task, part.tasks, factors, self._has_whole_rows)

    @cached_property
    def _has_whole_rows(self) -> bool:
        if not self.P.has_groups or self.P.has_kink.any() or self.equalities:
            return False
        group, *others = (self.problem.layout.coef(part) for part in (self.P.norm.group, self.P.l2, self.units))
        return len(self.P.norm.weights) == len(group) and all((part.T == part.T[0]).all() for part in (group, *others))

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

    def _hessian_after(self, kept: Array | None, new: Array) -> Any:
        part = self.problem.data.design.take(self.columns)
        self.B = TaskColumns(part, 1 / self.units[self.columns], self.problem.predictor.root)
        if self._is_sparse:
            self.compressed = _compressed(part, self.B.factors)
        else:
            self.vectors = _columns(part)[:, part.column] * self.B.factors
        if self.x[len(self.x) - len(new) :].any():
            self._stand_at(self.B.predict(self.x))
        return self._hessian()

    @cached_property
    def _is_sparse(self) -> bool:
        design = self.problem.data.design.design
        is_thin = design.sparse and design.base.nnz <= FEW_ENTRIES * design.shape[0] * design.shape[1]
        return is_thin and len(self.problem.loss.coupled) <= 1

    def _hessian_at(self, curvature: Array) -> Any:
        return self._sparse_hessian(curvature) if self._is_sparse else self._gram(curvature)

    def _gram(self, curvature: Array) -> Hessian:
        """Each task's own block, less F'F where the loss ties the entries of eta together."""
        part, gram = self.B.part, np.zeros((len(self.x), len(self.x)))
        members = [np.flatnonzero(part.task == task) if part.tasks > 1 else slice(None) for task in range(part.tasks)]
        blocks = [np.ascontiguousarray(self.vectors[:, own]) for own in members]
        for task, (own, block) in enumerate(zip(members, blocks, strict=True)):
            scaled = block * np.sqrt(curvature[task :: part.tasks, None])
            gram[np.ix_(own, own) if part.tasks > 1 else own] = scaled.T @ scaled  # type: ignore[arg-type]
        for shares, A in self.problem.loss.couplings(self.eta):
            F = np.empty((len(self.x), shares.shape[0]))
            for own, block, rows in zip(members, blocks, self._by_task(A), strict=True):
                F[own] = (shares @ rows @ block if sp.issparse(shares) else shares @ (rows @ block)).T
            gram -= F @ F.T
        return Hessian.of_gram(gram)

    def _by_task(self, A: Any) -> list[Any]:
        """The columns of A that read each task's entries of eta."""
        if (key := ("by task", id(A))) not in self.problem.cache:
            self.problem.cache[key] = [A[:, task :: self.B.part.tasks] for task in range(self.B.part.tasks)]
        return self.problem.cache[key]

    def _sparse_hessian(self, curvature: Array) -> SparseHessian:
        (starts, rows, values, means), part = self.compressed, self.B.part
        members, sets = NO_INDEX, Sets(NO_VECTOR, NO_VECTOR, NO_INDEX, False)
        for term in self.problem.loss.coupled:
            sets, A = term.function.sets(term.argument(self.eta)), term.argument.A
            members, sets = A.indices.astype(np.int64), sets._replace(shares=sets.shares * A.data)
        owners, totals = (
            np.repeat(np.arange(len(means)), np.diff(starts)),
            curvature.reshape(-1, part.tasks).sum(axis=0),
        )
        squares = np.bincount(owners, curvature[rows] * values * (values - 2 * means[owners]), len(means))
        lengths = np.sqrt(np.abs(squares + totals[part.task] * means**2))
        return SparseHessian(lengths, starts, rows, values, means, part.task, part.tasks, curvature, members, *sets)


def _columns(part: Stacked) -> Array:
    """With no weights in them."""
    return part.columns() / part.ones[:, None]


def _compressed(part: Stacked, factors: Array) -> tuple[Array, Array, Array, Array]:
    """The starts, rows of eta, values and means of each entry's column. A level's is 0 less a mean of -1."""
    base, shift = part.design.base, part.design.shift
    padded = sp.csc_array(
        (base.data, base.indices, np.pad(base.indptr, (0, 2), "edge")), (base.shape[0], base.shape[1] + 2)
    )
    taken, means = padded[:, part.column], np.append(np.zeros(base.shape[1]) if shift is None else shift, [-1.0, 0.0])
    counts = np.diff(taken.indptr)
    rows = part.tasks * taken.indices.astype(np.int64) + np.repeat(part.task, counts)
    return taken.indptr.astype(np.int64), rows, taken.data * np.repeat(factors, counts), means[part.column] * factors
