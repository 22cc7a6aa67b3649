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

from convexreg.inputs import Array


def evaluate(expr: Any, point: Array, visit: Callable[[Any, list[Any]], None] | None = None) -> Any:
    """The value of an expression in one variable, at `point`."""

    def walk(node: Any) -> Any:
        if not node.args:
            return point if isinstance(node, cp.Variable) else node.value
        values = [walk(arg) for arg in node.args]
        if visit:
            visit(node, values)
        return numeric(node, values)

    with np.errstate(all="ignore"):
        return dense(walk(expr))


def dense(value: Any) -> Array:
    return value.toarray() if sp.issparse(value) else np.asarray(value, dtype=float)


def numeric(atom: Any, values: list[Any]) -> Any:
    """An atom's value. A perspective takes its limit where its denominator is 0, as its cone does."""
    if isinstance(atom, cp.quad_over_lin) and values[1] <= 0:
        return np.where(atom.numeric([values[0], np.ones(())]) + abs(values[1]) == 0, 0.0, np.inf)
    if isinstance(atom, HuberPerspectiveAtom):
        x, t, M = np.abs(values[0]), values[1], dense(atom.M.value)
        return np.where(t < 0, np.inf, np.where(x >= M * t, 2 * M * x - M**2 * t, x**2 / t))
    return atom.numeric(values)


def rebuilt(expr: Any, leaf: Callable[[Any], Any], atom: Callable[[Any, list[Any]], Any] | None = None) -> Any:
    """A new tree: `leaf` maps the variable, and `atom` makes each node from its new arguments."""
    done: dict[int, Any] = {}  # a subtree that is used twice stays one subtree

    def walk(node: Any) -> Any:
        if not node.args:
            return leaf(node) if isinstance(node, cp.Variable) else node
        if id(node) not in done:
            args = [walk(arg) for arg in node.args]
            done[id(node)] = atom(node, args) if atom else node.copy(args)
        return done[id(node)]

    if isinstance(expr, cp.Constraint):
        return type(expr)(*map(walk, expr.args))  # a copy would keep the constraint's id
    return walk(expr)


def nodes(expr: Any) -> Iterator[Any]:
    yield expr
    for arg in expr.args:
        yield from nodes(arg)


def curved_atoms(expr: Any, *points: Array, typical: bool = False) -> dict[int, tuple[float, float]]:
    """id -> (k, d) for each atom with f(k a) = k^d f(a), d not 1, whose argument has size k.

    cvxpy's cones for these atoms hold the constant 1, and suit arguments near 1 only.
    k is taken at the first of `points` where the argument stands clear of rounding.
    With `typical`, an outlier does not set the size of the other entries.
    """
    found: dict[int, tuple[float, float]] = {}

    def visit(node: Any, values: list[Any]) -> None:
        if isinstance(node, _CURVED) and all(arg.is_constant() for arg in node.args[1:]):
            size, before = float(np.max(np.abs(values[0]))), found.get(id(node), (0.0, 0.0))[0]
            if typical and size > 0:
                entries = np.abs(dense(values[0]))
                size = min(size, 4 * float(np.median(entries[entries > 0])))
            size = size or (0.0 if before else float(np.abs(point).max()))
            if isinstance(node, HuberAtom):  # only the quadratic part has such a cone
                size = min(size, float(dense(node.M.value)))
            if 1e-12 * before < size < math.inf and not node.args[0].is_constant():
                found[id(node)] = size, float(node.p.value) if isinstance(node, Power) else 2.0

    for point in reversed(points):
        evaluate(expr, point, visit)
    return found


_CURVED: Any = (Power, HuberAtom, cp.quad_over_lin, cp.QuadForm)


def balanced(expr: Any, atoms: dict[int, tuple[float, float]]) -> Any:
    """The same function, with each of `atoms` written k^d f(a / k)."""
    if not atoms or not expr.args:
        return expr
    args = [balanced(arg, atoms) for arg in expr.args]
    if id(expr) not in atoms:
        return expr if all(a is b for a, b in zip(args, expr.args, strict=True)) else expr.copy(args)
    k, degree = atoms[id(expr)]
    k = 2.0 ** round(math.log2(k))
    if isinstance(expr, HuberAtom):
        return k**2 * cp.huber(args[0] / k, dense(expr.M.value) / k)
    return k**degree * expr.copy([args[0] / k, *args[1:]])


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
