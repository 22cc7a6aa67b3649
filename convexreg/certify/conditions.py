"""The four KKT conditions. Each residual is a violation over the size of the terms that make it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from convexreg.certify.balance import Balance, intercept_residual
from convexreg.certify.claim import Claim
from convexreg.inputs import Array
from convexreg.rounding import TINY


class Slack(NamedTuple):
    """For the ball or one constraint: right side less left side, its terms, and the multiplier."""

    value: Any
    scale: Any
    multiplier: Any
    equality: bool = False


def slacks(claim: Claim, balance: Balance) -> list[Slack]:
    """The constraints' slacks, in their order, and last the ball's."""
    found = []
    for rule, dual in zip(claim.problem.rules, balance.multipliers, strict=True):
        value, scale = rule.slack(claim.beta, dual)
        found.append(Slack(value, scale + TINY, rule.multiplier(dual), rule.equality))
    if claim.strength.ball and claim.problem.penalty is not None:
        t = claim.strength.value
        scale = claim.problem.penalty.magnitude(claim.beta) + np.where(t < math.inf, np.abs(t), 0.0)
        value, scale, lam = (np.asarray(a)[..., None] for a in (t - claim.penalty, scale + TINY, claim.lam))
        found.append(Slack(value, scale, lam))
    return found


def stationarity(claim: Claim, tangents: Balance, terms: Array) -> tuple[Array, Any, Any]:
    """0 = gradient + lam (a subgradient of P) + the constraints' normals.

    Returns the violation in each column, in the intercept, and in the subgradients themselves: a
    general term's plane is a subgradient only if it touches the term.
    """
    residual, size = intercept_residual(claim, tangents)
    touching = tangents.excess / (claim.objective + _energy(claim, terms))
    return np.abs(tangents.residual) / (terms + TINY), np.abs(residual) / (size + TINY), touching


def primal_feasibility(claim: Claim, slacks: list[Slack]) -> Any:
    """P(beta) <= t, each constraint holds, and the objective is finite."""
    worst = np.where(np.isfinite(claim.objective), 0.0, math.inf)
    for slack in slacks:
        outside = np.abs(slack.value) if slack.equality else -slack.value
        worst = np.maximum(worst, (outside / slack.scale).max(axis=-1))
    return worst


def dual_feasibility(claim: Claim, minorants: Balance, terms: Array) -> Any:
    """lam >= 0, and the slopes still cancel once each dual variable is moved into its dual set.

    For the lasso that says |2 x_j'r| <= lam, and for a constraint mu >= 0.
    """
    return np.where(claim.lam >= 0, (np.abs(minorants.residual) / (terms + TINY)).max(axis=-1), math.inf)


def complementary_slackness(claim: Claim, slacks: list[Slack], tangents: Balance, terms: Array) -> Any:
    """Each inequality has no slack, or a multiplier too small to show in stationarity."""
    worst, energy = np.zeros(np.shape(claim.loss)), _energy(claim, terms)[..., None]
    for number, slack in enumerate(slacks):
        if slack.equality:
            continue
        shows = slack.multiplier * slack.scale / energy
        if number == len(claim.problem.rules):  # the ball's multiplier may show in one short column alone
            shows = np.maximum(shows, (np.abs(tangents.penalty) / (terms + TINY)).max(axis=-1, keepdims=True))
        worst = np.maximum(worst, np.minimum(slack.value / slack.scale, shows).max(axis=-1))
    return worst


def _energy(claim: Claim, terms: Array) -> Any:
    """The most that one coefficient's terms are worth in the objective."""
    return (terms * claim.beta.scale).max(axis=-1) + TINY
