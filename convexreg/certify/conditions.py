"""The four KKT conditions. Each residual is a violation over the size of the terms that make it.

`terms` holds that size for each column's stationarity.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.balance import Balance, intercept_residual
from convexreg.certify.claim import Claim, largest, per_point
from convexreg.inputs import Array
from convexreg.rounding import TINY

worst = np.maximum.reduce


class Violations(NamedTuple):
    """Of stationarity."""

    in_columns: Array
    in_intercept: Any
    in_subgradients: Any  # a general term's plane is a subgradient only if it touches the term

    @property
    def largest(self) -> Any:
        return np.maximum(worst(self.in_columns, axis=-1), np.maximum(self.in_intercept, self.in_subgradients))


class Slack(NamedTuple):
    """For the ball or one constraint: right side less left side, its terms, and the multiplier."""

    value: Any
    scale: Any
    multiplier: Any
    equality: bool = False


def slacks(claim: Claim, tangents: Balance) -> list[Slack]:
    """The constraints' slacks, in their order, and last the ball's."""
    found = []
    for rule, dual in zip(claim.problem.rules, tangents.multipliers, strict=True):
        value, scale = rule.slack(claim.beta, dual)
        found.append(Slack(value, scale + TINY, rule.multiplier(dual), rule.equality))
    if claim.strength.ball and claim.problem.penalty is not None:
        t = claim.strength.value
        scale = claim.problem.penalty.magnitude(claim.beta) + np.where(t < math.inf, abs(t), 0.0) + TINY
        value, scale, lam = (np.asarray(number)[..., None] for number in (t - claim.penalty, scale, claim.lam))
        found.append(Slack(value, scale, lam))
    return found


def stationarity(claim: Claim, tangents: Balance, terms: Array) -> Violations:
    """0 = gradient + lam (a subgradient of P) + the constraints' normals."""
    in_columns = np.abs(tangents.residual) / (terms + TINY)
    residual, size = intercept_residual(claim, tangents)
    in_subgradients = 0.0
    if np.count_nonzero(tangents.excess):
        in_subgradients = tangents.excess / (claim.objective + _energy(claim, terms))
    return Violations(in_columns, abs(residual) / (size + TINY), in_subgradients)


def primal_feasibility(claim: Claim, slacks: list[Slack]) -> Any:
    """P(beta) <= t, each constraint holds, and the objective is finite."""
    violation = np.where(np.isfinite(claim.objective), 0.0, math.inf)
    for slack in slacks:
        outside = np.abs(slack.value) if slack.equality else -slack.value
        violation = np.maximum(violation, worst(outside / slack.scale, axis=-1))
    return violation


def dual_feasibility(claim: Claim, minorants: Balance, terms: Array) -> Any:
    """lam >= 0, and the slopes still cancel once each dual variable is moved into its dual set.

    For the lasso that says |2 x_j'r| <= lam, and for a constraint mu >= 0.
    """
    violation = worst(np.abs(minorants.residual) / (terms + TINY), axis=-1)
    return np.where(claim.lam >= 0, violation, math.inf)


def complementary_slackness(claim: Claim, slacks: list[Slack], tangents: Balance, terms: Array) -> Any:
    """Each inequality has no slack, or a multiplier too small to show in stationarity."""
    violation = 0.0
    for number, slack in enumerate(slacks):
        if slack.equality:
            continue
        multiplier = slack.multiplier * slack.scale / per_point(_energy(claim, terms))
        is_the_ball = number == len(claim.problem.rules)
        if is_the_ball:  # its multiplier may show in one short column alone
            multiplier = np.maximum(multiplier, largest(np.abs(tangents.penalty) / (terms + TINY)))
        violation = np.maximum(violation, worst(np.minimum(slack.value / slack.scale, multiplier), axis=-1))
    return violation


def _energy(claim: Claim, terms: Array) -> Any:
    """The most that one coefficient's terms are worth in the objective."""
    return worst(terms * claim.beta.scale, axis=-1) + TINY
