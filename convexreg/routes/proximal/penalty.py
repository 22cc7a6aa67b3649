"""A penalty and its bounds as plain arrays, in the variables x = units * beta that its proximal map likes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.rounding import ROUNDING
from convexreg.routes.proximal.equalities import equalities_of
from convexreg.routes.proximal.norms import groups, nuclear, sorted_l1, variation
from convexreg.routes.proximal.norms.base import NoNorm
from convexreg.terms.constraints import LinearConstraint
from convexreg.terms.groups import Groups
from convexreg.terms.kinked import Kinked
from convexreg.terms.nuclear import Nuclear
from convexreg.terms.sorted_l1 import SortedL1

NORMS: dict[type, Any] = {Groups: groups, SortedL1: sorted_l1, Kinked: variation, Nuclear: nuclear}
MOST_EQUALITIES = 30  # each costs a solve on the face, in every round


class Penalty(NamedTuple):
    """sum_j max(low_j x_j, high_j x_j) + l2_j x_j^2, plus a norm from `norms/`, for lower <= x <= upper."""

    low: Array
    high: Array
    l2: Array
    lower: Array
    upper: Array
    has_kink: Array  # at x_j = 0
    norm: Any

    def take(self, columns: Array) -> Penalty:
        """With the other columns held at zero."""
        return Penalty._make([*(part[columns] for part in self[:-1]), self.norm.take(columns)])

    @property
    def has_groups(self) -> bool:
        return isinstance(self.norm, groups.GroupNorm)

    @property
    def has_faces(self) -> bool:
        """Whether Newton's method can finish on one."""
        return not isinstance(self.norm, nuclear.NuclearNorm)

    def by_group(self, sizes: Array) -> Array:
        """For each column, the sum of `sizes` over its group."""
        return np.bincount(self.norm.group, sizes)[self.norm.group] if self.has_groups else sizes


class Restated(NamedTuple):
    penalty: Penalty
    units: Array
    is_sparse: bool = True  # whether it can do without most columns, so that a working set pays


def restated(problem: Problem) -> Restated | None:
    """None unless the proximal map of the sum is the composition of its terms' maps."""
    P, bounds = problem.penalty, _bounds(problem)
    if P is None or bounds is None or len(P.others) > 1 or len(P.composites) < len(P.terms):
        return None
    if P.ignores_small_entries and problem.data.p > problem.data.n:  # such a fit all but interpolates
        return None
    if not P.others:
        separable = _in_units(problem, problem.data.lengths, NoNorm(), bounds)
        return Restated(separable, problem.data.lengths, is_sparse=bool(separable.has_kink.any()))
    term, (low, high, _) = P.composites[-1], P.separable
    if np.isfinite(bounds).any() or (low != -high).any() or np.any(term.argument.b):
        return None
    found = NORMS[type(term.function)].read(problem, term) if type(term.function) in NORMS else None
    return found and _with_norm(problem, *found)


def _bounds(problem: Problem) -> Array | None:
    """(lower, upper), if each constraint bounds single coefficients or is one of a few linear equalities."""
    lower, upper = bounds = np.full((2, problem.data.p), np.inf) * [[-1], [1]]
    equalities = equalities_of(problem)
    if sum(len(rule.argument.b) for rule in equalities) > MOST_EQUALITIES:
        return None
    for rule in problem.rules:
        if rule in equalities:
            continue
        if not isinstance(rule, LinearConstraint) or rule.needs_witness:
            return None
        A = rule.argument.A
        limit = -rule.argument.b / A.data + 0.0
        np.minimum.at(upper, A.indices, np.where((A.data > 0) | rule.equality, limit, np.inf))
        np.maximum.at(lower, A.indices, np.where((A.data < 0) | rule.equality, limit, -np.inf))
    return bounds if (lower <= upper).all() else None


def _with_norm(problem: Problem, norm: Any, units: Array) -> Restated | None:
    P = _in_units(problem, units, norm)
    if not P.has_groups and np.ptp(P.high) > ROUNDING * P.high[0]:  # unequal thresholds would change the order
        return None
    if isinstance(norm, sorted_l1.SortedNorm):
        P = P._replace(has_kink=np.ones(len(units), bool))
    return Restated(P, units, is_sparse=not isinstance(norm, variation.Variation | nuclear.NuclearNorm))


def _in_units(problem: Problem, units: Array, norm: Any, bounds: Any = ((-np.inf,), (np.inf,))) -> Penalty:
    assert problem.penalty is not None
    low, high, l2 = problem.penalty.separable
    lower, upper = bounds * units
    return Penalty(low / units, high / units, l2 / units**2, lower, upper, low < high, norm)
