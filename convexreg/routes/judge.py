"""Put a solution before the checker, with the best witness to be had for it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convexreg.certify.certificate import Certificate, Verdict
from convexreg.certify.check import check
from convexreg.certify.claim import Claim, coefficients
from convexreg.certify.policy import STALLED, Policy
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, UNPENALISED, Solution, Strength, Witness
from convexreg.routes.conic import least, rays
from convexreg.routes.noise import without_noise
from convexreg.routes.repair import repaired
from convexreg.terms.general import General

FAINT = 1e-5  # a row with less than this share of the greatest curvature may be fading along a ray
SHORTER = 4e-10  # costs at most twice this share of the objective, which the gap allows
NOISE = 1e-14  # of the objective's terms: a multiplier that is worth less is rounding
INTERPOLATES = 1e-9  # a loss under this share of the empty model's may be rounding


class Answer(NamedTuple):
    solution: Solution
    certificate: Certificate

    @property
    def ok(self) -> bool:
        return self.certificate.ok


def judge(problem: Problem, strength: Strength, solution: Solution, policy: Policy | None = None) -> Answer:
    """The checker's verdict. Nothing here can turn a failure into a pass but a witness that it accepts."""
    stated, at = _stated(problem, strength, solution)
    certificate = check(stated, at, solution, policy)
    for witness in () if certificate.ok else _other_witnesses(stated, at, solution, certificate, policy):
        if (other := check(stated, at, solution._replace(witness=witness), policy)).ok:
            solution, certificate = solution._replace(witness=witness), other
            break
    if certificate.ok and not problem.as_ridge and _may_fall_for_ever(problem, strength, solution, certificate):
        doubt = "The objective can go on falling along a ray, too slowly for the residuals to show it."
        certificate = replace(certificate, verdict=Verdict.inconclusive, doubt=doubt)
    return Answer(solution, certificate.noted(solution.error, _has_infinite_lam(strength, solution)))


def _has_infinite_lam(strength: Strength, solution: Solution) -> bool:
    return strength == INFINITE_LAM or (strength.ball and solution.lam == math.inf)


def _stated(problem: Problem, strength: Strength, solution: Solution) -> tuple[Problem, Strength]:
    """With no finite multiplier, the claim is that the point has the least loss among P's minimisers."""
    if _has_infinite_lam(strength, solution):
        return at_least_penalty(problem), UNPENALISED
    if strength == UNPENALISED and problem.penalty is not None and problem.penalty.domain:
        return problem.unpenalised, strength
    return problem, strength


def at_least_penalty(problem: Problem) -> Problem:
    if "at least penalty" not in problem.cache:
        problem.cache["at least penalty"] = problem.restricted(*least.lowest(problem).minimisers)
    return problem.cache["at least penalty"]


def _other_witnesses(
    problem: Problem, strength: Strength, solution: Solution, failed: Certificate, policy: Policy | None
) -> Iterator[Witness]:
    if failed.verdict is Verdict.refuted:
        return
    point = Claim.of(problem, strength, solution)
    if not problem.data.norms.all() and not solution.witness.is_empty:
        point = point._replace(witness=without_noise(point, max(NOISE, policy.excused if policy else 0.0)))
        yield point.witness
        failed = check(problem, strength, solution := solution._replace(witness=point.witness), policy)
    if not failed.slackness.ok:
        return
    if (point.lam == 0 or point.penalty == 0) and _interpolates(point):
        terms = problem.loss.terms
        zeros = [None if isinstance(term, General) else 0 * term.argument(point.eta.value) for term in terms]
        yield Witness(tuple(zeros), rival=solution.witness.rival)  # a loss of zero needs no force to hold it
    if failed.stationarity.ok and problem.loss_squared is not None and not solution.witness.loss:
        yield solution.witness._replace(loss=(_dual_of_norm(point),))
    for claim in _to_repair(point) if failed.stationarity.ok else ():
        if (witness := repaired(claim, stalled=policy is STALLED)) is not None:
            yield witness


def _to_repair(point: Claim) -> Iterator[Claim]:
    """As it is, and then with the bounds' multipliers free to follow the repair."""
    yield point
    given = list(zip(point.problem.rules, point.witness.constraints, strict=False))
    if any(dual is not None and not rule.needs_witness for rule, dual in given):
        kept = tuple(dual if rule.needs_witness else None for rule, dual in given)
        yield point._replace(witness=point.witness._replace(constraints=kept))


def _dual_of_norm(point: Claim) -> Array:
    """A small residual's direction keeps few digits. So centre it, and shorten it to stay inside the penalty's set."""
    (term,) = point.problem.loss.terms
    residual, ones = term.argument(point.eta.value), term.argument.matrix(len(point.eta.value)).data
    if point.problem.data.intercept:
        residual = residual - ones * (ones @ residual) / (ones @ ones)
    return (1 - SHORTER) * term.function.nearest(residual, 1.0, 0 * residual)


def _interpolates(point: Claim) -> bool:
    problem = point.problem
    empty = max(problem.loss_at(0 * point.beta.value, level) for level in (0.0, problem.spread))
    return problem.loss.is_nonneg and point.loss <= INTERPOLATES * empty


def _may_fall_for_ever(problem: Problem, strength: Strength, solution: Solution, certificate: Certificate) -> bool:
    """The gap shows that the objective is near its infimum, but not that the infimum is reached."""
    fades = rays.fading_parts(problem)
    if not fades or (fades == {"loss"} and problem.smooth and not _has_faint_rows(problem, solution)):
        return False
    if is_held_by_penalty(problem) and 0 < certificate.lam < math.inf and certificate.balance.gradient.any():
        if not strength.ball or strength.value <= problem.penalty_at(solution.coef) * (
            1 + certificate.slackness.tolerance
        ):
            return False
    # A point that is optimal is also optimal without the parts that exert no force on it.
    beta, tolerance = coefficients(problem, solution.coef), certificate.slackness.tolerance
    if _has_infinite_lam(strength, solution):
        strength = INFINITE_LAM
    elif strength.ball and problem.penalty is not None:
        slack = strength.value - problem.penalty_at(solution.coef) > tolerance * problem.penalty.magnitude(beta)
        strength = UNPENALISED if slack or solution.lam == 0 else strength
    elif not certificate.balance.penalty.any() and "penalty" not in fades:
        strength = UNPENALISED
    slacks = [rule.slack(beta) for rule in problem.constraints]
    binding = [slack <= tolerance * scale for slack, scale in slacks]
    return rays.endless_descent(problem, strength, binding) is not rays.Ray.NONE


def is_held_by_penalty(problem: Problem) -> bool:
    """Whether no coefficient can run off at lam > 0. An intercept alone could only with all its gradient one way."""
    if problem.penalty is None or not problem.loss.is_bounded_below:
        return False
    return bool(np.delete(problem.penalty.confines, problem.layout.level_places).all())


def _has_faint_rows(problem: Problem, solution: Solution) -> bool:
    curvature = problem.loss.derivatives(problem.eta(solution.coef, solution.level))[1]
    at_origin = problem.loss.derivatives(np.zeros(problem.data.n))[1]
    is_read = at_origin > 0 if problem.loss.coupled else True  # a time censored before any event is in no risk set
    return bool(curvature.min(where=is_read, initial=np.inf) < FAINT * max(curvature.max(), at_origin.max()))
