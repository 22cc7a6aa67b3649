"""The Hessian of the loss on some columns: a Gram matrix, or the columns themselves where they take less room."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, dpotrs

from convexreg.inputs import Array
from convexreg.problem.design import less_outer
from convexreg.routes.proximal import kernel, maps

NO_MATRIX, NO_INDEX, NO_VECTOR = np.zeros((0, 0)), np.zeros(0, np.int64), np.zeros(0)
SHIFT = 1e-13  # of the diagonal: lets the Hessian of a face with repeated columns be factored
WIDE = 5  # with this many times more columns than rows, products with the columns are quicker


class Hessian(NamedTuple):
    """`gram`, or else  B' diag(weights) B - total means means',  with B's columns dense or compressed.

    Linear equalities add  A'A.
    """

    lengths: Array  # the square roots of its diagonal
    gram: Array = NO_MATRIX
    dense: Array = NO_MATRIX  # one column to a row
    starts: Array = NO_INDEX
    rows: Array = NO_INDEX
    values: Array = NO_VECTOR
    weights: Array = NO_VECTOR
    means: Array = NO_VECTOR
    total: float = 0.0
    A: Array = NO_MATRIX

    @staticmethod
    def of_gram(gram: Array) -> Hessian:
        return Hessian(np.sqrt(np.abs(gram.diagonal())), gram)

    def with_equalities(self, A: Array) -> Hessian:
        return self._replace(A=np.ascontiguousarray(A), lengths=np.sqrt(self.lengths**2 + (A**2).sum(axis=0)))

    @property
    def work(self) -> int:
        """Of one product."""
        return max(self.gram.size + 2 * self.dense.size + 2 * len(self.values) + len(self.weights), 1)

    def may_have_rank(self, dimension: int) -> bool:
        return not dimension - len(self.A) > len(self.weights) > 0

    def is_worth_factoring(self, dimension: int) -> bool:
        """Not where the factor would take more room than X."""
        return bool(self.gram.size) or dimension**2 <= self.dense.size

    def factoring_work(self, dimension: int) -> int:
        return dimension**3 // 3

    def inverse(self, P: Any, x: Array, lam: float, label: Array, sign: Array, dimension: int) -> Any:
        """The function that solves with the objective's Hessian on the face; None if that has no Cholesky factor."""
        hessian = self.on_face(label, sign, dimension)
        maps.add_curvature(P, x, lam, label, hessian, SHIFT)
        factor, failed = dpotrf(hessian.T, lower=True, overwrite_a=True, clean=False)
        return None if failed else lambda right: dpotrs(factor, right, lower=True)[0]

    def times(self, x: Array) -> Array:
        kernel.add_product(self, x, total := np.zeros(len(x)))
        return total

    def on_face(self, label: Array, sign: Array, dimension: int) -> Array:
        """Z'GZ, above its diagonal, where x = Z v on the face."""
        hessian = self._of_loss_on_face(label, sign, dimension)
        for row in self.A:
            along = along_face(row, label, sign, dimension)
            hessian = less_outer(hessian, -along, along)
        return hessian

    def _of_loss_on_face(self, label: Array, sign: Array, dimension: int) -> Array:
        if self.gram.size:
            kernel.gram_on_face(self.gram, label, sign, hessian := np.zeros((dimension, dimension)))
            return hessian
        free = np.flatnonzero(label >= 0)
        Zt = sp.csr_array((sign[free], (label[free], free)), (dimension, len(label)))
        scaled, means = (Zt @ self.dense) * np.sqrt(self.weights), Zt @ self.means
        return less_outer(scaled @ scaled.T, means, self.total * means)


def along_face(v: Array, label: Array, sign: Array, dimension: int) -> Array:
    """Z'v"""
    return np.bincount(label + 1, sign * v, dimension + 1)[1:]


class DenseColumns:
    """B, one column to a row of `store`."""

    def __init__(self, n: int) -> None:
        self.store = self.B = np.zeros((0, n))

    def change(self, kept: Array | None, added: Array, column_factors: Array, row_factors: Array | None) -> None:
        """Keep some columns, or all, and append `added` times its factors."""
        old = self.B if kept is None else self.B[kept]
        size = len(old) + added.shape[1]
        if size > len(self.store):
            self.store = np.empty((size + size // 4, self.B.shape[1]))
        if old.base is not self.store:
            self.store[: len(old)] = old
        self.B = self.store[:size]
        new = np.multiply(added.T, column_factors[:, None], out=self.B[len(old) :])
        if row_factors is not None:
            new *= row_factors

    def predict(self, x: Array) -> Array:
        return x @ self.B

    def correlate(self, v: Array) -> Array:
        return self.B @ v

    def hessian(self, weights: Array, means: Array, total: float) -> Hessian:
        if len(self.B) > WIDE * len(weights):
            lengths = np.sqrt(np.abs(np.einsum("ji,ji,i->j", self.B, self.B, weights) - total * means**2))
            return Hessian(lengths, dense=self.B, weights=weights, means=means, total=total)
        scaled = self.B * np.sqrt(weights)
        return Hessian.of_gram(less_outer(scaled @ scaled.T, means, total * means))

    def enlarged(self, before: Hessian, kept: Array | None, weights: Array, means: Array, total: float) -> Hessian:
        """`hessian`, where `before` had the same weights."""
        if not before.gram.size or len(self.B) > WIDE * len(weights):
            return self.hessian(weights, means, total)
        old = before.gram if kept is None else before.gram.take(kept, axis=0).take(kept, axis=1)
        if 3 * (size := len(old)) < len(self.B):
            return self.hessian(weights, means, total)
        gram = np.empty((len(self.B), len(self.B)))
        gram[:size, :size] = old
        less_outer(np.matmul(self.B[size:] * weights, self.B.T, out=gram[size:]), means[size:], total * means)
        gram[:size, size:] = gram[size:, :size].T
        return Hessian.of_gram(gram)


class SparseColumns:
    """The same, for a sparse B."""

    def __init__(self, n: int) -> None:
        self.n, self.counts, self.rows, self.values = n, NO_INDEX, NO_INDEX, NO_VECTOR
        self.owners = NO_INDEX

    def change(self, kept: Array | None, added: Any, column_factors: Array, row_factors: Array | None) -> None:
        if kept is not None:
            stays = np.isin(self.owners, kept, kind="table")
            self.counts, self.rows, self.values = self.counts[kept], self.rows[stays], self.values[stays]
        counts = np.diff(added.indptr)
        values = added.data * np.repeat(column_factors, counts)
        self.values = np.append(self.values, values if row_factors is None else values * row_factors[added.indices])
        self.counts, self.rows = np.append(self.counts, counts), np.append(self.rows, added.indices)
        self.owners = np.repeat(np.arange(len(self.counts)), self.counts)

    def predict(self, x: Array) -> Array:
        return np.bincount(self.rows, self.values * x[self.owners], self.n).astype(float, copy=False)

    def correlate(self, v: Array) -> Array:
        return self._sums(self.values * v[self.rows])

    def hessian(self, weights: Array, means: Array, total: float) -> Hessian:
        lengths = np.sqrt(np.abs(self._sums(self.values**2 * weights[self.rows]) - total * means**2))
        starts = np.append(0, np.cumsum(self.counts))
        return Hessian(lengths, NO_MATRIX, NO_MATRIX, starts, self.rows, self.values, weights, means, total)

    def enlarged(self, before: Hessian, kept: Array | None, weights: Array, means: Array, total: float) -> Hessian:
        return self.hessian(weights, means, total)

    def _sums(self, entries: Array) -> Array:
        return np.bincount(self.owners, entries, len(self.counts)).astype(float, copy=False)
