"""The reference route: least squares, ridge, the lasso and the elastic net in floating point."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convexreg.errors import TooLargeError
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, INFINITE_LAM, UNPENALISED, Solution, Strength
from convexreg.routes.active_set import normal, reference
from convexreg.routes.active_set.reference import Estimate, Points
from convexreg.routes.active_set.ridge import KernelSpectrum, Spectrum

NAME = "reference"
VERY_ACCURATE = 1e-11  # what is asked for where exact arithmetic takes only milliseconds
MAX_DENSIFIED = 1e7  # entries of a sparse X that an SVD may fill in
MAX_CHECKED_AGAIN = 2_000_000  # entries of X, past which every stronger route is too slow
MAX_GRAM = 5000  # columns
MIN_NORMAL = 30  # with a shorter side than this, an SVD costs next to nothing
MAX_SPARSE_NORMAL = 500  # past this side, conjugate gradients on a sparse X are quicker than any factor


class Size(NamedTuple):
    """What the cost of exact arithmetic depends on."""

    active: int
    entries: int  # of X

    def is_within(self, limit: Size) -> bool:
        return self.active <= limit.active and self.entries <= limit.entries


CHEAP = Size(30, 20_000)  # milliseconds
AFFORDABLE = Size(60, 200_000)  # under a second


def accepts(problem: Problem) -> bool:
    return problem.as_ridge is not None


def solve(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    P = problem.as_ridge
    assert P is not None
    try:
        yield _solution(problem, estimate(problem, strength, start.lam if start else 0.0))
        is_ridge = not P.l1.any() and not P.nonneg and 0 < strength.value < math.inf
        if is_ridge and not problem.is_rational and problem.data.p <= MAX_GRAM:
            yield _solution(problem, _by_active_set(problem, strength))  # Cholesky is blind to column scales
    except TooLargeError:
        if not problem.data.design.sparse:  # else cones may still fit in memory
            raise


def estimate(problem: Problem, strength: Strength, guess: float = 0.0) -> Estimate:
    P = problem.as_ridge
    assert P is not None
    if strength in (INFINITE_LAM, Strength(True, 0.0)) and P.penalised.any():
        return reference.at_zero_radius(problem.data, P)
    if strength.value == math.inf:
        strength = UNPENALISED
    if not strength.ball and (points := _by_normal_equations(problem, np.array([strength.value]))) is not None:
        return points.point(0)
    svd = spectrum(problem)
    return svd.solve(strength) if svd else _by_active_set(problem, strength, guess)


def trace(problem: Problem, ball: bool, values: Array) -> Points | None:
    """The fits at all of `values`, from the strongest penalty on; None where they must be solved one by one."""
    P = problem.as_ridge
    if P is None or values.max() == math.inf:
        return None
    if P.l1.any() and not ball:
        return reference.at_lams(problem.data, P, values)
    if not ball and (points := _by_normal_equations(problem, values)) is not None:
        return points
    if P.l1.any():
        estimates = list(reference.at_radii(problem.data, P, values))
    elif spectrum(problem) is not None and not problem.data.design.sparse:
        estimates = [estimate(problem, Strength(ball, value)) for value in values]
    else:
        return None
    return Points(*map(np.array, zip(*estimates, strict=True)))


def is_better_iterated(problem: Problem) -> bool:
    design = problem.data.design
    return design.sparse and min(design.shape) > MAX_SPARSE_NORMAL and is_plain_ridge(problem)


def is_plain_ridge(problem: Problem) -> bool:
    P = problem.as_ridge
    return P is not None and not P.nonneg and bool(P.l2.all()) and not P.l1.any()


def _by_normal_equations(problem: Problem, lams: Array) -> Points | None:
    """Where they are quicker than an SVD, and turn out accurate."""
    data, P = problem.data, problem.as_ridge
    side, is_tall = min(data.design.shape), data.n > data.p
    if P is None or side < MIN_NORMAL or "spectrum" in problem.cache:
        return None
    if data.design.sparse and side > MAX_SPARSE_NORMAL:
        return None
    if is_tall and not lams.any() and not P.nonneg:
        points = normal.at_lams(data, np.ones(data.p), lams)
    elif is_plain_ridge(problem) and lams.min() > 0:
        points = normal.at_lams(data, P.l2, lams)
    else:
        return None
    return points if points.errors.max() <= ACCURATE / 10 else None


def spectrum(problem: Problem) -> Spectrum | KernelSpectrum | None:
    """The SVD, where the problem is ridge or least squares and X is fit for one."""
    P, (n, p) = problem.as_ridge, problem.data.design.shape
    if P is None or P.l1.any() or P.nonneg:
        return None
    if "spectrum" not in problem.cache:
        if not problem.data.design.sparse or n * p <= MAX_DENSIFIED:
            problem.cache["spectrum"] = Spectrum(problem.data, P.l2)
        else:
            wide = p > n and (P.l2.all() or not P.l2.any())
            problem.cache["spectrum"] = KernelSpectrum(problem.data, P.l2) if wide else None
    return problem.cache["spectrum"]


def _by_active_set(problem: Problem, strength: Strength, guess: float = 0.0) -> Estimate:
    data, P, values = problem.data, problem.as_ridge, np.array([strength.value])
    assert P is not None
    if strength.ball and P.penalised.any():
        return next(reference.at_radii(data, P, values, guess))
    return reference.at_lams(data, P, np.zeros(1) if strength.ball else values).point(0)


def _solution(problem: Problem, found: Estimate) -> Solution:
    lam, coef, error, tied = found
    least = not leaves_ties_open(problem, lam, tied)
    doubtful = not least or is_in_doubt(problem, found)
    return Solution(coef, 0.0, lam, route=NAME, error=float(error), doubtful=doubtful, least=least)


def leaves_ties_open(problem: Problem, lam: float, tied: bool) -> bool:
    """Where many fits have no loss to choose by, the active-set method finds the least l1 norm only."""
    P = problem.as_ridge
    return bool(P and tied and lam == 0 and P.l2.any() and (P.l1.any() or P.nonneg))


def is_in_doubt(problem: Problem, found: Estimate) -> bool:
    """Whether a stronger route is worth its cost: always for a real doubt, and sooner if it is cheap."""
    if found.error <= VERY_ACCURATE and not found.tied:
        return False
    size = Size(int(np.count_nonzero(found.coef)), math.prod(problem.data.design.shape))
    if size.is_within(CHEAP) or (found.tied and size.is_within(AFFORDABLE)):
        return True
    return not found.error <= ACCURATE and size.entries <= MAX_CHECKED_AGAIN
