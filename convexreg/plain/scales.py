"""The sizes that a plain problem's errors are measured against. They come from the problem and the point alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from convexreg.cones.program import Program
from convexreg.inputs import Array
from convexreg.plain.reading import Reading
from convexreg.problem.problem import Problem
from convexreg.routes.conic.frame import compiler, pattern
from convexreg.terms.constraints import ConeConstraint, GeneralConstraint
from convexreg.terms.sums import Sum
from convexreg.trees.affine import Affine, affine, affine_parts, selection

DECADES = 10.0 ** np.arange(-15, 16)
LEAST_OBJECTIVE = 1e-3  # of its terms: an objective that cancels to less, or to 0, is measured as if it were this


class Scales:
    """Each variable has one size for all its entries."""

    def __init__(self, reading: Reading) -> None:
        self.problem, packing = reading.problem, reading.packing
        counts = [len(packing.free_places(variable)) for variable in packing.variables]
        self.owner, self.starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        A, self.constants = _affine_rows(self.problem)
        self.weights = (abs(A) @ selection(self.owner, len(counts))).tocoo()  # of each variable in each row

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
        """A variable's largest entry. One that is zero, to the tolerance, takes the least size that a row implies."""
        own = np.maximum.reduceat(np.abs(point), self.starts)
        implied = self._implied(own, np.min)
        size = np.where(own > tolerance * implied, own, implied)
        return np.where(size > 0, size, size.max() or self.guess().min())[self.owner]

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
    for cone in (rule.argument for rule in problem.constraints if isinstance(rule, ConeConstraint)):
        parts.append(
            Affine(sp.csr_array(abs(cone.A).sum(axis=0)[None]), np.abs(cone.b).sum(keepdims=True))
        )  # as one row
    A = sp.vstack([sp.diags_array(2 * P.separable.l2), *(part.A for part in parts)], format="csr")
    A.eliminate_zeros()
    return A, np.abs(np.concatenate([P.separable.high, *(part.b for part in parts)]))
