"""A norm has the minimisers of its square, so the square-root loss is least squares in disguise.

In a ball the fits are the same. At `lam`, the fit is that of least squares at  mu = 2 lam sqrt(RSS).
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Solution, Strength, Stuck, Witness
from convexreg.routes.active_set.search import LassoSearch
from convexreg.routes.judge import Answer
from convexreg.routes.proximal import route as proximal
from convexreg.routes.proximal.route import is_in_doubt
from convexreg.terms.general import ConeDual

NAME = "square root"
STEPS = 60  # each crosses a face or more
SAME = 1e-14  # a change in mu that the checker could not tell
LONGEST_STEP = 8  # a face seldom lasts while mu falls by more than this factor
INTERPOLATES = 1e-9  # of the RSS: a base this small is the rounding of a difference


def accepts(problem: Problem) -> bool:
    return problem.loss_squared is not None


def solve(
    least_squares: Callable[[Problem, Strength], Answer | None],
    problem: Problem,
    strength: Strength,
    start: Solution | None,
) -> Iterator[Solution]:
    twin = problem.loss_squared
    if not (strength.ball or strength == UNPENALISED):
        yield from trace(problem, [strength.value], 1)
        return
    assert twin is not None
    if (answer := least_squares(twin, strength)) is None or not answer.ok:
        return
    # By the chain rule, every multiplier of the square is 2 sqrt(RSS) times the norm's.
    found, residual = answer.solution, np.sqrt(twin.loss_at(answer.solution.coef, 0.0))
    factor = 1 / (2 * residual) if residual else 0.0
    loss, penalty, constraints, _ = _scaled(factor, found.witness)
    if loss and loss[0] is not None:  # the twin's residual is weighted, and has the other sign if this one's has
        (term,) = problem.loss.terms
        loss = (loss[0] * np.sign(term.argument.A.data) * term.function.weights[0],)
    witness = Witness(loss, penalty, constraints)
    yield found._replace(level=twin.origin.value, lam=factor * found.lam, witness=witness, doubtful=False)


def trace(problem: Problem, lams: Iterable[float], count: int) -> Iterator[Solution]:
    twin = problem.loss_squared
    assert twin is not None
    if twin.data.length == 0:
        return
    if twin.as_ridge is not None and twin.as_ridge.l1.any():
        search: Any = LassoSearch(twin, count)
    elif proximal.accepts(twin):
        search = proximal.search_for(twin, count, None)
    else:
        return
    mu = math.inf
    with contextlib.suppress(Stuck):
        for lam in lams:
            mu = _fixed_point(search, twin, lam, min(mu, 2 * lam * twin.data.length))
            coef = search.coef
            if mu > 0:
                error = search.error(coef)
                witness = _scaled(lam / mu, search.witness)
                yield Solution(coef, twin.origin.value, lam, witness, NAME, error, is_in_doubt(twin, error))
            elif twin.has_knots and coef.any():
                yield _interpolating(problem, twin, search, lam)
            else:
                return


def _fixed_point(search: Any, twin: Problem, lam: float, mu: float) -> float:
    """The root of  mu = 2 lam sqrt(RSS(mu)),  from above; 0 if the fit interpolates.

    Along a face  RSS = base + growth mu^2,  exactly so for the lasso, and that equation is solved at each step.
    """
    if mu == 0:
        return mu
    low, high = 0.0, math.inf
    for _ in range(STEPS):
        search.minimise(mu)
        rss, growth = twin.loss_at(search.coef, 0.0), -search.slope() / 2
        implied = 2 * lam * math.sqrt(rss)
        low, high = (mu, high) if implied > mu else (low, mu)
        if min(abs(implied - mu), high - low) <= SAME * mu:
            return mu
        base, share = rss - growth * mu**2, 1 - 4 * lam**2 * growth
        if share > 0 and base <= INTERPOLATES * rss and twin.has_knots and search.keeps_its_signs_down_to_zero():
            return 0.0
        root = 2 * lam * math.sqrt(max(base, 0) / share) if share > 0 else implied
        if abs(root - mu) <= SAME * mu:
            return mu
        mu = max(root, mu / LONGEST_STEP)
        if low > 0 and high < math.inf and (share <= 0 or not low < mu < high):
            mu = math.sqrt(low * high)
        elif share <= 0 and low == 0:  # this face holds no root, and steps of `implied` would crawl
            mu = min(mu, high / 2)
    raise Stuck


def _interpolating(problem: Problem, twin: Problem, search: LassoSearch, lam: float) -> Solution:
    """With no residual to point the way, the loss's dual is the shortest one that balances the penalty."""
    coef, unit_dual, error = search.at_zero
    (term,) = problem.loss.terms
    dual = lam * unit_dual * np.sign(term.argument.A.data) * term.function.weights[0]
    return Solution(coef, twin.origin.value, lam, Witness(loss=(dual,)), NAME, error, is_in_doubt(twin, error))


def _scaled(factor: float, witness: Witness) -> Witness:
    loss, penalty, constraints = (tuple(_times(factor, dual) for dual in duals) for duals in witness[:3])
    return Witness(loss, penalty, constraints)


def _times(factor: float, dual: Any) -> Any:
    if isinstance(dual, ConeDual):
        return dual._replace(z=factor * dual.z)
    return None if dual is None else factor * dual
