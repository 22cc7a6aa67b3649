"""Which of a user's cvxpy trees can stand as a definition, and why not."""

from __future__ import annotations

import copy
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.index import special_index
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.geo_mean import GeoMeanApprox
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.pnorm import PnormApprox
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

from convexreg.errors import InputError, TooLargeError
from convexreg.rounding import ROUNDING
from convexreg.trees.atoms import Perspective
from convexreg.trees.expressions import nodes, rebuilt
from convexreg.trees.variables import require_continuous, variables_in

MAX_DEPTH = 100  # each level of a tree costs cvxpy several of Python's 1,000 frames


def without_indicators(tree: Any) -> tuple[Any, list[Any]]:
    """A sum without its `indicator` summands, and their constraints."""
    summands = tree.args if isinstance(tree, AddExpression) else [tree]
    rules = [rule for summand in summands if isinstance(summand, indicator) for rule in summand.args]
    if not rules:
        return tree, []
    return sum((summand for summand in summands if not isinstance(summand, indicator)), cp.Constant(0.0)), rules


def taken(item: Any, what: str, variable: cp.Variable) -> Any:
    """A convex expression or constraint of a model, which nothing outside can change."""
    if not isinstance(item, cp.Expression | cp.Constraint):
        raise InputError(
            f"The {what} must be a cvxpy expression, not {type(item).__name__}. "
            "Write it with cvxpy's atoms, not with NumPy's functions."
        )
    require_readable(item, what)
    if item.parameters():
        raise InputError(f"The {what} holds a cvxpy Parameter, which could change. Pass its value in its place.")
    for further in variables_in([item], besides=variable):
        require_continuous(further)
        if further.attributes["PSD"] or further.attributes["NSD"]:
            raise InputError(f"The variable {further.name()} is semidefinite. Say so with cp.lambda_min(...) >= 0.")
    return as_written(item, what)


def as_written(item: Any, what: str) -> Any:
    """With true exponents and atoms that can be evaluated; it must be convex and finite."""
    if any(isinstance(node, special_index | PerspectiveAtom) or _is_rounded(node) for node in nodes(item)):
        item = rebuilt(item, lambda leaf: leaf, _as_written)
    _require_convex(item, what)
    for constant in item.constants():
        if not np.isfinite(constant.value.data if sp.issparse(constant.value) else constant.value).all():
            raise InputError(f"The {what} holds NaN or infinity.")
    return item


def require_readable(item: Any, what: str) -> None:
    """Refuse a tree that is too deep to walk, or whose value cvxpy finds only by solving."""
    layer = [item]
    for _ in range(MAX_DEPTH):
        for node in layer:
            if isinstance(node, indicator | SuppFuncAtom | PartialProblem):
                raise InputError(
                    f"The {what} holds cvxpy's {type(node).__name__}, which has no value that can be checked. "
                    "State its conditions with constraints=, or write the function with atoms."
                )
        if not (layer := list({id(arg): arg for node in layer for arg in node.args}.values())):
            return
    raise TooLargeError(f"The {what} nests more than {MAX_DEPTH} atoms deep. Use one atom over cp.hstack of the parts.")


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
    return isinstance(atom, PowerApprox | PnormApprox | GeoMeanApprox) and atom.approx_error > ROUNDING


def _as_written(atom: Any, args: list[Any]) -> Any:
    """The atom with its true exponent, and with its own copy of an index array."""
    if isinstance(atom, special_index):  # cvxpy copies constants, but not keys
        return special_index(args[0], copy.deepcopy(atom.key))
    if isinstance(atom, PerspectiveAtom):
        return Perspective.of(atom, args)
    if not _is_rounded(atom):
        return atom.copy(args)
    if isinstance(atom, PowerApprox):
        return cp.power(args[0], float(atom.p.value), approx=False)
    if isinstance(atom, PnormApprox):
        return cp.pnorm(args[0], atom.original_p, atom.axis, atom.keepdims, approx=False)
    weights, _, axis, keepdims = atom.get_data()
    return cp.geo_mean(args[0], weights, approx=False, axis=axis, keepdims=keepdims)
