"""Whether a failure refutes the point, and how large it is. Nothing here can certify."""

from __future__ import annotations

import numpy as np

from convexreg.certify import balance, conditions
from convexreg.certify.balance import Balance
from convexreg.certify.claim import Claim, times
from convexreg.certify.conditions import Violations
from convexreg.certify.policy import NEAR_KINK, RESOLUTION, Policy
from convexreg.inputs import Array
from convexreg.problem.solution import Solution
from convexreg.rounding import ROUNDING


def leaves_no_choice(claim: Claim, tangents: Balance, terms: Array, policy: Policy) -> bool:
    """Whether stationarity was tested against the whole subdifferential, so that no witness could do better."""
    problem = claim.problem
    if claim.strength.ball or problem.rules or not problem.loss.smooth:
        return False
    if problem.penalty is None or claim.lam == 0:
        return True
    kinked = [term for term in problem.penalty.terms if not term.smooth]
    if not kinked:
        return True
    is_ours_to_choose = not kinked[0].needs_witness and all(dual is None for dual in claim.witness.penalty)
    if len(kinked) > 1 or not is_ours_to_choose:
        return False
    # A projection that ties columns together can pass a long column's rounding on to a short one.
    return not problem.penalty.others or np.abs(tangents.residual).max() > policy.kkt * np.linalg.norm(terms)


def is_beaten(claim: Claim, policy: Policy) -> bool:
    """Whether the witness's rival is feasible, and has a lower objective beyond its own rounding."""
    if claim.witness.rival is None:
        return False
    problem, (coef, level) = claim.problem, claim.witness.rival
    rival = Claim.of(problem, claim.strength, Solution(coef, level, claim.lam, claim.witness))
    slacks = conditions.slacks(rival, balance.tangents(rival, policy.kkt))
    if not conditions.primal_feasibility(rival, slacks) <= policy.kkt:
        return False
    fall = claim.loss - rival.loss
    if not claim.strength.ball:
        fall += times(claim.lam, claim.penalty - rival.penalty)
    terms = problem.loss.magnitude(rival.eta._replace(terms=rival.eta.scale))
    if problem.penalty is not None:
        terms += times(claim.lam, problem.penalty.magnitude(rival.beta))
    unresolved = RESOLUTION * ROUNDING * np.linalg.norm(rival.eta.scale) if problem.squared else 0.0
    return bool(fall > policy.kkt * terms + unresolved**2)


def at_its_true_size(
    claim: Claim, tangents: Balance, violations: Violations, terms: Array, policy: Policy
) -> tuple[Balance, Violations]:
    """A failure of stationarity, put down to a missed kink where that makes it much smaller.

    A coefficient of 1e-9 in place of 0 has quite the wrong subgradient, but is only 1e-9 from the right one.
    """
    distance = 10 * policy.tolerances[0]
    while distance < min(violations.largest, NEAR_KINK):
        beside = balance.tangents(claim, distance, like=tangents)
        there = conditions.stationarity(claim, beside, np.maximum(terms, beside.other_terms))
        if max(distance, there.largest) < violations.largest / 2:
            in_columns = np.maximum(there.in_columns, np.minimum(violations.in_columns, distance))
            in_subgradients = max(there.in_subgradients, distance)  # so that it is never small enough to pass
            tangents, violations = beside, Violations(in_columns, there.in_intercept, in_subgradients)
        distance *= 10
    return tangents, violations
