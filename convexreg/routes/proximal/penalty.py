"""A penalty and its bounds as plain arrays, in the variables x = units * beta that its proximal map likes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.terms.constraints import LinearConstraint
from convexreg.terms.groups import Groups
from convexreg.terms.sorted_l1 import SortedL1

NO_NORM, GROUPS, SORTED = range(3)


class Stuck(Exception):
    """The steps did not converge within their budget."""


class Penalty(NamedTuple):
    """sum_j max(low_j x_j, high_j x_j) + l2_j x_j^2, plus a norm, for lower <= x <= upper.

    The norm is  sum_g weights_g |x_g|_2  over the `group` labels, or  sum_j weights_j |x|_(j).
    """

    low: Array
    high: Array
    l2: Array
    lower: Array
    upper: Array
    norm: int
    group: Array
    weights: Array
    order: Array  # for the sorted norm: the last order found, from which the next sort starts

    def take(self, columns: Array) -> Penalty:
        """With the other columns held at zero. Groups must be taken whole."""
        pieces = self.low[columns], self.high[columns], self.l2[columns], self.lower[columns], self.upper[columns]
        if self.norm != GROUPS:
            return Penalty(
                *pieces, self.norm, self.group, self.weights[: len(columns)], np.arange(len(self.order[: len(columns)]))
            )
        labels, group = np.unique(self.group[columns], return_inverse=True)
        return Penalty(*pieces, GROUPS, group, self.weights[labels], self.order)

    def by_group(self, sizes: Array) -> Array:
        """For each column, the sum of `sizes` over its group."""
        return np.bincount(self.group, sizes)[self.group] if self.norm == GROUPS else sizes


class Restated(NamedTuple):
    penalty: Penalty
    units: Array


def restated(problem: Problem) -> Restated | None:
    """None unless the proximal map of the sum is the composition of its terms' maps."""
    P, bounds = problem.penalty, _bounds(problem)
    if P is None or bounds is None or len(P.others) > 1 or len(P.composites) < len(P.terms):
        return None
    if P.ignores_small_entries and problem.data.p > problem.data.n:  # such a fit all but interpolates
        return None
    none = np.zeros(0, np.int64), np.zeros(0)
    if not P.others:
        return _in_units(problem, problem.data.lengths, bounds, NO_NORM, *none)
    (term,), (low, high, _) = P.others, P.separable
    h, argument = term.function, term.argument  # type: ignore[attr-defined]
    if problem.rules or (low != -high).any() or not argument.is_selection or np.any(argument.b):
        return None
    A = argument.matrix(problem.data.p)
    if isinstance(h, Groups):
        return _grouped(problem, h, A, bounds)
    if isinstance(h, SortedL1) and A.shape[0] == problem.data.p:
        return _sorted(problem, h, A, bounds)
    return None


def _bounds(problem: Problem) -> Array | None:
    """(lower, upper), if each constraint bounds single coefficients."""
    lower, upper = bounds = np.full((2, problem.data.p), np.inf) * [[-1], [1]]
    for rule in problem.rules:
        if not isinstance(rule, LinearConstraint) or rule.needs_witness:
            return None
        A = rule.argument.A
        limit = -rule.argument.b / A.data + 0.0
        np.minimum.at(upper, A.indices, np.where((A.data > 0) | rule.equality, limit, np.inf))
        np.maximum.at(lower, A.indices, np.where((A.data < 0) | rule.equality, limit, -np.inf))
    return bounds if (lower <= upper).all() else None


def _grouped(problem: Problem, h: Groups, A: Any, bounds: Array) -> Restated:
    """A group's columns share one factor, which makes their mean length 1. Any other is a group of no weight."""
    p, count = problem.data.p, len(h.sizes)
    group, units = np.full(p, -1), np.ones(p)
    group[A.indices], units[A.indices] = h.each(np.arange(count)), np.abs(A.data)
    alone = group < 0
    group[alone] = count + np.arange(np.count_nonzero(alone))
    factors = np.bincount(group, problem.data.lengths / units) / np.bincount(group)
    weights = np.append(h.weights, np.zeros(len(factors) - count)) / factors
    return _in_units(problem, units * factors[group], bounds, GROUPS, group, weights)


def _sorted(problem: Problem, h: SortedL1, A: Any, bounds: Array) -> Restated | None:
    units = np.ones(problem.data.p)
    units[A.indices] = np.abs(A.data)
    found = _in_units(problem, units, bounds, SORTED, np.zeros(0, np.int64), h.weights)
    return found if np.ptp(found.penalty.high) == 0 else None  # unequal thresholds would change the order


def _in_units(problem: Problem, units: Array, bounds: Array, norm: int, group: Array, weights: Array) -> Restated:
    assert problem.penalty is not None
    low, high, l2 = problem.penalty.separable
    lower, upper = bounds * units
    pieces = low / units, high / units, l2 / units**2, lower, upper
    return Restated(Penalty(*pieces, norm, group, np.array(weights), np.arange(len(units) * (norm == SORTED))), units)
