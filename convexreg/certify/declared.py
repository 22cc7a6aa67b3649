"""Whether the terms that were checked are the user's own expressions, on the user's own y.

Between the two lie recognition, centring and scaling. This compares values at the point, so it finds a
fault in those only if the fault changes a value there.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from cvxpy.constraints import Equality, Inequality

from convexreg.certify.policy import TO_ROUNDING
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.rounding import ROUNDING
from convexreg.terms.term import Point
from convexreg.trees.expressions import evaluate
from convexreg.trees.properties import magnitude


def is_as_declared(
    problem: Problem, beta: Point, level: float, loss: float, penalty: float, tolerance: float = TO_ROUNDING.gap
) -> bool:
    """Whether the user's trees give the same `loss` and `penalty`, and their constraints hold."""
    coef = beta.value
    if problem.declared.penalty is not None and math.isfinite(penalty):
        scaled = problem.scale * coef
        if not _has_value(problem.declared.penalty.trees[0], scaled, np.abs(scaled), penalty):
            return False
    if problem.constraints and not all(_holds(rule, beta, tolerance) for rule in _constraints(problem)):
        return False
    return _has_loss(problem, coef, level, loss)


def _constraints(problem: Problem) -> list[Any]:
    stated = problem.declared.constraints
    return stated.trees if stated and not problem.declared.of_penalty else problem.trees.constraints


def _holds(rule: Any, beta: Point, tolerance: float) -> bool:
    if not isinstance(rule, Equality | Inequality):  # an explicit cone is not rewritten
        return True
    outside = evaluate(rule.expr, beta.value)
    outside = np.abs(outside) if isinstance(rule, Equality) else outside
    return bool((outside <= 0).all() or (outside <= tolerance * magnitude(rule.expr, beta.value, beta.scale)).all())


def _has_loss(problem: Problem, coef: Array, level: float, loss: float) -> bool:
    if problem.given.kept is None:  # a Dask array's rows are gone
        return True
    centred, origin = problem.eta(coef, level), problem.origin
    eta = (centred + origin.offset) + origin.anchor
    y, w = problem.data.response, problem.data.observed[1]
    declared = w @ (y - eta) ** 2 if problem.declared.loss is None else float(evaluate(problem.declared_loss, eta))
    if math.isclose(declared, loss, rel_tol=TO_ROUNDING.gap):
        return True
    # eta holds the origin, so it keeps fewer digits than the centred loss had.
    terms = problem.data.design.predict_with_terms(coef)[1] / np.sqrt(w)
    return _has_value(problem.declared_loss, eta, terms + abs(origin.value) + abs(level) + np.abs(y), loss)


def _has_value(tree: Any, x: Array, terms: Array, value: float) -> bool:
    declared = float(evaluate(tree, x))
    if math.isclose(declared, value, rel_tol=TO_ROUNDING.gap):
        return True
    return abs(declared - value) <= 2 * ROUNDING * float(magnitude(tree, x, terms))
