"""Terms as cone blocks, each with its way back from the cone multipliers to the term's dual variable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.cones.cones import NONNEG, SOC, ZERO, Cones, joined
from convexreg.cones.program import NOTHING, Block, Entries, stack
from convexreg.inputs import Array
from convexreg.memory import require_memory
from convexreg.terms.constraints import LinearConstraint
from convexreg.terms.general import ConeDual, General
from convexreg.terms.groups import Groups
from convexreg.terms.kinked import Kinked
from convexreg.terms.smooth import Linear, Square
from convexreg.terms.sorted_l1 import SortedL1
from convexreg.terms.term import Composite, Map

BYTES_A_CONE_ROW = 2000  # about what the program, Clarabel and Newton's factor take between them


class Piece(NamedTuple):
    block: Block
    dual: Callable[[Array, Array, float], Any]  # of its own variables, its multipliers and its weight


@dataclass(frozen=True, eq=False)
class Compiled:
    """Several terms as one block."""

    block: Block
    pieces: Sequence[Piece]
    size: int  # of the terms' own argument

    def duals(self, own: Array, z: Array, weight: float) -> tuple[Any, ...]:
        found, column, row = [], 0, 0
        for block, dual in self.pieces:
            columns, rows = len(block.c) - self.size, len(block.b)
            found.append(dual(own[column : column + columns], z[row : row + rows], weight))
            column, row = column + columns, row + rows
        return tuple(found)


class Compiler:
    """Compiles some terms in `size` variables, to be followed by `more` that they do not use."""

    def __init__(self, terms: Sequence[Any], size: int, more: int = 0) -> None:
        self.terms, self.size, self.more = terms, size, more
        self._generals: dict[int, General] = {}
        self._compiled: dict[Any, Compiled] = {}

    def near(self, points: Sequence[Array], quadratic: bool = True, typical: bool = False) -> Compiled:
        """A block whose cones are balanced near `points`. Unless `quadratic`, its objective is linear."""
        forms = []
        for term in self.terms:
            general = self._general(term, quadratic)
            at = points if general is term else [term.argument(point) for point in points] if general else ()
            forms.append(general and general.form(quadratic, *at, typical=typical))
        if (key := (quadratic, *forms)) not in self._compiled:
            pieces = [self._piece(term, form, quadratic) for term, form in zip(self.terms, forms, strict=True)]
            blocks = [Block(np.zeros(self.size)), *(piece.block for piece in pieces)]
            self._compiled[key] = Compiled(stack(blocks, self.size).widened(self.size, self.more), pieces, self.size)
        return self._compiled[key]

    def _general(self, term: Any, quadratic: bool) -> General | None:
        """What cvxpy is to compile for a term, or None if its cones are written out below."""
        if isinstance(term, General):
            return term
        if isinstance(term, LinearConstraint) or type(h := term.function) in WRITTEN_OUT.keys() - {Square}:
            return None
        if quadratic and isinstance(h, Square):
            return None
        if id(term) not in self._generals:
            a = cp.Variable(term.argument.matrix(self.size).shape[0])
            self._generals[id(term)] = General(h.expression(a), a)
        return self._generals[id(term)]

    def _piece(self, term: Any, form: Any, quadratic: bool) -> Piece:
        if isinstance(term, General):
            return Piece(term.block(form), lambda own, z, _: ConeDual(form, own, z))
        if isinstance(term, LinearConstraint):
            rows = _entries(term.argument, self.size)
            cones = Cones.scalars(ZERO if term.equality else NONNEG, term.argument.A.shape[0])
            return Piece(Block(np.zeros(self.size), NOTHING, rows, -term.argument.b, cones), lambda own, z, _: z)
        h, argument = term.function, term.argument
        is_plain = argument.A is None and argument.b is None
        if form is not None:
            inner = self._generals[id(term)].block(form)
        elif isinstance(h, Square) and is_plain:
            used = np.flatnonzero(h.weights)
            inner = Block(np.zeros(self.size), Entries(used, used, 2 * h.weights[used]))
        else:
            inner = WRITTEN_OUT[type(h)](h)
        if is_plain and isinstance(h, Square | Linear):
            return Piece(inner, lambda own, z, _: None)
        return _composed(inner, term, self.size)


def _composed(inner: Block, term: Composite, size: int) -> Piece:
    """A block in a, as a block in x. The force that it exerts on a is the term's dual variable."""
    offset = term.argument(np.zeros(size))

    def dual(own: Array, z: Array, weight: float) -> Array:
        return (weight * inner.c + inner.A.T.times(z, len(inner.c)))[: len(offset)]

    is_plain = term.argument.A is None and term.argument.b is None
    return Piece(inner if is_plain else inner.composed(term.argument.matrix(size), offset), dual)


def _entries(argument: Map, size: int) -> Entries:
    A = argument.matrix(size)
    return Entries(np.repeat(np.arange(A.shape[0]), np.diff(A.indptr)), A.indices.astype(int), A.data)


def _kinked(h: Kinked) -> Block:
    """steepness't,  with t >= high a / steepness and t >= low a / steepness."""
    used, steepness = np.flatnonzero(h.high > h.low), h.steepness(h.high)
    count, ones = len(used), np.ones(len(used))
    rows, t = np.arange(count), len(h.high) + np.arange(count)
    high, low = (slope[used] / steepness[used] for slope in (h.high, h.low))
    A = Entries(*joined([(rows, used, high), (rows, t, -ones), (rows + count, used, low), (rows + count, t, -ones)]))
    c = np.concatenate([h.high * (h.high == h.low), steepness[used]])
    return Block(c, NOTHING, A.where(A.value != 0), np.zeros(2 * count), Cones.scalars(NONNEG, 2 * count))


def _groups(h: Groups) -> Block:
    """weights't,  with each (t_g, a_g) in a second-order cone."""
    cones, size = Cones.of(SOC, h.sizes + 1), int(h.sizes.sum())
    columns = np.where(cones.opens, size + cones.number, np.cumsum(~cones.opens) - 1)
    A = Entries(np.arange(len(columns)), columns, -np.ones(len(columns)))
    return Block(np.concatenate([np.zeros(size), h.weights]), NOTHING, A, np.zeros(len(columns)), cones)


def _sorted_l1(h: SortedL1) -> Block:
    """sum_i t_i + sum_k count_k q_k,  with s >= |a|, t >= 0, and t_i + q_k >= w_k s_i for each distinct weight w_k.

    It is the dual of assigning the weights to the entries. The weights are taken as shares of the first.
    """
    size, (weights, counts) = len(h.weights), np.unique(h.weights[h.weights > 0] / h.weights[0], return_counts=True)
    require_memory(BYTES_A_CONE_ROW * size * len(weights), "The sorted l1 norm's cones")
    a, s, t = np.arange(3 * size).reshape(3, size)
    k, i = np.divmod(np.arange(len(weights) * size), size)
    pairs = 3 * size + np.arange(len(i))
    above_a: list[Any] = [(a, a, 1.0), (a, s, -1.0), (size + a, a, -1.0), (size + a, s, -1.0)]
    above_zero = [(2 * size + a, t, -1.0)]
    above_pairs = [(pairs, s[i], weights[k]), (pairs, t[i], -1.0), (pairs, 3 * size + k, -1.0)]
    parts = above_a + above_zero + above_pairs
    A = Entries(*joined([(row, column, np.broadcast_to(value, row.shape)) for row, column, value in parts]))
    c = h.weights[0] * np.concatenate([np.zeros(2 * size), np.ones(size), counts])
    rows = 3 * size + len(pairs)
    return Block(c, NOTHING, A, np.zeros(rows), Cones.scalars(NONNEG, rows))


def _square(h: Square) -> Block:
    """weights'w^2,  with a - w = 0."""
    size = len(h.weights)
    rows, ones = np.arange(size), np.ones(size)
    A = Entries(*joined([(rows, rows, ones), (rows, rows + size, -ones)]))
    Q = Entries(rows + size, rows + size, 2 * h.weights)
    return Block(np.zeros(2 * size), Q, A, np.zeros(size), Cones.scalars(ZERO, size))


WRITTEN_OUT: dict[type, Callable[[Any], Block]] = {
    Kinked: _kinked,
    Groups: _groups,
    SortedL1: _sorted_l1,
    Square: _square,
    Linear: lambda h: Block(h.weights),
}
