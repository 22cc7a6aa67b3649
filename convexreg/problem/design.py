"""The weighted, centred design matrix, which a large or sparse X never has to form."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.blas import dger

from convexreg.inputs import Array
from convexreg.memory import require_memory

FEW = 48  # with no more columns than this, picking some out costs more than it saves
GATHERING = 5  # picking out a column costs about as much as reading this many in a product
BLOCK = 2**15  # entries of X that fit in a processor's cache


@dataclass(frozen=True, eq=False)
class Design:
    """diag(root) (base - 1 shift'); None stands for no shift and for unit weights.

    Coefficients and residuals come one to a row, so one product serves a whole path.
    """

    base: Any
    shift: Array | None = None
    root: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def sparse(self) -> bool:
        return not isinstance(self.base, np.ndarray)

    def take(self, columns: Array) -> Design:
        """Some columns, in the given order."""
        if len(columns) == self.shape[1] and (columns[1:] > columns[:-1]).all():
            return self
        shift = None if self.shift is None else self.shift[columns]
        by_rows = not self.sparse and self.base.flags.c_contiguous and self.shape[0] > self.shape[1]
        base = self.base.take(columns, axis=1) if by_rows else self.base[:, columns]
        return Design(base, shift, self.root)

    def combined(self, basis: Any) -> Design:
        """X Z, for a sparse Z."""
        used = np.unique(basis.indices)
        part, basis = self.take(used), basis[used]
        return Design(part.base @ basis, None if part.shift is None else part.shift @ basis, self.root)

    def dense(self) -> Array:
        require_memory(16 * self.shape[0] * self.shape[1], "A dense copy of X")
        block = self.base.toarray() if self.sparse else self.base
        block = block if self.shift is None else block - self.shift
        return block if self.root is None else block * self.root[:, None]

    def predict(self, coefs: Array) -> Array:
        """X b, for each row b."""
        eta = coefs @ self.base.T
        if self.shift is not None:
            eta -= (coefs @ self.shift)[..., None]
        return eta if self.root is None else eta * self.root

    def correlate(self, residuals: Array) -> Array:
        """X' r, for each row r."""
        residuals = residuals if self.root is None else residuals * self.root
        products = residuals @ self.base
        if self.shift is not None:
            products -= residuals.sum(axis=-1)[..., None] * self.shift
        return products

    def squares(self, weights: Array) -> Array:
        """weights' X^2, entry by entry, with no regard to the shift."""
        weights = weights if self.root is None else weights * self.root**2
        return weights @ (self.base.power(2) if self.sparse else self.base**2)

    def gram(self, other: Design | None = None) -> Array:
        """X' Z, where Z holds columns of the same design (X' X by default)."""
        other = other or self
        require_memory(24 * self.shape[1] * other.shape[1], "The Gram matrix")
        if self.root is None:
            products, total = self.base.T @ other.base, float(self.shape[0])
        else:
            weighted = other.base * self.root[:, None] ** 2
            products, total = self.base.T @ weighted, float(self.root @ self.root)
        products = products.toarray() if self.sparse else products
        if self.shift is not None and other.shift is not None:
            products = less_outer(products, total * self.shift, other.shift)  # shifts are the column means
        return products

    def kernel(self, factors: Array) -> Array:
        """X diag(factors) X'"""
        require_memory(32 * self.shape[0] ** 2, "The kernel matrix")
        scaled = self.base if (factors == 1).all() else self.base * np.sqrt(factors)
        products = (scaled @ scaled.T).toarray() if self.sparse else scaled @ scaled.T
        if self.shift is not None:
            crossed = self.base @ (factors * self.shift)
            products += self.shift @ (factors * self.shift) - crossed - crossed[:, None]
        return products if self.root is None else self.root * products * self.root[:, None]

    def predict_sparsely(self, coef: Array) -> Array:
        """X b, reading only the columns that b uses."""
        if len(coef) <= max(FEW, GATHERING * int(np.count_nonzero(coef))):
            return self.predict(coef)
        used = np.flatnonzero(coef)
        return self.take(used).predict(coef[used])

    def predict_with_terms(self, coefs: Array) -> tuple[Array, Array]:
        """X b and |X| |b|, for each row b."""
        if self.small:
            return self.predict(coefs), np.abs(coefs) @ self._absolute.base.T
        used = np.flatnonzero(coefs if coefs.ndim == 1 else coefs.any(axis=0))
        part, coefs = self._part(used), coefs[..., used]
        if self.sparse:
            return part.predict(coefs), part._absolute.predict(np.abs(coefs))
        sizes, terms = np.abs(coefs), np.zeros((*coefs.shape[:-1], self.shape[0]))
        for rows, columns, block in part._absolute_blocks(coefs.ndim > 1):
            terms[..., rows] += sizes[..., columns] @ block.T
        return part.predict(coefs), terms

    def correlate_sizes(self, sizes: Array, columns: Array) -> Array:
        """|X|' s for each row s, in the mask `columns` at least; the other entries may be 0."""
        if self.small:
            return sizes @ self._absolute.base
        used, found = np.flatnonzero(columns), np.zeros((*sizes.shape[:-1], self.shape[1]))
        part = self._part(used)
        if self.sparse:
            found[..., used] = part._absolute.correlate(sizes)
            return found
        for rows, some, block in part._absolute_blocks(sizes.ndim > 1):
            found[..., used[some]] += sizes[..., rows] @ block
        return found

    @cached_property
    def small(self) -> bool:
        return not self.sparse and self.base.size <= BLOCK

    def _part(self, columns: Array) -> Design:
        """`take`, remembered once: a check reads the same few columns twice."""
        key, part = self.__dict__.pop("_last", (None, None))
        if key == columns.tobytes():
            return part
        part = self.take(columns)
        if part is not self:
            self.__dict__["_last"] = columns.tobytes(), part
        return part

    @cached_property
    def _absolute(self) -> Design:
        """|X|, for an X that is small or sparse."""
        if not self.sparse:
            return Design(np.abs(self.dense()))
        # |x - m| = (|x - m| - |m|) + |m|, and the bracket is as sparse as x.
        means = np.zeros(self.shape[1]) if self.shift is None else self.shift
        base, beside = self.base.copy(), np.repeat(means, np.diff(self.base.indptr))
        base.data = np.abs(base.data - beside) - np.abs(beside)
        return Design(base, -np.abs(means), self.root)

    def _absolute_blocks(self, for_a_path: bool) -> Iterator[tuple[slice, slice, Array]]:
        """|X| in blocks of rows, or of columns if it is wide, which spare a copy of a large X."""
        (n, p), every = self.shape, slice(None)
        step = max(512 if for_a_path else 32, BLOCK // max(min(n, p), 1))
        buffer = np.empty(min(step, max(n, p)) * min(n, p))
        for first in range(0, max(n, p), step):
            rows, columns = (slice(first, first + step), every) if n >= p else (every, slice(first, first + step))
            block = self.base[rows, columns]
            out = buffer[: block.size].reshape(block.shape, order="F" if self.base.flags.f_contiguous else "C")
            block = np.abs(block if self.shift is None else np.subtract(block, self.shift[columns], out), out)
            yield rows, columns, block if self.root is None else block * self.root[rows, None]


def less_outer(matrix: Array, left: Array, right: Array) -> Array:
    """matrix - left right', in place where the layout allows."""
    return dger(-1.0, right, left, a=matrix.T, overwrite_a=True).T if matrix.size else matrix
