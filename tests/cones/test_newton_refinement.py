"""Newton's method takes a rough point to the closed-form answer, and claims nothing where there is none."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from convexreg.cones import backends, newton
from convexreg.cones.canonical import canonical
from convexreg.cones.program import Point, Program

A = np.array([3.0, -1.0, 2.0, 0.5])

# Each gives the objective, the constraints, the minimiser and the first constraint's multiplier.


def linear(x):
    """The least entry of a takes all of the simplex."""
    return A @ x, [cp.sum(x) == 1, x >= 0], [0, 1, 0, 0], 1


def quadratic(x):
    """Soft thresholding at 1.5 leaves an l1 norm of 2."""
    return cp.sum_squares(x - A), [cp.norm1(x) <= 2], [1.5, 0, 0.5, 0], 3


def second_order(x):
    """Equality in the Cauchy-Schwarz inequality."""
    return -A @ x, [cp.norm2(x) <= 1], A / np.linalg.norm(A), np.linalg.norm(A)


def exponential(x):
    """The Gibbs distribution."""
    return -cp.sum(cp.entr(x)) - A @ x, [cp.sum(x) == 1], softmax(A), logsumexp(A) - 1


def power(x):
    """Equality in Hoelder's inequality, with the exponents 3 and 3/2."""
    norm = np.linalg.norm(A, 1.5)
    ball = cp.sum(cp.power(cp.abs(x), 3, approx=False)) <= 1
    return -A @ x, [ball], np.sign(A) * np.sqrt(np.abs(A) / norm), norm / 3


def semidefinite(x):
    """The leading singular vectors attain the spectral norm, which is dual to the nuclear norm."""
    U, d, Vt = np.linalg.svd(A.reshape(2, 2))
    ball = cp.normNuc(cp.reshape(x, (2, 2), order="C")) <= 1
    return -A @ x, [ball], np.outer(U[:, 0], Vt[0]).ravel(), d[0]


each_program = pytest.mark.parametrize("declare", [linear, quadratic, second_order, exponential, power, semidefinite])


def program_of(x, objective, constraints):
    return Program.unforced(canonical(x, x.size, objective, constraints), np.ones(x.size))


def perturbed(point, size, seed):
    rng = np.random.default_rng(seed)
    return Point(point.x + size * rng.normal(size=len(point.x)), point.z + size * rng.normal(size=len(point.z)))


def assert_is_the_answer(program, point, minimiser, multiplier):
    assert point.error <= newton.AT_ROUNDING
    assert_allclose(point.x[: len(minimiser)], minimiser, rtol=0, atol=1e-12)
    bounds = program.block.bounds
    assert bounds.T.times(point.z, bounds.col.max() + 1)[0] == pytest.approx(multiplier, rel=1e-12)


@each_program
@pytest.mark.parametrize("seed", range(3))
def test_a_rough_start_is_refined_to_rounding(declare, seed):
    x = cp.Variable(4)
    objective, constraints, *answer = declare(x)
    program = program_of(x, objective, constraints)
    start = perturbed(backends.solve(program, tolerance=1e-4).point, 1e-3, seed)
    assert newton.refine(program, start, 1).error > 1e-5  # one step only measures the start
    assert_is_the_answer(program, newton.refine(program, start, 40), *answer)


@each_program
@pytest.mark.parametrize("start", [None, Point(np.full(2, np.nan), np.zeros(0))], ids=["none", "useless"])
def test_solve_needs_no_start(declare, start):
    x = cp.Variable(4)
    objective, constraints, *answer = declare(x)
    program = program_of(x, objective, constraints)
    assert_is_the_answer(program, newton.solve(program, start), *answer)


@pytest.mark.parametrize("coupled", [False, True])
def test_a_large_sparse_program_is_refined_too(coupled):
    """Clipping solves it. A slack bound on the sum changes nothing, but an equation shifts the free entries."""
    a = np.tile([2.0, -2.0, 0.25], 100)
    x = cp.Variable(len(a))
    constraints = [cp.sum(x) == 0 if coupled else cp.sum(x) <= 1000, cp.abs(x) <= 1]
    program = program_of(x, cp.sum_squares(x - a), constraints)
    point = newton.refine(program, perturbed(backends.solve(program).point, 1e-4, 0), 40)
    shift = 0.25 if coupled else 0
    assert_is_the_answer(program, point, np.clip(a - shift, -1, 1), 2 * shift)


def test_drift_is_reported_for_an_isolated_answer_only():
    x = cp.Variable(2)
    isolated = newton.solve(program_of(x, cp.sum_squares(x - 1), [x >= -5]))
    on_a_line = newton.solve(program_of(x, cp.square(cp.sum(x) - 1), [x >= -5]))
    assert np.abs(isolated.drift(2)).max() < 1e-13
    assert on_a_line.drift(2) is None


WITHOUT_ANSWER = {
    "linear": lambda x: (cp.sum(x), [x >= 1, cp.sum(x) <= 3]),
    "narrowly linear": lambda x: (cp.sum(x), [x >= 1, cp.sum(x) <= 4 - 1e-4]),
    "equations": lambda x: (cp.sum_squares(x), [cp.sum(x) == 1, cp.sum(x) == 2]),
    "second-order": lambda x: (cp.sum(x), [cp.norm2(x) <= 1, x[0] >= 2]),
    "exponential": lambda x: (cp.sum_squares(x), [cp.log_sum_exp(x) <= 0, x >= 0]),
    "power": lambda x: (cp.sum(x), [cp.power(cp.abs(x), 3, approx=False) <= 1, x[0] >= 2]),
    "semidefinite": lambda x: (cp.sum(x), [cp.sigma_max(cp.reshape(x, (2, 2), order="C")) <= 1, x[0] >= 2]),
    "unbounded": lambda x: (cp.sum(x), [x <= 1]),
}


@pytest.mark.parametrize("name", WITHOUT_ANSWER)
def test_no_small_error_is_claimed_without_an_answer(name):
    x = cp.Variable(4)
    program = program_of(x, *WITHOUT_ANSWER[name](x))
    origin = Point(np.zeros(4), np.zeros(0))
    assert newton.solve(program).error > 1e-8
    assert newton.refine(program, origin, 40).error > 1e-8
