"""weight times the nuclear norm of a matrix of entries. Its faces are curved, so proximal steps do all the work."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.routes.jit import compiled
from convexreg.terms.term import Composite


class NuclearNorm(NamedTuple):
    entries: Array  # the matrix's places in x
    weight: float

    def take(self, columns: Array) -> NuclearNorm:
        """All the columns are taken, or none."""
        return self

    def value(self, x: Array) -> float:
        total = 0.0
        for size in decomposed(self, x)[1]:
            total += self.weight * size
        return total

    def shrink(self, x: Array, step: float) -> None:
        """A soft threshold on the singular values."""
        U, sizes, Vt = decomposed(self, x)
        for i in range(len(U)):
            for j in range(Vt.shape[1]):
                total = 0.0
                for k in range(len(sizes)):
                    total += U[i, k] * max(sizes[k] - step * self.weight, 0.0) * Vt[k, j]
                x[self.entries[i, j]] = total


@compiled
def decomposed(norm: NuclearNorm, x: Array) -> tuple[Array, Array, Array]:
    matrix = np.empty(norm.entries.shape)
    for i in range(len(matrix)):
        for j in range(norm.entries.shape[1]):
            entry = x[norm.entries[i, j]]
            matrix[i, j] = entry if abs(entry) < np.inf else 0.0  # LAPACK refuses the rest
    return np.linalg.svd(matrix, False)


def read(problem: Problem, term: Composite) -> tuple[NuclearNorm, Array] | None:
    """The matrix's entries share one factor, which makes their columns' mean length 1."""
    A, units = term.argument.A, problem.data.lengths.copy()
    assert problem.penalty is not None
    if not term.argument.is_selection or (A.data < 0).any() or problem.penalty.separable.high.any():
        return None
    factor = float(np.mean(units[A.indices] / A.data))
    units[A.indices] = factor * A.data
    return NuclearNorm(A.indices.astype(np.int64).reshape(term.function.shape), term.function.weights / factor), units
