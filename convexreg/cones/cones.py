"""Products of cones, and the projection on their dual with its derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from convexreg.cones import projections
from convexreg.inputs import Array

ZERO, NONNEG, SOC, PSD, EXP, POWER = range(6)

# Differences give a derivative to 8 digits. That sets how fast Newton's method converges, not where.
DIFFERENCE_STEP = 1e-8  # of a point's size: about sqrt(EPS), where truncation and rounding balance
LEAST_SIZE = 1e-8  # gives the origin a step too
UNMOVED = 1e-6  # of that step, so some 50 EPS of the point: a smaller change is the projection's rounding


class Factor(NamedTuple):
    """The entries of a sparse matrix that has a column for each rank-one term."""

    row: Array
    term: Array
    value: Array


NO_FACTOR = Factor(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


class Projection(NamedTuple):
    """z, and dz/du = diag(diagonal) + left right', where each factor has `terms` columns."""

    z: Array
    diagonal: Array
    left: Factor
    right: Factor
    terms: int


@dataclass(frozen=True, eq=False)
class Cones:
    """For each row: its kind of cone, whether it opens a cone, and its exponent in a power cone."""

    kind: Array
    opens: Array
    exponent: Array

    @staticmethod
    def of(kind: int, sizes: Sequence[int] | Array, exponent: Sequence[float] = ()) -> Cones:
        """Cones of one kind, with `sizes` rows each."""
        rows = int(np.sum(sizes))
        opens = np.zeros(rows, dtype=bool)
        opens[np.cumsum(sizes, dtype=int) - np.array(sizes, dtype=int)] = True
        return Cones(np.full(rows, kind), opens, np.array(exponent) if exponent else np.zeros(rows))

    @staticmethod
    def scalars(kind: int, rows: int) -> Cones:
        return Cones(np.full(rows, kind), np.ones(rows, dtype=bool), np.zeros(rows))

    @staticmethod
    def product(parts: Sequence[Cones]) -> Cones:
        fields = zip(*((part.kind, part.opens, part.exponent) for part in parts), strict=True)
        return Cones(*(np.concatenate(field) for field in fields))

    def take(self, rows: Array) -> Cones:
        return Cones(self.kind[rows], self.opens[rows], self.exponent[rows])

    @cached_property
    def number(self) -> Array:
        """The cone that each row belongs to."""
        return np.cumsum(self.opens) - 1

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(self.opens)

    @cached_property
    def polyhedral(self) -> bool:
        return bool(self.kind.max(initial=0) <= NONNEG)

    @property
    def iterative(self) -> bool:
        """Whether projecting on some cone takes an iteration."""
        return bool(self.kind.max(initial=0) > SOC)

    def shared(self, values: Array, pick: np.ufunc = np.maximum) -> Array:
        """The largest value in each cone, for all its rows: a cone can only be scaled whole."""
        if self.polyhedral:
            return values
        return pick.reduceat(values, self.starts)[self.number]

    def families(self) -> Iterator[tuple[Array, Callable[[Array], Array]]]:
        """Like cones beyond the second-order ones: their rows, one cone a row, and projection."""
        sizes = np.diff(self.starts, append=len(self.kind))
        kinds = self.kind[self.starts]
        for kind, size in sorted(set(zip(kinds[kinds > SOC], sizes[kinds > SOC], strict=True))):
            rows = self.starts[(kinds == kind) & (sizes == size), None] + np.arange(size)
            if kind == PSD:
                yield rows, projections.semidefinite
            elif kind == EXP:
                yield rows, projections.exponential
            else:
                yield rows, partial(projections.power, self.exponent[rows[:, :-1]])

    def project(self, u: Array) -> Projection:
        """argmin |z - u| over the dual cone, with its derivative."""
        # The dual of the zero cone is the whole line, and the half-line is its own dual.
        diagonal = ((self.kind == ZERO) | (u > 0)).astype(float)
        if self.polyhedral:
            return Projection(diagonal * u, diagonal, NO_FACTOR, NO_FACTOR, 0)
        projection = self._with_second_order(u, diagonal)
        for rows, project in self.families():
            projection = _with_family(projection, u, rows, project)
        return projection

    def _with_second_order(self, u: Array, diagonal: Array) -> Projection:
        """The projection on the scalar cones, which `diagonal` gives, and on the cones |v| <= t.

        The point (t, v) has the eigenvalues t +- |v| along (1, +-v / |v|), and keeps the positive ones.
        """
        second_order = self.kind == SOC
        t = u[self.starts][self.number]
        length = np.sqrt(np.bincount(self.number, (u * ~self.opens) ** 2))[self.number]
        inside = (t >= length) & (t > 0)
        diagonal[second_order] = inside[second_order]
        z = diagonal * u

        rows = np.flatnonzero(second_order & (np.abs(t) < length))  # one eigenvalue of each sign
        head, t, length = self.opens[rows], t[rows], length[rows]
        plus = np.where(head, 1, u[rows] / length)
        minus = np.where(head, 1, -plus)
        share = (1 + t / length) / 2
        z[rows] = share * length * plus

        # The derivative is 1 along `plus`, 0 along `minus`, and `share` across both.
        diagonal[rows] = share
        term = 2 * (np.cumsum(head) - 1)
        places = np.concatenate([rows, rows]), np.concatenate([term, term + 1])
        left = Factor(*places, np.concatenate([(1 - share) * plus / 2, -share * minus / 2]))
        right = Factor(*places, np.concatenate([plus, minus]))
        return Projection(z, diagonal, left, right, 2 * int(head.sum()))


def _with_family(so_far: Projection, u: Array, rows: Array, project: Callable[[Array], Array]) -> Projection:
    """Fill in z = u + project(-u) on `rows` (Moreau's identity), and its derivative by differences."""
    point = np.nan_to_num(u[rows], posinf=0, neginf=0)
    size = point.shape[-1]
    h = DIFFERENCE_STEP * np.maximum(np.abs(point).max(axis=1, keepdims=True), LEAST_SIZE)
    # Axis 0 runs over the point itself, and then the point moved along each coordinate.
    moved = point + np.vstack([np.zeros(size), np.eye(size)])[:, None] * h
    images = moved + project(-moved)

    # The derivative is the identity inside the dual cone, and zero inside its polar.
    inside = (np.abs(images - moved) <= UNMOVED * h).all(axis=(0, 2))
    polar = (np.abs(images) <= UNMOVED * h).all(axis=(0, 2))
    z, diagonal = so_far.z, so_far.diagonal
    z[rows] = np.where(inside[:, None], point, images[0] * ~polar[:, None])
    diagonal[rows] = inside[:, None]

    # Elsewhere each coordinate adds a term: its difference quotient times its unit vector.
    between = ~(inside | polar)
    rows = rows[between]
    quotients = (images[1:, between] - images[0, between]) / h[between]
    term = so_far.terms + np.arange(rows.size).reshape(rows.shape)
    left = Factor(*(part.ravel() for part in np.broadcast_arrays(rows, term.T[..., None], quotients)))
    right = Factor(rows.ravel(), term.ravel(), np.ones(rows.size))
    left = Factor(*joined([so_far.left, left]))
    right = Factor(*joined([so_far.right, right]))
    return Projection(z, diagonal, left, right, so_far.terms + rows.size)


def joined(entries: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    """The sum of sparse matrices, each given as (rows, columns, values)."""
    rows, columns, values = (np.concatenate(field) for field in zip(*entries, strict=True))
    return rows, columns, values
