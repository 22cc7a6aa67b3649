"""Zeros and ties. For p > n a solution has few distinct values, so few variables describe it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import EPS, Array

SAME = 1e-13  # two answers of Newton's method that differ by this share of their size are one
TIED = 16 * EPS  # of their size: what Newton's last step may leave between entries that are equal


def classes(values: Array, size: Array, tolerance: float = TIED) -> Array:
    """A number for each entry: 0 for a zero, and the same one for entries of the same magnitude."""
    magnitudes = np.where(np.abs(values) <= tolerance * size, 0.0, np.abs(values))
    error = tolerance * np.maximum(magnitudes, np.minimum(size, magnitudes.max()))
    order = np.argsort(magnitudes)
    magnitudes, error = magnitudes[order], error[order]
    # Neighbours tie if their gap is within the error of each. Only a zero ties with a zero.
    previous = np.append(0, magnitudes[:-1])
    allowed_gap = np.minimum(error, np.append(0, error[:-1])) * (previous > 0)
    number = np.empty(len(values), dtype=int)
    number[order] = np.cumsum(magnitudes - previous > allowed_gap)
    return number


def rounded(coef: Array, size: Array) -> Array:
    """Make exact the zeros and the ties that Newton's method left a few rounding errors off."""
    number = classes(coef, size)
    return np.where(number > 0, np.sign(coef) * np.abs(coef)[_leaders(number)], 0.0)


def _leaders(labels: Array) -> Array:
    """For each entry, the first one with the same label."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first[inverse]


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
        """x, with each of its first p entries set from its leader."""
        p = len(self.leader)
        return np.concatenate([self.factor * x[self.leader], x[p:]])


def spanning(coef: Array, step: Array, size: Array, scale: Array, room: int) -> Subspace:
    """The zeros and ties of `coef`, less the `room` that a proximal `step` breaks most.

    Magnitudes are compared as the penalty sees them, times `scale`.
    """
    old = classes(coef * scale, size * scale, SAME)
    new = classes(step * scale, size * scale, SAME)
    sign = np.sign(np.where(old > 0, coef, step))

    # The step breaks each old class into pieces: by new class, and by whether the sign flips.
    flips = (sign * step < 0) & (new > 0)
    _, piece = np.unique((old * (new.max() + 1) + new) * 2 + flips, return_inverse=True)

    # Free the pieces that moved most. Entries that stay at zero have not moved.
    squared_moves = ((step - coef) / size) ** 2 * (old + new > 0)
    move = np.sqrt(np.bincount(piece, squared_moves))
    move[_largest_pieces(piece, old)] = 0  # each of these carries on its old class
    freed = np.zeros(len(move), dtype=bool)
    freed[np.argsort(-move)[: min(room, np.count_nonzero(move))]] = True

    label = np.where(freed[piece], old.max() + 1 + piece, old)
    leader = _leaders(label)
    factor = sign * sign[leader] * scale[leader] / scale
    return Subspace(leader, np.where(label > 0, factor, 0.0))


def _largest_pieces(piece: Array, old: Array) -> Array:
    """The piece with the most entries in each old class but the zeros."""
    count = np.bincount(piece)
    parent = np.zeros(len(count), dtype=int)
    parent[piece] = old
    order = np.lexsort((-count, parent))
    is_first = np.append(True, np.diff(parent[order]) > 0)
    return order[is_first & (parent[order] > 0)]
