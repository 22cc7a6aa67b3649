"""The verdict: certified, refuted or inconclusive."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.certify import balance, conditions, failure
from convexreg.certify.balance import Balance
from convexreg.certify.certificate import Bound, Certificate, Residual, Stationarity, Verdict
from convexreg.certify.claim import Claim
from convexreg.certify.declared import is_as_declared
from convexreg.certify.gap import gap
from convexreg.certify.policy import TO_ROUNDING, WITH_CURVED_CONES, Policy
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import rounding_of_sum
from convexreg.terms.general import ConeDual


class Findings(NamedTuple):
    """The five residuals, and what they were worked out from."""

    stationarity: conditions.Violations
    primal_feasibility: Any
    dual_feasibility: Any
    slackness: Any
    gap: Any
    tangents: Balance
    minorants: Balance
    terms: Array
    slacks: list[conditions.Slack]

    @property
    def residuals(self) -> list[Any]:
        return [self.stationarity.largest, self.primal_feasibility, self.dual_feasibility, self.slackness, self.gap]


@np.errstate(all="ignore")  # a wild point overflows, and NaN fails every comparison
def check(problem: Problem, strength: Strength, solution: Solution, policy: Policy | None = None) -> Certificate:
    """Judge a solution by its point, its multiplier and its witness."""
    claim = Claim.of(problem, strength, solution)
    policy = policy or _policy_for(claim)
    found = examine(claim, policy)
    residuals = list(map(Residual, found.residuals, policy.tolerances))

    if all(residual.ok for residual in residuals) and not failure.is_beaten(claim, policy):
        doubt = doubt_about(claim, found.tangents, policy)
        return _certificate(Verdict.inconclusive if doubt else Verdict.certified, claim, found, residuals, doubt)

    stationarity, primal_feasibility = residuals[:2]
    if not stationarity.ok:
        tangents, violations = failure.at_its_true_size(claim, found.tangents, found.stationarity, found.terms, policy)
        found = found._replace(tangents=tangents, stationarity=violations)
        residuals[0] = Residual(violations.largest, stationarity.tolerance)
    is_shown_wrong = (
        not primal_feasibility.ok
        or (not stationarity.ok and failure.leaves_no_choice(claim, found.tangents, found.terms, policy))
        or failure.is_beaten(claim, policy)
    )
    return _certificate(Verdict.refuted if is_shown_wrong else Verdict.inconclusive, claim, found, residuals)


def doubt_about(claim: Claim, tangents: Balance, policy: Policy) -> str | None:
    """Why residuals that all hold might still not be enough."""
    if balance.could_hide_a_slope(claim, tangents):
        return "The multipliers are so large that their rounding could hide a descent."
    if claim.witness.loss and claim.is_mostly_rounding:  # a given theta is not held to digits that eta lacks
        return "The coefficients cancel so heavily that their rounding swamps the fit."
    if not is_as_declared(claim.problem, claim.beta, claim.level, claim.loss, claim.penalty, policy.gap):
        return "The problem that was checked is not the declared one."
    return None


def examine(claim: Claim, policy: Policy) -> Findings:
    tangents = balance.tangents(claim, policy.kkt)
    minorants, bound = _closest_bound(claim, tangents, policy)
    in_play = np.logical_or(claim.beta.value, tangents.residual)
    if minorants is not tangents:
        in_play |= minorants.residual != 0
    terms = balance.residual_terms(claim, tangents, in_play)  # the other columns' residuals are exactly 0
    slacks = conditions.slacks(claim, tangents)
    return Findings(
        conditions.stationarity(claim, tangents, terms),
        conditions.primal_feasibility(claim, slacks),
        conditions.dual_feasibility(claim, minorants, terms),
        conditions.complementary_slackness(claim, slacks, tangents, terms),
        bound,
        tangents,
        minorants,
        terms,
        slacks,
    )


def _closest_bound(claim: Claim, tangents: Balance, policy: Policy) -> tuple[Balance, Any]:
    """Planes under the terms, and the gap that they show. Each attempt costs more than the last."""
    if claim.witness.is_empty and not tangents.snapped:  # a tangent is a minorant with no excess
        if _all_at_most(bound := gap(claim, tangents), policy.gap):
            return tangents, bound
    minorants = balance.minorants(claim, like=tangents)
    if _all_at_most(bound := gap(claim, minorants), policy.gap):
        return minorants, bound
    return minorants, gap(claim, minorants, excused=max(rounding_of_sum(len(tangents.theta.slope.T)), policy.excused))


def _all_at_most(values: Any, tolerance: float) -> bool:
    return bool(values.max() <= tolerance if values.ndim else values <= tolerance)


def _policy_for(claim: Claim) -> Policy:
    """Only terms that need exponential, power or semidefinite cones get the looser tolerance."""
    problem, witness = claim.problem, claim.witness
    if witness.is_empty:
        return TO_ROUNDING
    parts = (problem.loss.terms, problem.penalty.terms if problem.penalty else (), problem.rules)
    for terms, duals in zip(parts, witness[:3], strict=True):
        for term, dual in zip(terms, duals, strict=False):
            if isinstance(dual, ConeDual) and term.block(dual.form).cones.iterative:
                return WITH_CURVED_CONES
    return TO_ROUNDING


def _certificate(
    verdict: Verdict, claim: Claim, found: Findings, residuals: list[Residual], doubt: str | None = None
) -> Certificate:
    problem, tangents, violations = claim.problem, found.tangents, found.stationarity
    table = Stationarity(
        tangents.gradient,
        tangents.penalty,
        tangents.constraints,
        found.terms,
        violations.in_columns,
        float(violations.in_intercept),
        found.minorants.residual,
    )
    bounds = tuple(_bound(problem, number, found.slacks[number]) for number in range(len(problem.constraints)))
    stationarity, primal, dual, slackness, excess = residuals
    evidence = float(claim.lam), claim.beta.value, table, bounds, claim.witness, problem.data.labels
    return Certificate(verdict, stationarity, primal, dual, slackness, excess, *evidence, doubt)


def _bound(problem: Problem, number: int, slack: conditions.Slack) -> Bound:
    name = "beta >= 0" if problem.nonneg else f"constraint {number}"
    shape = problem.constraints[number].shape
    return Bound(name, slack.multiplier.reshape(shape)[()], slack.value.reshape(shape)[()])
