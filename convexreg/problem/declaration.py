"""A user's function, called once. From then on its cvxpy tree is the definition."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.index import special_index
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.geo_mean import GeoMeanApprox
from cvxpy.atoms.pnorm import PnormApprox
from cvxpy.constraints import Equality, Inequality

from convexreg.errors import InputError
from convexreg.inputs import EPS, Array
from convexreg.trees.expressions import nodes, rebuilt

Labels = tuple[str, ...] | None


class Coefficients(cp.Variable):
    """beta, which knows the names of X's columns, so that labelled weights can be matched to them."""

    labels: Labels = None


class Declaration:
    """`trees` in one `variable`, and the `function` that made them, which is never called again."""

    def __init__(self, function: Callable[..., Any], variable: cp.Variable, trees: list[Any]) -> None:
        self.function, self.variable, self.trees = function, variable, trees

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickled nodes keep their ids, and could merge with new ones.
        self.__dict__.update(state)
        self.variable = cp.Variable(self.variable.shape, name=self.variable.name())
        self.trees = self.at(self.variable)

    def at(self, argument: Any) -> list[Any]:
        """The trees, with `argument` in the variable's place."""
        return [rebuilt(tree, lambda _: argument) for tree in self.trees]


def of_penalty(function: Callable[..., Any], p: int, labels: Labels) -> Declaration:
    beta = _coefficients(p, labels)
    P = _taken(_called(function, "penalty", beta), "penalty", beta)
    if P.size != 1:
        raise InputError(f"The penalty must be a scalar, not of shape {P.shape}. Use cp.sum.")
    return Declaration(function, beta, [cp.sum(P) if P.ndim else P])


def of_constraints(function: Callable[..., Any], p: int, labels: Labels) -> Declaration:
    beta = _coefficients(p, labels)
    given = _called(function, "constraints function", beta)
    constraints = list(given) if isinstance(given, list | tuple) else [given]
    for index, constraint in enumerate(constraints):
        if not isinstance(constraint, Equality | Inequality):
            raise InputError(
                f"Constraint {index} must compare cvxpy expressions with <=, >= or ==; "
                f"it is a {type(constraint).__name__}."
            )
    return Declaration(function, beta, [_taken(c, f"constraint {i}", beta) for i, c in enumerate(constraints)])


def of_loss(function: Callable[..., Any], y: Array) -> Declaration:
    eta = cp.Variable(len(y), name="eta")
    return Declaration(function, eta, [_taken(_called(function, "loss", eta, y), "loss", eta)])


def _coefficients(p: int, labels: Labels) -> Coefficients:
    beta = Coefficients(p, name="beta")
    beta.labels = labels
    return beta


def _called(function: Callable[..., Any], what: str, variable: cp.Variable, *more: Any) -> Any:
    if not callable(function):
        raise InputError(f"{what.split()[0]} must be a function, not {type(function).__name__}.")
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


def _taken(item: Any, what: str, variable: cp.Variable) -> Any:
    """A convex expression or constraint in `variable` alone, which nothing outside can change."""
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
    if any(isinstance(node, special_index) or _is_rounded(node) for node in nodes(item)):
        item = rebuilt(item, lambda leaf: leaf, _as_written)
    _require_convex(item, what)
    for constant in item.constants():
        if not np.isfinite(constant.value.data if sp.issparse(constant.value) else constant.value).all():
            raise InputError(f"The {what} holds NaN or infinity.")
    return item


def _require_convex(item: Any, what: str) -> None:
    if item.is_convex() if isinstance(item, cp.Expression) else item.is_dcp():
        return
    culprit = item
    while broken := [arg for arg in culprit.args if not arg.is_dcp()]:
        culprit = broken[0]
    verdict = "is concave" if isinstance(item, cp.Expression) and item.is_dcp() else "breaks them"
    raise InputError(f"The {what} is not convex by cvxpy's DCP rules: {culprit} {verdict}.")


def _is_rounded(atom: Any) -> bool:
    """Whether cvxpy put a nearby fraction in place of the exponent, by more than a double's rounding."""
    return isinstance(atom, PowerApprox | PnormApprox | GeoMeanApprox) and atom.approx_error > 8 * EPS


def _as_written(atom: Any, args: list[Any]) -> Any:
    """The atom with its true exponent, and with its own copy of an index array."""
    if isinstance(atom, special_index):  # cvxpy copies constants, but not keys
        return special_index(args[0], copy.deepcopy(atom.key))
    if not _is_rounded(atom):
        return atom.copy(args)
    if isinstance(atom, PowerApprox):
        return cp.power(args[0], float(atom.p.value), approx=False)
    if isinstance(atom, PnormApprox):
        return cp.pnorm(args[0], atom.original_p, atom.axis, atom.keepdims, approx=False)
    weights, _, axis, keepdims = atom.get_data()
    return cp.geo_mean(args[0], weights, approx=False, axis=axis, keepdims=keepdims)
