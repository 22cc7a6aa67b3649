"""Judge a formula's answer with a margin: a true formula in doubles is rarely exactly optimal."""

from __future__ import annotations

import numpy as np

from convexreg import duals
from convexreg.inputs import EPS, Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import numerical_rank
from convexreg.routes import given
from convexreg.routes.intercept import best_level

LEAST_MARGIN = 1e-9  # far above a stable formula's rounding, and far below a slip in algebra
NORMAL_EQUATIONS = 100 * EPS  # times cond(X)^2: what a formula that inverts X'X may lose
MOST_WIDENING = 1e4  # a claim's own size sets its rounding, but a wild claim must not widen its margin without end


def margin_for(X: Array) -> float:
    """1e-9 + 100 eps cond(X)^2, with the condition number taken over the range of X."""
    singular_values = np.linalg.svd(X, compute_uv=False)
    rank = numerical_rank(singular_values)
    if rank == 0:
        return LEAST_MARGIN
    condition = singular_values[0] / singular_values[rank - 1]
    return LEAST_MARGIN + NORMAL_EQUATIONS * condition**2


def is_optimal(model: Model, coef: Array, strength: Strength, margin: float, multiplier: float | None = None) -> bool:
    """Whether the checker's KKT residuals at `coef` are within `margin`, or `coef` is that near the certified fit.

    A `multiplier` for the ball saves the search for one. It is checked, so a wrong one costs only time.
    """
    problem = model.problem
    point = Solution(coef, best_level(problem, coef))

    def meets_kkt(lam: float | None) -> bool:
        if duals.leans_on_rounding(problem, coef):
            return False
        return given.judged(problem, strength, point, lam).certificate.worst <= margin

    if multiplier is not None and meets_kkt(multiplier):
        return True
    if problem.as_ridge and meets_kkt(None):  # for other problems a witness costs as much as a solve
        return True
    best = model.at(strength)
    # All optimal points share their multipliers, so another solution passes with this one's.
    return _is_near(best, coef, margin) or meets_kkt(best.lam)


def _is_near(best: Fit, coef: Array, margin: float) -> bool:
    """Whether `coef` differs from `best` by no more than `margin` of the fit's largest term."""
    model, data = best.model, best.model.problem.data
    longest = data.norms.max()
    right_size = max(np.linalg.norm(data.target), np.abs(best.coef).max() * longest)
    claimed_size = np.abs(coef).max() * longest
    allowed = margin * np.clip(claimed_size, right_size, MOST_WIDENING * right_size)

    difference = coef - best.coef
    if np.abs(difference).max() * longest <= allowed:
        return True
    only_the_fit_matters = model.penalty is None and model.constraints is None
    return only_the_fit_matters and bool(np.linalg.norm(data.design.predict(difference)) <= allowed)
