"""Why a problem has no answer. Each cause is verified before it is raised."""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from convexreg.cones.canonical import canonical
from convexreg.errors import InfeasibleError, UnboundedError
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Strength
from convexreg.routes.conic import least, rays
from convexreg.routes.conic.frame import Frame, sizes
from convexreg.trees.expressions import evaluate
from convexreg.trees.properties import magnitude

CLEARLY_BROKEN = 1e-9  # of a constraint's terms; far more than a solver's rounding


def require_feasible(problem: Problem) -> None:
    """Raise if the least total violation of the constraints is clearly above zero."""
    if "feasible" in problem.cache or problem.allows_zero:
        return
    beta, _, constraints = problem.trees
    misses = [cp.abs(c.expr) if isinstance(c, Equality) else cp.pos(c.expr) for c in constraints]
    total = cp.sum([cp.sum(miss) for miss in misses])
    start = float(evaluate(total, np.zeros(beta.size)))
    guesses = [np.full(beta.size + 1, size) for size in (start if 0 < start < math.inf else 1.0, 1.0)]
    point, _ = least.minimum(canonical(beta, beta.size + 1, total), *guesses)
    if point is not None and point.error <= least.SOLVED:
        coef = point.x[: beta.size]
        size = np.full(beta.size, np.abs(coef).max())
        for index, (constraint, miss) in enumerate(zip(constraints, misses, strict=True)):
            if (evaluate(miss, coef) > CLEARLY_BROKEN * magnitude(constraint.expr, coef, size)).any():
                raise InfeasibleError(
                    f"The constraints cannot all be met: the nearest point breaks constraint "
                    f"{index} by {evaluate(miss, coef).max():.6g}."
                )
    problem.cache["feasible"] = True


def require_no_endless_descent(problem: Problem, strength: Strength) -> None:
    if rays.endless_descent(problem, strength) is rays.Ray.FOUND:
        raise UnboundedError(
            "The problem is unbounded: the objective falls for ever along a direction that costs no "
            "penalty, as it does where the data are separable. Add a penalty, or raise lam."
        )


def require_bounded_below(problem: Problem, strength: Strength) -> None:
    is_nonneg = problem.loss.is_nonneg and (problem.penalty is None or problem.penalty.is_nonneg)
    if not is_nonneg and rays.falls_steadily(Frame.near(problem, strength, sizes(problem)).whole()):
        raise UnboundedError("The problem is unbounded: the objective falls without limit.")
