"""The cone program  min x'Qx / 2 + c'x  subject to  b - A x in K,  and its KKT residuals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.cones.cones import NONNEG, PSD, SOC, ZERO, Cones, Projection, joined
from convexreg.inputs import Array


class Entries(NamedTuple):
    """A sparse matrix as bare triplets; SciPy's checks would cost more than a small solve."""

    row: Array
    col: Array
    value: Array

    @staticmethod
    def dense(matrix: Array, rows: Array, columns: Array) -> Entries:
        i, j = np.nonzero(matrix)
        return Entries(rows[i], columns[j], matrix[i, j])

    def where(self, mask: Array) -> Entries:
        return Entries(self.row[mask], self.col[mask], self.value[mask])

    def scaled(self, left: Array, right: Array) -> Entries:
        return Entries(self.row, self.col, self.value * left[self.row] * right[self.col])

    def times(self, x: Array, rows: int) -> Array:
        return np.bincount(self.row, self.value * x[self.col], rows).astype(float, copy=False)

    def terms(self, x: Array, rows: int) -> Array:
        """|A| |x|"""
        return np.bincount(self.row, np.abs(self.value * x[self.col]), rows).astype(float, copy=False)

    @property
    def T(self) -> Entries:
        return Entries(self.col, self.row, self.value)


NOTHING = Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
NO_CONES = Cones.scalars(ZERO, 0)


@dataclass(frozen=True, eq=False)
class Block:
    """Part of a program. Its first variables are shared (beta, then the level), the rest its own.

    Raising bound h by one adds column h of `bounds` to b, so `bounds`'z holds the multipliers.
    """

    c: Array
    Q: Entries = NOTHING
    A: Entries = NOTHING
    b: Array = field(default_factory=lambda: NOTHING.value)
    cones: Cones = NO_CONES
    offset: float = 0.0
    bounds: Entries = NOTHING

    def __mul__(self, factor: float) -> Block:
        Q = self.Q._replace(value=factor * self.Q.value)
        return replace(self, c=factor * self.c, Q=Q, offset=factor * self.offset)

    def gradient(self, x: Array) -> Array:
        return self.Q.times(x, len(x)) + self.c

    def objective(self, x: Array) -> float:
        return float(x @ (self.gradient(x) + self.c) / 2 + self.offset)

    def slack(self, x: Array) -> Array:
        return self.b - self.A.times(x, len(self.b))

    def widened(self, shared: int, more: int) -> Block:
        """The block with `more` unused variables after its `shared` ones."""
        place = np.arange(len(self.c))
        place[shared:] += more
        c = np.concatenate([self.c[:shared], np.zeros(more), self.c[shared:]])
        Q = Entries(place[self.Q.row], place[self.Q.col], self.Q.value)
        return replace(self, c=c, Q=Q, A=self.A._replace(col=place[self.A.col]))

    def composed(self, M: Any, d: Array) -> Block:
        """The block in x, where its shared variables were  M x + d.  They must not appear in Q."""
        before, after = M.shape
        shared, own = self.A.where(self.A.col < before), self.A.where(self.A.col >= before)
        product = (sp.csr_array((shared.value, (shared.row, shared.col)), (len(self.b), before)) @ M).tocoo()
        A = Entries(*joined([(*product.coords, product.data), own._replace(col=own.col - before + after)]))
        Q = Entries(self.Q.row - before + after, self.Q.col - before + after, self.Q.value)
        c, b = np.concatenate([self.c[:before] @ M, self.c[before:]]), self.b - shared.times(d, len(self.b))
        return replace(self, c=c, Q=Q, A=A, b=b, offset=self.offset + float(self.c[:before] @ d))

    def at_most(self, bound: float) -> Block:
        """No objective, and one last row that holds the block's linear objective to `bound`."""
        used, last = np.flatnonzero(self.c), len(self.b)
        A = Entries(*joined([self.A, (np.full(len(used), last), used, self.c[used])]))
        cones = Cones.product([self.cones, Cones.scalars(NONNEG, 1)])
        bounds = Entries(np.array([last]), np.zeros(1, int), np.ones(1))
        return Block(0 * self.c, NOTHING, A, np.append(self.b, bound - self.offset), cones, 0.0, bounds)

    def pinned(self, x: Array) -> Block:
        """No objective, and constraints that leave just the minimisers, given one of them.

        Two minimisers of a convex quadratic have the same Q x, and so the same c'x.
        """
        return self._with_same_curvature(x).at_most(float(self.c @ x))

    def complementary(self, x: Array, pressed: Array) -> Block:
        """The same set by complementary slackness: each inequality in the mask `pressed` is an equation.

        Unlike a bound on the objective, this leaves the other inequalities some room.
        """
        block = self._with_same_curvature(x)
        kind = block.cones.kind.copy()
        kind[: len(pressed)][pressed & (kind[: len(pressed)] == NONNEG)] = ZERO
        return replace(block, c=0 * block.c, cones=replace(block.cones, kind=kind))

    def _with_same_curvature(self, x: Array) -> Block:
        curved, rows = np.unique(self.Q.row, return_inverse=True)
        A = Entries(*joined([self.A, (len(self.b) + rows, self.Q.col, self.Q.value)]))
        b = np.concatenate([self.b, self.Q.times(x, len(x))[curved]])
        return Block(self.c, NOTHING, A, b, Cones.product([self.cones, Cones.scalars(ZERO, len(curved))]))

    def on_rays(self, s: Array, held: Array) -> Block:
        """The block with the slack of each curved cone in the mask `held` on the ray through s,
        or at the apex.

        A cone with a multiplier can only move along that ray, and stating so spares the solver a
        constraint that it could meet only to the square root of its precision.
        """
        rows = np.flatnonzero(held & (self.cones.kind > NONNEG))
        apex = self.cones.shared(np.abs(s))[rows] == 0
        rows, zeros = rows[~apex & (self.cones.kind[rows] != PSD)], rows[apex]
        count = int(self.cones.opens[rows].sum())
        length = len(self.c) + np.cumsum(self.cones.opens[rows]) - 1
        signs = (len(self.b) + np.arange(count), len(self.c) + np.arange(count), -np.ones(count))
        A = Entries(*joined([self.A, (rows, length, s[rows]), signs]))
        kind, opens = self.cones.kind.copy(), self.cones.opens.copy()
        kind[rows] = kind[zeros] = ZERO
        opens[rows] = opens[zeros] = True
        cones = Cones.product([Cones(kind, opens, self.cones.exponent), Cones.scalars(NONNEG, count)])
        more = np.zeros(count)
        return replace(self, c=np.append(self.c, more), A=A.where(A.value != 0), b=np.append(self.b, more), cones=cones)


def stack(blocks: Sequence[Block], shared: int) -> Block:
    """The sum of the objectives, under all the constraints."""
    Q, A, bounds, rows, columns = [], [], [], 0, 0
    for block in blocks:
        place = np.arange(len(block.c))
        place[shared:] += columns
        Q.append((place[block.Q.row], place[block.Q.col], block.Q.value))
        A.append((block.A.row + rows, place[block.A.col], block.A.value))
        bounds.append((block.bounds.row + rows, block.bounds.col, block.bounds.value))
        rows, columns = rows + len(block.b), columns + len(block.c) - shared
    c = np.concatenate([np.sum([b.c[:shared] for b in blocks], axis=0), *(b.c[shared:] for b in blocks)])
    b, cones = np.concatenate([b.b for b in blocks]), Cones.product([b.cones for b in blocks])
    offset = sum(b.offset for b in blocks)
    return Block(c, Entries(*joined(Q)), Entries(*joined(A)), b, cones, offset, Entries(*joined(bounds)))


def variable_sizes(block: Block, shared: Array) -> Array:
    """A size for every variable, from the sizes of the shared ones.

    cvxpy's auxiliary variables bound expressions in other variables, so each takes the size of
    the rows that introduce it. Rows with a bound gather many variables, and speak last.
    """
    size = np.zeros(len(block.c))
    size[: len(shared)] = shared
    A, rows = block.A, len(block.b)
    late = np.zeros(rows, dtype=bool)
    late[block.bounds.row] = True
    forced = np.where(block.cones.kind == NONNEG, np.maximum(-block.b, 0), np.abs(block.b))
    # The cone (1 + t, 1 - t, 2a) of a balanced square says that its variables are about 1.
    cap, heads = (np.full(len(size), np.inf), block.cones.starts[block.cones.kind[block.cones.starts] == SOC])
    if len(heads := heads[(block.b[heads] != 0) & (block.b[heads] == np.abs(block.b[heads + 1]))]):
        limit = np.full(rows, np.inf)
        limit[heads] = 4 * block.b[heads]
        np.minimum.at(cap, A.col, block.cones.shared(limit, np.minimum)[A.row] / np.abs(A.value))
    while not size.all():
        known = block.cones.shared(A.terms(size, rows))
        unknown = size[A.col] == 0
        row_size = np.maximum(known, block.cones.shared(forced))
        for ready in (known * ~late, known, row_size):
            if (use := unknown & (ready[A.row] > 0)).any():
                found = np.minimum(row_size[A.row[use]] / np.abs(A.value[use]), cap[A.col[use]])
                np.maximum.at(size, A.col[use], found)
                break
        else:
            size[size == 0] = shared.max()
    return size


class Point(NamedTuple):
    x: Array
    z: Array
    error: float = np.inf  # the largest scaled KKT residual
    # k -> how far rounding may have moved the first k variables, or None if they are not isolated
    drift: Callable[[int], Array | None] | None = None


class Scales(NamedTuple):
    """The sizes of x, of the terms of Qx + c + A'z, of the terms of b - A x, and of z."""

    x: Array
    column: Array
    row: Array
    z: Array


class Residuals(NamedTuple):
    """(Qx + c + A'z, z - projection of z - s), each entry over its scale."""

    stationarity: Array
    cone: Array
    projection: Projection

    @property
    def largest(self) -> float:
        return float(np.abs(np.concatenate([self.stationarity, self.cone])).max())


@dataclass(frozen=True, eq=False)
class Program:
    """A block, the expected size of each variable, and of the loss's gradient in the shared ones."""

    block: Block
    size: Array
    force: Array
    row_size: Array  # the expected size of each row's terms

    @staticmethod
    def of(block: Block, shared: Array, force: Array) -> Program:
        size = variable_sizes(block, shared)
        row_size = block.cones.shared(block.A.terms(size, len(block.b)) + np.abs(block.b))
        return Program(block, size, force, np.where(row_size > 0, row_size, 1.0))

    @staticmethod
    def unforced(block: Block, shared: Array) -> Program:
        """For a block with no loss in it, whose own objective must set the scale."""
        program = Program.of(block, shared, np.zeros(len(shared)))
        energy = np.max((np.abs(block.c) + block.Q.terms(program.size, len(block.c))) * program.size)
        return replace(program, force=(energy or 1.0) / shared)

    @cached_property
    def least_force(self) -> Array:
        """An error this large in a variable's stationarity is as bad as the whole gradient of
        the most delicate coefficient."""
        energy = self.force * self.size[: len(self.force)]
        least_force = (energy[energy > 0].min() if energy.any() else 1.0) / self.size
        least_force[: len(self.force)] = np.maximum(least_force[: len(self.force)], self.force)
        return least_force

    def fixing(self, values: Array) -> Program:
        """The program with its first variables replaced by constants."""
        block, free = self.block, np.arange(len(self.size)) >= len(values)
        x = np.append(values, np.zeros(free.sum()))
        Q, A = (block.Q.where(free[block.Q.row] & free[block.Q.col]), block.A.where(free[block.A.col]))
        return replace(self, block=replace(block, c=block.gradient(x) * free, Q=Q, A=A, b=block.slack(x)))

    def within(self, leader: Array, factor: Array) -> Program:
        """The program after the substitution x_j = factor_j x[leader_j] in its first variables."""
        block, place, weight = self.block, np.arange(len(self.size)), np.ones(len(self.size))
        place[: len(leader)], weight[: len(factor)] = leader, factor
        Q, A = block.Q.scaled(weight, weight), block.A.scaled(np.ones(len(block.b)), weight)
        Q, A = Entries(place[Q.row], place[Q.col], Q.value), A._replace(col=place[A.col])
        c = np.bincount(place, weight * block.c, len(place))
        return replace(self, block=replace(block, c=c, Q=Q.where(Q.value != 0), A=A.where(A.value != 0)))

    def scales(self, x: Array, z: Array, weakest: float = 1.0) -> Scales:
        """With `weakest` below 1, auxiliary variables are held to more than the loss can feel."""
        block, size = self.block, np.maximum(self.size, np.abs(x))
        column = block.Q.terms(x, len(x)) + np.abs(block.c) + block.A.T.terms(block.cones.shared(np.abs(z)), len(x))
        column += self.least_force * np.where(np.arange(len(x)) < len(self.force), 1.0, weakest)
        row = np.maximum(self.row_size, block.cones.shared(block.A.terms(x, len(z))))
        # z_i is large once it shows in some column's stationarity.
        influence = np.zeros(len(z))
        np.maximum.at(influence, block.A.row, np.abs(block.A.value) / column[block.A.col])
        influence = block.cones.shared(influence)
        idle = np.maximum(block.cones.shared(np.abs(z)), self.least_force[0] * self.size[0] / row)
        return Scales(size, column, row, np.divide(1, influence, out=idle, where=influence > 0))

    def residuals(self, x: Array, z: Array, scales: Scales) -> Residuals:
        block = self.block
        stationarity = (block.gradient(x) + block.A.T.times(z, len(x))) / scales.column
        s, z = block.slack(x) / scales.row, z / scales.z
        projection = block.cones.project(z - s)
        return Residuals(stationarity, np.where(projection.diagonal == 1, s, z - projection.z), projection)
