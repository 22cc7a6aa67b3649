"""The sizes that a plain problem's errors are measured against. They come from the problem and the point alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from convexreg.cones.program import Program
from convexreg.inputs import Array
from convexreg.plain.reading import Reading
from convexreg.problem.problem import Problem
from convexreg.rounding import TINY
from convexreg.routes.conic.frame import compiler, pattern
from convexreg.terms.constraints import ConeConstraint, GeneralConstraint
from convexreg.terms.sums import Sum
from convexreg.trees.affine import Affine, affine, affine_parts, selection

DECADES = 10.0 ** np.arange(-15, 16)
LEAST_OBJECTIVE = 1e-3  # of its terms: an objective that cancels to less, or to 0, is measured as if it were this


class Scales:
    """Too large a size would excuse a wrong point, so of those that could be argued for, the least stands."""

    def __init__(self, reading: Reading) -> None:
        self.problem, packing = reading.problem, reading.packing
        counts = [len(packing.free_places(variable)) for variable in packing.variables]
        self.owner, self.starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        A, self.constants = _affine_rows(self.problem)
        self.rows = abs(A).tocoo()
        self.weights = (abs(A) @ selection(self.owner, len(counts))).tocoo()  # of each variable in each row
        self.exponents = _sizes_in_exponents(self.problem)

    def guess(self) -> Array:
        """Before there is a point: the sizes at which the variables would match the rows' constants."""
        size = self._of_balls()
        for _ in range(len(size)):
            before, size = size, np.where(size > 0, size, self._implied(size, np.median))
            if size.all() or (size == before).all():
                break
        return np.where(size > 0, size, size.max() or 1.0)[self.owner]

    def _of_balls(self) -> Array:
        """For the variables that a constraint f <= c holds, about where f reaches c; 0 for the others."""
        size, ray = np.zeros(len(self.starts)), pattern(np.ones(len(self.owner)))
        for rule in self.problem.constraints:
            if type(rule) is GeneralConstraint and (room := -rule.value(0 * ray)).min() > 0 and room.max() < np.inf:
                crossed = next((k for k in DECADES if not rule.value(k * ray).max() < 0), 0.0)
                columns = np.concatenate([affine(part, len(ray)).A.indices for part in affine_parts(rule.tree)])
                size[self.owner[columns]] = crossed
        return size

    def at(self, point: Array, tolerance: float) -> Array:
        """An entry's own size or, if that is more, the least at which it would show in a row."""
        own = np.abs(point)
        of_variable = self._of_variables(own, tolerance)
        row, column, weight = self.rows.row, self.rows.col, self.rows.data
        rest, at_most = ((self.rows @ size)[row] - weight * size[column] for size in (own, of_variable))
        rest = self.constants[row] + np.where(rest > tolerance * at_most, rest, 0.0)  # else it is noise
        shows = np.minimum(of_variable, self.exponents)
        np.minimum.at(shows, column[rest > 0], (rest / weight)[rest > 0])
        return np.maximum(own, shows)

    def _of_variables(self, own: Array, tolerance: float) -> Array:
        """A variable's largest entry. One that is zero, to the tolerance, takes the least size that a row implies."""
        largest = np.maximum.reduceat(own, self.starts)
        implied = self._implied(largest, np.min)
        at_unit_rows = np.full(len(largest), np.inf)  # a far bound, such as x <= 1e12, tells nothing of the size of x
        np.minimum.at(at_unit_rows, self.weights.col, 1 / self.weights.data)
        implied = np.minimum(implied, at_unit_rows)
        size = np.where(largest > tolerance * implied, largest, implied)
        others = size[size > 0].min() if size.any() else self.guess().min()
        return np.where(size > 0, size, np.minimum(others, at_unit_rows))[self.owner]

    def _implied(self, size: Array, choose: Callable[[Array], Any]) -> Array:
        """For each variable, one of the sizes at which it would match the rest of a row; 0 if there is none."""
        row, column, weight = self.weights.row, self.weights.col, self.weights.data
        is_alone = np.bincount(row, minlength=len(self.constants))[row] == 1
        others = np.where(is_alone, 0.0, np.maximum((self.weights.tocsr() @ size)[row] - weight * size[column], 0))
        ratios = (self.constants[row] + others) / weight
        order = np.flatnonzero(ratios > 0)[np.argsort(column[ratios > 0], kind="stable")]
        by_variable = np.split(ratios[order], np.searchsorted(column[order], np.arange(1, len(size))))
        return np.array([choose(some) if len(some) else 0.0 for some in by_variable])

    def sized(self, size: Array, point: Array | None = None) -> Problem:
        """The problem, with the lengths and the spread from which the checker and the cones take those sizes."""
        objective = compiler(self.problem, "penalty").near([pattern(size)] if point is None else [point, pattern(size)])
        spread = float(Program.unforced(objective.block, np.append(size, 1.0)).force[-1]) ** 0.5
        target = np.array([LEAST_OBJECTIVE**0.5 * spread])  # the loss is then that constant
        data = replace(self.problem.data, stated_lengths=spread / size, target=target)
        found = replace(self.problem, data=data, spread=spread, loss=Sum.of_squares(target))
        found.cache.update({(part, "compiler"): compiler(self.problem, part) for part in ("penalty", "rules")})
        return found


def _affine_rows(problem: Problem) -> tuple[Any, Array]:
    """A and |b|, for every A x + b that a constraint bounds or that an atom is applied to."""
    (beta, objective, constraints), P = problem.trees, problem.penalty
    assert P is not None
    trees = [objective, *(rule.expr for rule in constraints if isinstance(rule, Equality | Inequality))]
    parts = [affine(part, beta.size) for tree in trees for part in affine_parts(tree)]
    cones = [rule.argument for rule in problem.constraints if isinstance(rule, ConeConstraint)]  # each is one row
    parts += [Affine(sp.csr_array(abs(cone.A).sum(axis=0)[None]), np.abs(cone.b).sum(keepdims=True)) for cone in cones]
    A = sp.vstack([sp.diags_array(2 * P.separable.l2), *(part.A for part in parts)], format="csr")
    A.eliminate_zeros()
    return A, np.abs(np.concatenate([P.separable.high, *(part.b for part in parts)]))


def _sizes_in_exponents(problem: Problem) -> Array:
    """For each entry, the size at which it moves some exponent by 1; inf if it stands in none."""
    beta, objective, constraints = problem.trees
    size, nodes = np.full(beta.size, np.inf), [objective, *constraints]
    while nodes:
        node = nodes.pop()
        if not isinstance(node, cp.exp | cp.logistic | cp.log_sum_exp):
            nodes += node.args
            continue
        for A in (affine(part, beta.size).A for part in affine_parts(node)):
            np.minimum.at(size, A.indices, 1 / (np.abs(A.data) + TINY))
    return size
