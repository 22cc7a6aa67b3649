"""Choose a route, certify what comes back, and move to a stronger route if that fails."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import certify as checks
from convexreg.certify.certificate import DOUBTFUL, LOOSE, Certificate
from convexreg.cones.backends import CannotTake
from convexreg.errors import (
    AccuracyWarning,
    CertificationError,
    InfeasibleError,
    InputError,
    TooLargeError,
    UnboundedError,
)
from convexreg.problem.problem import Problem
from convexreg.problem.records import Candidate, Strength
from convexreg.routes.active_set import reference
from convexreg.routes.active_set.ridge import Spectrum
from convexreg.routes.conic import limits, loss_blocks
from convexreg.routes.conic import route as conic
from convexreg.routes.conic.frame import Witness
from convexreg.trees import properties

UNPENALISED, FLOOR = Strength(False, 0.0), Strength(False, math.inf)
NEARLY_LEAST = 1e-9  # a penalty that costs under this share of the loss's scale may be rounding
CLEAR_SLOPE = 1e-11  # a hundred times what a certified gradient may be off by
SAME_LAM = 1e-13  # two ways of computing lambda_max agree to about this


class Answer(NamedTuple):
    candidate: Candidate
    certificate: Certificate


def solver_name(solver: str) -> str:
    name = str(solver)
    if name.lower() in ("auto", "reference", "exact"):
        return name.lower()
    if name.upper() == "CLARABEL" or name.upper() in installed():
        return name.upper()
    hint = " Install it with: pip install ecos." if name.upper() == "ECOS" else ""
    choices = ", ".join(["auto", "reference", "exact", *installed()])
    raise InputError(f"Unknown solver {solver!r}; the choices are {choices}.{hint}")


@cache
def installed() -> list[str]:
    return cp.installed_solvers()


def solve(
    problem: Problem, strength: Strength, solver: str = "auto", refine: bool = True, warm: Witness | None = None
) -> Answer | None:
    """The first certified answer; failing that the best one, or None if no route gave any."""
    if solver in ("reference", "exact") and not problem.elastic:
        raise CannotTake(
            f"The {solver} route takes least squares, ridge, the lasso and the elastic net. "
            'Use solver="CLARABEL", or leave the choice to solver="auto".'
        )
    if not refine:
        if solver == "auto":
            solver = "CLARABEL"
        if solver not in ("reference", "exact"):
            stated = UNPENALISED if strength == (True, math.inf) or problem.penalty is None else strength
            if stated == FLOOR:
                limits.lowest(problem)
            return choose(problem, strength, [conic.raw(problem, stated, solver)])
    if problem.elastic and solver in ("auto", "reference", "exact"):
        return choose(problem, strength, _structured(problem, strength, solver))
    return _general(problem, strength, solver, warm)


def choose(problem: Problem, strength: Strength, candidates: Iterable[Candidate]) -> Answer | None:
    best = None
    for candidate in candidates:
        with np.errstate(all="ignore"):
            answer = Answer(candidate, checks.certify(problem, candidate, strength))
        if answer.certificate.ok:
            return answer
        if best is None or not answer.certificate.worst >= best.certificate.worst:
            best = answer
    return best


def in_doubt(problem: Problem, errors: np.ndarray, tied: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Whether exact arithmetic is worth its cost: always for a real doubt, and sooner if cheap."""
    cheap = (active <= 30) & (problem.data.n * problem.data.p <= 20_000)
    return ~(errors <= np.where(cheap, 1e-11, 1e-8)) | (
        tied & (active <= 60) & (problem.data.n * problem.data.p <= 200_000)
    )


def _structured(problem: Problem, strength: Strength, solver: str) -> Iterator[Candidate]:
    """The reference route, then exact arithmetic, then cones."""
    P = problem.elastic
    assert P is not None
    first = reference_candidate(problem, strength)
    doubted = in_doubt(problem, np.array(first.error), np.array(first.tied), np.array(np.count_nonzero(first.coef)))
    # Where many fits have no penalty to pay, the active-set method finds the least l1 only.
    settled = not (first.tied and first.lam == 0 and P.l2.any() and (P.l1.any() or P.nonneg))
    if solver == "reference" or (solver == "auto" and settled and not doubted):
        yield _warned(first)
    if solver == "reference":
        return
    if solver == "auto" and not (settled or P.nonneg) and len(first.coef) > 12 and _well_conditioned(problem):
        if answer := _general(problem, UNPENALISED, "auto", None):  # far cheaper than pivoting
            yield answer.candidate
    from convexreg.routes.rational import system as rational

    try:
        if problem.data.kept is not None or solver == "exact":
            yield rational.solve(problem, strength, first)
    except TooLargeError:
        if solver == "exact":
            raise
    if solver == "auto":
        if doubted and settled:
            yield _warned(first)
        if not P.l1.any() and not P.nonneg and problem.data.p <= 5000:
            yield _warned(_active_set(problem, strength))  # Cholesky is blind to column scales
        if answer := _general(problem, strength, "CLARABEL", None):
            yield answer.candidate


def _well_conditioned(problem: Problem) -> bool:
    """Whether least squares on X is beyond doubt in floating point, but for exact dependence."""
    svd = spectrum(problem.changed(penalty=None))
    return svd is not None and svd.rank > 0 and svd.d[-1] > 1e-4 * svd.d[0]


def _warned(candidate: Candidate) -> Candidate:
    if candidate.error is not None and candidate.error > 10 * DOUBTFUL:
        message = f"X is so ill-conditioned that the coefficients may be off by {candidate.error:.0e}"
        warnings.warn(f"{message} of their size, though the fit is optimal.", AccuracyWarning, 7)
    return candidate


def spectrum(problem: Problem) -> Spectrum | None:
    """The SVD, where the problem is ridge or least squares and X is fit for one."""
    P, design = problem.elastic, problem.data.design
    if P is None or P.l1.any() or P.nonneg or (design.sparse and math.prod(design.shape) > 1e7):
        return None
    if "spectrum" not in problem.cache:
        problem.cache["spectrum"] = Spectrum(problem.data, P.l2)
    return problem.cache["spectrum"]


def reference_candidate(problem: Problem, strength: Strength) -> Candidate:
    assert problem.elastic is not None
    if strength.value == (0 if strength.ball else math.inf) and problem.elastic.penalised.any():
        return reference.floor(problem.data, problem.elastic)
    if strength.value == math.inf:
        strength = UNPENALISED
    svd = spectrum(problem)
    return svd.solve(strength) if svd else _active_set(problem, strength)


def _active_set(problem: Problem, strength: Strength) -> Candidate:
    data, P, values = problem.data, problem.elastic, np.array([strength.value])
    assert P is not None
    if strength.ball and P.penalised.any():
        return next(reference.at_radii(data, P, values))
    return reference.at_lams(data, P, np.zeros(1) if strength.ball else values).candidate(0)


@np.errstate(all="ignore")  # a solve that runs away overflows; the certificate is the judge
def _general(problem: Problem, strength: Strength, solver: str, warm: Witness | None) -> Answer | None:
    """The conic route, with the ends of the path and the causes of failure told apart."""
    stated = restated(problem, strength)
    found: Iterable[Candidate] = conic.candidates(problem, stated, "CLARABEL" if solver == "auto" else solver, warm)
    if solver == "auto" and stated == UNPENALISED and (plain := _least_squares(problem)):
        found = chain([plain.candidate], found)
    answer = choose(problem, stated, _watched(problem, stated, found))
    if answer is None or not answer.certificate.ok:
        limits.require_feasible(problem)
        limits.require_bounded(problem, stated)
        return answer
    if problem.penalty is None:
        return answer
    if answer.certificate.lam > 0 and not strength.ball:
        return _from_lambda_max_on(problem, answer, strength)
    if answer.certificate.lam > 0:
        return with_least_multiplier(problem, answer, strength)
    fit = limits.least_penalised(problem, answer.candidate)
    if stated == strength and fit is answer.candidate:
        return answer
    return choose(problem, strength, [fit._replace(lam=0.0), answer.candidate])


def _from_lambda_max_on(problem: Problem, answer: Answer, strength: Strength) -> Answer | None:
    """From lambda_max on, the fit is the one at the least P, whose zeros and ties are exact."""
    found, balance = answer.candidate, answer.certificate.balance
    if strength == FLOOR or not found.coef.any():
        return answer
    # By convexity, P can fall by no more than subgradient'(coef - a minimiser of P).
    size, pull = loss_blocks.units(problem)
    fall = abs((balance.penalty + balance.constraints) @ found.coef)
    rounding = LOOSE * balance.slope @ np.abs(found.coef)
    if not limits.plainly_zero(problem) or fall > NEARLY_LEAST * size[-1] * pull[-1] + rounding:
        return answer
    try:
        least = floor(problem)
    except CertificationError:
        return answer
    if least is None or not least.certificate.ok or strength.value < least.certificate.lam * (1 - SAME_LAM):
        return answer
    at_the_end = strength.value <= least.certificate.lam * (1 + SAME_LAM)
    return choose(
        problem, strength, [least.candidate._replace(witness=least.candidate.witness if at_the_end else None)]
    )


def floor(problem: Problem) -> Answer | None:
    """The answer at the least P, whose multiplier is lambda_max."""
    if "floor" not in problem.cache:
        problem.cache["floor"] = solve(problem, Strength(True, least_penalty(problem)))
    return problem.cache["floor"]


def _least_squares(problem: Problem) -> Answer | None:
    """The unpenalised fit by the routes that stand up to any conditioning, where it is least squares."""
    if not problem.squared or problem.constraints or problem.data.design.sparse:
        return None
    return solve(problem.changed(penalty=None), UNPENALISED)


def with_least_multiplier(problem: Problem, answer: Answer, strength: Strength) -> Answer:
    """A certified answer in the ball form, with the smallest of its valid multipliers."""
    fit, lam = answer.candidate, answer.certificate.lam
    if lam == 0 or (lam < math.inf and has_one_multiplier(problem, answer.certificate)):
        return answer
    least, _, witness = limits.interval(problem, fit.coef, fit.level, upper=False)
    if not least < lam * (1 - 1e-9):
        return answer
    fit = fit._replace(lam=least, witness=witness)
    return Answer(fit, checks.certify(problem, fit, strength))


def restated(problem: Problem, strength: Strength) -> Strength:
    """The same problem in a form that has a multiplier: a ball at the least P has no interior."""
    if problem.penalty is None or strength == (True, math.inf):
        return UNPENALISED
    t, zero = strength.value, np.zeros(problem.data.p)
    if strength != FLOOR and (not strength.ball or (t > problem.penalty_at(zero) and limits.zero_is_feasible(problem))):
        return strength
    limits.require_feasible(problem)
    least = limits.lowest(problem).value
    if strength == FLOOR and least == -math.inf:
        raise UnboundedError("The penalty has no least value, so there is no fit at lam = inf.")
    if strength == FLOOR or abs(t - least) <= 1e-13 * abs(t):
        return FLOOR
    if t < least:
        raise InfeasibleError(f"t = {t:.10g} is below the penalty's least value, {least:.10g}.")
    return strength


def _watched(problem: Problem, strength: Strength, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """After one failure, look for its cause before trying other scalings."""
    for fit in candidates:
        yield fit
        limits.require_feasible(problem)
        limits.require_no_endless_descent(problem, strength)


def has_one_multiplier(problem: Problem, certificate: Certificate) -> bool:
    """True where the loss and P are both differentiable along the ray through the fit, and P has
    a slope there: then stationarity along that ray fixes lam."""
    if problem.constraints is not None:
        return False
    if not (problem.smooth or properties.is_differentiable(problem.loss_tree.total)):
        return False
    force, coef = certificate.balance.penalty, certificate.coef
    has_slope = abs(force @ coef) > CLEAR_SLOPE * (certificate.balance.size @ np.abs(coef))
    return bool(has_slope) and properties.is_smooth_along_rays(problem.trees.penalty)


def least_penalty(problem: Problem) -> float:
    """The least P that the constraints allow."""
    if problem.elastic or limits.plainly_zero(problem):
        return 0.0
    limits.require_feasible(problem)
    return limits.lowest(problem).value
