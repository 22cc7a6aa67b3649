"""The reference route for the lasso and the elastic net: active sets and the exact path."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.memory import require_memory
from convexreg.problem.data import Data
from convexreg.problem.elastic import Elastic
from convexreg.rounding import ROUNDING
from convexreg.routes.active_set.working_set import VANISHING_LAM, WorkingSet

FEW_COLUMNS = 48  # with no more than this, choosing among them costs more than it saves
FEW_POINTS = 4  # a longer path meets enough columns to pay for the whole Gram matrix
MAX_WHOLE_GRAM = 4000  # columns

SAME = 4 * EPS  # two radii, or two lams, that are this close differ by rounding alone
LAST_STEP = 1e-13  # of lam: the fit is linear in lam over so short a step, so it needs no new solve
CANCELLED = 1e-12  # of lam: a Newton step that leaves less than this has left only its own rounding
ZERO_IN_FIT = 16 * EPS  # of the largest |b_j| |x_j|: a smaller part is lost in the rounding of X b
ZERO_IN_PENALTY = 32 * EPS  # of t: a smaller part is lost in the rounding of P
MULTIPLIER_SLACK = 100  # lam may carry this many times the error that is allowed in the coefficients


class Estimate(NamedTuple):
    lam: float
    coef: Array
    error: float  # how far rounding may have moved the coefficients, relative to |y|
    tied: bool  # rounding hides which of several answers is the one


class Points(NamedTuple):
    """Estimates along a path, one to a row."""

    lams: Array
    coefs: Array
    errors: Array
    tied: Array

    def point(self, i: int) -> Estimate:
        return Estimate(float(self.lams[i]), self.coefs[i], float(self.errors[i]), bool(self.tied[i]))


def at_zero_radius(data: Data, P: Elastic) -> Estimate:
    """The fit at t = 0, with lambda_max = max_j |2 x_j'r| / l1_j as its multiplier."""
    coef, correlations = np.zeros(data.p), data.correlations
    error, tied = 0.0, False
    if not P.penalised.all():
        free = WorkingSet(data, P, np.flatnonzero(~P.penalised))
        coefs, notes = free.solve_within(np.zeros(1))
        coef = free.spread(coefs[0])
        correlations = free.correlations(coefs[0])
        error, tied = notes[0, 0], bool(notes[0, 1])

    pressure = P.pressure(2 * correlations)
    parts = coef * data.norms
    noise = ROUNDING * data.norms * (data.length**2 + parts @ parts) ** 0.5
    pressed = P.penalised & (pressure > noise)
    if not pressed.any():  # rounding may hide the correlation of a column that is nearly a free one
        return Estimate(0.0, coef, error, tied or bool(coef.any()))
    with np.errstate(divide="ignore"):  # no finite lam holds a column with a ridge term alone at zero
        lam = (pressure[pressed] / P.l1[pressed]).max()
        lam_noise = (noise[pressed] / P.l1[pressed]).max()
    if lam < np.inf:
        error = max(error, lam_noise / lam * (EPS / ROUNDING))  # the likely error, where `noise` is a bound
    return Estimate(float(lam), coef, error, tied)


def start(data: Data, P: Elastic, many_points: bool) -> tuple[WorkingSet, float]:
    """A working set, and the lam at which the first penalised column might enter."""
    n, p = data.design.shape
    has_l1 = P.l1.any()
    if p <= FEW_COLUMNS or not has_l1 or (many_points and p <= min(1.5 * n, MAX_WHOLE_GRAM)):
        require_memory(16 * p * p, "The Gram matrix and its factor")
        work = WorkingSet(data, P)
    else:
        work = WorkingSet(data, P, np.flatnonzero(P.l1 == 0))
    if has_l1:
        kinked = P.l1 > 0
        return work, 2 * float((np.abs(work.xy[kinked]) / P.l1[kinked]).max())
    curved = P.l2 > 0  # ridge has no lambda_max, so take the lam that matches the loss's curvature
    return work, float(np.max(data.norms[curved] ** 2 / P.l2[curved], initial=0))


def at_lams(data: Data, P: Elastic, lams: Array) -> Points:
    """The fits at finite, falling `lams`."""
    work, top = start(data, P, len(lams) > FEW_POINTS)
    coefs, notes = work.solve(np.array(lams), top)
    return Points(lams, coefs, notes[:, 0], notes[:, 1] > 0)


def at_radii(data: Data, P: Elastic, ts: Array, guess: float = 0.0) -> Iterator[Estimate]:
    """The fits under P <= t, for rising `ts`, with perhaps a `guess` at the first multiplier."""
    at_zero = at_zero_radius(data, P)
    lambda_max = at_zero.lam
    work, top = start(data, P, len(ts) > FEW_POINTS)
    if lambda_max < np.inf:
        top = lambda_max
    elif top == 0:
        top = 1.0
    lam = guess if 0 < guess < top else top / 2
    for t in ts:
        if t == 0 or lambda_max == 0:
            yield at_zero
            continue
        lam, coef, (error, tied) = _multiplier(work, t, lam, top, lambda_max)
        if lam > 0 and P.l1.any():  # lam is a gradient, so rounding moves it by a share of lambda_max
            error = max(error, EPS * top / lam / MULTIPLIER_SLACK)
        yield Estimate(max(float(lam), 0.0), coef, error, bool(tied))


def _multiplier(work: WorkingSet, t: float, lam: float, top: float, lambda_max: float) -> tuple[float, Array, Array]:
    """The root of P(coef(lam)) = t, or 0 if the ball is slack, with the fit there and its note.

    P falls as lam rises, in straight pieces for the lasso, so Newton's method from the given
    `lam`, kept inside a bracket, lands on the root in a few steps.
    """
    P = work.P
    low, high = -1.0, lambda_max  # low is negative until some fit lies outside the ball
    divisor = 10.0
    for _ in range(300):
        coefs, notes = work.solve(np.array([lam]), top)
        coef = coefs[0]
        size = P.value(coef)
        if lam == 0 and size <= t * (1 + SAME):
            break
        if size < t:
            high = lam
        else:
            low = lam

        slope = work.slope()
        rate = (P.l1 * np.sign(coef) + 2 * P.l2 * coef) @ slope  # dP / dlam
        step = (t - size) / rate if rate < 0 else -np.inf
        if abs(step) <= LAST_STEP * lam or abs(t - size) <= SAME * t:
            if rate < 0:
                coef = coef + step * slope * (coef != 0)
                lam += step
            return lam, _with_exact_zeros(work, coef, t), notes[0]
        if high - low <= SAME * lam:
            break

        if max(low, CANCELLED * lam) < lam + step < high:
            lam += step
        elif low < 0:  # the ball may be slack, so head for 0 ever faster
            lam = lam / divisor if lam > VANISHING_LAM * top else 0.0
            divisor *= 10
        elif high < np.inf:
            lam = (low + high) / 2
        else:
            lam = 10 * max(lam, top)
    return lam, coef, notes[0]


def _with_exact_zeros(work: WorkingSet, coef: Array, t: float) -> Array:
    """At a knot, the last step leaves a coefficient a rounding error away from zero."""
    l1, sizes = work.P.l1, np.abs(coef)
    parts = sizes * work.data.norms
    negligible = (parts < ZERO_IN_FIT * parts.max()) & (l1 * sizes < ZERO_IN_PENALTY * t)
    return np.where(negligible & (l1 > 0), 0.0, coef)


def knots(data: Data, P: Elastic) -> Points:
    """The lasso's fit at every lam where its active set changes, and at lam = 0."""
    lambda_max = at_zero_radius(data, P).lam
    work, _ = start(data, P, many_points=True)
    if not work.complete:
        work.solve(np.zeros(1), lambda_max)  # gathers the columns that the path is likely to meet
    lams, coefs, notes = _follow(work, lambda_max)
    while not work.complete:
        new, _ = work.violators(lams, coefs, work.correlations(coefs))
        if len(new) == 0:
            break
        work.extend(new)
        lams, coefs, notes = _follow(work, lambda_max)
    require_memory(8 * len(lams) * data.p, f"A path of {len(lams)} knots")
    return Points(lams, work.spread(coefs), notes[:, 0], notes[:, 1] > 0)


def _follow(work: WorkingSet, lambda_max: float) -> tuple[Array, Array, Array]:
    """The lams, coefficients and notes at the knots of the path on the working columns."""
    from convexreg.routes.active_set import homotopy

    work.k = 0
    work.sign[:] = work.b[:] = 0
    coefs, notes = work.solve_within(np.array([2 * lambda_max]))  # only the unpenalised columns enter
    lam, size = lambda_max, len(work.c)
    rows = [(lam, coefs[0], notes[0])]
    while lam > 0 and len(rows) < 50 * size + 100:
        signs_before, note = work.sign.copy(), np.zeros(2)
        work.k, lam = homotopy.next_knot(
            work.G, work.c, work.w, work.P.nonneg, work.R, work.order, work.k, work.sign,
            work.b, lam, work.y_norm, note, np.zeros((6, size)),
        )  # fmt: skip
        if len(rows) > 1 and (signs_before == work.sign).all():
            rows.pop()  # no column entered or left there, so it was no knot
        rows.append((lam, work.b.copy(), note))
    lams, coefs, notes = (np.array(column) for column in zip(*rows, strict=True))
    return lams, coefs, notes
