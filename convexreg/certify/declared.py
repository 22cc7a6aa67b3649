"""Whether the terms that were checked are the user's own expressions, on the user's own y.

Between the two lie recognition, centring and scaling. A fault in any of them shows here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.certify.policy import TO_ROUNDING
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.rounding import ROUNDING
from convexreg.trees.expressions import evaluate
from convexreg.trees.properties import magnitude


def is_the_declared_objective(problem: Problem, coef: Array, level: float, loss: float, penalty: float) -> bool:
    if problem.declared.penalty is not None and math.isfinite(penalty):
        scaled = problem.scale * coef
        if not _has_value(problem.declared.penalty.trees[0], scaled, np.abs(scaled), penalty):
            return False
    if problem.given.kept is None:  # a Dask array's rows are gone
        return True
    centred, origin = problem.eta(coef, level), problem.origin
    eta = (centred + origin.offset) + origin.anchor
    y, w = problem.given.observed
    declared = w @ (y - eta) ** 2 if problem.declared.loss is None else float(evaluate(problem.declared_loss, eta))
    if math.isclose(declared, loss, rel_tol=TO_ROUNDING.gap):
        return True
    # eta holds the origin, so it keeps fewer digits than the centred loss had.
    terms = problem.data.design.predict_with_terms(coef)[1] / np.sqrt(problem.data.observed[1])
    return _has_value(problem.declared_loss, eta, terms + abs(origin.value) + abs(level) + np.abs(y), loss)


def _has_value(tree: Any, x: Array, terms: Array, value: float) -> bool:
    declared = float(evaluate(tree, x))
    if math.isclose(declared, value, rel_tol=TO_ROUNDING.gap):
        return True
    return abs(declared - value) <= 2 * ROUNDING * float(magnitude(tree, x, terms))
