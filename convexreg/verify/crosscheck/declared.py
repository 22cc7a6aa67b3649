"""Plain cvxpy on the problem as declared. It shares no rewriting with the other routes, so it can show theirs wrong."""

from __future__ import annotations

import contextlib
import math
import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.cones.backends import CannotTake
from convexreg.cones.canonical import LOCK
from convexreg.inputs import Array
from convexreg.model.candidate import candidate
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.solution import Strength
from convexreg.rounding import ROUNDING
from convexreg.routes import given
from convexreg.verify.excess import Objective, excess

AS_DECLARED = "declared, raw"


def solve_as_declared(model: Model, strength: Strength) -> Fit:
    """Clarabel's answer to `model.declare()`, with no centring, scaling or refinement."""
    if strength.value == math.inf:
        raise CannotTake("cvxpy cannot state an infinite strength.")
    declared = model.problem.declare(strength)
    with LOCK, warnings.catch_warnings(action="ignore"), contextlib.suppress(cp.SolverError):
        declared.solve(solver=cp.CLARABEL)
    values = {variable.name(): variable.value for variable in declared.variables()}
    if any(value is None or not np.isfinite(value).all() for value in values.values()):
        raise CannotTake(f"Clarabel gave no answer to the unscaled problem ({declared.status or 'it failed'}).")

    point = candidate(model, strength, values["beta"], values.get("intercept"))
    lam = strength.value
    if strength.ball:  # the ball is the first constraint
        lam = max(float(np.ravel(declared.constraints[0].dual_value)[0]), 0.0)
    answer = given.judged(model.problem, strength, point._replace(route=AS_DECLARED), lam)
    return model.accept(answer, strength, strict=False)


def undercut(rival: Fit, best: Fit) -> float:
    """How far an inexact answer beats `best` in the declared Lagrangian, which `best` should minimise.

    Only a lower value counts, since a rough answer is no evidence against a fine one.
    """
    if best.lam == math.inf:
        return 0.0
    above = excess(best, rival.point, rival.level, _declared_lagrangian(best))
    gain = np.fmax(-above.amount - _rounding_of_declaration(best), 0.0)  # NaN, outside the domain, is no gain
    return float(gain / above.scale) if gain else 0.0


def _declared_lagrangian(best: Fit) -> Objective:
    """loss + lam P + sum mu (lhs - rhs), by cvxpy's own evaluation, at the multipliers of `best`."""
    problem = best.model.problem
    declared: Any = problem.declare(Strength(False, best.lam))
    priced = list(zip(best.certificate.constraints, declared.constraints, strict=True))

    @np.errstate(all="ignore")
    def value(coef: Array, level: float) -> float:
        values = {"beta": problem.layout.coef(coef), "intercept": problem.intercept_of(coef, level)}
        for variable in declared.variables():
            variable.save_value((values | problem.layout.auxiliary(coef))[variable.name()])
        prices = [np.sum(bound.multiplier * constraint.expr.value) for bound, constraint in priced]
        return float(declared.objective.value + sum(prices))

    return value


def _rounding_of_declaration(best: Fit) -> float:
    """The declaration adds up uncentred terms, whose rounding moves the loss at the rate of its gradient."""
    data = best.model.problem.data
    uncentred_terms = np.max(abs(best.intercept) + np.abs(best.model.problem.given.x_mean.value) @ np.abs(best.coef))
    gradient_per_length = (best.certificate.balance.size / np.where(data.norms > 0, data.norms, np.inf)).max()
    return ROUNDING * uncentred_terms * gradient_per_length * data.total**0.5
