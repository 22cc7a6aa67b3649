"""Why an answer is not optimal: a table of hypotheses, of which the first that holds is named.

Another problem is blamed only when the answer passes that problem's audit, or sits beside its optimum.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convexreg.problem.solution import Strength
from convexreg.rounding import TINY
from convexreg.verify.audit.alternatives import FEWEST_TELLING, ROUGH_FACTOR, Alternative, alternatives, best_mix
from convexreg.verify.audit.causes import Cause, Diagnosis
from convexreg.verify.audit.factors import Factor, known_factor
from convexreg.verify.audit.measures import Measures, implied_lam
from convexreg.verify.audit.precision import best_score, intercept_fits
from convexreg.verify.excess import empty_loss

# A solver that solved another problem did so to its own tolerance, which may be looser than tol.
LOOSE = 0.02  # so it may miss that problem by this share of its violation here, and by no more than this
LOOSE_INTERCEPT = 100  # times that, as an intercept adds up the errors of all the coefficients
LOOSE_MIX = 0.25  # times that, as two fitted strengths can explain more by chance than one

BETTER = 0.1  # an explanation must leave no more than this share of the error
FAR_BETTER = 0.01  # and no more than this, where it had strengths to fit and no known factor backs them
CLEAR_FAILURE = 3  # times tol: a smaller violation says too little about lam
FACTOR_PER_TOL = 10  # a violation of tol may move the implied lam by several times as much
NEAR_OPTIMUM = 0.03  # the relative distance at which solvers stop, at their default tolerances
VANISHING_GRADIENT = 100  # times tol, of the penalty's slope: a refit is only as exact as its own solver
PROPORTIONAL = 1e-3  # of the distance to the optimum: what a common factor may leave unexplained
NEARLY_DESCENDED = 0.01  # the share of the descent from zero that a stopped solver may have left
STATIONARY = 1e-7  # a violation this small, among large ones, comes from an exact coordinate step


class Trial(NamedTuple):
    alternative: Alternative
    violation: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """What several hypotheses need, each part worked out on first use."""

    answer: Measures

    @property
    def loose_tol(self) -> float:
        return max(self.answer.tol, LOOSE * min(self.answer.violation, 1))

    @property
    def as_stated(self) -> Alternative:
        answer = self.answer
        return Alternative(Cause.other_lambda, "", answer.model, answer.coef, answer.intercept)

    @cached_property
    def alternatives(self) -> list[Alternative]:
        return alternatives(self.answer)

    @cached_property
    def trials(self) -> list[Trial]:
        """Each alternative, at the strength that was asked for."""
        return [Trial(other, self.violation(other, self.answer.strength)) for other in self.alternatives]

    @cached_property
    def passed(self) -> list[Trial]:
        answer = self.answer
        near = [trial for trial in self.trials if trial.violation <= self.loose_tol]
        if answer.violation <= answer.tol:  # only the intercept is wrong, so there is no violation to better
            return near
        return [trial for trial in near if trial.violation < BETTER * answer.violation]

    def violation(self, other: Alternative, strength: Strength) -> float:
        """The audit's worst violation, had `other` been the problem."""
        if not strength.value >= 0:
            return math.inf
        if not intercept_fits(other.model, other.coef, other.intercept, LOOSE_INTERCEPT * self.loose_tol):
            return math.inf
        return best_score(other.model, other.coef, strength, self.answer.tol).worst

    def optimal(self, violation: float) -> str:
        return "It is optimal" if violation <= self.answer.tol else f"It is optimal to within {violation:.1e}"

    def other_strength(self, other: Alternative, lam: float) -> tuple[str, Factor | None]:
        """Words for the strength whose multiplier is `lam`, and any known factor between it and the one asked for."""
        asked, tol = self.answer.strength, self.answer.tol
        name = "t" if asked.ball else "lam"
        value = other.model.problem.penalty_at(other.coef) if asked.ball else lam
        if not (0 < value < math.inf and asked.value > 0):
            return f"at {name} = {value:.6g}", None

        ratio = value / asked.value
        words = f"at {ratio:.6g} times your {name}"
        if not other.coef.any():
            return f"{words} and above ({name} = {value:.6g})", None
        within = FACTOR_PER_TOL * tol
        if self.loose_tol > tol:
            within = max(within, ROUGH_FACTOR)
        if factor := known_factor(self.answer.model, ratio, within):
            return f"{words}; that is {factor}", factor
        return f"{words} ({name} = {value:.6g})", None


def infeasible(evidence: Evidence) -> Diagnosis | None:
    answer = evidence.answer
    if not (answer.violation > answer.tol and answer.certificate.primal_feasibility > answer.tol):
        return None
    penalty = answer.model.problem.penalty_at(answer.coef)
    return Diagnosis(Cause.infeasible, f"It is outside the ball or a constraint: P is {penalty:.8g}.")


def other_lambda(evidence: Evidence) -> Diagnosis | None:
    answer = evidence.answer
    if not answer.violation > CLEAR_FAILURE * answer.tol:
        return None
    violation = evidence.violation(evidence.as_stated, Strength(False, answer.implied_lam))
    if not violation <= min(evidence.loose_tol, BETTER * answer.violation):
        return None

    where, factor = evidence.other_strength(evidence.as_stated, answer.implied_lam)
    if factor is None and evidence.passed:  # a rival needs no fitted lam, so it must be clearly worse to lose
        rival = min(trial.violation for trial in evidence.trials)
        if rival <= answer.tol or violation >= FAR_BETTER * rival:
            return None
    return Diagnosis(Cause.other_lambda, f"{evidence.optimal(violation)} {where}.")


def other_problem(evidence: Evidence) -> Diagnosis | None:
    if not evidence.passed:
        return None
    # Of those within tol, the first is named.
    other, violation = min(evidence.passed, key=lambda trial: max(trial.violation, evidence.answer.tol))
    return Diagnosis(other.cause, f"{evidence.optimal(violation)} with {other.words}.")


def wrong_intercept(evidence: Evidence) -> Diagnosis | None:
    answer = evidence.answer
    if not answer.violation <= answer.tol:
        return None
    best = ", ".join(f"{value:.8g}" for value in np.ravel(answer.optimum.intercept))
    words = f"The coefficients are optimal, but the intercept should be {best}."
    return Diagnosis(Cause.wrong_intercept, words)


def other_problem_and_lambda(evidence: Evidence) -> Diagnosis | None:
    answer = evidence.answer
    for other in evidence.alternatives:
        lam = implied_lam(other.model, other.coef)
        where, factor = evidence.other_strength(other, lam)
        if factor is None and np.count_nonzero(answer.coef) < FEWEST_TELLING:
            continue
        allowed = evidence.loose_tol if factor else answer.tol
        violation = evidence.violation(other, Strength(False, lam))
        if violation <= allowed:
            return Diagnosis(other.cause, f"{evidence.optimal(violation)} with {other.words}, {where}.")
    return None


def other_mix(evidence: Evidence) -> Diagnosis | None:
    trial = _passing_mix(evidence, evidence.as_stated)
    if trial is None:
        return None
    return Diagnosis(Cause.other_l1_ratio, f"{evidence.optimal(trial.violation)} with {trial.alternative.words}.")


def other_standardization_and_mix(evidence: Evidence) -> Diagnosis | None:
    """glmnet differs from scikit-learn in both at once."""
    if not evidence.alternatives:
        return None
    other = evidence.alternatives[0]
    trial = _passing_mix(evidence, other)
    if trial is None:
        return None
    words = f"{evidence.optimal(trial.violation)} with {other.words}, and {trial.alternative.words}."
    return Diagnosis(other.cause, words)


def _passing_mix(evidence: Evidence, base: Alternative) -> Trial | None:
    answer = evidence.answer
    found = best_mix(answer, base.model)
    if found is None:
        return None
    mixed, lam = found
    violation = evidence.violation(mixed, Strength(False, lam))
    allowed = max(answer.tol, LOOSE_MIX * evidence.loose_tol)
    if violation <= allowed and violation < FAR_BETTER * answer.violation:
        return Trial(mixed, violation)
    return None


def near_another_optimum(evidence: Evidence) -> Diagnosis | None:
    """A solver at its default tolerance may fail every audit, yet sit right beside one optimum."""
    strength = evidence.answer.strength
    allowed = min(NEAR_OPTIMUM, BETTER * _distance_to_optimum(evidence.as_stated, strength))
    for other in evidence.alternatives:
        distance = _distance_to_optimum(other, strength)
        if distance <= allowed:
            words = f"It has not converged, but it is within {distance:.1e} of the optimum with {other.words}."
            return Diagnosis(other.cause, words)
    return None


def _distance_to_optimum(other: Alternative, strength: Strength) -> float:
    """|coef - optimum| / |optimum|, on columns of one length."""
    best, norms = other.model.at(strength).point, other.model.problem.data.norms
    return float(np.linalg.norm((other.coef - best) * norms) / (np.linalg.norm(best * norms) + TINY))


def refitted(evidence: Evidence) -> Diagnosis | None:
    answer = evidence.answer
    balance, active = answer.certificate.balance, answer.coef != 0
    vanishes = np.abs(balance.gradient) <= VANISHING_GRADIENT * answer.tol * np.abs(balance.penalty)
    if not (active.any() and vanishes[active].all()):
        return None
    return Diagnosis(Cause.refitted, "Its non-zero coefficients are the unpenalised fit on their columns.")


def rescaled(evidence: Evidence) -> Diagnosis | None:
    coef, best = evidence.answer.coef, evidence.answer.optimum.point
    if np.count_nonzero(coef) < 2 or not best.any():
        return None
    factor = coef @ best / (best @ best)
    unexplained = np.abs(coef - factor * best).max()
    if not unexplained <= PROPORTIONAL * abs(factor - 1) * np.abs(best).max():
        return None
    return Diagnosis(Cause.rescaled, f"It is {factor:.6g} times the optimum.")


def not_converged(evidence: Evidence) -> Diagnosis | None:
    answer, best = evidence.answer, evidence.answer.optimum
    whole_descent = empty_loss(answer.model.problem, best.level) - best.objective
    if not whole_descent > 0:
        return None
    share_left = answer.excess.amount / whole_descent
    # A coordinate descent that stops early leaves its last coordinate exactly stationary.
    mid_sweep = share_left < 1 and (answer.violations[answer.coef != 0] < STATIONARY).any()
    if not (share_left < NEARLY_DESCENDED or mid_sweep):
        return None
    words = (
        f"It stopped short on this very problem: its objective is {answer.suboptimality:.1e} too high. Tighten the "
        "solver's tolerance, and fit at this strength: do not interpolate along a path."
    )
    return Diagnosis(Cause.not_converged, words)


# In order: exact solutions of other problems, simplest first, and then answers that solve none.
HYPOTHESES: tuple[Callable[[Evidence], Diagnosis | None], ...] = (
    infeasible,
    other_lambda,
    other_problem,
    wrong_intercept,
    other_problem_and_lambda,
    other_mix,
    other_standardization_and_mix,
    near_another_optimum,
    refitted,
    rescaled,
    not_converged,
)


def diagnose(answer: Measures) -> Diagnosis:
    evidence = Evidence(answer)
    for hypothesis in HYPOTHESES:
        if diagnosis := hypothesis(evidence):
            return diagnosis

    words = "None of the known mistakes explains it."
    problem = answer.model.problem
    if problem.squared and problem.data.kept and np.isin(answer.model.y, (0, 1)).all():
        words += " y is 0 or 1: was the loss logistic?"
    return Diagnosis(Cause.unknown, words)
