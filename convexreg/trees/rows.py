"""A loss on some of its rows, with each row's term kept whole: its y, and every constant of its own."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.axis_atom import AxisAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.huber import HuberPerspectiveAtom

from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.trees.affine import flat, is_linear_atom, jacobians, selection, spread, weighted_parts
from convexreg.trees.atoms import RunningLogSumExp

ENTRYWISE: Any = (Elementwise, HuberPerspectiveAtom)
SYMMETRIC: Any = (cp.Pnorm, cp.norm1, cp.norm_inf, cp.max, cp.log_sum_exp, cp.sum_largest, cp.quad_over_lin)
TIED = (
    "This loss ties rows together, so it has no meaning on a sample of them. "
    "Zero weights, cross-validation and the bootstrap need a loss in which each term reads one row of eta."
)


def sources(atom: Any) -> list[tuple[Any, Any]]:
    """(arg, S) for each argument that varies: S[i, j] > 0 where entry i of the atom reads entry j of it."""
    if is_linear_atom(atom):
        return [(arg, abs(J)) for arg, J in jacobians(atom)[0]]
    varying = [arg for arg in atom.args if not arg.is_constant()]
    if isinstance(atom, ENTRYWISE):
        return [(arg, selection(spread(arg.shape, atom.shape), arg.size)) for arg in varying]
    if _reduces_one_axis(atom):
        inner = atom.args[0]
        slices = np.moveaxis(np.arange(inner.size).reshape(inner.shape), atom.axis, -1)
        pointers = np.arange(atom.size + 1) * slices.shape[-1]
        of_inner = sp.csr_array((np.ones(slices.size), slices.ravel(), pointers))
        return [(arg, of_inner if arg is inner else selection(np.zeros(atom.size, int), 1)) for arg in varying]
    return [(arg, sp.csr_array(np.ones((atom.size, arg.size)))) for arg in varying]


def _reduces_one_axis(atom: Any) -> bool:
    if not isinstance(atom, AxisAtom) or not isinstance(atom.axis, int) or atom.args[0].ndim != 2:
        return False
    return atom.size * atom.args[0].shape[atom.axis] == atom.args[0].size and all(a.size == 1 for a in atom.args[1:])


def _has_rows(variable: cp.Variable, n: int) -> bool:
    return variable.shape[:1] == (n,)


def dependence(expr: Any, n: int) -> Any:
    """A matrix with a positive entry (i, j) where entry i of `expr` depends on row j of a variable with n rows."""
    if expr.is_constant() or not (expr.args or _has_rows(expr, n)):
        return sp.csr_array((expr.size, n))
    if not expr.args:
        return selection(np.arange(expr.size) // (expr.size // n), n)
    total = sum(S @ dependence(arg, n) for arg, S in sources(expr))
    return sp.csr_array(total != 0, dtype=float)


def entries(expr: Any, chosen: Array, rows: Array | None, eta: Any) -> Any:
    """The vector of the `chosen` entries of `expr`, and nothing of the others.

    With no `rows`, eta takes the variable's place. Otherwise eta is a `Sample`, and entry k reads its row rows[k].
    """
    if expr.is_constant():
        return cp.Constant(flat(expr)[chosen])
    if not expr.args:
        return _picked(eta, chosen) if rows is None else eta.entries(expr, chosen, rows)
    if is_linear_atom(expr):
        return _entries_of_sum(expr, chosen, rows, eta)
    if isinstance(expr, ENTRYWISE):
        return expr.copy([entries(arg, spread(arg.shape, expr.shape)[chosen], rows, eta) for arg in expr.args])
    if _reduces_one_axis(expr):
        return _entries_of_reduction(expr, chosen, rows, eta)
    if isinstance(expr, RunningLogSumExp) and rows is None:
        return RunningLogSumExp(entries(expr.args[0], np.arange(chosen.max() + 1), None, eta))[chosen]
    # Each entry of any other atom reads the whole of its arguments.
    if rows is None:
        return _whole_atom(expr, None, eta)[chosen]
    return cp.hstack([_whole_atom(expr, row, eta)[[entry]] for entry, row in zip(chosen, rows, strict=True)])


def _picked(variable: Any, places: Array) -> Any:
    vector = variable if variable.ndim == 1 else cp.vec(variable, order="C")
    return vector if np.array_equal(places, np.arange(vector.size)) else vector[places]


def _entries_of_sum(expr: Any, chosen: Array, rows: Array | None, eta: Any) -> Any:
    parts, offset = jacobians(expr)
    total = cp.Constant(offset[chosen])
    for arg, J in parts:
        used = sp.coo_array(J[chosen])
        used.eliminate_zeros()
        if used.nnz:
            combine = sp.csr_array((used.data, (used.row, np.arange(used.nnz))), shape=(len(chosen), used.nnz))
            total = total + combine @ entries(arg, used.col, None if rows is None else rows[used.row], eta)
    return total


def _entries_of_reduction(expr: Any, chosen: Array, rows: Array | None, eta: Any) -> Any:
    inner, kept_axis = expr.args[0], 1 - expr.axis % 2
    slices = np.arange(inner.size).reshape(inner.shape).take(chosen, axis=kept_axis)
    owners = None if rows is None else np.broadcast_to(np.expand_dims(rows, expr.axis), slices.shape).ravel()
    block = cp.reshape(entries(inner, slices.ravel(), owners, eta), slices.shape, order="C")
    others = [_whole(arg, None if rows is None else rows[0], eta) for arg in expr.args[1:]]  # they read no other row
    return cp.vec(expr.copy([block, *others]), order="C")


def _whole_atom(atom: Any, row: int | None, eta: Any) -> Any:
    return cp.vec(atom.copy([_whole(arg, row, eta) for arg in atom.args]), order="C")


def _whole(expr: Any, row: int | None, eta: Any) -> Any:
    if expr.is_constant():
        return expr
    rows = None if row is None else np.full(expr.size, row)
    return cp.reshape(entries(expr, np.arange(expr.size), rows, eta), expr.shape, order="C")


def _own_rows(expr: Any, n: int) -> bool:
    """Whether `expr` has n rows, and its row i depends on row i alone."""
    reads = dependence(expr, n).tocoo()
    return _has_rows(expr, n) and bool((reads.row // (expr.size // n) == reads.col).all())


def terms_by_row(loss: Any, n: int) -> Any | None:
    """A vector with row i's term in place i that sums to the loss; None if some term reads two rows.

    What reads no row is shared equally among them.
    """
    if loss.ndim == 1 and _own_rows(loss, n):
        return loss
    parts, constant = weighted_parts(cp.sum(loss))
    total = cp.Constant(np.full(n, constant / n))
    for weights, atom in map(_entry_by_entry, parts):
        reads = sp.csr_array(sp.diags_array(1.0 * (weights != 0)) @ dependence(atom, n))
        reads.eliminate_zeros()
        counts = np.diff(reads.indptr)
        if counts.max() > 1:
            return None
        vector, varies = cp.vec(atom, order="C"), np.flatnonzero(counts)
        total = total + sp.csr_array((weights[varies], (reads.indices, varies)), shape=(n, atom.size)) @ vector
        if (shared := weights * (counts == 0)).any():
            total = total + shared / n @ vector
    return total


def _entry_by_entry(summand: tuple[Array, Any]) -> tuple[Array, Any]:
    """norm1 and sum_squares as the sums that they are."""
    weights, atom = summand
    if atom.size == 1 and isinstance(atom, cp.norm1):
        return np.full(atom.args[0].size, weights[0]), cp.abs(atom.args[0])
    if atom.size == 1 and isinstance(atom, cp.quad_over_lin):
        x, divisor = atom.args
        if divisor.is_constant():
            return np.full(x.size, weights[0] / flat(divisor)[0]), cp.square(x)
        return np.full(x.size, weights[0]), cp.quad_over_lin(cp.reshape(x, (1, x.size), order="C"), divisor, axis=0)
    return weights, atom


class Sample:
    """Some of n rows, which may repeat. Each variable that has n rows gets a copy with a row for each of these."""

    def __init__(self, n: int, rows: Array) -> None:
        self.n, self.rows = n, rows
        self.copies: dict[int, tuple[cp.Variable, cp.Variable]] = {}

    def copy(self, variable: cp.Variable) -> cp.Variable:
        if id(variable) not in self.copies:
            signs = {"nonneg": variable.is_nonneg(), "nonpos": variable.is_nonpos()}
            shape = (len(self.rows), *variable.shape[1:])
            self.copies[id(variable)] = variable, cp.Variable(shape, name=variable.name(), **signs)
        return self.copies[id(variable)][1]

    def bounds(self) -> list[Any]:
        """Of the copies, whose attributes hold only their signs."""
        bounded = [variable for variable, _ in self.copies.values() if variable.attributes["bounds"]]
        return [self.constraint(rule) for variable in bounded for rule in variable.domain]

    def entries(self, variable: cp.Variable, chosen: Array, rows: Array) -> Any:
        if not _has_rows(variable, self.n):
            return _picked(variable, chosen)
        width = variable.size // self.n
        return _picked(self.copy(variable), rows * width + chosen % width)

    def _of_own_rows(self, expr: Any) -> Any:
        width = expr.size // self.n
        chosen = (width * self.rows[:, None] + np.arange(width)).ravel()
        return entries(expr, chosen, np.repeat(np.arange(len(self.rows)), width), self)

    def loss(self, loss: Any) -> Any:
        if (terms := terms_by_row(loss, self.n)) is not None:
            return self._of_own_rows(terms) if loss.shape == (self.n,) else cp.sum(self._of_own_rows(terms))
        # What is left to try is a function of one norm, or the like, of a vector with one entry a row.
        varying = [arg for arg in loss.args if not arg.is_constant()]
        if loss.size == 1 and len(varying) == 1:
            is_pooled = isinstance(loss, SYMMETRIC) and varying[0].ndim == 1 and _own_rows(varying[0], self.n)
            if is_pooled or varying[0].size == 1:
                return loss.copy([arg if arg.is_constant() else self.loss(arg) for arg in loss.args])
        raise InputError(TIED)

    def constraint(self, rule: Any) -> Any:
        if not dependence(rule.expr, self.n).count_nonzero():
            return rule
        if not _own_rows(rule.expr, self.n):
            raise InputError(TIED)
        return type(rule)(self._of_own_rows(rule.expr), cp.Constant(0.0))
