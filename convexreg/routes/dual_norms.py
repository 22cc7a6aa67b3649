"""lambda_max in closed form: the dual norm of the gradient at the fit where P is 0."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convexreg.certify.certificate import Certificate
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.rounding import ROUNDING
from convexreg.routes.conic import least
from convexreg.routes.conic.multiplier import Rate
from convexreg.routes.judge import Answer
from convexreg.terms.constraints import LinearConstraint
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.trees import properties

INSIDE = 1e-6  # a dual this far inside its set, or a residual this far from zero, is clear of the kink


def pins_every_column(problem: Problem) -> bool:
    """Whether the problem's rules say beta = 0."""
    pinned = np.zeros(problem.data.p, bool)
    for rule in problem.confines:
        if isinstance(rule, LinearConstraint) and rule.equality and rule.argument.reads_one_entry_a_row:
            pinned[rule.argument.A.indices] = True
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
    P, certificate = problem.penalty, fit.certificate
    if P is None or P.zeros is None or not least.vanishes(problem) or not has_one_gradient(problem, certificate):
        return None
    if problem.constraints and not problem.nonneg:
        return None
    kinked, witness = [term for term in P.terms if not term.smooth], fit.solution.witness
    if P.needs_no_witness:
        pressure = -certificate.balance.gradient
        pressure = np.maximum(pressure, 0) if problem.nonneg else pressure
        pressure[np.abs(pressure) <= certificate.stationarity.tolerance * certificate.balance.size] = 0
        lam = _dual_norm_of_sum(kinked, pressure)
        return Rate(lam, witness._replace(constraints=()) if lam < math.inf else None)
    if len(P.terms) == len(P.zeros) == 1 and kinked and not problem.constraints and kinked[0].argument.is_echelon:
        (u,) = witness.constraints  # A has full row rank, so A'u = -gradient has no other solution
        return Rate(kinked[0].function.dual_norm(u), witness._replace(penalty=(u,), constraints=()))
    return None


def _dual_norm_of_sum(terms: Sequence[Any], pressure: Array) -> float:
    """The least lam for which the terms' dual sets, each times lam, add up to a set that holds `pressure`.

    The first term takes what it can and the last takes the rest, which is best where the first is separable.
    """
    if not terms:
        return math.inf if pressure.any() else 0.0
    *first, last = terms
    picked = last.argument.absolute.adjoint(last.function.steepness(last.argument.preimage(pressure))) > 0

    def needed(lam: float) -> float:
        """The lam that the last term needs once the first has taken its share at `lam`."""
        rest = pressure - first[0].function.nearest(0 * pressure, lam, pressure) if first else pressure
        return math.inf if rest[~picked].any() else last.function.dual_norm(last.argument.preimage(rest))

    if not first:
        return needed(0.0)
    low, high = 0.0, np.abs(pressure).max()
    while needed(high) > high:
        if (high := 4 * high) == math.inf:
            return math.inf
    while high - low > ROUNDING / 8 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if needed(middle) > middle else (low, middle)
    return float(high)
