"""One certified answer: the table of routes, with the ends of the path and the causes of failure told apart."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from convexreg.errors import AccuracyWarning, CertificationError
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, UNPENALISED, Solution, Strength
from convexreg.routes import causes, ends, given, table
from convexreg.routes.conic import least, loss_blocks
from convexreg.routes.conic import route as conic
from convexreg.routes.conic.frame import State
from convexreg.routes.judge import Answer, at_least_penalty, judge
from convexreg.routes.table import Route

NEARLY_LEAST = 1e-9  # a penalty that costs under this share of the loss's scale may be rounding
WORTH_A_WARNING = 1e-6  # with a larger estimated error, printed coefficients may show wrong digits


def solve(problem: Problem, strength: Strength, solver: str = "auto", start: Solution | None = None) -> Answer | None:
    """The first certified answer; failing that the best one, or None if no route gave any."""
    routes = table.chosen(problem, solver)
    stated = (
        strength
        if problem.as_ridge and any(route.knows_the_ends for route in routes)
        else ends.restated(problem, strength)
    )
    if stated == INFINITE_LAM:
        answer = _at_least_penalty(problem, strength, routes)
    elif stated == UNPENALISED and problem.penalty is not None and not problem.as_ridge:
        answer = _unpenalised(problem, routes)
    else:
        answer = _between(problem, stated, routes, start)
    if answer is None or not answer.ok:
        causes.require_feasible(problem)
        if stated != INFINITE_LAM:
            causes.require_bounded_below(problem, stated)
        return answer
    if stated != INFINITE_LAM and problem.penalty is not None:
        answer = _least(problem, strength, answer)
    _warn_if_poorly_determined(answer.solution)
    return answer


def raw(problem: Problem, strength: Strength, solver: str) -> Answer | None:
    """One route's own answer, with no refinement."""
    (route, *_) = table.chosen(problem, "CLARABEL" if str(solver).lower() == "auto" else solver)
    if route.knows_the_ends:
        return table.first_certified(problem, strength, [route])
    if strength == INFINITE_LAM:
        return judge(problem, strength, conic.raw(at_least_penalty(problem), UNPENALISED, route.name))
    if problem.penalty is None or strength in (UNPENALISED, (True, np.inf)):
        return judge(problem, UNPENALISED, conic.raw(problem.unpenalised, UNPENALISED, route.name))
    return judge(problem, strength, conic.raw(problem, strength, route.name))


def _at_least_penalty(problem: Problem, strength: Strength, routes: Sequence[Route]) -> Answer | None:
    answer = ends.most_penalised(problem, routes)
    if strength.ball or answer is None:
        return answer
    return answer._replace(certificate=answer.certificate.noted(answer.solution.error, at_infinite_lam=True))


def _unpenalised(problem: Problem, routes: Sequence[Route]) -> Answer | None:
    """At lam = 0 all that is left of the penalty is where it is defined."""
    if problem.data.design.sparse:  # the least-squares routes would fill X in
        routes = [route for route in routes if not route.knows_the_ends]
    answer = table.first_certified(problem.unpenalised, UNPENALISED, routes)
    return answer and answer._replace(solution=answer.solution._replace(least=False))


def _between(problem: Problem, strength: Strength, routes: Sequence[Route], start: Solution | None) -> Answer | None:
    may_pass_lambda_max = not (strength.ball or strength == UNPENALISED or problem.as_ridge) and least.vanishes(problem)
    if may_pass_lambda_max and "most penalised" in problem.cache and routes is table.ROUTES:
        if answer := _from_lambda_max_on(problem, strength, routes):
            return answer
    answer = table.first_certified(problem, strength, routes, start)
    if may_pass_lambda_max and (answer is None or not answer.ok or _has_next_to_no_penalty(problem, answer)):
        return _from_lambda_max_on(problem, strength, routes) or answer
    return answer


def _has_next_to_no_penalty(problem: Problem, answer: Answer) -> bool:
    coef, size, force = answer.solution.coef, *loss_blocks.units(problem)
    cost = answer.certificate.lam * problem.penalty_at(coef)
    rounding = answer.certificate.slackness.tolerance * answer.certificate.balance.size @ np.abs(coef)
    return not answer.solution.least and bool(coef.any() and cost <= NEARLY_LEAST * size[-1] * force[-1] + rounding)


def _from_lambda_max_on(problem: Problem, strength: Strength, routes: Sequence[Route]) -> Answer | None:
    """From lambda_max on the fit stays the same. Found there, its zeros and ties are exact, and its duals small."""
    try:
        end = ends.most_penalised(problem, routes)
    except CertificationError:
        return None
    if end is None or not end.ok or strength.value < end.certificate.lam * (1 - ends.SAME):
        return None
    answer = judge(problem, strength, end.solution)
    if not answer.ok:  # a general term's cone multipliers must grow with lam
        answer = judge(problem, strength, given.with_witness(problem, strength, end.solution))
    return answer if answer.ok else None


def _least(problem: Problem, strength: Strength, answer: Answer) -> Answer:
    """Of several optimal answers, the one with the least multiplier, and then the least P."""
    if strength.ball:
        answer = ends.with_least_multiplier(problem, strength, answer)
    if answer.certificate.lam > 0 or answer.solution.least or not answer.ok:
        return answer
    state = answer.solution.state
    is_isolated = answer.solution.error is not None and isinstance(state, State) and state.frame.strength == UNPENALISED
    if is_isolated and problem.smooth and not problem.constraints:  # Newton's system shows X to have full rank
        return answer
    fit = least.least_penalised(problem, answer.solution)
    if fit is answer.solution:
        return answer
    at = strength if strength.value < np.inf else UNPENALISED
    if fit is not None:
        if (better := judge(problem, at, fit)).ok:
            return better
        if (better := judge(problem, at, given.with_witness(problem, at, fit, lam=0.0))).ok:
            return better
    if is_isolated:
        return answer
    raise CertificationError("Which of the unpenalised fits has the least penalty could not be found.")


def _warn_if_poorly_determined(solution: Solution) -> None:
    if solution.error is not None and solution.error > WORTH_A_WARNING:
        message = f"X is so ill-conditioned that the coefficients may be off by {solution.error:.0e}"
        warnings.warn(f"{message} of their size, though the fit is optimal.", AccuracyWarning, 4)
