"""The reference route for the lasso and the elastic net: active sets and the exact path."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convexreg.inputs import EPS, Array, require_memory
from convexreg.problem.data import Data
from convexreg.problem.elastic import Elastic
from convexreg.routes.active_set.working_set import WorkingSet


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


def floor(data: Data, P: Elastic) -> Estimate:
    """The fit at t = 0, with lambda_max = max_j |2 x_j'r| / l1_j as its multiplier."""
    coef, error, tied, residual = np.zeros(data.p), 0.0, False, data.target
    if not P.penalised.all():
        free = WorkingSet(data, P, np.flatnonzero(~P.penalised))
        part, notes = free.settle(np.zeros(1))
        coef, error, tied = free.spread(part[0]), notes[0, 0], bool(notes[0, 1])
        residual = residual - free.design.predict(part[0])
    pull = 2 * data.design.correlate(residual)
    pull = pull if P.nonneg else np.abs(pull)
    noise = 8 * EPS * data.norms * np.sqrt(data.target @ data.target + (coef * data.norms) @ (coef * data.norms))
    held = P.penalised & (pull > noise)
    if not held.any():  # rounding may hide the pull on a column that is nearly a free one
        return Estimate(0.0, coef, error, tied or bool(coef.any()))
    with np.errstate(divide="ignore"):
        lam, blur = ((a[held] / P.l1[held]).max() for a in (pull, noise))
    error = max(error, blur / lam / 8) if lam < np.inf else error
    return Estimate(float(lam), coef, error, tied)


def _start(data: Data, P: Elastic, many: bool) -> tuple[WorkingSet, float]:
    """A working set, and the lam at which the first penalised column might enter."""
    n, p = data.design.shape
    whole = p <= 48 or not P.l1.any() or (many and p <= min(1.5 * n, 4000))
    if whole:
        require_memory(16 * p * p, "The Gram matrix and its factor")
    work = WorkingSet(data, P, None if whole else np.flatnonzero(P.l1 == 0))
    if not P.l1.any():
        return work, float(np.max(data.norms[P.l2 > 0] ** 2 / P.l2[P.l2 > 0], initial=0))
    return work, float(np.max(2 * np.abs(work.xy[P.l1 > 0]) / P.l1[P.l1 > 0]))


def at_lams(data: Data, P: Elastic, lams: Array) -> Points:
    """The fits at finite, falling `lams`."""
    work, top = _start(data, P, len(lams) > 4)
    coefs, notes = work.solve(np.array(lams), top)
    return Points(lams, coefs, notes[:, 0], notes[:, 1] > 0)


def at_radii(data: Data, P: Elastic, ts: Array) -> Iterator[Estimate]:
    """The fits at rising `ts`. P falls with lam, in straight pieces for the lasso, so Newton's
    method inside a bracket lands on the multiplier in a few steps."""
    zero = floor(data, P)
    work, top = _start(data, P, len(ts) > 4)
    ceiling = float(zero.lam or 0)
    top = ceiling if ceiling < np.inf else top or 1.0
    lam = top / 2
    for t in ts:
        if t == 0 or ceiling == 0:
            yield zero
            continue
        low, high, stride = -1.0, ceiling, 10.0
        for _ in range(300):
            coefs, notes = work.solve(np.array([lam]), top)
            coef, slope, size = coefs[0], work.spread(_padded(work)), P.value(coefs[0])
            rate = (P.l1 * np.sign(coef) + 2 * P.l2 * coef) @ slope
            step = (t - size) / rate if rate < 0 else -np.inf
            if lam == 0 and size <= t * (1 + 4 * EPS):
                break
            low, high = (low, lam) if size < t else (lam, high)
            if abs(step) <= 1e-13 * lam or abs(t - size) <= 4 * EPS * t:
                coef, lam = (coef + (step * slope * (coef != 0) if rate < 0 else 0), lam + (step if rate < 0 else 0))
                reach = np.abs(coef) * data.norms  # at a knot, the step ends a hair short of zero
                coef[(reach < 16 * EPS * reach.max()) & (P.l1 > 0) & (P.l1 * np.abs(coef) < 32 * EPS * t)] = 0
                break
            if high - low <= 4 * EPS * lam:
                break
            if max(low, 1e-12 * lam) < lam + step < high:
                lam += step
            elif low < 0:
                lam, stride = (lam / stride if lam > 1e-13 * top else 0.0), stride * 10
            else:
                lam = (low + high) / 2 if high < np.inf else 10 * max(lam, top)
        # The multiplier is a gradient, so rounding moves it by a share of lambda_max.
        error = max(notes[0, 0], EPS * top / lam / 100 if lam > 0 and P.l1.any() else 0)
        yield Estimate(max(float(lam), 0.0), coef, error, bool(notes[0, 1]))


def _padded(work: WorkingSet) -> Array:
    return np.concatenate([work.slope, np.zeros(len(work.columns) - len(work.slope))])


def knots(data: Data, P: Elastic) -> Points:
    """The lasso's fit at every lam where its active set changes, and at lam = 0."""
    zero = floor(data, P)
    top = float(zero.lam or 0)
    work, _ = _start(data, P, True)
    if not work.complete:
        work.solve(np.zeros(1), top)  # gathers the columns that the path is likely to meet
    while True:
        lams, coefs, notes = _follow(work, top)
        new = np.zeros(0, int) if work.complete else work.missing(lams, coefs, work.correlations(coefs))[0]
        if len(new) == 0:
            require_memory(8 * len(lams) * data.p, f"A path of {len(lams)} knots")
            return Points(lams, work.spread(coefs), notes[:, 0], notes[:, 1] > 0)
        work.extend(new)


def _follow(work: WorkingSet, top: float) -> tuple[Array, Array, Array]:
    from convexreg.routes.active_set import kernel

    work.k, work.sign[:], work.b[:] = 0, 0, 0
    coefs, notes = work.settle(np.array([2 * top]))
    rows = [(top, coefs[0], notes[0])]
    state = work.P.nonneg, work.R, work.order
    while (lam := rows[-1][0]) > 0 and len(rows) < 50 * len(work.c) + 100:
        before, note = work.sign.copy(), np.zeros(2)
        work.k, lam = kernel.next_knot(
            work.G,
            work.c,
            work.w,
            *state,
            work.k,
            work.sign,
            work.b,
            lam,
            work.length,
            note,
            np.zeros((6, len(work.c))),
        )
        if len(rows) > 1 and (before == work.sign).all():
            rows.pop()  # no column moved there after all
        rows.append((lam, work.b.copy(), note))
    lams, coefs, notes = (np.array(column) for column in zip(*rows, strict=True))
    return lams, coefs, notes
