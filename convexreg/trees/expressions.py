"""Walks over cvxpy expression trees. None of them sets a variable, so threads can share a tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.elementwise.huber import HuberAtom, HuberPerspectiveAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.matrix_frac import MatrixFrac
from cvxpy.constraints import Inequality

from convexreg.inputs import Array

RATIOS = (cp.quad_over_lin, cp.MatrixFrac)
LOGARITHMIC = (cp.log, cp.entr, cp.log_det)
CANCELS = 1e-14  # of a constant: a few roundings of the sum that it is set against
CLEAR_OF_ROUNDING = 1e-12  # an argument under this share of its usual size is a zero


def evaluate(expr: Any, point: Array, visit: Callable[[Any, list[Any]], None] | None = None) -> Any:
    """The value of an expression in one variable, at `point`."""

    def walk(node: Any) -> Any:
        if not node.args:
            return point if isinstance(node, cp.Variable) else node.value
        values = [walk(arg) for arg in node.args]
        if visit:
            visit(node, values)
        if isinstance(node, cp.quad_over_lin) and np.all(values[1] == 0) and _cancels(node.args[0], values[0], point):
            return np.zeros(node.shape)
        return numeric(node, values)

    with np.errstate(all="ignore"):
        return dense(walk(expr))


def _cancels(numerator: Any, value: Array, point: Array) -> bool:
    """Whether it is zero but for the rounding of its own constant, as y - eta is where a fit interpolates."""
    return numerator.is_affine() and np.abs(value).max() <= CANCELS * np.abs(evaluate(numerator, 0 * point)).max()


def dense(value: Any) -> Array:
    return value.toarray() if sp.issparse(value) else np.asarray(value, dtype=float)


def numeric(atom: Any, values: list[Any]) -> Any:
    """An atom's value. A perspective takes its limit where its denominator is 0, as its cone does."""
    if isinstance(atom, cp.quad_over_lin) and values[1] <= 0:
        return np.where(atom.numeric([values[0], np.ones(())]) + abs(values[1]) == 0, 0.0, np.inf)
    if isinstance(atom, HuberPerspectiveAtom):
        x, t, M = np.abs(values[0]), values[1], dense(atom.M.value)
        return np.where(t < 0, np.inf, np.where(x >= M * t, 2 * M * x - M**2 * t, x**2 / t))
    if isinstance(atom, MatrixFrac):
        return _matrix_fraction(*map(dense, values))
    return atom.numeric(values)


def _matrix_fraction(X: Array, S: Array) -> float:
    """trace(X' S^+ X), which is finite only if S is semidefinite and X is in its range."""
    if not np.isfinite(S).all():
        return np.nan
    eigenvalues, vectors = np.linalg.eigh(S)
    squares = np.square(vectors.T @ X.reshape(len(S), -1)).sum(axis=1)
    is_zero = np.abs(eigenvalues) <= CANCELS * np.abs(eigenvalues).max()
    counts = ~(is_zero & (squares <= CANCELS * squares.sum()))
    return float(np.where(eigenvalues > 0, squares / eigenvalues, np.inf)[counts].sum())


def rebuilt(expr: Any, leaf: Callable[[Any], Any], atom: Callable[[Any, list[Any]], Any] | None = None) -> Any:
    """A new tree: `leaf` maps the variable, and `atom` makes each node from its new arguments."""
    done: dict[int, Any] = {}  # a subtree that is used twice stays one subtree

    def walk(node: Any) -> Any:
        if not node.args:
            if isinstance(node, cp.Parameter):
                return cp.Constant(node.value)
            return leaf(node) if isinstance(node, cp.Variable) else node
        if id(node) not in done:
            args = [walk(arg) for arg in node.args]
            done[id(node)] = atom(node, args) if atom else node.copy(args)
        return done[id(node)]

    if isinstance(expr, cp.Constraint):
        return type(expr)(*map(walk, expr.args), *expr.get_data()[:-1])  # a copy would keep the constraint's id
    return walk(expr)


def nodes(expr: Any) -> Iterator[Any]:
    yield expr
    for arg in expr.args:
        yield from nodes(arg)


def domain_of(expr: Any) -> list[Any]:
    """The inequalities that its atoms need in order to be finite."""
    rules = [rule for node in nodes(expr) if node.args for rule in node._domain()]
    return [rule for rule in rules if isinstance(rule, Inequality) and rule.variables() and rule.is_dcp()]


def is_curved(atom: Any) -> bool:
    """Whether cvxpy's cones for this atom hold the constant 1, and so suit only arguments near 1."""
    if isinstance(atom, RATIOS):  # their cones need a numerator of the denominator's size
        return not atom.is_constant()
    curved = isinstance(atom, Power | HuberAtom | cp.QuadForm) or type(atom) in (*LOGARITHMIC, cp.exp)
    return curved and not atom.args[0].is_constant() and all(arg.is_constant() for arg in atom.args[1:])


def argument_sizes(expr: Any, *points: Array, typical: bool = False) -> dict[int, float]:
    """id -> the size of its argument, for each curved atom.

    It is taken at the first of `points` where the argument stands clear of rounding. With `typical`,
    an outlier does not set the size of the other entries.
    """
    found: dict[int, float] = {}

    def visit(atom: Any, values: list[Any]) -> None:
        if not is_curved(atom):
            return
        entries, fallback = np.abs(dense(values[0])), found.get(id(atom), 0.0)
        size = float(entries.max())
        if typical and size > 0:
            size = min(size, 4 * float(np.median(entries[entries > 0])))
        if size == 0 and fallback == 0:
            size = float(np.abs(point).max())
        if isinstance(atom, RATIOS) and not atom.args[1].is_constant():
            size /= np.abs(dense(values[1])).max()
        if isinstance(atom, cp.exp):  # it is the value that must be near 1
            size = 1.0 if typical else float(np.exp(np.max(values[0])))
        if isinstance(atom, HuberAtom):  # only the quadratic part has such a cone
            size = min(size, float(dense(atom.M.value)))
        if CLEAR_OF_ROUNDING * fallback < size < math.inf:
            found[id(atom)] = size

    for point in reversed(points):
        evaluate(expr, point, visit)
    return found


def balanced(expr: Any, sizes: dict[int, float]) -> Any:
    """The same function, with each curved atom f of degree d written k^d f(a / k), for its k in `sizes`.

    A logarithm is written log(a / k) + log k, and an exponential k exp(a - log k).
    """

    def balance(atom: Any, args: list[Any]) -> Any:
        if (k := sizes.get(id(atom), 1.0)) == 1:
            return atom.copy(args)
        if isinstance(atom, HuberAtom):
            return k**2 * cp.huber(args[0] / k, dense(atom.M.value) / k)
        if isinstance(atom, cp.exp):
            return k * cp.exp(args[0] - math.log(k))
        if isinstance(atom, cp.entr):
            return k * cp.entr(args[0] / k) - math.log(k) * args[0] if args[0].is_affine() else atom.copy(args)
        if type(atom) in LOGARITHMIC:
            return atom.copy([args[0] / k]) + math.log(k) * (args[0].shape[0] if isinstance(atom, cp.log_det) else 1)
        degree = float(dense(atom.p.value)) if isinstance(atom, Power) else 2.0
        return k**degree * atom.copy([args[0] / k, *args[1:]])

    return rebuilt(expr, lambda leaf: leaf, balance) if sizes else expr


def sharpened(expr: Any) -> Any:
    """A function with the zeros of `expr` >= 0, with |a| for each term |a|^d.

    A solver finds the zeros of |a|^d only to the d-th root of its precision.
    """
    if isinstance(expr, Power) and expr.p.value > 1:
        inner = expr.args[0]
        if not inner.is_affine():
            return sharpened(inner)
        return cp.abs(inner) if len(expr.domain) == len(inner.domain) else expr
    keeps_zeros = expr.args and (expr.is_atom_affine() or isinstance(expr, cp.max | cp.maximum))
    if keeps_zeros and all(arg.is_nonneg() for arg in expr.args):
        return expr.copy([arg if arg.is_affine() else sharpened(arg) for arg in expr.args])
    return expr
