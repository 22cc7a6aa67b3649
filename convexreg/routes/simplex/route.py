"""The simplex route's face to the table of routes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from convexreg.inputs import Array
from convexreg.memory import require_memory
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.routes.simplex import interior
from convexreg.routes.simplex.dual import FEW, Dual
from convexreg.routes.simplex.interior import Box
from convexreg.terms.kinked import Kinked

MIN_ENTRIES = 2000  # of X; on less the cone route is as quick
TALL = 1000  # rows, from which an interior point is quicker than pivots from a cold start
ROUGH, FINE = 1e-3, 1e-9  # gaps: enough to tell which columns are wanted, and which rows the fit passes through
ANTICIPATION = 0.8  # a column that would enter at this share of lam is taken in too
UNDECIDED = 1e-3  # a theta that is further than this share of its range from both ends
ON_THE_FIT = 1e-12  # of the spread of y: a residual that may have either sign


def accepts(problem: Problem) -> bool:
    P, loss = problem.penalty, problem.loss
    if P is None or P.others or P.has_ridge or problem.rules or problem.data.n * problem.data.p < MIN_ENTRIES:
        return False
    if not problem.layout.is_plain or not len(loss.terms) == len(loss.composites) == 1:
        return False
    (term,) = loss.terms
    return isinstance(term.function, Kinked) and (term.argument.A is None or term.argument.diagonal is not None)


def solve(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    if not strength.ball and 0 < strength.value < np.inf:
        yield from trace(problem, [strength.value], 1)


def at_zero(problem: Problem) -> Solution | None:
    """The fit with no columns, for a penalty that holds every one of them at zero."""
    from convexreg.routes.simplex.program import Program

    found = Program(Dual(problem), np.arange(problem.data.n), np.zeros(problem.data.n)).solve(np.inf)
    return found and found._replace(lam=0.0, error=0.0)


def trace(problem: Problem, lams: Iterable[float], count: int) -> Iterator[Solution]:
    from convexreg.routes.simplex.program import Program  # loads HiGHS

    dual, data, whole, columns = Dual(problem), problem.data, None, np.zeros(0, int)
    is_tall = data.n >= TALL and not data.design.sparse and (dual.least < dual.greatest).all()
    for lam in lams:
        found = None
        if is_tall:
            columns, theta, free = _from_inside(dual, lam, columns)
            near = Program(dual, free, dual.end(theta - dual.least > dual.greatest - theta))
            near.add(columns)
            found = near.solve(lam)
        if found is None or not _holds_its_rows(dual, found):
            whole = whole or Program(dual, np.arange(data.n), np.zeros(data.n))
            found = whole.solve(lam)
        if found is None:
            return
        yield found


def _from_inside(dual: Dual, lam: float, columns: Array) -> tuple[Array, Array, Array]:
    """The working set, a theta that is nearly optimal, and the rows that the fit may pass through."""
    data, accuracy = dual.problem.data, FINE if len(columns) else ROUGH
    while True:
        require_memory(24 * data.n * len(columns), "The working set")
        Z, deviations = dual.matrix(columns) / dual.deviations[columns], dual.deviations[columns]
        us = Box(lam * dual.low[columns] / deviations, lam * dual.high[columns] / deviations)
        if data.intercept:
            Z, us = np.column_stack([Z, np.ones(data.n)]), Box(*np.pad(us, ((0, 0), (0, 1))))
        x, theta = np.zeros(0), dual.end(dual.y < 0)
        if Z.shape[1]:
            x, theta = interior.solve(Z, dual.y, Box(dual.least, dual.greatest), us, accuracy)
        is_done = accuracy == FINE and not len(dual.violated(theta, lam, columns, 0))
        new = dual.violated(theta, lam, columns, len(columns), ANTICIPATION)
        columns = np.append(columns, new)  # if it is done, for the next lam
        if is_done:
            break
        accuracy = FINE if len(new) < FEW else accuracy
    is_free = np.minimum(theta - dual.least, dual.greatest - theta) > UNDECIDED * (dual.greatest - dual.least)
    is_free[np.argsort(np.abs(dual.y - Z @ x))[: len(x) + FEW]] = True
    return columns, theta, np.flatnonzero(is_free)


def _holds_its_rows(dual: Dual, found: Solution) -> bool:
    """Whether each row that is off the fit has its theta at the right end."""
    over = dual.problem.eta(found.coef, found.level) - dual.y
    theta, is_off = found.witness.loss[0] * dual.slopes, np.abs(over) > ON_THE_FIT * dual.problem.spread
    miss = np.abs(theta - dual.end(over > 0))
    return bool((miss[is_off] <= UNDECIDED * dual.unit).all())
