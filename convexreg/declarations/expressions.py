"""Walks over cvxpy expression trees. None of them sets a variable, so threads can share a tree."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.declarations.inputs import Array
from convexreg.errors import InputError


def evaluate(expr: Any, point: Array, visit: Callable[[Any, list[Any]], None] | None = None) -> Any:
    """The value of an expression in one variable, at `point`."""

    def walk(node: Any) -> Any:
        if not node.args:
            return point if isinstance(node, cp.Variable) else node.value
        values = [walk(arg) for arg in node.args]
        if visit:
            visit(node, values)
        return node.numeric(values)

    with np.errstate(all="ignore"):
        value = walk(expr)
    return value.toarray() if sp.issparse(value) else np.asarray(value, dtype=float)


def sensitivity(expr: Any, point: Array, sizes: Array) -> Any:
    """|value| + how far the value moves when each entry of `point` moves by its size."""
    value, step = evaluate(expr, point), 1e-6 * sizes * np.cos(2.4 * np.arange(len(point)))
    moves = [np.abs(evaluate(expr, point + s) - value) for s in (step, np.abs(step))]
    return np.abs(value) + 1e6 * np.nan_to_num(np.fmax(*moves), posinf=0.0)


def declared(function: Callable[..., Any], what: str, variable: cp.Variable, *more: Any) -> Any:
    """Call a user's declaration, and name the cause where it fails."""
    try:
        return function(variable, *more)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The {what} failed on a cvxpy variable of length {variable.size}: "
            f"{type(error).__name__}: {str(error).strip()}\n"
            "Write it with cvxpy's atoms (cp.abs, cp.sum, cp.norm2), not with NumPy's functions."
        ) from error


def require_convex(item: Any, what: str, variable: cp.Variable) -> None:
    """`item`, an expression or a constraint, must follow cvxpy's rules in `variable` alone."""
    if not isinstance(item, cp.Expression | cp.Constraint):
        raise InputError(
            f"The {what} must be a cvxpy expression, not {type(item).__name__}. "
            "Write it with cvxpy's atoms, not with NumPy's functions."
        )
    if any(v.id != variable.id for v in item.variables()) or item.parameters():
        raise InputError(
            f"The {what} may depend on {variable.name()} alone. Pass a Parameter's value in its "
            "place, and state a further variable as further columns of X."
        )
    if item.is_convex() if isinstance(item, cp.Expression) else item.is_dcp():
        for constant in item.constants():
            value = constant.value.data if sp.issparse(constant.value) else constant.value
            if not np.isfinite(value).all():
                raise InputError(f"The {what} holds NaN or infinity.")
        return
    culprit: Any = item
    while broken := [arg for arg in culprit.args if not arg.is_dcp()]:
        culprit = broken[0]
    verdict = "is concave" if isinstance(item, cp.Expression) and item.is_dcp() else "breaks them"
    raise InputError(f"The {what} is not convex by cvxpy's DCP rules: {culprit} {verdict}.")


def curved_atoms(expr: Any, *points: Array) -> dict[int, tuple[float, float]]:
    """id -> (k, d) for each atom with f(k a) = k^d f(a), d not 1, whose argument has size k.

    cvxpy's cones for these atoms hold the constant 1, and suit arguments near 1 only.
    k is taken at the first of `points` where the argument stands clear of rounding.
    """
    found: dict[int, tuple[float, float]] = {}

    def visit(node: Any, values: list[Any]) -> None:
        if isinstance(node, _CURVED) and all(arg.is_constant() for arg in node.args[1:]):
            size, before = float(np.max(np.abs(values[0]))), found.get(id(node), (0.0, 0.0))[0]
            size = size or (0.0 if before else float(np.abs(point).max()))
            if isinstance(node, _HUBER):  # only the quadratic part has such a cone
                size = min(size, float(node.M.value))
            if 1e-12 * before < size < math.inf and not node.args[0].is_constant():
                found[id(node)] = size, float(node.p.value) if isinstance(node, _POWER) else 2.0

    for point in reversed(points):
        evaluate(expr, point, visit)
    return found


_POWER: Any = type(cp.power(1, 2, approx=False))
_HUBER: Any = type(cp.huber(1))
_CURVED: Any = (_POWER, _HUBER, cp.quad_over_lin, cp.QuadForm)


def balanced(expr: Any, atoms: dict[int, tuple[float, float]]) -> Any:
    """The same function, with each of `atoms` written k^d f(a / k)."""
    if not atoms or not expr.args:
        return expr
    args = [balanced(arg, atoms) for arg in expr.args]
    if id(expr) not in atoms:
        return expr if all(a is b for a, b in zip(args, expr.args, strict=True)) else expr.copy(args)
    k, degree = atoms[id(expr)]
    k = 2.0 ** round(math.log2(k))
    if isinstance(expr, _HUBER):
        return k**2 * cp.huber(args[0] / k, expr.M.value / k)
    return k**degree * expr.copy([args[0] / k, *args[1:]])


def sharpened(expr: Any) -> Any:
    """A function with the zeros of `expr` >= 0, with |a| for each term |a|^d.

    A solver finds the zeros of |a|^d only to the d-th root of its precision.
    """
    if isinstance(expr, _POWER) and expr.p.value > 1:
        inner = expr.args[0]
        if not inner.is_affine():
            return sharpened(inner)
        return cp.abs(inner) if len(expr.domain) == len(inner.domain) else expr
    keeps_zeros = expr.args and (expr.is_atom_affine() or isinstance(expr, cp.max | cp.maximum))
    if keeps_zeros and all(arg.is_nonneg() for arg in expr.args):
        return expr.copy([arg if arg.is_affine() else sharpened(arg) for arg in expr.args])
    return expr
