"""The ends of a path, and the range of the ball's multiplier."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from convexreg.certify.certificate import Bound, Certificate
from convexreg.certify.policy import TO_ROUNDING
from convexreg.errors import CertificationError, InfeasibleError, UnboundedError
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, UNPENALISED, Solution, Strength
from convexreg.routes import causes, dual_norms, table
from convexreg.routes.conic import least
from convexreg.routes.conic.frame import Frame, sizes, with_step_witness
from convexreg.routes.conic.multiplier import Directions, Rate
from convexreg.routes.intercept import best_level, with_best_levels
from convexreg.routes.judge import Answer, at_least_penalty, judge
from convexreg.routes.simplex import route as simplex
from convexreg.terms.constraints import Constraint, LinearConstraint
from convexreg.trees import properties

SAME = 1e-13  # two ways of computing the least P, or lambda_max, agree to about this
DISTINCT = 1e-9  # multipliers that are closer than this are one
SLIGHTLY = 1e-6  # a change in lam that is small, and yet moves the fit by more than rounding
CLEAR_SLOPE = 100 * TO_ROUNDING.kkt  # of the terms: more than a certified gradient may be off by


def least_penalty(problem: Problem) -> float:
    """The least P that the constraints allow."""
    if least.vanishes(problem):
        return 0.0
    causes.require_feasible(problem)
    return least.lowest(problem).value


def restated(problem: Problem, strength: Strength) -> Strength:
    """The same problem in a form that has a multiplier: a ball at the least P has no interior."""
    if problem.penalty is None or strength == (True, math.inf):
        return UNPENALISED
    if not strength.ball and strength != INFINITE_LAM:
        return strength
    t = strength.value
    if strength.ball and problem.allows_zero and t > problem.penalty_at(np.zeros(problem.data.p)):
        return strength
    lowest = least_penalty(problem)
    if strength == INFINITE_LAM and lowest == -math.inf:
        raise UnboundedError("The penalty has no least value, so there is no fit at lam = inf.")
    if strength == INFINITE_LAM or abs(t - lowest) <= SAME * abs(t):
        return INFINITE_LAM
    if t < lowest:
        raise InfeasibleError(f"t = {t:.10g} is below the penalty's least value, {lowest:.10g}.")
    return strength


def most_penalised(problem: Problem, routes: Sequence[table.Route] = table.ROUTES) -> Answer | None:
    """The answer at the least P. Its multiplier is lambda_max."""
    if routes is not table.ROUTES:
        return _most_penalised(problem, routes)
    if "most penalised" not in problem.cache:
        problem.cache["most penalised"] = _most_penalised(problem, routes)
    return problem.cache["most penalised"]


def _most_penalised(problem: Problem, routes: Sequence[table.Route]) -> Answer | None:
    ball = Strength(True, least_penalty(problem))
    direct = table.first_certified(problem, ball, [route for route in routes if route.knows_the_ends])
    if (direct and direct.ok) or all(route.knows_the_ends for route in routes):
        return direct
    if (fit := _among_minimisers(problem, routes)) is None or not fit.ok:
        return fit
    solution = fit.solution
    for find in (dual_norms.lambda_max, _by_cones):
        if (rate := find(problem, fit)) is not None:
            found = solution._replace(lam=rate.value, witness=rate.witness or solution.witness, least=True, state=None)
            if (answer := _at_rate(problem, ball, found)).ok:
                break
    return answer


def _among_minimisers(problem: Problem, routes: Sequence[table.Route]) -> Answer | None:
    confined = at_least_penalty(problem)
    if not problem.constraints and dual_norms.pins_every_column(confined) and (empty := _empty_fit(problem)):
        if (answer := judge(confined, UNPENALISED, empty)).ok:
            return answer
    return table.first_certified(confined, UNPENALISED, routes)


def _empty_fit(problem: Problem) -> Solution | None:
    zero = np.zeros(problem.data.p)
    if simplex.accepts(problem):
        return simplex.at_zero(problem)
    if problem.layout.levels:
        return Solution(with_best_levels(problem, zero), route="dual norm", error=0.0) if problem.smooth else None
    if problem.loss.smooth:
        return Solution(zero, best_level(problem, zero), route="dual norm", error=0.0)
    twin = problem.loss_squared
    return None if twin is None else Solution(zero, twin.origin.value, route="dual norm", error=0.0)


def _by_cones(problem: Problem, fit: Answer) -> Rate:
    return Directions(problem, fit.solution.coef, fit.solution.level).least()


def with_least_multiplier(problem: Problem, strength: Strength, answer: Answer) -> Answer:
    """A certified answer in the ball form, with the smallest of its valid multipliers."""
    if answer.certificate.lam == 0 or answer.solution.least or has_one_multiplier(problem, answer.certificate):
        return answer
    try:
        rate = _by_cones(problem, answer)
    except CertificationError:
        if _moves(problem, answer.solution, -1):
            return answer
        raise
    if rate.witness is None or not rate.value < answer.certificate.lam * (1 - DISTINCT):
        return answer
    return _at_rate(problem, strength, answer.solution._replace(lam=rate.value, witness=rate.witness))


def _at_rate(problem: Problem, strength: Strength, found: Solution) -> Answer:
    """The linear problem that gave lam may leave its other dual variables a digit short."""
    answer = judge(problem, strength, found)
    if answer.ok or not 0 < found.lam < math.inf:
        return answer
    return again if (again := judge(problem, strength, with_step_witness(problem, found))).ok else answer


def _moves(problem: Problem, fit: Solution, way: int) -> bool:
    """Whether a proximal step at a lam slightly that `way` changes P, so that the range ends here to that accuracy."""
    lam = fit.lam * (1 + way * SLIGHTLY)
    frame = Frame.near(problem, Strength(False, lam), sizes(problem, coef=fit.coef), fit.coef)
    step, t = frame.proximal_step(np.append(fit.coef, fit.level)), problem.penalty_at(fit.coef)
    return step.error <= least.SOLVED and way * (t - problem.penalty_at(step.x[: problem.data.p])) > 10 * SAME * abs(t)


def greatest_multiplier(problem: Problem, strength: Strength, answer: Answer) -> float:
    """The greatest valid multiplier of a ball, whose least one `answer` has."""
    (coef, level, lam), t = answer.solution[:3], strength.value
    if restated(problem, strength) == INFINITE_LAM:
        return math.inf
    is_slack = lam == 0 and problem.penalty_at(coef) < t - 10 * SAME * abs(t)
    if is_slack or problem.as_ridge or has_one_multiplier(problem, answer.certificate):
        return lam
    try:
        rate = Directions(problem, coef, level).greatest()
    except CertificationError:
        if _moves(problem, answer.solution, 1):
            return lam
        raise
    if rate.witness is None or not rate.value > lam * (1 + DISTINCT):
        return lam
    if not _at_rate(problem, strength, answer.solution._replace(lam=rate.value, witness=rate.witness)).ok:
        raise CertificationError("The greatest multiplier could not be certified.")
    return rate.value


def has_one_multiplier(problem: Problem, certificate: Certificate) -> bool:
    """True where the ray through the fit is feasible both ways, the loss and P are differentiable along
    it, and P has a slope there. Then stationarity along that ray fixes lam."""
    coef, balance = certificate.coef, certificate.balance
    if not all(map(_lets_the_ray_through, problem.constraints, certificate.constraints)):
        return False
    has_slope = abs(balance.penalty @ coef) > CLEAR_SLOPE * np.abs(balance.penalty) @ np.abs(coef)
    return bool(has_slope) and dual_norms.has_one_gradient(problem, certificate) and _is_smooth_along_rays(problem)


def _lets_the_ray_through(rule: Constraint, bound: Bound) -> bool:
    """A linear constraint does, unless one of its rows binds and has a constant."""
    if not isinstance(rule, LinearConstraint):
        return False
    binds = np.ravel(bound.slack) <= CLEAR_SLOPE * np.abs(rule.argument.b)
    return not rule.argument.b[binds].any()


def _is_smooth_along_rays(problem: Problem) -> bool:
    declared = problem.declared.penalty
    if declared is not None and "smooth along rays" not in problem.cache:
        problem.cache["smooth along rays"] = properties.is_smooth_along_rays(declared.trees[0])
    return problem.cache.get("smooth along rays", False)
