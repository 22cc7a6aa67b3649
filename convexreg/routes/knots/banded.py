"""The linear system of a face:  diag(h) b + D'u = c,  with (D b)_i = 0 on some rows and u_i given on the rest.

For differences of order k over n points, D has condition n^k, which can be 1e13. So the system is
never squared, and its residuals are summed in twice the precision.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgbtrf, dgbtrs

from convexreg.inputs import EPS, Array
from convexreg.rounding import TINY

SPLITTER = 2.0**27 + 1  # cuts a double into two halves whose products are exact
DAMPING = 1e-13  # of the greatest curvature: holds a coefficient that no row of the data sees
REFINEMENTS = 25
QUICK = 1e-3  # refinement that gains less than this factor a step is accelerated


def _halves(values: Array) -> tuple[Array, Array]:
    spread = SPLITTER * values
    high = spread - (spread - values)
    return high, values - high


class Rows:
    """A matrix with few entries in each row, whose products are rounded once, at the end."""

    def __init__(self, matrix: Any) -> None:
        matrix = sp.csr_array(matrix)
        counts = np.diff(matrix.indptr)
        place = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], counts), np.repeat(np.arange(len(counts)), counts)
        self.values, self.columns = np.zeros((counts.max(), len(counts))), np.zeros((counts.max(), len(counts)), int)
        self.values[place], self.columns[place] = matrix.data, matrix.indices
        self.high, self.low = _halves(self.values)

    def roughly(self, x: Array) -> Array:
        return (self.values * x[self.columns]).sum(axis=0)

    def __matmul__(self, x: Array) -> Array:
        """Dekker's exact products and Knuth's exact sums, with the errors added last."""
        high, low = (half[self.columns] for half in _halves(x))
        products = self.values * (high + low)
        error = (((self.high * high - products) + self.high * low + self.low * high) + self.low * low).sum(axis=0)
        total = products[0]
        for product in products[1:]:
            before, total = total, total + product
            taken = total - before
            error += (before - (total - taken)) + (product - taken)
        return total + error


class Face(NamedTuple):
    coef: Array
    u: Array
    differences: Array  # D b, for the unrounded b
    last_step: Array  # of the refinement, which estimates the error in b


class Banded:
    """Each u_i is numbered among the coefficients that its row reads, so the system has a narrow band."""

    def __init__(self, D: Any) -> None:
        self.rows, self.columns = Rows(D), Rows(D.T)
        p, entries = D.shape[1], D.tocoo()
        self.row_size = np.exp2(np.round(np.log2(np.abs(self.rows.values).max(axis=0))))
        centres = np.bincount(entries.row, entries.col) / np.bincount(entries.row)
        place = np.argsort(np.argsort(np.concatenate([np.arange(p), centres + 0.25]), kind="stable"))
        self.of_coef, self.of_u = place[:p], place[p:]
        self.row, self.value = entries.row, entries.data / self.row_size[entries.row]
        self.i, self.j = self.of_u[entries.row], self.of_coef[entries.col]
        self.width, self.order = int(np.abs(self.i - self.j).max()), len(self.rows.values) - 1

    def factor(self, h: Array, free: Array) -> None:
        """`free` marks the rows whose u is unknown, and whose difference is zero."""
        runs = np.diff(np.flatnonzero(np.concatenate([[True], ~free, [True]])))
        # The system is best conditioned when the curvature is scaled to D's least singular value.
        self.scale = min(1.0, (3 / runs.max()) ** self.order) / h.max()
        band, middle, used = (
            np.zeros((3 * self.width + 1, len(h) + len(free)), order="F"),
            2 * self.width,
            free[self.row],
        )
        i, j, value = self.i[used], self.j[used], self.value[used]
        band[middle + i - j, j] = band[middle + j - i, i] = value
        band[middle, self.of_coef] = self.scale * np.maximum(h, DAMPING * h.max())
        band[middle, self.of_u] = ~free
        self.lu, self.pivots, _ = dgbtrf(band, self.width, self.width, overwrite_ab=True)
        self.h, self.free = h, free

    def solve(self, c: Array, coef: Array, u: Array) -> Face:
        """Refine from (coef, u), which holds the given entries of u."""
        p, points, steps = len(coef), [np.concatenate([coef, u])], []
        for _ in range(REFINEMENTS):
            differences = self.rows @ points[-1][:p]
            steps.append(self._step(c, points[-1][:p], points[-1][p:], differences))
            coef, u = np.split(points[-1] + steps[-1], [p])
            sizes = [np.abs(step[:p]).max() for step in steps[-2:]]
            if not sizes[-1] > 4 * EPS * np.abs(coef).max():
                break
            slow = len(steps) > 1 and sizes[1] > QUICK * sizes[0]
            points.append(_extrapolated(points, steps, p) if slow else np.concatenate([coef, u]))
        step = steps[-1][:p]
        return Face(coef, u, (differences + self.rows.roughly(step)) * ~self.free, step)

    def _step(self, c: Array, coef: Array, u: Array, differences: Array) -> Array:
        right = np.empty(len(coef) + len(u))
        right[self.of_coef] = self.scale * (c - self.h * coef - self.columns @ u)
        right[self.of_u] = -differences * self.free / self.row_size
        found = dgbtrs(self.lu, self.width, self.width, right, self.pivots)[0]
        return np.concatenate([found[self.of_coef], found[self.of_u] * self.free / (self.scale * self.row_size)])


def _extrapolated(points: list[Array], steps: list[Array], p: int) -> Array:
    """Anderson's acceleration: the blend of the points whose steps in the coefficients cancel best.

    Close neighbours give D a few huge rows, and the factorisation is poor in just those few directions.
    """
    moves, changes = np.diff(np.add(points, steps), axis=0), np.diff(steps, axis=0)[:, :p]
    lengths = np.linalg.norm(changes, axis=1) + TINY
    blend = np.linalg.lstsq(changes.T / lengths, steps[-1][:p])[0] / lengths
    return points[-1] + steps[-1] - blend @ moves
