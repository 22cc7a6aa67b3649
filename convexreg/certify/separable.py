"""KKT conditions of least squares with  P = sum l1_j |b_j| + l2_j b_j^2,  for a whole path at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convexreg.certify import descent
from convexreg.certify.certificate import DOUBTFUL, SWAMPED, TOLERANCE, Balance, Bound, Certificate, Residual
from convexreg.certify.descent import GAP
from convexreg.inputs import Array
from convexreg.problem.design import Design
from convexreg.problem.records import Candidate, Strength
from convexreg.problem.structure import Elastic

if TYPE_CHECKING:
    from convexreg.problem.problem import Problem

TINY = 1e-300


class Gradients(NamedTuple):
    """A row for each point. `pull` = 2 X'r covers all columns, and the rest just `columns`."""

    pull: Array
    rss: Array
    columns: Array
    coefs: Array
    size: Array


def gradients(design: Design, target: Array, P: Elastic, coefs: Array, lams: Array) -> Gradients:
    """Sizes are costly, so they are taken only where a column is active or past its bound."""
    wide = coefs.shape[1] > 48
    columns = np.flatnonzero(coefs.any(axis=0)) if wide else np.arange(coefs.shape[1])
    part, some = (design.take(columns), coefs[:, columns]) if wide else (design, coefs)
    residuals = target - part.predict(some)
    pull = design.correlate(2 * residuals)
    if wide:
        past = np.zeros(coefs.shape[1], dtype=bool)
        for row, lam in zip(pull, lams, strict=True):
            past |= np.abs(row) > lam * P.l1
        past[columns] = True
        if past.sum() > len(columns):
            columns = np.flatnonzero(past)
            part, some = design.take(columns), coefs[:, columns]
    rss = np.einsum("ij,ij->i", residuals, residuals)
    return Gradients(pull, rss, columns, some, part.term_sizes(2 * np.abs(target), some, 2.0))


def violations(at: Gradients, P: Elastic, lams: Array) -> tuple[Array, Array, Array]:
    """(miss, excess, size): the distance of 2 x_j'r from lam times the subdifferential, how far it
    passes the dual bound, and the size of the terms."""
    P, b, lam = P.take(at.columns), at.coefs, lams[:, None]
    g, bound = at.pull[:, at.columns], lam * P.l1
    size = at.size + bound + TINY
    if P.l2.any():
        ridge = (2 * lam * P.l2) * b
        g, size = g - ridge, size + np.abs(ridge)
    excess = np.maximum((g if P.nonneg else np.abs(g)) - bound, 0)
    return np.where(b == 0, excess, np.abs(g - np.copysign(bound, b))), excess, size


def stationarity(design: Design, target: Array, P: Elastic, coefs: Array, lams: Array) -> Array:
    """The worst scaled violation at each point of a path."""
    at = gradients(design, target, P, coefs, lams)
    miss, _, size = violations(at, P, lams)
    worst = (miss / size).max(axis=1, initial=0)
    return np.where((coefs < 0).any(axis=1), np.inf, worst) if P.nonneg else worst


def implied_multiplier(at: Gradients, P: Elastic) -> float:
    """The least lam that best explains a point on the ball's surface."""
    P, b, g, size = P.take(at.columns), at.coefs[0], at.pull[0, at.columns], at.size[0] + TINY
    rate = (P.l1 * np.sign(b) + 2 * P.l2 * b) / size
    top = np.abs(rate).max(initial=0)
    lam = max((rate / top) @ (g / size) / ((rate / top) @ rate), 0.0) if top else 0.0
    pressure = (g if P.nonneg else np.abs(g)) - TOLERANCE / 2 * size * (top > 0)
    held = (b == 0) & P.penalised & (pressure > TOLERANCE / 2 * size * (top == 0))
    with np.errstate(divide="ignore"):
        needed = (pressure[held] / P.l1[held]).max(initial=0)
    return float(max(lam, needed) if not top or needed < lam * (1 + 1e-6) else lam)


def certify(problem: Problem, candidate: Candidate, strength: Strength) -> Certificate:
    data, P, coef = problem.data, problem.elastic, candidate.coef
    assert P is not None
    t, value = strength.value if strength.ball else np.nan, float(P.value(coef))
    lam = candidate.lam if strength.ball else strength.value
    at = gradients(data.design, data.target, P, coef[None], np.array([lam if lam and lam < np.inf else 0.0]))
    if lam is None:
        lam = implied_multiplier(at, P)
        if value < t * (1 - TOLERANCE):  # inside the ball, name the lesser fault: slack, or no rest
            tried = [violations(at, P, np.array([v])) for v in (0.0, lam if lam < np.inf else 0.0)]
            free, held = ((miss / size).max(initial=0) for miss, _, size in tried)
            lam = lam if free > TOLERANCE and held < 1e-3 * free else 0.0
    finite = abs(lam) if lam < np.inf else 0.0
    miss, excess, size = (a[0] for a in violations(at, P, np.array([finite])))
    b, Q, g = at.coefs[0], P.take(at.columns), at.pull[0, at.columns]
    if lam == np.inf:  # the penalised columns are held at zero, whatever their gradient
        miss, excess, t = miss * ~Q.penalised, excess * ~Q.penalised, 0.0
    objective = float(at.rss[0]) + finite * value

    # A coefficient too small to show in the fit or in the objective may count as a zero.
    reach = np.abs(b) * data.norms[at.columns]
    shows = reach / (np.sqrt(data.target @ data.target + reach @ reach) + TINY)
    shows = np.maximum(shows, finite * Q.l1 * np.abs(b) / (objective + TINY))
    scaled = np.minimum(miss / size, np.maximum(excess / size, shows))
    negative = shows[b < 0].max(initial=0) if P.nonneg else 0.0
    outside, slackness = 0.0, 0.0
    if t < np.inf:
        room = (t - value) / (max(t, value) + TINY)
        felt = (finite * (Q.l1 + 2 * Q.l2 * np.abs(b)) / size).max(initial=float(lam > 0 and not b.any()))
        outside, slackness = max(-room, 0.0), min(max(room, 0.0), felt if lam < np.inf else 1.0)
    elif strength.ball:
        slackness = float(lam > 0)
    level = 0.0
    if candidate.level:
        terms = np.abs(coef) @ (np.abs(data.x_mean.value) + data.norms / np.sqrt(data.total))
        level = abs(candidate.level) / (
            terms + abs(data.y_mean.value) + np.sqrt(data.target @ data.target / data.total) + abs(candidate.level)
        )

    # The dual point is the residual, shrunk until it is feasible to within rounding.
    allowance, bound, curved = TOLERANCE * size, finite * Q.l1, finite * Q.l2 > 0
    past = (excess > allowance) & ~curved
    shrink = (bound[past] / (bound + excess - allowance)[past]).min(initial=1.0)
    over = np.maximum(shrink * (g if P.nonneg else np.abs(g)) - bound - allowance, 0)[curved]
    gap = (1 - shrink) ** 2 * at.rss[0] + finite * value - shrink * (g @ b)
    gap += (over**2 / (4 * finite * Q.l2[curved])).sum() + data.total * candidate.level**2
    gap += finite * (t - value) if t < np.inf else 0.0
    spare = 2 * allowance @ np.abs(b) + data.total * candidate.level**2 * (level <= TOLERANCE)
    scale = objective + TOLERANCE * spare + TINY

    gap, gap_tolerance = max(gap, 0) / scale, TOLERANCE + spare / scale
    vouched = candidate.error is not None and candidate.error <= DOUBTFUL
    swamped = candidate.error is None and bool(at.size[0] @ np.abs(b) > SWAMPED * (data.target @ data.target) > 0)
    if GAP < gap_tolerance and gap <= gap_tolerance:
        # That allowance could hide a real excess, so measure what the violations leave to be gained.
        objective += (descent.ROUNDING * (data.target @ data.target) + descent.blur(data.norms, coef) ** 2) / GAP + TINY
        if vouched and candidate.error is not None:
            gain = min(float(miss @ np.abs(b)), candidate.error**2 * (data.target @ data.target))
        else:
            left = np.where(b == 0, np.sign(g), np.sign(g - 2 * finite * Q.l2 * b - np.copysign(bound, b))) * miss
            radius = np.maximum(
                np.abs(b), np.abs(coef * data.norms).max() / (data.norms[at.columns] + TINY) * (miss > 0)
            )
            gain = descent.bound(data.design.take(at.columns), 2.0, left, radius, GAP * objective / 4)
        gap, gap_tolerance = gain / objective, GAP
        swamped = swamped or gap > GAP

    violation, sizes = np.zeros(data.p), finite * P.l1
    violation[at.columns], sizes[at.columns] = scaled, size
    pull, bound = at.pull[0], finite * P.l1
    force = np.where(coef == 0, pull.clip(-bound, bound), np.copysign(bound, coef)) + 2 * finite * P.l2 * coef
    force = np.where(P.penalised, pull, 0.0) if lam == np.inf else force
    mu = np.where(coef <= 0, np.maximum(force - pull, 0), 0.0) if P.nonneg else 0 * pull
    return Certificate(
        Residual(max(scaled.max(initial=0), level)),
        Residual(max(outside, negative)),
        Residual(max((excess / size).max(initial=0), (np.abs(force) / (sizes + TINY)).max() if lam < 0 else 0)),
        Residual(slackness),
        Residual(gap, gap_tolerance),
        lam,
        coef,
        Balance(-pull, force, -mu, sizes, violation, bound),
        (Bound("beta >= 0", mu, coef),) if P.nonneg else (),
        data.labels,
        candidate.error,
        level,
        swamped,
    )
