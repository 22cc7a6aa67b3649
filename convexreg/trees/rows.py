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
from convexreg.trees.affine import affine, flat, is_linear_atom, jacobians, selection, spread, summands

ENTRYWISE: Any = (Elementwise, HuberPerspectiveAtom)
SYMMETRIC: Any = (cp.Pnorm, cp.norm1, cp.norm_inf, cp.max, cp.log_sum_exp, cp.sum_largest, cp.quad_over_lin)


def sources(atom: Any) -> list[tuple[Any, Any]]:
    """(arg, S) for each argument that varies: S[i, j] > 0 where entry i of the atom reads entry j of it."""
    if is_linear_atom(atom):
        return [(arg, abs(J)) for arg, J in jacobians(atom)[0]]
    varying = [arg for arg in atom.args if not arg.is_constant()]
    if isinstance(atom, ENTRYWISE):
        return [(arg, selection(spread(arg.shape, atom.shape), arg.size)) for arg in varying]
    if _reduces_one_axis(atom):
        slices = np.moveaxis(np.arange(varying[0].size).reshape(varying[0].shape), atom.axis, -1)
        pointers = np.arange(atom.size + 1) * slices.shape[-1]
        return [(varying[0], sp.csr_array((np.ones(slices.size), slices.ravel(), pointers)))]
    return [(arg, sp.csr_array(np.ones((atom.size, arg.size)))) for arg in varying]


def _reduces_one_axis(atom: Any) -> bool:
    if not isinstance(atom, AxisAtom) or not isinstance(atom.axis, int) or atom.args[0].ndim != 2:
        return False
    return atom.size * atom.args[0].shape[atom.axis] == atom.args[0].size and all(
        a.is_constant() for a in atom.args[1:]
    )


def dependence(expr: Any, size: int) -> Any:
    """A matrix with a positive entry (i, j) where entry i of `expr` depends on entry j of the variable."""
    if expr.is_constant() or not expr.args:
        return affine(expr, size).A
    total = sum(S @ dependence(arg, size) for arg, S in sources(expr))
    return sp.csr_array(total != 0, dtype=float)


def entries(expr: Any, chosen: Array, rows: Array | None, eta: Any) -> Any:
    """The vector of the `chosen` entries of `expr`, and nothing of the others.

    Entry k reads eta[rows[k]] wherever it read the old variable; with no `rows`, the same entry of eta.
    """
    if expr.is_constant():
        return cp.Constant(flat(expr)[chosen])
    if not expr.args:
        place = chosen if rows is None else rows
        return eta if np.array_equal(place, np.arange(eta.size)) else eta[place]
    if is_linear_atom(expr):
        return _entries_of_sum(expr, chosen, rows, eta)
    if isinstance(expr, ENTRYWISE):
        return expr.copy([entries(arg, spread(arg.shape, expr.shape)[chosen], rows, eta) for arg in expr.args])
    if _reduces_one_axis(expr):
        return _entries_of_reduction(expr, chosen, rows, eta)
    # Each entry of any other atom reads the whole of its arguments.
    if rows is None:
        return _whole_atom(expr, None, eta)[chosen]
    return cp.hstack([_whole_atom(expr, row, eta)[[entry]] for entry, row in zip(chosen, rows, strict=True)])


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
    return cp.vec(expr.copy([block, *expr.args[1:]]), order="C")


def _whole_atom(atom: Any, row: int | None, eta: Any) -> Any:
    return cp.vec(atom.copy([_whole(arg, row, eta) for arg in atom.args]), order="C")


def _whole(expr: Any, row: int | None, eta: Any) -> Any:
    if expr.is_constant():
        return expr
    rows = None if row is None else np.full(expr.size, row)
    return cp.reshape(entries(expr, np.arange(expr.size), rows, eta), expr.shape, order="C")


def _own_rows(expr: Any, n: int) -> bool:
    """Whether `expr` has n entries, and entry i depends on row i alone."""
    reads = dependence(expr, n).tocoo()
    return expr.shape == (n,) and bool((reads.row == reads.col).all())


def terms_by_row(loss: Any, n: int) -> Any | None:
    """A vector with row i's term in place i that sums to the loss; None if some term reads two rows."""
    if _own_rows(loss, n):
        return loss
    eta = loss.variables()[0]
    parts, linear, constant = summands(cp.sum(loss), n)
    total = cp.multiply(linear, eta) + constant / n
    for weights, atom in map(_entry_by_entry, parts):
        reads = sp.csr_array(sp.diags_array(1.0 * (weights != 0)) @ dependence(atom, n))
        reads.eliminate_zeros()
        counts = np.diff(reads.indptr)
        if counts.max() > 1:
            return None
        vector, varies = cp.vec(atom, order="C"), np.flatnonzero(counts)
        total = total + sp.csr_array((weights[varies], (reads.indices, varies)), shape=(n, atom.size)) @ vector
    return total


def _entry_by_entry(summand: tuple[Array, Any]) -> tuple[Array, Any]:
    """norm1 and sum_squares as the sums that they are."""
    weights, atom = summand
    if atom.size == 1 and isinstance(atom, cp.norm1):
        return np.full(atom.args[0].size, weights[0]), cp.abs(atom.args[0])
    if atom.size == 1 and isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant():
        return np.full(atom.args[0].size, weights[0] / flat(atom.args[1])[0]), cp.square(atom.args[0])
    return weights, atom


def resampled(loss: Any, n: int, rows: Array, eta: cp.Variable) -> Any:
    """The loss on `rows`, which may repeat."""
    if (terms := terms_by_row(loss, n)) is not None:
        chosen = entries(terms, rows, np.arange(len(rows)), eta)
        return chosen if loss.shape == (n,) else cp.sum(chosen)
    # What is left to try is a function of one norm, or the like, of a vector with one entry a row.
    varying = [arg for arg in loss.args if not arg.is_constant()]
    if loss.size == 1 and len(varying) == 1:
        pooled = isinstance(loss, SYMMETRIC) and _own_rows(varying[0], n)
        if pooled or varying[0].size == 1:
            inner = resampled(varying[0], n, rows, eta)
            return loss.copy([arg if arg.is_constant() else inner for arg in loss.args])
    raise InputError(
        "This loss ties rows together, so it has no meaning on a sample of them. "
        "Zero weights, cross-validation and the bootstrap need a loss in which each term reads one row of eta."
    )
