"""From a cvxpy tree to terms. What no rule recognises stays a general term, and is solved all the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.terms.coupled import LogSumExp, RiskSets
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.terms.kinked import Kinked
from convexreg.terms.nuclear import Nuclear
from convexreg.terms.smooth import Exponential, Huber, Linear, Logistic, Square
from convexreg.terms.sorted_l1 import SortedL1
from convexreg.terms.sums import Part, Sum
from convexreg.terms.term import Composite, Map
from convexreg.trees.affine import Affine, affine, flat, is_affine_map, multiples, pruned, spread, summands
from convexreg.trees.atoms import RunningLogSumExp
from convexreg.trees.rows import entries


class Unknown(Exception):
    """A rule met something that it has no closed form for."""


def recognise_loss(tree: Any, variable: cp.Variable) -> Sum:
    """The same, with log-sum-exps as terms of their own where that makes the whole of it smooth."""
    found = recognise(tree, variable, LOSS_RULES)
    return found if found.has_curvature or not found.is_coupled else recognise(tree, variable)


def recognise(tree: Any, variable: cp.Variable, rules: Rules | None = None) -> Sum:
    """A scalar convex expression as a sum of terms."""
    size, parts, general, constant = variable.size, [], [], 0.0
    for factor, subtree in multiples(tree):
        atoms, linear, offset = summands(subtree, size)
        found = [Composite(Linear(linear))] if linear.any() else []
        for weights, atom in atoms:
            try:
                terms, more = _rule_for(atom, rules)(weights, atom, size)
                found, offset = found + terms, offset + more
            except Unknown:
                general.append(_weighted(float(factor) * weights, atom, variable))
        parts += [Part(factor, term) for term in found]
        constant += float(factor) * offset
    return Sum.of(parts, [General(sum(general[1:], general[0]), variable)] if general else [], constant, size)


def _weighted(weights: Array, atom: Any, variable: cp.Variable) -> Any:
    """weights @ atom, without the entries of zero weight, whose cones would only be in the way."""
    used = np.flatnonzero(weights)
    if len(used) < atom.size and not atom.domain:
        return weights[used] @ entries(atom, used, None, variable)
    return weights @ cp.vec(atom, order="C")


Found = tuple[list[Composite], float]  # some terms, and a constant
Rule = Callable[[Array, Any, int], Found]
Rules = list[tuple[Any, Rule]]


def _rule_for(atom: Any, rules: Rules | None = None) -> Rule:
    for kind, rule in rules or RULES:
        if isinstance(atom, kind):
            return rule
    raise Unknown


def _affine(expr: Any, size: int) -> Affine:
    if not is_affine_map(expr):
        raise Unknown
    return affine(expr, size)


def _unsigned(expr: Any) -> Any:
    """The argument of a function that ignores signs, without a needless abs."""
    return expr.args[0] if isinstance(expr, cp.abs) else expr


def _entrywise(family: Any, argument: Affine, *arrays: Array) -> Found:
    """family(*arrays) of the argument. Entries of zero weight are dropped, and constant ones added up."""
    A, b = pruned(argument.A), argument.b
    weighted, varies = np.any(arrays[: 2 if family is Kinked else 1], axis=0), np.diff(A.indptr) > 0
    fixed, kept = weighted & ~varies, weighted & varies
    constant = float(family(*(array[fixed] for array in arrays)).value(b[fixed])) if fixed.any() else 0.0
    if not kept.all():
        A, b, arrays = A[kept], b[kept], tuple(array[kept] for array in arrays)
    return [Composite(family(*arrays), Map(A, b))] if kept.any() else [], constant


def _each_entry(weights: Array, atom: Any) -> Array:
    """A reduction's weights, one for each entry of its argument."""
    kept = np.sum(np.zeros(atom.args[0].shape), axis=atom.axis, keepdims=True).shape
    return weights[spread(kept, atom.args[0].shape)]


def _absolute(weights: Array, atom: Any, size: int) -> Found:
    """abs and norm1."""
    weights, inner = _each_entry(weights, atom) if isinstance(atom, cp.norm1) else weights, atom.args[0]
    if is_affine_map(inner):
        return _entrywise(Kinked, affine(inner, size), -weights, weights)
    if not inner.is_nonneg():
        raise Unknown
    return _through(weights, inner, size)


def _through(weights: Array, inner: Any, size: int) -> Found:
    """weights @ inner, for an atom that changes nothing."""
    atoms, linear, constant = summands(weights @ cp.vec(inner, order="C"), size)
    found = [Composite(Linear(linear))] if linear.any() else []
    for more, atom in atoms:
        terms, offset = _rule_for(atom)(more, atom, size)
        found, constant = found + terms, constant + offset
    return found, constant


def _larger(weights: Array, atom: Any, size: int) -> Found:
    """maximum(a, c) = c + max(0, a - c), and minimum(a, c) = c + min(0, a - c). pos and neg are such."""
    if len(atom.args) != 2:
        raise Unknown
    sides = sorted(atom.args, key=lambda side: side.is_constant())
    first, second = (
        _affine(side if side.shape == atom.shape else cp.broadcast_to(side, atom.shape), size) for side in sides
    )
    if (k := _ratio(first, second)) is not None:  # the two sides cross at zero, as in the check function
        ends = weights, weights * k
        return _entrywise(Kinked, first, np.minimum(*ends), np.maximum(*ends))
    zero = np.zeros(len(weights))
    slopes = (zero, weights) if isinstance(atom, cp.maximum) else (weights, zero)
    terms, constant = _entrywise(Kinked, Affine(first.A - second.A, first.b - second.b), *slopes)
    linear = weights @ second.A
    return terms + [Composite(Linear(linear))] * bool(linear.any()), constant + float(weights @ second.b)


def _ratio(first: Affine, second: Affine) -> Array | None:
    """k, if each entry of `second` is k times that of `first`, and both read one entry of x."""
    A, B = pruned(first.A), pruned(second.A)
    if not (Map(A).reads_one_entry_a_row and Map(B).reads_one_entry_a_row and np.array_equal(A.indices, B.indices)):
        return None
    k = B.data / A.data
    return k if (np.abs(k * first.b - second.b) <= ROUNDING * np.abs(second.b)).all() else None


def _power(weights: Array, atom: Any, size: int) -> Found:
    inner = _unsigned(atom.args[0])
    if atom.p.value == 1:
        return _through(weights, atom.args[0], size)
    if atom.p.value != 2:
        raise Unknown
    if isinstance(inner, cp.Pnorm) and inner.p == 2:
        weights, inner = _each_entry(weights, inner), _unsigned(inner.args[0])
    return _entrywise(Square, _affine(inner, size), weights)


def _sum_of_squares(weights: Array, atom: Any, size: int) -> Found:
    if not atom.args[1].is_constant():
        raise Unknown
    weights = _each_entry(weights, atom) / flat(atom.args[1])
    return _entrywise(Square, _affine(_unsigned(atom.args[0]), size), weights)


def _quadratic_form(weights: Array, atom: Any, size: int) -> Found:
    matrix = sp.coo_array(atom.args[1].value) if atom.args[1].is_constant() else None
    if matrix is None or matrix.data[matrix.row != matrix.col].any():
        raise Unknown
    return _entrywise(Square, _affine(atom.args[0], size), weights * matrix.diagonal())


def _members(atom: Any) -> Array:
    """For each entry of a reduction, a row of the entries of its argument that it reads."""
    if not isinstance(atom.axis, int | None):
        raise Unknown
    places = np.arange(atom.args[0].size).reshape(atom.args[0].shape)
    return (places if atom.axis is None else np.moveaxis(places, atom.axis, -1)).reshape(atom.size, -1)


def _euclidean(weights: Array, atom: Any, size: int) -> Found:
    if atom.p != 2:
        raise Unknown
    (A, b), members = _affine(_unsigned(atom.args[0]), size), _members(atom)
    if members.shape[1] == 1:
        return _entrywise(Kinked, Affine(A[members[:, 0]], b[members[:, 0]]), -weights, weights)
    rows, used = members[weights > 0].ravel(), weights[weights > 0]
    return [Composite(Groups(used, np.full(len(used), members.shape[1])), Map(pruned(A[rows]), b[rows]))], 0.0


def _sorted(weights: Array, atom: Any, size: int) -> Found:
    """norm_inf, and max, sum_largest or dotsort of absolute values."""
    inner = _unsigned(atom.args[0])
    if atom.size > 1 or (inner is atom.args[0] and not isinstance(atom, cp.norm_inf)):
        raise Unknown
    if isinstance(atom, cp.dotsort):
        ranks = np.sort(np.pad(flat(atom.args[1]), (0, inner.size - atom.args[1].size)))[::-1]
    else:
        ranks = np.clip(getattr(atom, "k", 1) - np.arange(inner.size), 0.0, 1.0)
    A, b = _affine(inner, size)
    if ranks[0] == ranks[-1]:
        return _entrywise(Kinked, Affine(A, b), -weights * ranks, weights * ranks)
    return [Composite(SortedL1(weights * ranks), Map(pruned(A), b))], 0.0


def _huber(weights: Array, atom: Any, size: int) -> Found:
    return _entrywise(Huber, _affine(_unsigned(atom.args[0]), size), weights, np.full(len(weights), atom.M.value))


def _smooth(weights: Array, atom: Any, size: int) -> Found:
    return _entrywise(Logistic if isinstance(atom, cp.logistic) else Exponential, _affine(atom.args[0], size), weights)


def _nuclear(weights: Array, atom: Any, size: int) -> Found:
    if atom.args[0].ndim != 2:
        raise Unknown
    A, b = _affine(atom.args[0], size)
    return [Composite(Nuclear(weights[0], atom.args[0].shape), Map(pruned(A), b))], 0.0


def _log_sum_exp(weights: Array, atom: Any, size: int) -> Found:
    (A, b), members = _affine(atom.args[0], size), _members(atom)[weights > 0]
    function = LogSumExp(weights[weights > 0], np.full(len(members), members.shape[1]))
    return [Composite(function, Map(pruned(A[members.ravel()]), b[members.ravel()]))], 0.0


def _risk_sets(weights: Array, atom: Any, size: int) -> Found:
    A, b = _affine(atom.args[0], size)
    return [Composite(RiskSets(weights), Map(pruned(A), b))], 0.0


RULES: Rules = [
    (cp.abs | cp.norm1, _absolute),
    (cp.maximum | cp.minimum, _larger),
    (Power, _power),
    (cp.quad_over_lin, _sum_of_squares),
    (cp.QuadForm, _quadratic_form),
    (cp.Pnorm, _euclidean),
    (cp.norm_inf | cp.max | cp.sum_largest | cp.dotsort, _sorted),
    (HuberAtom, _huber),
    (cp.logistic | cp.exp, _smooth),
    (cp.normNuc, _nuclear),
]
LOSS_RULES: Rules = [*RULES, (cp.log_sum_exp, _log_sum_exp), (RunningLogSumExp, _risk_sets)]
