"""The weighted, centred design matrix, which a large or sparse X never has to form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg.inputs import Array, require_memory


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
        by_rows = not self.sparse and self.base.flags.c_contiguous
        base = self.base.take(columns, axis=1) if by_rows else self.base[:, columns]
        return Design(base, shift, self.root)

    def combined(self, basis: Any) -> Design:
        """X Z, for a sparse Z."""
        used = np.unique(basis.indices)
        part, basis = self.take(used), basis[used]
        return Design(part.base @ basis, None if part.shift is None else part.shift @ basis, self.root)

    def dense(self) -> Array:
        require_memory(16 * self.shape[0] * self.shape[1], "A dense copy of X")
        return self._finish(self.base.toarray() if self.sparse else self.base)

    def _finish(self, block: Array, rows: slice = slice(None)) -> Array:
        block = block if self.shift is None else block - self.shift
        return block if self.root is None else block * self.root[rows, None]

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
            products -= np.outer(total * self.shift, other.shift)  # shifts are the column means
        return products

    def term_sizes(self, start: Array, coefs: Array, slope: Array | float = 1.0) -> Array:
        """|X|' (start + slope |X| |b|): the size of the terms that make up a gradient."""
        coefs = np.abs(coefs)
        if self.sparse:
            # |x - m| = (|x - m| - |m|) + |m|, and the bracket is as sparse as x.
            means = np.zeros(self.shape[1]) if self.shift is None else self.shift
            base, spread = self.base.copy(), np.repeat(means, np.diff(self.base.indptr))
            base.data = np.abs(base.data - spread) - np.abs(spread)
            absolute = Design(base, -np.abs(means), self.root)
            return absolute.correlate(start + slope * absolute.predict(coefs))
        sizes = np.zeros(coefs.shape)
        step = max(256, 2**17 // max(self.shape[1], 1))  # blocks of rows spare a copy of X
        for first in range(0, self.shape[0], step):
            rows = slice(first, first + step)
            block = np.abs(self._finish(self.base[rows], rows))
            scale = slope if isinstance(slope, float) else slope[rows]
            sizes += (start[rows] + scale * (coefs @ block.T)) @ block
        return sizes
