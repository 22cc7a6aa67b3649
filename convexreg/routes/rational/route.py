"""The exact route: pivot in rationals from a floating-point active set, then round to doubles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, UNPENALISED, Solution, Strength, Witness
from convexreg.routes.rational.system import System, fraction, rational, require_small

NAME = "exact"
VANISHING = 1e-30  # what is left of a coefficient that tends to 0 with lam, as a share of |y|
SMALL_LAM = 1e-9  # of about lambda_max: where to start when floating point found no multiplier


def system_of(problem: Problem) -> System:
    require_small(problem.data)
    _, l1, l2 = problem.penalty.exact_weights() if problem.penalty else np.zeros((3, problem.data.p))
    return System(problem.data, l1, l2, problem.scale, problem.nonneg)


def solve(problem: Problem, strength: Strength, start: Solution) -> Iterator[Solution]:
    system = system_of(problem)
    if problem.penalty is None:  # least squares takes the shortest solution
        system.u = [unit**2 * (j < system.p) for j, unit in enumerate(system.unit)]
    x, lam = system.point(np.nan_to_num(start.coef)), None
    if problem.penalty is None or strength in (UNPENALISED, Strength(True, math.inf)):
        x, lam = system.ball(x, None, guess(problem, start.lam))
    elif strength in (INFINITE_LAM, Strength(True, 0.0)):
        x, lam = system.lambda_max()
    elif strength.ball:
        x, lam = system.ball(x, rational(strength.value), guess(problem, start.lam))
    else:
        x = system.minimise(x, rational(strength.value))
    coef = np.array(system.coef(x)[:-1], dtype=float)
    if lam == 0 and any(system.u):
        coef[np.abs(coef) * problem.data.norms < VANISHING * problem.data.length] = 0
    found = math.inf if lam is None else float(fraction(lam))
    solution = Solution(coef, 0.0, found if strength.ball else strength.value, route=NAME, error=0.0, least=True)
    yield solution
    # Where the rounded coefficients have lost the residual, the exact one is the witness.
    residual, weights = system.residuals(x), problem.data.rows.weights
    theta = -2 * (residual if weights is None else (np.sqrt(weights) * residual)[weights > 0])
    yield solution._replace(witness=_witness(problem, solution, theta))


def _witness(problem: Problem, solution: Solution, theta: Array) -> Witness:
    """With theta rounded, the l1 term's dual must be told to stay at its bound on the active columns."""
    P, (coef, _, lam) = problem.as_ridge, solution[:3]
    if P is None or problem.penalty is None or not P.l1.any() or not 0 < lam < math.inf:
        return Witness(loss=(theta,))
    u = np.where(coef == 0, -problem.predictor.adjoint(theta), np.sign(coef) * lam * P.l1)
    return Witness(loss=(theta,), penalty=tuple(None if term.smooth else u for term in problem.penalty.terms))


def guess(problem: Problem, lam: float) -> Any:
    """A positive lam at which to begin the search."""
    scale = problem.data.length * problem.data.norms.max()
    return rational(lam if 0 < lam < math.inf else SMALL_LAM * scale or 1.0)
