"""A cvxpy problem as a regression with no data: its objective is the penalty, at lam = 1."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero

from convexreg.cones import explicit
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem.data import prepare
from convexreg.problem.declaration import Declaration
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Strength
from convexreg.problem.statement import Statement
from convexreg.trees import admit
from convexreg.trees.expressions import dense, rebuilt
from convexreg.trees.variables import ZERO, Packing, require_continuous

AS_STATED = Strength(False, 1.0)


class Rule(NamedTuple):
    name: str
    constraint: Any  # None for one that an attribute or an indicator stands for, whose dual cvxpy hides


class Reading(NamedTuple):
    source: cp.Problem
    packing: Packing
    rules: list[Rule]  # one for each of the problem's constraints
    problem: Problem

    @property
    def point(self) -> Array:
        """The values that the variables hold."""
        point = np.zeros(self.packing.size)
        for variable in self.packing.variables:
            value = variable.value_sparse if variable.sparse_idx is not None else variable.value
            if value is None or not np.isfinite(dense(value)).all():
                raise InputError(
                    f"The variable {variable.name()} holds no finite value. Solve the problem, or set one."
                )
            places = self.packing.places(variable)
            point[places[places != ZERO]] = dense(value).reshape(variable.shape)[places != ZERO]
        return point


def read(source: Any) -> Reading:
    _require_convex_and_continuous(source)
    packing = Packing(source.variables())
    objective, indicated = admit.without_indicators(source.objective.args[0])
    objective = -objective if isinstance(source.objective, cp.Maximize) else objective
    stated = [(Rule(getattr(c, "label", None) or f"constraint {k}", c), c) for k, c in enumerate(source.constraints)]
    stated += [(Rule(f"indicator {k}", None), constraint) for k, constraint in enumerate(indicated)]
    stated += [(Rule(_name_of(rule, v), None), rule) for v in packing.variables for rule in v.domain]

    def packed(item: Any, what: str) -> Any:
        admit.require_readable(item, what)
        return packing.packed(admit.as_written(item, what))

    x, size = packing.vector, packing.size
    penalty = Declaration(None, x, [cp.sum(packed(objective, "objective"))])
    constraints = (
        Declaration(None, x, [packed(_compared(tree), rule.name) for rule, tree in stated]) if stated else None
    )
    no_data = prepare(np.zeros((1, size)), np.zeros(1), None, False, tuple(packing.names()))
    problem = Problem.of(no_data, Statement(penalty, None, constraints), standardize=False)
    return Reading(source, packing, [rule for rule, _ in stated], replace(problem, given=replace(no_data, kept=None)))


def _require_convex_and_continuous(source: Any) -> None:
    if not isinstance(source, cp.Problem):
        raise InputError(f"This takes a cvxpy Problem, not {type(source).__name__}.")
    if not source.variables():
        raise InputError("The problem has no variables.")
    for variable in source.variables():
        require_continuous(variable)
    for parameter in source.parameters():
        if parameter.value is None:
            raise InputError(f"The parameter {parameter.name()} has no value.")
    if not source.objective.is_dcp():
        way = "concave" if isinstance(source.objective, cp.Maximize) else "convex"
        raise InputError(f"The objective is not {way} by cvxpy's DCP rules: {source.objective.args[0]}.")
    if any(leaf.is_complex() for leaf in source.constants() + source.parameters()):
        raise InputError("The problem holds complex numbers. State their real and imaginary parts.")


def _compared(constraint: Any) -> Any:
    """As lhs <= rhs or lhs == rhs with the same dual, unless it is an explicit cone."""
    if isinstance(constraint, (Equality, Inequality, *explicit.KINDS)):
        return rebuilt(constraint, lambda variable: variable)
    if isinstance(constraint, NonNeg | NonPos | Zero):
        (expr,) = constraint.args
        return expr == 0 if isinstance(constraint, Zero) else expr >= 0 if isinstance(constraint, NonNeg) else expr <= 0
    raise InputError(f"A {type(constraint).__name__} is no continuous constraint with exact cones.")


def _name_of(rule: Any, variable: cp.Variable) -> str:
    if not isinstance(rule, Inequality):
        return f"{variable.name()} semidefinite"
    side = "lower" if rule.args[0].is_constant() else "upper"
    return f"{variable.name()} {side} bound"
