"""The best intercept for given coefficients."""

from __future__ import annotations

import numpy as np

from convexreg.cones import newton
from convexreg.cones.program import Program
from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.routes.conic import loss_blocks
from convexreg.routes.conic.frame import sizes

FAR = 200  # at this many times the spread of eta, a logistic or exponential term has levelled off
LONGEST_STEP = 1.0  # of that spread: an exponent's curvature changes too little over it for Newton's method to diverge
NEWTON_STEPS = 2 * FAR


def best_level(problem: Problem, coef: Array) -> float:
    """The level that minimises the loss for these coefficients."""
    if problem.squared or not problem.data.intercept:
        return 0.0
    if problem.loss.acts_entry_by_entry:
        from scipy.optimize import brentq

        eta = problem.eta(coef, 0.0)
        far = np.abs(eta).max() + FAR * problem.spread

        @np.errstate(over="ignore", invalid="ignore")
        def slope(level: float) -> float:
            return float(np.arcsinh(np.nan_to_num(problem.loss.derivatives(eta + level)[0].sum())))

        if slope(-far) < 0 < slope(far):
            return float(brentq(slope, -far, far, xtol=EPS / 16 * problem.spread, rtol=4 * EPS, maxiter=500))
        if problem.smooth:  # one class only, so no level is best
            return 0.0
    program = Program.of(loss_blocks.conic(problem), sizes(problem, coef=coef), loss_blocks.units(problem).force)
    return float(newton.solve(program.fixing(coef)).x[len(coef)])


def with_best_levels(problem: Problem, point: Array) -> Array:
    """The point, with those of its entries that are levels at their best. The loss must have curvature."""
    places, point = problem.layout.level_places, point.copy()
    Z = problem.data.design.take(np.arange(places.start, places.stop)).dense() / problem.predictor.root[:, None]  # type: ignore[index]
    eta, last = problem.eta(point, 0.0), np.inf
    for _ in range(NEWTON_STEPS if Z.size else 0):
        step = -np.linalg.lstsq(problem.loss.hessian(eta, Z), problem.loss.derivatives(eta)[0] @ Z)[0]
        length = np.abs(step).max() / problem.spread
        if not length > EPS or last <= min(length, EPS**0.5):
            break
        step /= max(length / LONGEST_STEP, 1)
        point[places] += step
        eta, last = eta + Z @ step, length
    return point
