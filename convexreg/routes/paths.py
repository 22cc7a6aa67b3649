"""Certified answers along a range of strengths."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.path import check_path
from convexreg.certify.policy import TO_ROUNDING
from convexreg.errors import UnboundedError
from convexreg.inputs import Array
from convexreg.parallel import progress
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.routes import table
from convexreg.routes.active_set import reference
from convexreg.routes.active_set import route as active_set
from convexreg.routes.active_set.reference import Points
from convexreg.routes.conic import loss_blocks, rays
from convexreg.routes.conic.frame import pattern
from convexreg.routes.judge import Answer, is_held_by_penalty, judge
from convexreg.threads import one_pool

SAME_FIT = 1e-9  # of the largest y: a knot whose fit moves by more when solved anew was wrong
KNOWN_KNOT = 1e-7  # the largest estimated error at which a knot still counts as exact
WEAK, WEAK_IF_WIDE = 1e-4, 1e-2  # where a default grid ends, as a share of lambda_max; glmnet's choice
STRONG = 1e3  # with no lambda_max, a grid starts where the penalty costs this many times the loss

Solver = Callable[[Strength, Solution | None], Answer]  # gives a certified answer, or raises


class Trace(NamedTuple):
    """One point to a row, from the strongest penalty to the weakest."""

    lams: Array
    coefs: Array
    levels: Array
    residuals: Array
    complete: bool = False  # whether the points are all the knots


@one_pool
def along(problem: Problem, ball: bool, values: Array, solve: Solver) -> Trace:
    route = next(route for route in table.ROUTES if route.accepts(problem))
    if route.trace is None and (points := active_set.trace(problem, ball, values)) is not None:
        return _mended(problem, points, values if ball else None, solve)
    rows = [] if ball else _checked_together(problem, route, values)
    rows, start = rows + [None] * (len(values) - len(rows)), None
    for i in progress([i for i, row in enumerate(rows) if row is None], "path"):
        strength = Strength(ball, float(values[i]))
        try:
            start, certificate = solve(strength, start)
        except UnboundedError as error:
            raise UnboundedError(f"At {strength}: {error}") from None
        rows[i] = certificate.lam, start.coef, start.level, certificate.worst
    lams, coefs, levels, residuals = map(np.array, zip(*rows, strict=True))
    return Trace(lams, coefs, levels, residuals)


def _checked_together(problem: Problem, route: table.Route, lams: Array) -> list[Any]:
    """(lam, coef, level, residual) for the first of `lams`, with None for each that must be solved on its own."""
    if route.trace is None or lams[0] == math.inf:
        return []
    if rays.fading_parts(problem) and not is_held_by_penalty(problem):  # each fit then needs its own search for a ray
        return []
    lams = lams[lams > 0]
    if not (fits := list(route.trace(problem, progress(lams, "path"), len(lams)))):
        return []
    certified, residuals = np.zeros(len(fits), bool), np.zeros(len(fits))
    if bare := [i for i, fit in enumerate(fits) if fit.witness.is_empty]:
        coefs, levels = np.array([fits[i].coef for i in bare]), np.array([fits[i].level for i in bare])
        certified[bare], residuals[bare] = check_path(problem, coefs, levels, lams[bare], None)
    rows: list[Any] = []
    for fit, ok, residual in zip(fits, certified.tolist(), residuals.tolist(), strict=True):
        if not ok and residual <= TO_ROUNDING.kkt:  # it has a witness, or may lack only that
            certificate = judge(problem, Strength(False, fit.lam), fit).certificate
            ok, residual = certificate.ok, certificate.worst
        rows.append((fit.lam, fit.coef, fit.level, residual) if ok and not fit.doubtful else None)
    return rows


def knots(problem: Problem, solve: Solver) -> Trace:
    assert problem.as_ridge is not None
    return _mended(problem, reference.knots(problem.data, problem.as_ridge), None, solve, complete=True)


def _mended(problem: Problem, points: Points, ts: Array | None, solve: Solver, complete: bool = False) -> Trace:
    """Check all the points in a few matrix products, and solve anew each one in doubt."""
    data, (lams, coefs, errors, tied), ball = problem.data, points, ts is not None
    values: Any = ts if ball else lams
    certified, residuals = check_path(problem, coefs, np.zeros(len(lams)), lams, ts)
    for i in np.flatnonzero(~certified | tied | ~(errors <= active_set.VERY_ACCURATE)).tolist():
        strength, point = Strength(ball, values[i]), points.point(i)
        if not certified[i] and residuals[i] <= TO_ROUNDING.kkt:  # it may lack only a witness
            certified[i] = judge(problem, strength, Solution(point.coef, lam=point.lam)).ok
        is_one_of_many = point.tied and point.lam == 0 and (problem.as_ridge.l2.any() or data.p < data.n)  # type: ignore[union-attr]
        if certified[i] and not is_one_of_many and not active_set.is_in_doubt(problem, point):
            continue
        found, certificate = solve(strength, None)
        moved = np.abs(data.design.predict(found.coef - coefs[i])).max() > SAME_FIT * np.abs(data.target).max()
        complete = complete and not moved and errors[i] < KNOWN_KNOT
        if not complete or not certified[i]:
            lams[i], coefs[i], residuals[i] = certificate.lam, found.coef, certificate.worst
    return Trace(lams, coefs, np.zeros(len(lams)), residuals, complete and lams[-1] == 0)


def default_lams(problem: Problem, lambda_max: float) -> Array:
    """A falling geometric grid from lambda_max or, where that is infinite, from a strong lam."""
    count = 100 if problem.as_ridge else 30
    if lambda_max == 0:
        return np.zeros(1)
    if lambda_max < math.inf:
        return lambda_max * np.geomspace(1, WEAK if problem.data.n > problem.data.p else WEAK_IF_WIDE, count)
    size, force = (a[:-1] for a in loss_blocks.units(problem))
    natural, loss = size * problem.scale, size @ force
    cheapest, dearest = sorted(_cost(problem, cap) for cap in (natural.min(), natural.max()))
    return np.geomspace(STRONG * loss / cheapest, WEAK * loss / dearest, count)


def _cost(problem: Problem, cap: float) -> float:
    """About what P charges for coefficients of size `cap`, at the first point inside its domain."""
    for point in np.multiply.outer(4.0 ** -np.arange(30), np.abs(pattern(cap / problem.scale))):
        if 0 < (change := abs(problem.penalty_at(point) - problem.penalty_at(point / 2))) < math.inf:
            return change
    return 1.0
