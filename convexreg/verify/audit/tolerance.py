"""The gentler test that an audit applies: KKT violations against the penalty's own gradient."""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from convexreg import duals
from convexreg.certify.certificate import Certificate
from convexreg.inputs import EPS, Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.routes import given
from convexreg.routes.intercept import best_level


class Score(NamedTuple):
    """How far some coefficients are from optimal, on the scale of an audit's `tol`."""

    violations: Array
    outside: float
    certificate: Certificate
    yardstick: Array
    excess: float = 0.0  # of the objective, where the violations do not bound it

    @property
    def worst(self) -> float:
        return float(np.max([self.violations.max(), self.outside, self.certificate.slackness, self.excess]))


def score(model: Model, coef: Array, strength: Strength, tol: float) -> Score:
    """Each column's violation, less the rounding allowance, over the penalty's gradient."""
    problem, P = model.problem, model.problem.as_ridge
    certificate = given.judged(problem, strength, Solution(coef, best_level(problem, coef)), step=P is None).certificate
    balance, lam = certificate.balance, certificate.lam
    miss = np.abs(balance.gradient + balance.penalty + balance.constraints if P else balance.leftover)
    yardstick = _yardstick(problem, certificate)
    if P and lam < math.inf:
        # A coefficient of 1e-12 in place of 0 is a small error, though its subgradient is +-1.
        as_zero = np.maximum((-balance.gradient if P.nonneg else np.abs(balance.gradient)) - lam * P.l1, 0)
        moved = 2 * (problem.data.norms**2 + lam * P.l2) * np.abs(coef)
        miss = np.minimum(
            miss, np.maximum(as_zero + moved, lam * P.l1 * certificate.gap * (moved > 0) * (certificate.gap > 0.01))
        )
        yardstick = np.where(P.l1 > 0, lam * (P.l1 + 2 * P.l2 * np.abs(coef)), yardstick)
    if lam == 0 or not yardstick.any():  # with no penalty to measure by, go by the terms of the gradient
        yardstick = 1e-2 * balance.size
    miss = np.maximum(miss - certificate.stationarity.tolerance * balance.size, 0)
    found = Score(miss / (yardstick + 1e-300), float(certificate.primal_feasibility), certificate, yardstick)
    # Small violations bound the objective only where the penalty curbs every column, well above rounding.
    curbed = P and P.l1.all() and (1e-9 * balance.size < yardstick).all() and lam > 0
    if found.worst > tol or ((curbed or certificate.ok) and not duals.leans_on_rounding(problem, coef)):
        return found
    gap, rounding = duals.excess(optimum(model, strength), coef)
    return found._replace(excess=max(gap - rounding, 0.0))


def _yardstick(problem: Problem, certificate: Certificate) -> Array:
    """The penalty's slope in each column, which changes with the column's units as its gradient does.

    A column with no kink of its own goes by the largest correlation that the penalty holds.
    """
    balance, norms, lam = certificate.balance, problem.data.norms, certificate.lam
    terms = problem.penalty.terms if problem.penalty and 0 < lam < math.inf else ()
    pairs = zip_longest(terms, certificate.witness.penalty[: len(terms)])
    kinks = sum((term.kinks(len(norms), lam, dual) for term, dual in pairs), np.zeros(len(norms)))
    lengths = np.where(norms > 0, norms, np.inf)
    borrowed = np.abs(balance.penalty / lengths).max() * norms
    return np.where(kinks > 0, kinks, np.maximum(borrowed, np.abs(balance.penalty)))


def optimum(model: Model, strength: Strength) -> Fit:
    return model.solve(t=strength.value) if strength.ball else model.solve(lam=strength.value)


def resolution(values: Array) -> Array:
    """Half a unit in the last place that the numbers seem to have been stored or printed with.

    Numbers with under three digits are taken as they stand: (0, 0, 2, 3) is no rounding.
    """
    some = values[values != 0]
    texts = [np.format_float_scientific(v, trim="-").split("e") for v in np.abs(some[:200])]
    digits = np.array([len(mantissa.replace(".", "")) for mantissa, _ in texts], dtype=int)
    if digits.max(initial=0) < 3:
        return np.zeros(len(values))
    single = (np.abs(some) < 1e38).all() and (some.astype(np.float32) == some).all()
    if digits.max() > 14:
        return np.abs(values) * (2.0**-23 if single else EPS)
    last = min(int(exponent) - d + 1 for (_, exponent), d in zip(texts, digits, strict=True))
    leading = np.floor(np.log10(np.abs(values) + 1e-300))
    return np.maximum(0.5001 * 10.0 ** np.maximum(leading - digits.max() + 1, last), np.abs(values) * 2.0**-23 * single)


def unrounded(model: Model, coef: Array, strength: Strength, tol: float) -> tuple[Array, Score]:
    """The best-scoring point that would print as `coef`."""
    best, room = (coef, score(model, coef, strength, tol)), resolution(coef)
    if best[1].worst <= tol or not (room > 2 * EPS * np.abs(coef)).any():
        return best
    fit = optimum(model, strength)
    trials = [coef + np.clip(fit.coef - coef, -room, room)]
    P, used = model.problem.as_ridge, np.flatnonzero(coef)
    if P and len(used) <= 400 and fit.lam < math.inf:
        # Solver error or a second solution may hide behind the rounding, so search the whole box.
        from scipy.optimize import lsq_linear

        hessian = 2 * (model.problem.data.design.take(used).gram() + np.diag(fit.lam * P.l2[used]))
        pull = fit.lam * (P.l1 * np.sign(coef) + 2 * P.l2 * coef)
        weight = 1 / (best[1].yardstick[used] + 1e-300)
        miss = (best[1].certificate.balance.gradient + pull)[used] * weight
        trials.append(coef.copy())
        trials[-1][used] += room[used] * lsq_linear(weight[:, None] * hessian * room[used], -miss, (-1, 1), "bvls").x
    return min(
        [best, *((trial, score(model, trial, strength, tol)) for trial in trials)], key=lambda pair: pair[1].worst
    )


def intercept_fits(model: Model, coef: Array, intercept: Any, tol: float) -> bool:
    """Whether the intercept is a best one for `coef`, given how both were rounded."""
    problem, data = model.problem, model.problem.data
    if intercept is None or (intercept == 0 and not model.intercept):
        return True
    if not model.intercept:
        return False
    best, level = best_level(problem, coef), intercept - problem.intercept_of(coef, 0.0)
    room = resolution(np.append(coef, intercept)) @ np.append(np.abs(data.x_mean.value), 1)
    room += 1e-13 * (abs(intercept) + np.abs(coef) @ np.abs(data.x_mean.value))
    if problem.squared:
        return abs(level) <= room + tol * np.linalg.norm(data.target) / math.sqrt(data.total)
    least, level = problem.loss_at(coef, best), level + np.clip(best - level, -room, room)
    if problem.smooth:
        return abs(level - best) <= tol
    return problem.loss_at(coef, level) - least <= 1e-2 * tol * abs(least)
