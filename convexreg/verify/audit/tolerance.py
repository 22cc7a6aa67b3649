"""The checker's residuals on an audit's gentler scale: that of the penalty's own gradient."""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from convexreg import duals
from convexreg.certify.certificate import Certificate
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.problem.elastic import Elastic
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Strength
from convexreg.rounding import TINY
from convexreg.routes import given
from convexreg.routes.complete import completed
from convexreg.verify.excess import excess, lagrangian, rounding_at

UNPENALISED_SCALE = 1e-2  # of a gradient's terms: about what a moderate penalty's slope would be
CLEAR_OF_ROUNDING = 1e-9  # of a gradient's terms: under a fainter penalty, their rounding can hide an excess
WIDE_GAP = 0.01  # past this duality gap, coefficients that are nearly zero are not excused


class Score(NamedTuple):
    """How far some coefficients are from optimal, on the scale of an audit's `tol`."""

    violations: Array  # of stationarity, in each column
    scales: Array  # what each was divided by
    certificate: Certificate
    excess: float = 0.0  # of the objective, where the violations do not bound it

    @property
    def worst(self) -> float:
        others = [self.certificate.primal_feasibility, self.certificate.slackness, self.excess]
        return float(np.max([self.violations.max(), *others]))


def score(model: Model, coef: Array, strength: Strength, tol: float) -> Score:
    """(|stationarity residual_j| - its rounding) / (the penalty's slope in column j), and the other residuals."""
    problem = model.problem
    point = completed(problem, strength, coef)
    certificate = given.judged(problem, strength, point, step=problem.as_ridge is None).certificate

    rounding = certificate.stationarity.tolerance * certificate.balance.size
    residuals = np.maximum(_residuals(problem, certificate) - rounding, 0)
    scales = _scales(problem, certificate)
    found = Score(residuals / (scales + TINY), scales, certificate)
    if found.worst > tol or _bounds_the_objective(problem, found):
        return found

    best = model.at(strength)
    above = excess(best, point.coef, point.level, lagrangian(best))
    return found._replace(excess=above.beyond(rounding_at(best, above.scale)))


def _residuals(problem: Problem, certificate: Certificate) -> Array:
    """|gradient + lam subgradient + the constraints' normals|, in each column."""
    P, balance = problem.as_ridge, certificate.balance
    if P is None:
        return np.abs(balance.leftover)
    residuals = np.abs(balance.gradient + balance.penalty + balance.constraints)
    if certificate.lam == math.inf:
        return residuals
    return np.minimum(residuals, _residuals_at_zero(problem, P, certificate))


def _residuals_at_zero(problem: Problem, P: Elastic, certificate: Certificate) -> Array:
    """A bound on each column's residual, were its coefficient set to zero.

    A coefficient of 1e-12 in place of 0 is a small error, though its subgradient is +-1.
    """
    lam, coef = certificate.lam, certificate.coef
    dual_excess = np.maximum(P.pressure(-certificate.balance.gradient) - lam * P.l1, 0)
    gradient_change = 2 * (problem.data.norms**2 + lam * P.l2) * np.abs(coef)
    bound = dual_excess + gradient_change
    if certificate.gap <= WIDE_GAP:
        return bound
    return np.where(gradient_change > 0, np.maximum(bound, lam * P.l1 * certificate.gap), bound)


def _scales(problem: Problem, certificate: Certificate) -> Array:
    """The penalty's slope in each column, which changes with the column's units as its gradient does."""
    P, lam = problem.as_ridge, certificate.lam
    slopes = _slopes_at_kinks(problem, certificate)
    if P and lam < math.inf:
        slopes = np.where(P.l1 > 0, lam * (P.l1 + 2 * P.l2 * np.abs(certificate.coef)), slopes)
    if lam == 0 or not slopes.any():
        return UNPENALISED_SCALE * certificate.balance.size
    return np.where(problem.data.norms > 0, slopes, np.maximum(slopes, certificate.balance.size))


def _slopes_at_kinks(problem: Problem, certificate: Certificate) -> Array:
    """A column with no kink of its own goes by the largest correlation that the penalty holds."""
    norms, lam, held = problem.data.norms, certificate.lam, np.abs(certificate.balance.penalty)
    kinks = np.zeros(len(norms))
    if problem.penalty and 0 < lam < math.inf:
        terms = problem.penalty.terms
        for term, dual in zip_longest(terms, certificate.witness.penalty[: len(terms)]):
            kinks = kinks + term.kinks(len(norms), lam, dual)
    largest_correlation = (held / np.where(norms > 0, norms, np.inf)).max()
    return np.where(kinks > 0, kinks, np.maximum(largest_correlation * norms, held))


def _bounds_the_objective(problem: Problem, found: Score) -> bool:
    """Small violations bound the objective's excess only where an l1 term bounds every coefficient."""
    P, certificate = problem.as_ridge, found.certificate
    if duals.leans_on_rounding(problem, certificate.coef):
        return False
    if certificate.ok:
        return True
    if P is None or not P.l1.all() or not certificate.lam > 0:
        return False
    return bool((found.scales > CLEAR_OF_ROUNDING * certificate.balance.size).all())
