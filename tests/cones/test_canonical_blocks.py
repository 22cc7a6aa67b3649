"""A block has the minimum, the minimiser and the multipliers of the cvxpy problem that it was made from."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexreg.cones import backends
from convexreg.cones.canonical import canonical
from convexreg.cones.cones import EXP, NONNEG, POWER, PSD, SOC
from convexreg.cones.program import Program

TARGET = np.array([3.0, -1.0, 2.0, 0.5])


def square(x):
    return cp.reshape(x, (2, 2), order="C")


# A penalty, constraints of which some bind, and the cone that they need.
PROBLEMS = {
    "linear": (NONNEG, lambda x: (cp.norm1(x) + 7, [cp.sum(x) == 1, x >= -0.5, x[0] <= 9])),
    "second-order": (SOC, lambda x: (cp.norm2(x[:2]), [cp.norm2(x) <= 1, x[2] == x[3]])),
    "exponential": (EXP, lambda x: (cp.log_sum_exp(x), [cp.exp(x) <= 2])),
    "power": (POWER, lambda x: (cp.sum(cp.power(cp.abs(x), 1.5, approx=False)), [cp.norm1(x) <= 1])),
    "semidefinite": (PSD, lambda x: (cp.normNuc(square(x)), [cp.sigma_max(square(x)) <= 1])),
    "matrix constraint": (NONNEG, lambda x: (cp.norm1(x), [square(x) <= np.array([[1, 2], [0.5, 3]])])),
}


def solved(block, shared, solver="CLARABEL"):
    return backends.solve(Program.unforced(block, np.ones(shared)), solver).point


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("quadratic", [True, False])
@pytest.mark.parametrize("shared", [4, 6])
def test_block_agrees_with_cvxpy(name, quadratic, shared):
    x = cp.Variable(4)
    kind, declare = PROBLEMS[name]
    penalty, constraints = declare(x)
    objective = cp.sum_squares(x - TARGET) + penalty
    block = canonical(x, shared, objective, constraints, quadratic)
    point = solved(block, shared)
    least = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)

    assert kind in block.cones.kind
    assert bool(len(block.Q.value)) == quadratic
    assert block.objective(point.x) == pytest.approx(least, rel=1e-7)
    assert_allclose(point.x[:4], x.value, atol=1e-3)
    duals = np.concatenate([np.ravel(constraint.dual_value, order="F") for constraint in constraints])
    assert np.abs(duals).max() > 0.1
    assert_allclose(block.bounds.T.times(point.z, len(duals)), duals, atol=2e-3)
    assert not np.isin(block.A.col, np.arange(4, shared)).any()  # the spare shared variables stay unused


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP", "SCS"])
def test_every_backend_gives_multipliers_the_same_sign(solver):
    """min |x - a|^2 under x_0 = 1 and x_1 >= 0 has the multipliers 2 (a_0 - 1) and -2 a_1."""
    x = cp.Variable(4)
    block = canonical(x, 4, cp.sum_squares(x - TARGET), [x[0] == 1, x[1] >= 0])
    point = solved(block, 4, solver)
    assert_allclose(point.x[:4], [1, 0, 2, 0.5], atol=1e-7)
    assert_allclose(block.bounds.T.times(point.z, 2), [4, 2], atol=1e-7)


def test_a_constant_objective_is_an_offset():
    block = canonical(cp.Variable(3), 4, cp.Constant(2.5))
    assert block.objective(np.arange(4.0)) == 2.5
    assert len(block.b) == 0
