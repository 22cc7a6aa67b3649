"""The affine structure of a cvxpy tree, read as matrices. Entries are numbered in C order."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap

from convexreg.inputs import Array
from convexreg.trees.expressions import evaluate

# Each entry of these atoms is a copy of one entry of an argument.
REARRANGING: Any = (index, special_index, cp.reshape, cp.transpose, Promote, broadcast_to, Wrap)
STACKING: Any = (Hstack, Vstack, Concatenate)
SUMMING: Any = (AddExpression, *STACKING)  # a constant argument of these is an offset, not a factor


def flat(constant: Any) -> Array:
    return evaluate(constant, np.zeros(0)).ravel()


def spread(inner: tuple[int, ...], outer: tuple[int, ...]) -> Array:
    """For each entry of shape `outer`, the entry of shape `inner` that broadcasts to it."""
    return np.broadcast_to(np.arange(np.prod(inner, dtype=int)).reshape(inner), outer).ravel()


def selection(columns: Array, size: int, factors: Array | float = 1.0) -> Any:
    """The matrix of  x -> factors * x[columns]."""
    rows = len(columns)
    return sp.csr_array((np.ones(rows) * factors, columns, np.arange(rows + 1)), shape=(rows, size))


def pruned(A: Any) -> Any:
    """A copy by rows, with each entry stored once and no stored zeros."""
    A = sp.csr_array(A, copy=True)
    A.sum_duplicates()
    A.eliminate_zeros()
    return A


def is_linear_atom(node: Any) -> bool:
    """Whether the node is an affine function of its arguments, whatever their own curvature."""
    return isinstance(node, AffAtom)


def jacobians(node: Any) -> tuple[list[tuple[Any, Any]], Array]:
    """[(arg, J), ...] and b, with  node = sum J arg + b  over the arguments that are not constant."""
    varying = [k for k, arg in enumerate(node.args) if not arg.is_constant()]
    if isinstance(node, REARRANGING + STACKING):
        matrices = _rearrangement(node, varying)
    else:
        matrices = [_jacobian(node, k) for k in varying]
    offset = np.zeros(node.size)
    if isinstance(node, SUMMING) and len(varying) < len(node.args):
        at_zero = [flat(arg).reshape(arg.shape) if arg.is_constant() else np.zeros(arg.shape) for arg in node.args]
        offset = np.ravel(node.numeric(at_zero))
    return [(node.args[k], J) for k, J in zip(varying, matrices, strict=True)], offset


def _rearrangement(node: Any, varying: list[int]) -> list[Any]:
    """Run the atom on the numbers of its arguments' entries, to see where each one goes."""
    firsts = np.cumsum([0] + [arg.size for arg in node.args])
    numbers = [first + np.arange(arg.size).reshape(arg.shape) for first, arg in zip(firsts, node.args, strict=False)]
    whole = selection(np.ravel(node.numeric(numbers)).astype(int), firsts[-1])
    if len(node.args) == 1:
        return [whole]
    by_column = whole.tocsc()
    return [by_column[:, firsts[k] : firsts[k + 1]].tocsr() for k in varying]


def _jacobian(node: Any, k: int) -> Any:
    arg = node.args[k]
    if isinstance(node, AddExpression | NegExpression):
        return selection(spread(arg.shape, node.shape), arg.size, 1.0 if isinstance(node, AddExpression) else -1.0)
    if isinstance(node, cp.multiply | DivExpression):
        other = node.args[1 - k]
        factors = flat(other)[spread(other.shape, node.shape)]
        return selection(
            spread(arg.shape, node.shape), arg.size, factors if isinstance(node, cp.multiply) else 1 / factors
        )
    if isinstance(node, Sum):
        kept = np.sum(np.zeros(arg.shape), axis=node.axis, keepdims=True).shape
        return _row(np.ones(arg.size)) if node.size == 1 else selection(spread(kept, arg.shape), node.size).T.tocsr()
    if isinstance(node, MulExpression) and all(1 <= side.ndim <= 2 for side in node.args):
        return _product(node.args[1 - k], arg, on_left=k == 1)
    # Any other affine atom has the same gradient everywhere, and cvxpy gives it in Fortran order.
    stand_in = cp.Variable(arg.shape, value=np.zeros(arg.shape))
    gradient = node.copy([stand_in if i == k else other for i, other in enumerate(node.args)]).grad[stand_in]
    J = sp.csr_array(gradient if sp.issparse(gradient) else np.reshape(gradient, (arg.size, node.size))).T
    rows, columns = (np.arange(side.size).reshape(side.shape, order="F").ravel() for side in (node, arg))
    return J.tocsr()[rows][:, columns]


def _product(constant: Any, arg: Any, on_left: bool) -> Any:
    """The matrix of  x -> C x,  or of  x -> x C."""
    value = constant.value
    C = sp.csr_array(value) if constant.ndim == 2 or sp.issparse(value) else _row(value)
    C = C if on_left or constant.ndim == 1 else C.T.tocsr()
    copies = arg.size // C.shape[1]
    if copies == 1:
        return C
    return sp.kron(C, sp.eye_array(copies), "csr") if on_left else sp.kron(sp.eye_array(copies), C, "csr")


def _row(values: Array) -> Any:
    used = np.flatnonzero(values)
    return sp.csr_array((values[used], used, [0, len(used)]), shape=(1, len(values)))


class Affine(NamedTuple):
    """x -> A x + b"""

    A: Any
    b: Array

    def expression(self, x: Any, shape: tuple[int, ...]) -> Any:
        value = self.A @ x + self.b
        return value if value.shape == shape else cp.reshape(value, shape, order="C")


class Summand(NamedTuple):
    """weights @ atom, where the atom is not affine."""

    weights: Array
    atom: Any


def is_affine_map(node: Any) -> bool:
    """Whether the whole subtree consists of affine atoms."""
    return not node.args or node.is_constant() or (is_linear_atom(node) and all(map(is_affine_map, node.args)))


def affine(node: Any, size: int) -> Affine:
    """A subtree of affine atoms, in one variable with `size` entries."""
    if node.is_constant():
        return Affine(sp.csr_array((node.size, size)), flat(node))
    if not node.args:
        return Affine(selection(np.arange(size), size), np.zeros(size))
    parts, b = jacobians(node)
    A = None
    for arg, J in parts:
        inner = affine(arg, size) if arg.args else None
        term = J if inner is None else J @ inner.A
        A, b = term if A is None else A + term, b if inner is None else b + J @ inner.b
    return Affine(A, b)


class Ratio(cp.Constant):
    """A constant that also knows its exact value."""

    def __init__(self, exact: Fraction) -> None:
        super().__init__(float(exact))
        self.exact = exact


def multiples(expr: Any, factor: Fraction = Fraction(1)) -> Iterator[tuple[Fraction, Any]]:
    """A scalar expression as a sum of positive multiples of subtrees, with each factor exact."""
    if isinstance(expr, AddExpression) and expr.size == 1:
        for arg in expr.args:
            yield from multiples(arg, factor)
        return
    if isinstance(expr, cp.multiply | DivExpression) and expr.size == 1 and not expr.is_constant():
        constant, inner = sorted(expr.args, key=lambda arg: not arg.is_constant())
        k = constant.exact if isinstance(constant, Ratio) else Fraction(flat(constant)[0])
        if k > 0:
            yield from multiples(inner, factor * k if isinstance(expr, cp.multiply) else factor / k)
            return
    yield factor, expr


def summands(expr: Any, size: int) -> tuple[list[Summand], Array, float]:
    """A scalar expression in one variable as  sum of the summands + c'x + constant."""
    parts, constant = weighted_parts(expr)
    c = sum((weights for weights, node in parts if not node.args), np.zeros(size))
    return [part for part in parts if part.atom.args], c, constant


def weighted_parts(expr: Any) -> tuple[list[Summand], float]:
    """A scalar expression as a sum of weighted atoms and variables, and a constant."""
    found, constant, waiting = [], 0.0, [(np.ones(1), expr)]
    while waiting:
        weights, node = waiting.pop()
        if node.is_constant():
            constant += float(weights @ flat(node))
        elif is_linear_atom(node):
            parts, offset = jacobians(node)
            constant += float(weights @ offset)
            waiting += [(_pulled_back(weights, J), arg) for arg, J in reversed(parts)]
        elif weights.any():
            found.append(Summand(weights, node))
    return found, constant


def _pulled_back(weights: Array, J: Any) -> Array:
    """weights @ J, without the transposed matrix that SciPy would build."""
    return np.bincount(J.indices, np.repeat(weights, np.diff(J.indptr)) * J.data, J.shape[1]).astype(float, copy=False)


def translated(expr: Any, x: cp.Variable, origin: Array) -> Any:
    """expr(x + origin), with the origin folded into each affine part's constant.

    So y - x becomes (y - origin) - x, and a large mean of y costs no digits.
    """
    if expr.is_constant():
        return expr
    if is_affine_map(expr) and not (expr.is_nonneg() or expr.is_nonpos()):  # DCP may need a declared sign
        at_origin = evaluate(expr, origin).ravel()
        return Affine(affine(expr, x.size).A, at_origin).expression(x, expr.shape)
    return expr.copy([translated(arg, x, origin) for arg in expr.args])


def affine_parts(expr: Any) -> list[Any]:
    """The largest affine subtrees that are not constant."""
    if is_affine_map(expr):
        return [] if expr.is_constant() else [expr]
    return [part for arg in expr.args for part in affine_parts(arg)]
