"""Penalties: functions from the coefficients `beta` to a scalar cvxpy expression.

`l1` and `l2_squared` are penalties as they stand; the others take options and return one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem.declaration import ByName, pure
from convexreg.terms.groups import Groups
from convexreg.trees.affine import Ratio

Penalty = Callable[[Any], Any]
__all__ = [
    "difference",
    "elastic_net",
    "fused",
    "generalized",
    "group",
    "l1",
    "l2_squared",
    "nonnegative",
    "row_norms",
    "slope",
    "sparse_group",
    "weighted_l1",
    "weighted_l2_squared",
    "weighted_row_norms",
]
GROUPS_RULE = "groups must be one label a column, with none missing, or lists of column numbers."


@pure
def l1(beta: Any) -> Any:
    """sum_j |beta_j|"""
    return cp.norm1(beta)


@pure
def l2_squared(beta: Any) -> Any:
    """sum_j beta_j^2"""
    return cp.sum_squares(beta)


@pure
def nonnegative(beta: Any) -> list[Any]:
    """beta >= 0, for use as `constraints=`."""
    return [beta >= 0]


def weighted_l1(weights: Any = None) -> Penalty:
    """sum_j v_j |beta_j|"""
    return l1 if weights is None else _weighted(cp.abs, weights)


def weighted_l2_squared(weights: Any = None) -> Penalty:
    """sum_j u_j beta_j^2"""
    return l2_squared if weights is None else _weighted(cp.square, weights)


def _weighted(atom: Callable[[Any], Any], weights: Any) -> Penalty:
    if inputs.is_labelled(weights):
        return ByName(partial(_weighted, atom), (deepcopy(weights),))
    return partial(_weighted_sum, atom, inputs.weights(weights, "penalty_weights"))


def _weighted_sum(atom: Callable[[Any], Any], weights: Array, beta: Any) -> Any:
    total = inputs.vector(weights, "penalty_weights", beta.shape[0]) @ atom(beta)
    return cp.sum(total) if total.ndim else total


@pure
def row_norms(beta: Any) -> Any:
    """sum_j |beta_j|_2, over the rows of a matrix of coefficients."""
    return cp.sum(_norms_of_rows(beta))


def weighted_row_norms(weights: Any = None) -> Penalty:
    """sum_j v_j |beta_j|_2, over the rows of a matrix of coefficients."""
    return row_norms if weights is None else _weighted(_norms_of_rows, weights)


def _norms_of_rows(beta: Any) -> Any:
    return cp.norm(beta, 2, axis=1) if beta.ndim == 2 else cp.abs(beta)


def elastic_net(l1_ratio: float = 0.5, l1_weights: Any = None, l2_weights: Any = None) -> Penalty:
    """r sum_j v_j |beta_j| + (1 - r) sum_j u_j beta_j^2, with r = l1_ratio."""
    if l1_weights is None and l2_weights is None:
        return _plain_elastic_net(_share(l1_ratio))
    return partial(_mix, _share(l1_ratio), weighted_l1(l1_weights), weighted_l2_squared(l2_weights))


@lru_cache(maxsize=32)
def _plain_elastic_net(r: Fraction) -> Penalty:
    return pure(partial(_mix, r, l1, l2_squared))


def _share(l1_ratio: Any) -> Fraction:
    r = inputs.scalar(l1_ratio, "l1_ratio", 0, 1)
    return l1_ratio if isinstance(l1_ratio, Fraction) else Fraction(r)


def _mix(r: Fraction, first: Penalty, second: Penalty, beta: Any) -> Any:
    if r == 1:
        return first(beta)
    if r == 0:
        return second(beta)
    return Ratio(r) * first(beta) + Ratio(1 - r) * second(beta)


@dataclass(frozen=True, eq=False, slots=True)
class ZeroAt:
    """beta_j = 0 for each of `columns`, for use as `constraints=`."""

    columns: Array

    def __call__(self, beta: Any) -> list[Any]:
        return [beta[self.columns] == 0]


def group(groups: Any, weights: Any = None) -> Penalty:
    """sum_g v_g |beta_g|_2, with v_g = sqrt(size of g) by default.

    `groups` is one label a column (weights follow the sorted labels), or lists of column
    numbers, which may overlap (labelled weights then go by the lists' numbers, from 0).
    """
    if inputs.is_labelled(groups):
        return ByName(partial(group, weights=deepcopy(weights)), (deepcopy(groups),))
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise InputError(GROUPS_RULE)
    is_numbered = isinstance(groups, np.ndarray) and groups.ndim == 1 and groups.dtype.kind in "iu"
    groups = groups if is_numbered else list(groups)
    if is_numbered or _are_labels(groups):
        labels, codes = np.unique(np.asarray(groups), return_inverse=True)
        columns, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    else:
        members = [np.array(entry) for entry in groups]
        if any(m.dtype.kind not in "iu" or m.ndim != 1 or not len(m) for m in members):
            raise InputError(GROUPS_RULE)
        labels, codes = np.arange(len(members)), None
        columns, sizes = np.concatenate(members, dtype=int), np.array([len(m) for m in members])
    if not len(sizes):
        raise InputError(GROUPS_RULE)
    if weights is None:
        return Group(columns, sizes, np.sqrt(sizes), codes)
    weights = inputs.by_name(weights, tuple(map(str, labels)), "group_weights", "the groups")
    return Group(columns, sizes, inputs.weights(weights, "group_weights", len(sizes), "groups"), codes)


def _are_labels(groups: list[Any]) -> bool:
    scalars = [entry for entry in groups if np.isscalar(entry) or np.ndim(entry) == 0]
    if any(map(inputs.is_missing, scalars)):
        raise InputError(GROUPS_RULE)
    return len(scalars) == len(groups)


@dataclass(frozen=True, eq=False)
class Group:
    columns: Array  # of one group after another
    sizes: Array
    weights: Array
    labels: Array | None

    def __call__(self, beta: Any) -> Any:
        p, tasks = beta.shape[0], beta.size // beta.shape[0]
        if (self.labels is not None and len(self.labels) != p) or self.columns.min() < 0 or self.columns.max() >= p:
            raise InputError(f"groups does not match the {p} columns of X.")
        entries = (tasks * self.columns[:, None] + np.arange(tasks)).ravel()  # a group takes whole rows of a matrix
        return Groups(self.weights, tasks * self.sizes).expression(beta if tasks == 1 else cp.vec(beta, "C"), entries)


def sparse_group(groups: Any, l1_ratio: float = 0.5, weights: Any = None) -> Penalty:
    """r sum_j |beta_j| + (1 - r) sum_g v_g |beta_g|_2, with r = l1_ratio."""
    return partial(_mix, _share(l1_ratio), l1, group(groups, weights))


def difference(order: int = 1) -> Penalty:
    """|diff(beta, order)|_1: total variation at order 1, kinks at order 2."""
    if inputs.scalar(order, "The order of the differences", 1) % 1:
        raise InputError(f"The order must be a whole number; it is {order}.")
    return partial(_difference, int(order))


def _difference(order: int, beta: Any) -> Any:
    if beta.shape[0] <= order:
        raise InputError(f"Differences of order {order} need more than {order} columns.")
    return cp.norm1(cp.diff(beta, order))


def fused(l1_ratio: float = 0.0) -> Penalty:
    """r sum_j |beta_j| + (1 - r) sum_j |beta_j - beta_{j-1}|, with r = l1_ratio."""
    return partial(_mix, _share(l1_ratio), l1, difference(1))


def generalized(D: Any) -> Penalty:
    """|D beta|_1. The columns of a frame, and the labels of a Series or a dict, are matched to X's by name."""
    D = inputs.computed(D)
    if hasattr(D, "columns"):
        if len(set(D.columns)) == len(D.columns):
            columns = dict(zip(D.columns, inputs.matrix(D, "D").T, strict=True))
            return ByName(_of_columns, (columns,))
        if hasattr(D, "iterrows"):  # no dict can hold repeated names
            D = [row for _, row in D.iterrows()]
    if inputs.is_labelled(D):
        D = [D]
    if isinstance(D, list | tuple) and any(map(inputs.is_labelled, D)):
        return ByName(_of_rows, tuple(deepcopy(D)))
    D = inputs.matrix(D if sp.issparse(D) else np.atleast_2d(inputs.floats(D, "D")), "D")
    inputs.require_finite(D, "D")
    return partial(_generalized, D)


def _of_rows(*rows: Any) -> Penalty:
    return generalized(rows)


def _of_columns(columns: list[Array]) -> Penalty:
    return generalized(np.column_stack(columns))


def _generalized(D: Any, beta: Any) -> Any:
    if D.shape[1] != beta.shape[0]:
        raise InputError(f"D has {D.shape[1]} columns, but X has {beta.shape[0]}.")
    return cp.norm1(D @ beta)


def slope(weights: Any) -> Penalty:
    """sum_j v_j |beta|_(j), where |beta|_(1) >= |beta|_(2) >= ... and v does not increase."""
    v = inputs.weights(weights, "The SLOPE weights")
    if (np.diff(v) > 0).any():
        raise InputError("The SLOPE weights must not increase, or the penalty is not convex.")
    return partial(_slope, v)


def _slope(v: Array, beta: Any) -> Any:
    return cp.dotsort(cp.abs(beta), inputs.vector(v, "The SLOPE weights", beta.size))
