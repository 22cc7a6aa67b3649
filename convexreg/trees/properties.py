"""Properties of a function, read from its tree. False means that the tree does not show the property."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.utilities.power_tools import is_power2

from convexreg.inputs import Array
from convexreg.trees.affine import affine, is_affine_map, is_linear_atom, jacobians
from convexreg.trees.atoms import RunningLogSumExp
from convexreg.trees.expressions import dense, evaluate, nodes, numeric

# f(k a) = k f(a) for k > 0.
HOMOGENEOUS: Any = (
    *(cp.abs, cp.maximum, cp.minimum, cp.max, cp.min, cp.cummax, cp.sum_largest, cp.dotsort),
    *(cp.norm1, cp.norm_inf, cp.Pnorm, cp.normNuc, cp.sigma_max, cp.lambda_max, cp.lambda_sum_largest),
)
# Real-analytic wherever they are finite and have a slope.
ANALYTIC: Any = (
    *(cp.exp, cp.logistic, cp.log_sum_exp, cp.log, cp.entr, cp.kl_div, cp.rel_entr, cp.xexp),
    *(Power, cp.quad_over_lin, cp.QuadForm, RunningLogSumExp),
)
DIFFERENTIABLE: Any = (HuberAtom, cp.exp, cp.logistic, cp.log_sum_exp, cp.QuadForm, RunningLogSumExp)


def degree(expr: Any) -> float | None:
    """d, where f(k x) = k^d f(x) for all k > 0 and the tree shows it."""
    if not expr.args:
        return 1.0 if isinstance(expr, cp.Variable) else 0.0
    varying = [arg for arg in expr.args if not arg.is_constant()]
    degrees = {degree(arg) for arg in varying}
    inner = degrees.pop() if len(degrees) == 1 else None
    if inner is None:
        return None
    if is_linear_atom(expr):
        return None if jacobians(expr)[1].any() else inner
    if isinstance(expr, Power):
        return inner * float(expr.p.value)
    if isinstance(expr, cp.quad_over_lin | cp.QuadForm):
        if expr.args[1].is_constant():
            return 2 * inner
        return inner if len(varying) == 2 else None
    if isinstance(expr, cp.dotsort):  # its constant is a factor
        return inner
    is_shifted = any(dense(arg.value).any() for arg in expr.args if arg.is_constant())
    return inner if isinstance(expr, HOMOGENEOUS) and not is_shifted else None


def is_smooth_along_rays(expr: Any) -> bool:
    """Whether k -> f(k x) is differentiable for k > 0, at any x where f is finite."""
    if expr.is_constant() or degree(expr) is not None:
        return True
    return _has_no_kink(expr) and all(map(is_smooth_along_rays, expr.args))


def is_differentiable(expr: Any) -> bool:
    """Whether f has a gradient everywhere."""
    return all(_has_no_kink(node) for node in nodes(expr) if node.args and not node.is_constant())


def _has_no_kink(atom: Any) -> bool:
    if is_linear_atom(atom) or isinstance(atom, DIFFERENTIABLE):
        return True
    if isinstance(atom, Power):  # cvxpy confines other powers to x >= 0, and the edge is a kink
        return (atom.args[0].is_nonneg() and atom.p.value >= 1) or is_power2(atom.get_data()[0])
    return isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant()


def is_analytic(expr: Any, size: int) -> bool:
    """Whether f has no kink and no seam, so that it is affine on a whole line if on any stretch of it."""
    if is_affine_map(expr):
        return True
    smooth = is_linear_atom(expr) or isinstance(expr, ANALYTIC) or _is_padded_norm(expr, size)
    return smooth and all(is_analytic(arg, size) for arg in expr.args)


def _is_padded_norm(atom: Any, size: int) -> bool:
    """Whether this is a 2-norm whose every vector holds a non-zero constant, as in sqrt(1 + u^2)."""
    if not (isinstance(atom, cp.Pnorm) and atom.p == 2 and is_affine_map(atom.args[0])):
        return False
    A, b = affine(atom.args[0], size)
    padding = (abs(A).sum(axis=1) == 0) & (b != 0)
    return bool(np.all(padding.reshape(atom.args[0].shape).any(axis=atom.axis)))


def can_fade(expr: Any, size: int) -> bool:
    """Whether f might approach a bound along a ray without reaching it, as exp(-u) and 1 / u do.

    A function that is put together from norms and from powers above 1 cannot.
    """

    def fades(node: Any) -> bool:
        if not node.args or node.is_constant() or is_linear_atom(node) or isinstance(node, HuberAtom | cp.QuadForm):
            return False
        if isinstance(node, Power):
            return bool(node.p.value < 1)
        if isinstance(node, cp.quad_over_lin):
            return not node.args[1].is_constant()
        return not isinstance(node, HOMOGENEOUS) or _is_padded_norm(node, size)

    return any(map(fades, nodes(expr)))


def magnitude(expr: Any, point: Array, sizes: Array) -> Array:
    """|f(point)|, plus a bound on how far f moves when each entry of `point` moves by its size.

    The bound is to first order, and is carried up the tree as in interval arithmetic.
    """
    step = 2.0**-20  # small enough to be first order, large enough to stand clear of rounding

    def walk(node: Any) -> tuple[Any, Any]:
        if node.is_constant():
            return evaluate(node, point) if node.args else node.value, 0.0
        if not node.args:
            return point, sizes
        values, radii = map(list, zip(*map(walk, node.args), strict=True))
        value = dense(numeric(node, list(values)))
        varying = [k for k, arg in enumerate(node.args) if not arg.is_constant()]
        if is_linear_atom(node):
            moves = (abs(J) @ np.ravel(radii[k]) for k, (_, J) in zip(varying, jacobians(node)[0], strict=True))
            return value, np.reshape(sum(moves), node.shape)
        # A convex atom is monotone in each argument or in its size, so it moves most at these corners.
        radius = np.zeros(node.shape)
        for k in varying:
            corners = [values[k] + step * radii[k] * way for way in (1, np.where(values[k] < 0, -1, 1))]
            moved = [numeric(node, [*values[:k], corner, *values[k + 1 :]]) for corner in corners]
            change = np.fmax(*(np.abs(dense(m) - value) for m in moved))
            radius = radius + np.nan_to_num(change, posinf=0.0).reshape(node.shape) / step
        return value, radius

    with np.errstate(all="ignore"):
        value, radius = walk(expr)
    return np.abs(dense(value)) + radius
