"""The verdict: certified, refuted or inconclusive."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.certify import conditions
from convexreg.certify.balance import Balance, add_up, terms_of
from convexreg.certify.certificate import Bound, Certificate, Residual, Stationarity, Verdict
from convexreg.certify.claim import Claim, claim
from convexreg.certify.declared import is_the_declared_objective
from convexreg.certify.gap import gap
from convexreg.certify.policy import NEAR_KINK, RESOLUTION, TO_ROUNDING, WITH_CURVED_CONES, Policy
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength, Witness
from convexreg.rounding import ROUNDING
from convexreg.terms.general import ConeDual


class Findings(NamedTuple):
    tangents: Balance  # of true subgradients at the point
    terms: Array
    slacks: list[conditions.Slack]
    in_columns: Array
    in_intercept: Any
    leftover: Array  # of the witness's own slopes
    residuals: list[Any]  # stationarity, primal feasibility, dual feasibility, slackness, gap


def tangents_of(claim: Claim, tolerance: float, like: Balance | None = None) -> Balance:
    return add_up(claim, lambda term, x, weight, dual: term.subgradient(x, weight, dual, tolerance), claim.eta, like)


def minorants_of(claim: Claim, like: Balance | None = None) -> Balance:
    # Centring spreads each row's rounding over the others.
    shared = claim.eta.terms.sum(axis=-1, keepdims=True) / claim.eta.terms.shape[-1]
    eta = claim.eta._replace(terms=claim.eta.terms + (shared + RESOLUTION * claim.problem.typical_eta))
    return add_up(claim, lambda term, x, weight, dual: term.minorant(x, weight, dual), eta, like)


@np.errstate(all="ignore")  # a wild point overflows, and NaN fails every comparison
def examine(claim: Claim, policy: Policy) -> Findings:
    tangents = tangents_of(claim, policy.kkt)
    minorants = minorants_of(claim, tangents)
    in_play = (tangents.residual != 0) | (minorants.residual != 0) | (claim.beta.value != 0)
    terms = terms_of(claim, tangents, in_play)
    slacks = conditions.slacks(claim, tangents)
    in_columns, in_intercept, in_subgradients = conditions.stationarity(claim, tangents, terms)
    residuals = [
        np.maximum(np.maximum(in_columns.max(axis=-1), in_intercept), in_subgradients),
        conditions.primal_feasibility(claim, slacks),
        conditions.dual_feasibility(claim, minorants, terms),
        conditions.complementary_slackness(claim, slacks, tangents, terms),
        gap(claim, minorants, policy.gap),
    ]
    return Findings(tangents, terms, slacks, in_columns, in_intercept, minorants.residual, residuals)


@np.errstate(all="ignore")
def check(problem: Problem, strength: Strength, solution: Solution, policy: Policy | None = None) -> Certificate:
    """Judge a solution by its point, its multiplier and its witness."""
    coef, level, witness = solution.coef, solution.level, solution.witness
    at = claim(problem, strength, coef, level, np.float64(solution.lam), witness)
    policy = policy or (WITH_CURVED_CONES if _has_curved_cones(problem, witness) else TO_ROUNDING)
    found = examine(at, policy)
    if found.residuals[0] > max(policy.kkt, policy.stationarity):
        found = _allowing_for_near_kinks(at, found, policy.kkt)
    tolerances = [max(policy.stationarity, policy.kkt), policy.kkt, policy.kkt, policy.kkt, policy.gap]
    residuals = [Residual(*pair) for pair in zip(found.residuals, tolerances, strict=True)]

    doubt = None
    if not residuals[1].ok or _is_beaten(at, policy) or (not residuals[0].ok and _leaves_no_choice(at)):
        verdict = Verdict.refuted
    elif not all(residual.ok for residual in residuals):
        verdict = Verdict.inconclusive
    elif not is_the_declared_objective(problem, coef, level, at.loss, at.penalty):
        verdict, doubt = Verdict.inconclusive, "The objective that was checked is not the declared one."
    else:
        verdict = Verdict.certified

    gradient, penalty, constraints = found.tangents[1:4]
    table = Stationarity(
        gradient, penalty, constraints, found.terms, found.in_columns, float(found.in_intercept), found.leftover
    )
    stationary, primal, dual, slackness, excess = residuals
    evidence = float(at.lam), coef, table, _bounds(problem, found), witness, problem.data.labels
    return Certificate(verdict, stationary, primal, dual, slackness, excess, *evidence, doubt)


@np.errstate(all="ignore")
def check_path(problem: Problem, strength: Strength, coefs: Array, levels: Array, lams: Array) -> tuple[Array, Array]:
    """For one point to a row: whether each is certified with no witness, and its largest KKT residual."""
    at = claim(problem, strength, coefs, levels, lams, Witness())
    *kkt, gaps = examine(at, TO_ROUNDING).residuals
    worst = np.max(kkt, axis=0)
    declared = is_the_declared_objective(problem, coefs[-1], levels[-1], at.loss[-1], at.penalty[-1])
    return (worst <= TO_ROUNDING.kkt) & (gaps <= TO_ROUNDING.gap) & declared, worst


def _allowing_for_near_kinks(at: Claim, found: Findings, distance: float) -> Findings:
    """Report a failure at its true size. A coefficient of 1e-9 in place of 0 has quite the wrong
    subgradient, but is only 1e-9 from the right one. No distance tried here is small enough to pass."""
    while (distance := 10 * distance) < min(found.residuals[0], NEAR_KINK):
        tangents = tangents_of(at, distance, found.tangents)
        terms = np.maximum(found.terms, tangents.other_terms)
        in_columns, in_intercept, in_subgradients = conditions.stationarity(at, tangents, terms)
        if (worst := max(distance, in_columns.max(), in_intercept, in_subgradients)) < found.residuals[0] / 2:
            in_columns = np.maximum(in_columns, np.minimum(found.in_columns, distance))
            found = Findings(
                tangents, *found[1:3], in_columns, in_intercept, found.leftover, [worst, *found.residuals[1:]]
            )
    return found


def _leaves_no_choice(at: Claim) -> bool:
    """Whether stationarity was tested against the whole subdifferential, so that failing it refutes."""
    problem = at.problem
    if at.strength.ball or problem.rules or not problem.loss.smooth:
        return False
    kinked = [term for term in problem.penalty.terms if not term.smooth] if problem.penalty and at.lam else []
    if len(kinked) > 1 or any(term.needs_witness for term in kinked):
        return False
    return not kinked or all(dual is None for dual in at.witness.penalty)


def _is_beaten(at: Claim, policy: Policy) -> bool:
    """Whether the witness's rival is feasible, and has a lower objective beyond its own rounding."""
    if at.witness.rival is None:
        return False
    problem, (coef, level) = at.problem, at.witness.rival
    rival = claim(problem, at.strength, coef, level, at.lam, at.witness)
    if conditions.primal_feasibility(rival, conditions.slacks(rival, tangents_of(rival, policy.kkt))) > policy.kkt:
        return False
    charge = 0.0 if at.strength.ball else at.lam
    ours, theirs = (point.loss + (charge and charge * point.penalty) for point in (at, rival))
    terms = problem.loss.magnitude(rival.eta._replace(terms=rival.eta.scale))
    if problem.penalty is not None and at.lam:
        terms = terms + at.lam * problem.penalty.magnitude(rival.beta)
    blur = ROUNDING * np.linalg.norm(rival.eta.scale) * RESOLUTION if problem.squared else 0.0
    return bool(ours - theirs > policy.kkt * terms + blur**2)


def _has_curved_cones(problem: Problem, witness: Witness) -> bool:
    terms = (problem.loss.terms, problem.penalty.terms if problem.penalty else (), problem.rules)
    pairs = (pair for part in zip(terms, witness[:3], strict=True) for pair in zip(*part, strict=False))
    return any(isinstance(dual, ConeDual) and term.block(dual.form).cones.iterative for term, dual in pairs)


def _bounds(problem: Problem, found: Findings) -> tuple[Bound, ...]:
    return tuple(
        Bound(
            "beta >= 0" if problem.nonneg else f"constraint {number}",
            slack.multiplier.reshape(rule.shape)[()],
            slack.value.reshape(rule.shape)[()],
        )
        for number, (rule, slack) in enumerate(zip(problem.constraints, found.slacks, strict=False))
    )
