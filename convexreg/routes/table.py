"""The routes in the order in which they are tried. The first answer that is certified and in no doubt wins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.certify.policy import STALLED
from convexreg.cones.backends import CannotTake
from convexreg.errors import InputError, TooLargeError
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import numerical_rank
from convexreg.routes import ball, causes, square_root
from convexreg.routes.active_set import route as reference
from convexreg.routes.conic import route as conic
from convexreg.routes.judge import Answer, judge
from convexreg.routes.knots import route as knots
from convexreg.routes.proximal import route as proximal
from convexreg.routes.simplex import route as simplex
from convexreg.threads import one_pool

WELL_CONDITIONED = 1e-4  # of the largest singular value: least squares then keeps eight digits
CANCELLING = 1e8  # terms of the fit this many times y round to about 1e-8 of it
FEW_COLUMNS = 12  # up to here pivoting in rationals is quicker than a cone solver


class Route(NamedTuple):
    """`solve(problem, strength, start)` yields one solution after another, until one is accepted."""

    name: str
    accepts: Callable[[Problem], bool]
    solve: Callable[[Problem, Strength, Solution | None], Iterator[Solution]]
    trace: Callable[[Problem, Iterable[float], int], Iterator[Solution]] | None = None  # at so many falling lams
    knows_the_ends: bool = False  # whether it takes t = 0 and lam = inf as they are
    is_last_resort: bool = False  # whether it is tried only if nothing has been certified


def _exact(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    from convexreg.routes.rational import route as rational  # loads flint

    return rational.solve(problem, strength, start or next(reference.solve(problem, strength, None)))


def _exact_if_it_pays(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    if start is not None and start.route == reference.NAME and not start.least and _cones_are_quicker(problem):
        return
    try:
        for solution in _exact(problem, strength, start):
            yield solution._replace(error=None, doubtful=True) if _fits_rounding(problem, solution) else solution
    except TooLargeError:
        return


def _fits_rounding(problem: Problem, exact: Solution) -> bool:
    """A column that was computed from others differs from them by rounding alone. Exact arithmetic fits that
    difference with coefficients near 1e16, which lose more than they gained once they are doubles."""
    data, P = problem.data, problem.as_ridge
    if P is None or np.abs(exact.coef) @ data.norms <= CANCELLING * data.length:
        return False
    unshrunk = np.flatnonzero((exact.coef != 0) & ((exact.lam == 0) | (P.l2 == 0)))
    X = data.design.take(unshrunk).dense() / data.lengths[unshrunk]
    return numerical_rank(np.linalg.svd(X, compute_uv=False)) < min(len(unshrunk), data.n - data.intercept)


def _cones_are_quicker(problem: Problem) -> bool:
    """Whether least squares on X is beyond doubt in floating point, but for exact dependence."""
    if problem.nonneg or problem.data.p <= FEW_COLUMNS:
        return False
    svd = reference.spectrum(problem.unpenalised)
    return svd is not None and len(svd.d) > 0 and svd.d[-1] > WELL_CONDITIONED * svd.d[0]


def _by_any_route(problem: Problem, strength: Strength, start: Solution | None = None) -> Answer | None:
    return first_certified(problem, strength, ROUTES, start)


def through(solver: str) -> Route:
    return Route(solver, lambda problem: True, partial(conic.solve, solver=solver))


REFERENCE = Route("reference", reference.accepts, reference.solve, knows_the_ends=True)
EXACT = Route("exact", lambda problem: problem.is_rational, _exact, knows_the_ends=True)
KNOTS = Route("knots", knots.accepts, knots.solve, knows_the_ends=True)
PROXIMAL = Route("proximal", proximal.accepts, proximal.solve, proximal.trace)
SIMPLEX = Route("simplex", simplex.accepts, simplex.solve, simplex.trace)
CONIC = through("CLARABEL")
SQUARE_ROOT = Route("square root", square_root.accepts, partial(square_root.solve, _by_any_route), square_root.trace)
BALL = Route("ball", lambda problem: True, partial(ball.solve, _by_any_route), is_last_resort=True)
ROUTES = (KNOTS, PROXIMAL, REFERENCE, EXACT._replace(solve=_exact_if_it_pays), SIMPLEX, SQUARE_ROOT, CONIC, BALL)


def chosen(problem: Problem, solver: str) -> Sequence[Route]:
    """The routes that `solver=` names."""
    name = str(solver).lower()
    if name == "auto":
        return ROUTES
    if name in ("reference", "exact"):
        if problem.as_ridge is None:
            raise CannotTake(
                f"The {name} route takes least squares, ridge, the lasso and the elastic net. "
                'Use solver="CLARABEL", or leave the choice to solver="auto".'
            )
        return [REFERENCE if name == "reference" else EXACT._replace(accepts=reference.accepts)]
    if name == "clarabel" or name.upper() in installed():
        return [through(name.upper())]
    hint = " Install it with: pip install ecos." if name == "ecos" else ""
    choices = ", ".join(["auto", "reference", "exact", *installed()])
    raise InputError(f"Unknown solver {solver!r}; the choices are {choices}.{hint}")


@cache
def installed() -> list[str]:
    return cp.installed_solvers()


@np.errstate(all="ignore")  # a solve that runs away overflows; the certificate is the judge
@one_pool
def first_certified(
    problem: Problem, strength: Strength, routes: Sequence[Route], start: Solution | None = None
) -> Answer | None:
    """The first answer that is certified and in no doubt; failing that the best, or None if there is none."""
    answers: list[Answer] = []
    for route in routes:
        if not route.accepts(problem) or (route.is_last_resort and any(answer.ok for answer in answers)):
            continue
        for solution in route.solve(problem, strength, answers[-1].solution if answers else start):
            answers.append(answer := judge(problem, strength, solution))
            if answer.ok and not solution.doubtful:
                return answer
            if solution.stalled and not answer.ok and (on_its_gap := judge(problem, strength, solution, STALLED)).ok:
                return on_its_gap
            if not answer.ok and not route.knows_the_ends:  # look for a cause before trying harder
                causes.require_feasible(problem)
                causes.require_no_endless_descent(problem, strength)
    return _best_of(problem, strength, answers) if answers else None


def _best_of(problem: Problem, strength: Strength, answers: list[Answer]) -> Answer:
    """The most accurate of the certified; else one that stalled with its gap closed; else the nearest miss."""
    if certified := [answer for answer in answers if answer.ok]:
        return min(certified, key=lambda answer: 1.0 if answer.solution.error is None else answer.solution.error)
    answers.sort(key=lambda answer: np.nan_to_num(answer.certificate.worst, nan=np.inf))
    for answer in answers:
        if answer.solution.state is not None and (stalled := judge(problem, strength, answer.solution, STALLED)).ok:
            return stalled
    return answers[0]
