"""lambda_max in closed form: the dual norm of the gradient at the fit where P is 0."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convexreg.certify.certificate import Certificate
from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution
from convexreg.routes.conic import least
from convexreg.routes.conic.multiplier import Rate
from convexreg.routes.judge import Answer
from convexreg.terms.constraints import LinearConstraint
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.terms.kinked import Kinked
from convexreg.trees import properties

INSIDE = 1e-6  # a residual this far from zero, next to the spread of eta, is clear of the kink


def pins_every_column(problem: Problem) -> bool:
    """Whether the problem's rules say beta = 0."""
    pinned = np.zeros(problem.data.p, bool)
    for rule in problem.confines:
        if isinstance(rule, LinearConstraint) and rule.equality and rule.argument.reads_one_entry_a_row:
            pinned[rule.argument.A.indices] = True
    pinned[problem.layout.level_places] = True
    return bool(pinned.all())


def has_one_gradient(problem: Problem, certificate: Certificate) -> bool:
    """Whether the loss is differentiable at every optimal point."""

    def is_differentiable(term: Any) -> bool:
        if isinstance(term, General):
            return properties.is_differentiable(term.tree)
        if isinstance(term.function, Groups) and len(term.function.sizes) == 1:  # the square-root loss
            fit = problem.eta(certificate.coef, 0.0)
            residual = term.argument(fit)
            return bool(np.ptp(residual / term.argument.A.sum(axis=1)) > INSIDE * problem.spread)
        return term.smooth

    return all(map(is_differentiable, problem.loss.terms))


def lambda_max(problem: Problem, fit: Answer) -> Rate | None:
    """From the best fit among P's minimisers; None where the terms have no closed form for it."""
    P, certificate, witness = problem.penalty, fit.certificate, fit.solution.witness
    if P is None or P.zeros is None or not least.vanishes(problem):
        return None
    if problem.constraints and not problem.nonneg:
        return None
    if not has_one_gradient(problem, certificate) and not _has_one_dual_at_zero(problem, fit.solution):
        return None
    kinked = [term for term in P.terms if not term.smooth]
    if P.needs_no_witness:
        lam = _dual_norm_of_sum(kinked, _pressure(problem, certificate))
        return Rate(lam, witness._replace(constraints=()) if lam < math.inf else None)
    is_one_norm = len(P.terms) == len(P.zeros) == len(kinked) == 1
    if is_one_norm and not problem.constraints and kinked[0].argument.is_echelon:
        # A has full row rank, so A'u = -gradient has no other solution. An exact fit needs no force.
        (u,) = witness.constraints or (0 * kinked[0].argument(certificate.coef),)
        return Rate(kinked[0].function.dual_norm(u), witness._replace(penalty=(u,), constraints=()))
    return None


def _has_one_dual_at_zero(problem: Problem, fit: Solution) -> bool:
    """For a loss with a kink in each row: whether one row at most is on it, whose dual the intercept fixes."""
    term, *others = problem.loss.terms
    if others or fit.coef.any() or isinstance(term, General) or not isinstance(term.function, Kinked):
        return False
    eta = np.full(problem.data.n, fit.level)
    on_kinks = term.argument(eta - INSIDE * problem.spread) * term.argument(eta + INSIDE * problem.spread) <= 0
    return term.argument.is_selection and int(on_kinks.sum()) <= problem.data.intercept


def _pressure(problem: Problem, certificate: Certificate) -> Array:
    """Minus the gradient, where it stands clear of rounding and points a way that the coefficient may go."""
    pressure = -certificate.balance.gradient
    if problem.nonneg:
        pressure = np.maximum(pressure, 0)
    return pressure * (np.abs(pressure) > certificate.stationarity.tolerance * certificate.balance.size)


def _dual_norm_of_sum(terms: Sequence[Any], pressure: Array) -> float:
    """The least lam for which the terms' dual sets, each times lam, add up to a set that holds `pressure`.

    The first term takes what it can and the last takes the rest, which is best where the first is separable.
    """
    if not terms:
        return math.inf if pressure.any() else 0.0
    *first, last = terms
    picked = last.argument.absolute.adjoint(last.function.steepness(last.argument.preimage(pressure))) > 0

    def needed(rest: Array) -> float:
        """The lam at which the last term's dual set holds `rest`."""
        return math.inf if rest[~picked].any() else last.function.dual_norm(last.argument.preimage(rest))

    def is_enough(lam: float) -> bool:
        return needed(pressure - first[0].function.nearest(0 * pressure, lam, pressure)) <= lam

    if not first:
        return needed(pressure)
    low, high = 0.0, np.abs(pressure).max()
    while not is_enough(high):
        if (high := 4 * high) == math.inf:
            return math.inf
    while high - low > EPS * high:
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return float(high)
