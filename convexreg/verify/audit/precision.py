"""Allow for answers that were printed to a few digits, or held in single precision."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.certify.policy import TO_ROUNDING
from convexreg.inputs import EPS, Array
from convexreg.model.candidate import with_intercept
from convexreg.model.model import Model
from convexreg.problem.elastic import Elastic
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Strength
from convexreg.rounding import TINY
from convexreg.routes.intercept import best_level
from convexreg.verify.audit.tolerance import Score, score

FEWEST_DIGITS = 3  # shorter numbers are taken as they stand: (0, 0, 2, 3) is no rounding
MOST_DIGITS = 14  # longer ones were never printed short
SAMPLE = 200  # this many numbers are enough to show the format
HALF_A_UNIT = 0.5001  # with room for the rounding of the decimal itself
SINGLE_EPS = 2.0**-23
SINGLE_MAX = 1e38  # a cast of anything much larger overflows
MOST_SEARCHED = 400  # non-zero coefficients; the search of a box is cubic in their number
LOSS_PER_TOL = 1e-2  # a loss with kinks is nearly flat about its best intercept, so it is held to less than tol


def resolution(values: Array) -> Array:
    """Half a unit in the last place that the numbers seem to have been stored or printed with."""
    nonzero = values[values != 0]
    printed = [_digits_and_exponent(value) for value in nonzero[:SAMPLE]]
    most_digits = max((digits for digits, _ in printed), default=0)
    if most_digits < FEWEST_DIGITS:
        return np.zeros(len(values))

    single = _are_single_precision(nonzero)
    if most_digits > MOST_DIGITS:
        return np.abs(values) * (SINGLE_EPS if single else EPS)

    # The format fixes either the significant digits or the decimal places. Take the coarser.
    by_digits = np.floor(np.log10(np.abs(values) + TINY)) - most_digits + 1
    by_decimals = min(exponent - digits + 1 for digits, exponent in printed)
    half_unit = HALF_A_UNIT * 10.0 ** np.maximum(by_digits, by_decimals)
    return np.maximum(half_unit, np.abs(values) * SINGLE_EPS) if single else half_unit


def _digits_and_exponent(value: float) -> tuple[int, int]:
    mantissa, exponent = np.format_float_scientific(abs(value), trim="-").split("e")
    return len(mantissa.replace(".", "")), int(exponent)


def _are_single_precision(values: Array) -> bool:
    return bool((np.abs(values) < SINGLE_MAX).all() and (values.astype(np.float32) == values).all())


def best_score(model: Model, coef: Array, strength: Strength, tol: float) -> Score:
    """The score of the best point that would print as `coef`."""
    coef = coef[model.problem.layout.coefs]
    as_given = score(model, coef, strength, tol)
    if as_given.worst <= tol:
        return as_given
    room = resolution(coef)
    if not (room > 2 * EPS * np.abs(coef)).any():
        return as_given

    best, P = model.at(strength), model.problem.as_ridge
    points = [coef + np.clip(best.coef.ravel() - coef, -room, room)]
    if P and np.count_nonzero(coef) <= MOST_SEARCHED and best.lam < math.inf:
        # Solver error or a second solution may hide behind the rounding, so search the whole box.
        points.append(_most_stationary_in_box(model, P, best.lam, as_given, room))
    scores = [as_given, *(score(model, point, strength, tol) for point in points)]
    return min(scores, key=lambda found: found.worst)


def _most_stationary_in_box(model: Model, P: Elastic, lam: float, centre: Score, room: Array) -> Array:
    """argmin |residual + hessian step| over |step| <= room, on the non-zero coefficients and the audit's scale."""
    from scipy.optimize import lsq_linear

    coef = centre.certificate.coef
    active = np.flatnonzero(coef)
    weights = 1 / (centre.scales[active] + TINY)
    hessian = 2 * (model.problem.data.design.take(active).gram() + np.diag(lam * P.l2[active]))
    penalty_slope = lam * (P.l1 * np.sign(coef) + 2 * P.l2 * coef)
    residual = (centre.certificate.balance.gradient + penalty_slope)[active]

    shares = lsq_linear(weights[:, None] * hessian * room[active], -residual * weights, (-1, 1), "bvls").x
    point = coef.copy()
    point[active] += room[active] * shares
    return point


def intercept_fits(model: Model, coef: Array, intercept: Any, tol: float) -> bool:
    """Whether the intercept is a best one for `coef`, given how both were rounded."""
    if intercept is None:
        return True
    if not model.intercept:
        return not np.any(intercept)
    if model.problem.layout.is_stacked:
        return _intercepts_fit(model.problem, coef, intercept, tol)

    problem, data = model.problem, model.problem.data
    level = intercept - problem.intercept_of(coef, 0.0)
    means = np.abs(data.x_mean.value)
    room = resolution(np.append(coef, intercept)) @ np.append(means, 1)
    room += TO_ROUNDING.kkt * (abs(intercept) + np.abs(coef) @ means)
    if problem.squared:  # the best level is 0
        return abs(level) <= room + tol * np.linalg.norm(data.target) / math.sqrt(data.total)

    best = best_level(problem, coef)
    nearest = level + np.clip(best - level, -room, room)
    if problem.smooth:
        return abs(nearest - best) <= tol
    least = problem.loss_at(coef, best)  # with kinks, a whole interval of levels may be best
    return problem.loss_at(coef, nearest) - least <= LOSS_PER_TOL * tol * abs(least)


def _intercepts_fit(problem: Problem, point: Array, intercept: Any, tol: float) -> bool:
    """The same, where `point` holds the best levels."""
    coef, best = point[problem.layout.coefs], problem.intercept_of(point, 0.0)
    given = intercept - np.mean(intercept) * problem.layout.ignores_shifts
    room = resolution(np.append(coef, intercept))
    room = np.abs(problem.given.x_mean.value) @ problem.layout.coef(room) + room[len(coef) :].reshape(np.shape(best))
    nearest = given + np.clip(best - given, -room, room)
    if problem.smooth:
        return bool(np.abs(nearest - best).max() <= tol * problem.spread)
    least, there = problem.loss_at(point, 0.0), with_intercept(problem, UNPENALISED, coef, nearest)
    return problem.loss_at(there.coef, 0.0) - least <= LOSS_PER_TOL * tol * abs(least)
