"""Zeros and ties. For p > n a solution has few distinct values, so few variables describe it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import EPS, Array

SAME = 1e-13  # two answers of Newton's method that differ by this share of their size are one


def classes(values: Array, size: Array, tolerance: float = 16 * EPS) -> Array:
    """A number for each entry: 0 for a zero, and the same one for entries of the same magnitude."""
    values = np.where(np.abs(values) <= tolerance * size, 0.0, np.abs(values))
    order = np.argsort(values)
    reach = tolerance * np.maximum(values, np.minimum(size, values.max()))[order]
    apart = np.diff(values[order], prepend=0) > np.minimum(reach, np.append(0, reach[:-1])) * (
        np.append(0, values[order][:-1]) > 0
    )
    number = np.empty(len(values), dtype=int)
    number[order] = np.cumsum(apart)
    return number


def rounded(coef: Array, size: Array) -> Array:
    """Make exact the zeros and the ties that Newton's method left a few rounding errors off."""
    _, first, number = np.unique(found := classes(coef, size), return_index=True, return_inverse=True)
    return np.where(found > 0, np.sign(coef) * np.abs(coef)[first][number], 0.0)


class Subspace(NamedTuple):
    """beta_j = factor_j beta[leader_j]. A factor of 0 holds beta_j at zero."""

    leader: Array
    factor: Array

    @property
    def columns(self) -> Array:
        return np.unique(self.leader[self.factor != 0])

    @property
    def basis(self) -> Any:
        """Z, with beta = Z beta[columns]."""
        rows = np.flatnonzero(self.factor)
        places = rows, np.searchsorted(self.columns, self.leader[rows])
        return sp.csc_array((self.factor[rows], places), shape=(len(self.leader), len(self.columns)))

    def expand(self, x: Array) -> Array:
        p = len(self.leader)
        return np.concatenate([self.factor * x[self.leader], x[p:]])


def spanning(coef: Array, step: Array, size: Array, scale: Array, room: int) -> Subspace:
    """The zeros and ties of `coef`, less those that a proximal `step` breaks most.

    Magnitudes are compared as the penalty sees them, times `scale`.
    """
    old, new = (classes(v * scale, size * scale, SAME) for v in (coef, step))
    sign = np.sign(np.where(old > 0, coef, step))
    _, piece = np.unique((old * (new.max() + 1) + new) * 2 + (sign * step < 0) * (new > 0), return_inverse=True)
    # Each old class is carried on by its largest piece. The zeros are carried on by zeros.
    count, parent = np.bincount(piece), np.zeros(piece.max() + 1, dtype=int)
    parent[piece] = old
    order = np.lexsort((-count, parent))
    heir = order[np.append(True, np.diff(parent[order]) > 0) & (parent[order] > 0)]
    gain = np.sqrt(np.bincount(piece, ((step - coef) / size) ** 2 * (old + new > 0)))
    gain[heir] = 0
    freed = np.zeros(len(gain), dtype=bool)
    freed[np.argsort(-gain)[: min(room, np.count_nonzero(gain))]] = True
    label = np.where(freed[piece], old.max() + 1 + piece, old)
    _, first, number = np.unique(label, return_index=True, return_inverse=True)
    leader = first[number]
    return Subspace(leader, np.where(label > 0, sign * sign[leader] * scale[leader] / scale, 0.0))
