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

    def matrix(self, rows: int, columns: int) -> Any:
        return sp.csr_array((self.value, (self.row, self.col)), shape=(rows, columns))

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
    """Part of a program. Its first variables are shared (beta, then the centred intercept), the rest its own.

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

    @cached_property
    def is_curved_in(self) -> Array:
        """A mask of the variables that Q reads."""
        return np.bincount(self.Q.row, minlength=len(self.c)) > 0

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
        rows, moved_by = len(self.b), after - before
        shared = self.A.where(self.A.col < before)
        own = self.A.where(self.A.col >= before)
        product = (shared.matrix(rows, before) @ M).tocoo()
        return replace(
            self,
            c=np.concatenate([self.c[:before] @ M, self.c[before:]]),
            Q=Entries(self.Q.row + moved_by, self.Q.col + moved_by, self.Q.value),
            A=Entries(*joined([(*product.coords, product.data), own._replace(col=own.col + moved_by)])),
            b=self.b - shared.times(d, rows),
            offset=self.offset + float(self.c[:before] @ d),
        )

    def at_most(self, bound: float) -> Block:
        """No objective, and one last row that holds the block's linear objective to `bound`."""
        used, last = np.flatnonzero(self.c), len(self.b)
        A = Entries(*joined([self.A, (np.full(len(used), last), used, self.c[used])]))
        cones = Cones.product([self.cones, Cones.scalars(NONNEG, 1)])
        bounds = Entries(np.array([last]), np.zeros(1, int), np.ones(1))
        return Block(0 * self.c, NOTHING, A, np.append(self.b, bound - self.offset), cones, 0.0, bounds)

    def priced(self, prices: Array) -> Block:
        """The block with each of its bounds a new, last variable, which costs its price."""
        bounds = self.bounds.row, len(self.c) + self.bounds.col, -self.bounds.value
        return replace(self, c=np.append(self.c, prices), A=Entries(*joined([self.A, bounds])), bounds=NOTHING)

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
        """The block with Q x held at its present value by equations, in place of its quadratic term."""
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
        curved = np.flatnonzero(held & (self.cones.kind > NONNEG))
        is_zero = self.cones.shared(np.abs(s))[curved] == 0
        at_apex = curved[is_zero]
        on_ray = curved[~is_zero & (self.cones.kind[curved] != PSD)]  # a semidefinite face is more than a ray

        # Each ray gets a new variable, length >= 0, and its cone becomes  b - A x = length s.
        count = int(self.cones.opens[on_ray].sum())
        lengths = len(self.c) + np.arange(count)
        along_ray = (on_ray, lengths[np.cumsum(self.cones.opens[on_ray]) - 1], s[on_ray])
        nonnegative = (len(self.b) + np.arange(count), lengths, -np.ones(count))
        A = Entries(*joined([self.A, along_ray, nonnegative]))
        kind, opens = self.cones.kind.copy(), self.cones.opens.copy()
        kind[on_ray] = kind[at_apex] = ZERO
        opens[on_ray] = opens[at_apex] = True
        cones = Cones.product([Cones(kind, opens, self.cones.exponent), Cones.scalars(NONNEG, count)])
        more = np.zeros(count)
        return replace(self, c=np.append(self.c, more), A=A.where(A.value != 0), b=np.append(self.b, more), cones=cones)


def stack(blocks: Sequence[Block], shared: int) -> Block:
    """The sum of the objectives, under all the constraints."""
    Q, A, bounds = [], [], []
    rows = columns = 0
    for block in blocks:
        place = np.arange(len(block.c))
        place[shared:] += columns
        Q.append((place[block.Q.row], place[block.Q.col], block.Q.value))
        A.append((block.A.row + rows, place[block.A.col], block.A.value))
        bounds.append((block.bounds.row + rows, block.bounds.col, block.bounds.value))
        rows += len(block.b)
        columns += len(block.c) - shared
    shared_cost = np.sum([block.c[:shared] for block in blocks], axis=0)
    c = np.concatenate([shared_cost, *(block.c[shared:] for block in blocks)])
    b = np.concatenate([block.b for block in blocks])
    cones = Cones.product([block.cones for block in blocks])
    offset = sum(block.offset for block in blocks)
    return Block(c, Entries(*joined(Q)), Entries(*joined(A)), b, cones, offset, Entries(*joined(bounds)))


def variable_sizes(block: Block, shared: Array) -> Array:
    """A size for every variable, from the sizes of the shared ones.

    cvxpy's auxiliary variables bound expressions in other variables, so each takes the size of
    the rows that introduce it: size_j = max_i (the known terms of row i) / |A_ij|.
    """
    A, cones, rows = block.A, block.cones, len(block.b)
    size = np.zeros(len(block.c))
    size[: len(shared)] = shared
    has_bound = np.zeros(rows, dtype=bool)
    has_bound[block.bounds.row] = True
    # An inequality that holds at x = 0 forces no size on its variables.
    constants = cones.shared(np.where(cones.kind == NONNEG, np.maximum(-block.b, 0), np.abs(block.b)))
    limit = _size_limits(block)
    while not size.all():
        known = cones.shared(A.terms(size, rows))
        row_size = np.maximum(known, constants)
        unknown = size[A.col] == 0
        # Rows with a bound gather many variables, so they are asked later, and bare constants last.
        for evidence in (known * ~has_bound, known, row_size):
            use = unknown & (evidence[A.row] > 0)
            if use.any():
                found = row_size[A.row[use]] / np.abs(A.value[use])
                np.maximum.at(size, A.col[use], np.minimum(found, limit[A.col[use]]))
                break
        else:
            size[size == 0] = shared.max()
    return size


def _size_limits(block: Block) -> Array:
    """The cone (1 + t, 1 - t, 2a) of a balanced square says that its variables are about 1."""
    A, b, cones = block.A, block.b, block.cones
    limit = np.full(len(block.c), np.inf)
    heads = cones.starts[cones.kind[cones.starts] == SOC]
    squares = heads[(b[heads] != 0) & (b[heads] == np.abs(b[heads + 1]))]
    if len(squares):
        row_limit = np.full(len(b), np.inf)
        row_limit[squares] = 4 * b[squares]
        np.minimum.at(limit, A.col, cones.shared(row_limit, np.minimum)[A.row] / np.abs(A.value))
    return limit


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
        gradient = np.abs(block.c) + block.Q.terms(program.size, len(block.c))
        objective = np.max(gradient * program.size) or 1.0
        return replace(program, force=objective / shared)

    @cached_property
    def least_gradient(self) -> Array:
        """For each variable, the error in stationarity that costs as much as a shared one's whole gradient."""
        shared = len(self.force)
        costs = self.force * self.size[:shared]
        least_cost = costs[costs > 0].min() if (costs > 0).any() else 1.0
        gradient = least_cost / self.size
        gradient[:shared] = np.maximum(gradient[:shared], self.force)
        return gradient

    def fixing(self, values: Array) -> Program:
        """The program with its first variables replaced by constants."""
        block, free = self.block, np.arange(len(self.size)) >= len(values)
        x = np.append(values, np.zeros(free.sum()))
        Q = block.Q.where(free[block.Q.row] & free[block.Q.col])
        A = block.A.where(free[block.A.col])
        return replace(self, block=replace(block, c=block.gradient(x) * free, Q=Q, A=A, b=block.slack(x)))

    def within(self, leader: Array, factor: Array) -> Program:
        """The program after the substitution x_j = factor_j x[leader_j] in its first variables."""
        block = self.block
        place, weight = np.arange(len(self.size)), np.ones(len(self.size))
        place[: len(leader)] = leader
        weight[: len(factor)] = factor
        Q = Entries(place[block.Q.row], place[block.Q.col], block.Q.scaled(weight, weight).value)
        A = Entries(block.A.row, place[block.A.col], block.A.value * weight[block.A.col])
        c = np.bincount(place, weight * block.c, len(place))
        return replace(self, block=replace(block, c=c, Q=Q.where(Q.value != 0), A=A.where(A.value != 0)))

    def scales(self, x: Array, z: Array, weakest: float = 1.0) -> Scales:
        """With `weakest` below 1, auxiliary variables are held to more than the loss can feel."""
        block, A, cones = self.block, self.block.A, self.block.cones
        z_size = cones.shared(np.abs(z))
        column = block.Q.terms(x, len(x)) + np.abs(block.c) + A.T.terms(z_size, len(x))
        is_shared = np.arange(len(x)) < len(self.force)
        column += self.least_gradient * np.where(is_shared, 1.0, weakest)
        row = np.maximum(self.row_size, cones.shared(A.terms(x, len(z))))
        # z_i is large once it shows in some column's stationarity or, for a row with no variable, in the cost.
        influence = np.zeros(len(z))
        np.maximum.at(influence, A.row, np.abs(A.value) / column[A.col])
        influence = cones.shared(influence)
        z_scale = np.maximum(z_size, self.least_gradient[0] * self.size[0] / row)
        np.divide(1, influence, out=z_scale, where=influence > 0)
        return Scales(np.maximum(self.size, np.abs(x)), column, row, z_scale)

    def residuals(self, x: Array, z: Array, scales: Scales) -> Residuals:
        block = self.block
        stationarity = (block.gradient(x) + block.A.T.times(z, len(x))) / scales.column
        s = block.slack(x) / scales.row
        z = z / scales.z
        projection = block.cones.project(z - s)
        # Where the projection is the identity, z - (z - s) would lose the digits of a small s.
        cone = np.where(projection.diagonal == 1, s, z - projection.z)
        return Residuals(stationarity, cone, projection)
