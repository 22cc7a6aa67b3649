"""Confirm a counter-example in exact arithmetic."""

from __future__ import annotations

import numpy as np

from convexreg import exact
from convexreg.inputs import EPS, Array
from convexreg.model.fit import Fit
from convexreg.routes.rational.system import System, rational

INSIDE_THE_BALL = 1 - 1024 * EPS  # shrinks a fit on the surface until it is feasible in exact arithmetic


def is_proved_wrong(best: Fit, coef: Array, margin: float) -> bool:
    """Whether exact arithmetic shows, beyond the margin, that `coef` is not optimal."""
    if not best.model.problem.is_rational:
        return False
    system = exact.system_of(best.model)
    proofs = (_is_infeasible, _is_beaten, _has_wrong_fitted_values)
    return any(proof(system, best, coef, margin) for proof in proofs)


def _is_infeasible(system: System, best: Fit, coef: Array, margin: float) -> bool:
    if system.nonneg and coef.min() < -margin * np.abs(coef).max():
        return True
    if not best.strength.ball:
        return False
    t = rational(best.strength.value)
    scale = max(t, rational(best.model.full_radius or 0))
    return system.penalty(system.point(coef)) > t + rational(margin) * scale


def _is_beaten(system: System, best: Fit, coef: Array, margin: float) -> bool:
    """Whether a feasible point has a lower objective."""
    point, value = system.point(coef), rational(best.strength.value)
    if best.strength.ball:
        rival = system.point(best.coef * INSIDE_THE_BALL)
        if system.penalty(rival) > value:
            return False
        gain = system.loss(point) - system.loss(rival)
    else:
        rival = system.point(best.coef)
        gain = system.loss(point) - system.loss(rival) + value * (system.penalty(point) - system.penalty(rival))
    empty_loss = system.loss({})
    return gain > rational(margin) * empty_loss


def _has_wrong_fitted_values(system: System, best: Fit, coef: Array, margin: float) -> bool:
    """The fitted values are unique, even where the coefficients are not."""
    model, (ball, value) = best.model, best.strength
    if ball and value > 0 and any(system.u):  # with a ridge term, the ball's solution is irrational
        return False
    truth = exact.solve(model, t=value) if ball else exact.solve(model, lam=value)
    error = np.abs(system.fitted(system.point(coef)) - truth.fitted).max()
    return bool(error > margin * np.abs(model.y).max())
