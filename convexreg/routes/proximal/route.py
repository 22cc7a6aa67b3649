"""The proximal route's face to the table of routes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, Solution, Strength, Stuck
from convexreg.routes import ball
from convexreg.routes.active_set.route import is_better_iterated
from convexreg.routes.conic import loss_blocks

if TYPE_CHECKING:
    from convexreg.routes.proximal.search import Search

NAME = "proximal"


def accepts(problem: Problem) -> bool:
    if problem.as_ridge is not None and not is_better_iterated(problem):
        return False
    is_smooth = problem.squared or problem.smooth or problem.loss.acts_entry_by_entry
    if problem.penalty is None or problem.layout.variables or not is_smooth:
        return False
    if "restated" not in problem.cache:
        from convexreg.routes.proximal.penalty import restated  # loads numba

        problem.cache["restated"] = restated(problem)
    return problem.cache["restated"] is not None


def solve(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    if not 0 < strength.value < math.inf and not (strength.ball and strength.value < 0):
        return
    with contextlib.suppress(Stuck):
        search = search_for(problem, 1, start)
        if strength.ball:
            lam = ball.multiplier(search, strength.value, search.lam or search.first_lam())
        else:
            search.minimise(lam := strength.value)
        if lam > 0:
            yield _solution(search, lam)


def trace(problem: Problem, lams: Iterable[float], count: int) -> Iterator[Solution]:
    """The fits at falling, positive `lams`, for as long as the steps converge."""
    with contextlib.suppress(Stuck):
        search = search_for(problem, count, None)
        for lam in lams:
            search.minimise(lam)
            yield _solution(search, lam)


def search_for(problem: Problem, points: int, start: Solution | None) -> Search:
    from convexreg.routes.proximal.newton_search import NewtonSearch
    from convexreg.routes.proximal.search import LeastSquares, Search
    from convexreg.routes.proximal.tasks import TaskNewton, TaskSquares

    if start is not None and isinstance(start.state, Search) and start.state.problem is problem:
        return start.state
    restated, is_stacked = problem.cache["restated"], problem.layout.is_stacked
    if problem.squared:
        return (TaskSquares if is_stacked else LeastSquares)(
            problem, restated, problem.data.is_worth_compressing(points)
        )
    return (TaskNewton if is_stacked else NewtonSearch)(problem, restated)


def _solution(search: Search, lam: float) -> Solution:
    coef = search.coef
    error = search.error(coef)
    doubtful = search.P.has_faces and is_in_doubt(search.problem, error)
    return Solution(coef, search.level, lam, search.witness, NAME, error, doubtful, state=search)


def is_in_doubt(problem: Problem, error: float | None) -> bool:
    """Whether the cone route can be expected to do better, at a price worth paying."""
    return not (error is not None and error <= ACCURATE) and loss_blocks.has_spectral_form(problem)
