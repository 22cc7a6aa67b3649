"""A witness for coefficients that came from elsewhere."""

from __future__ import annotations

import math

import numpy as np

from convexreg.certify.check import check
from convexreg.certify.policy import TO_ROUNDING
from convexreg.inputs import Array
from convexreg.problem.elastic import Elastic
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, UNPENALISED, Solution, Strength, Witness
from convexreg.rounding import TINY
from convexreg.routes import ends
from convexreg.routes.conic.frame import Frame, sizes
from convexreg.routes.judge import Answer, at_least_penalty, judge

FAR_BETTER = 1e-3  # of the violation: enough to prefer one account of a failure to another
NEARLY_EQUAL = 1e-6  # a zero coefficient that needs a lam this near is at its knot


@np.errstate(all="ignore")
def judged(
    problem: Problem, strength: Strength, point: Solution, lam: float | None = None, step: bool = False
) -> Answer:
    """The certificate for a bare point. In the ball form it takes `lam`, or the multiplier that suits it best."""
    stated = ends.restated(problem, strength)
    if stated == UNPENALISED:
        return judge(problem, stated, with_witness(problem, stated, point, step=step))
    if stated == INFINITE_LAM and strength.ball and lam is None:
        end = ends.most_penalised(problem)
        lam = end.certificate.lam if end else math.inf
    return judge(problem, strength, with_witness(problem, strength, point, lam, step))


def with_witness(
    problem: Problem, strength: Strength, point: Solution, lam: float | None = None, step: bool = False
) -> Solution:
    """The point, with the dual variables of one proximal step from it. They prove it optimal if it is.

    With `step`, all of them are taken from that step, so that what they leave over measures its length.
    """
    if strength.ball and lam is None and problem.as_ridge is not None:
        lam = _implied_multiplier(problem, problem.as_ridge, strength.value, point)
    stated = strength if lam is None or not strength.ball else Strength(False, lam)
    point = point._replace(lam=stated.value, witness=Witness(), state=None)
    if stated == INFINITE_LAM:
        problem, stated = at_least_penalty(problem), UNPENALISED
    elif strength == UNPENALISED:
        problem = problem.unpenalised
    if not (stated.ball or step) and _needs_no_witness(problem, stated):
        return point
    frame = Frame.near(problem, stated, sizes(problem, coef=point.coef), point.coef)
    moved = frame.proximal_step(np.append(point.coef, point.level))
    return point._replace(lam=frame.lam(moved) if stated.ball else point.lam, witness=frame.witness(moved, whole=step))


def _needs_no_witness(problem: Problem, strength: Strength) -> bool:
    penalty_is_plain = problem.penalty is None or strength == UNPENALISED or problem.penalty.needs_no_witness
    rules_are_bounds = not any(rule.needs_witness for rule in problem.rules)
    bounds_meet_only_l1 = not problem.rules or problem.separable is not None or problem.penalty is None
    return problem.loss.smooth and penalty_is_plain and rules_are_bounds and bounds_meet_only_l1


def _implied_multiplier(problem: Problem, P: Elastic, t: float, point: Solution) -> float:
    """The lam that best explains a point in the ball, for least squares with a separable penalty."""
    unpenalised = check(problem, UNPENALISED, point)
    lam = _fitted_multiplier(P, point.coef, -unpenalised.balance.gradient, unpenalised.balance.size + TINY)
    if P.value(point.coef) >= t * (1 - TO_ROUNDING.kkt):
        return lam
    # Inside the ball, name the lesser fault: a gradient that is not zero, or a multiplier beside slack.
    if unpenalised.stationarity.ok or lam == math.inf:
        return 0.0
    penalised = check(problem, Strength(False, lam), point)
    return lam if penalised.stationarity < FAR_BETTER * unpenalised.stationarity else 0.0


def _fitted_multiplier(P: Elastic, coef: Array, correlations: Array, size: Array) -> float:
    """Least squares on  correlation_j = lam (slope of P in j),  over the non-zero coefficients."""
    slopes = (P.l1 * np.sign(coef) + 2 * P.l2 * coef) / size
    steepest = np.abs(slopes).max()
    pressure = P.pressure(correlations) - TO_ROUNDING.kkt / 2 * size
    pressed = (coef == 0) & P.penalised & (pressure > 0)
    if steepest == 0:
        return float((P.pressure(correlations)[pressed] / P.l1[pressed]).max(initial=0))
    direction = slopes / steepest
    lam = max(direction @ (correlations / size) / (direction @ slopes), 0.0)
    needed = (pressure[pressed] / P.l1[pressed]).max(initial=0)
    return float(needed if lam < needed < lam * (1 + NEARLY_EQUAL) else lam)
