"""Problems whose numbers differ so much in size that a careless tolerance would excuse anything."""

import contextlib

import cvxpy as cp
import numpy as np
import pytest
import real
from helpers import close

import convexreg as cr


@pytest.mark.parametrize("bound", [1e8, 1e11, 1e15])
def test_a_far_bound_excuses_nothing(bound):
    X, y = real.regression("datasets", "mtcars", "am", ["hp", "wt"])
    A, b = np.c_[np.ones(32), X], cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.logistic(A @ b)) - y @ A @ b), [b <= bound])
    b.value = np.zeros(3)
    assert not cr.duals.kkt(problem, tol=1e-6).ok
    cr.refine(problem)
    close(b.value, [18.86630, 0.03626, -8.08348], 1e-5)  # R's glm(am ~ hp + wt, binomial, mtcars)

    x = cp.Variable()
    cr.refine(cp.Problem(cp.Minimize(cp.exp(x) - 2 * x), [x <= bound, x >= -bound]))
    close(x.value, np.log(2), 1e-11)
    for value in (0.5, -5.0):
        x.value = value
        assert not cr.duals.kkt(cp.Problem(cp.Minimize(x), [x >= 0, x <= bound]), tol=1e-6).ok


@pytest.mark.parametrize("dropped", [1, 3, 4, 5])
def test_a_large_intercept_excuses_no_other_coefficient(dropped):
    X, y = real.regression("datasets", "longley", "Employed")
    A, b = np.c_[np.ones(16), X], cp.Variable(7)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ b - y)))
    b.value = np.linalg.lstsq(A, y)[0]
    assert cr.duals.kkt(problem, tol=1e-6).ok
    b.value = b.value * (np.arange(7) != dropped)
    assert not cr.duals.kkt(problem, tol=1e-6).ok


def test_a_large_entry_excuses_no_violation_in_another():
    x = cp.Variable(2)
    with pytest.raises(cr.InfeasibleError):
        cr.refine(cp.Problem(cp.Minimize(cp.sum(x)), [x[0] == 1e13, x[1] >= 1, x[1] <= 0]))
    x.value = np.array([1e6, 0])
    assert not cr.duals.kkt(cp.Problem(cp.Minimize(cp.sum(x)), [x >= np.array([1e6, 1])]), tol=1e-6).ok


@pytest.mark.parametrize("cost", [1e9, 1e13])
def test_a_large_cost_excuses_no_other_variable(cost):
    x, y = cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize(cost * x + cp.square(y - 2)), [x >= 1, y >= 1])
    x.value, y.value = 1.0, 2.0
    for constraint, dual in zip(problem.constraints, (cost, -1.0), strict=True):
        constraint.save_dual_value(np.array(dual))
    assert cr.duals.kkt(problem, tol=1e-8).duals_valid is False
    assert cr.refine(problem).stalled or y.value == pytest.approx(2, abs=1e-9)


x = cp.Variable(2)


@pytest.mark.parametrize(
    ("objective", "constraints", "least"),
    [
        (x[0], [x[0] - x[1] >= 1, x[0] <= (1 + 2.0**-30) * x[1]], 2.0**30 + 1),
        (x[1], [cp.exp(x[0]) <= x[1], x[0] >= 42], np.exp(42)),
        (-x[0], [x[0] <= x[1], x[1] <= 1 + (1 - 2.0**-43) * x[0]], -(2.0**43)),
    ],
)
def test_a_far_optimum_is_not_taken_for_none(objective, constraints, least):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    with contextlib.suppress(cr.CertificationError):
        cr.refine(problem)
    assert problem.value is None or problem.value == pytest.approx(least, rel=1e-2)


@pytest.mark.parametrize("v", [[3.0, 4.0], [1.0, 1.0], [1.0, 2.0, 3.0]])
def test_a_matrix_fraction_takes_its_limit(v):
    S = cp.Variable((len(v), len(v)), PSD=True)
    problem = cp.Problem(cp.Minimize(cp.matrix_frac(np.array(v), S) + cp.trace(S)))
    cr.refine(problem)
    close(problem.value, 2 * np.linalg.norm(v), 1e-9)


def test_entries_that_double_thirty_times_are_certified():
    x = cp.Variable(30)
    problem = cp.Problem(cp.Minimize(x[-1]), [x[0] >= 1, x[1:] >= 2 * x[:-1]])
    problem.solve("HIGHS")
    assert cr.duals.kkt(problem).ok and cr.refine(problem).ok
    np.testing.assert_allclose(x.value, 2.0 ** np.arange(30), rtol=1e-11)


def test_a_matrix_fraction_in_a_penalty_gives_the_norm_that_it_stands_for():
    def variational(beta):
        S = cp.Variable((5, 5), symmetric=True)
        return (cp.matrix_frac(beta, S) + cp.trace(S)) / 2

    X, y = real.regression("datasets", "swiss", "Fertility")
    fit, norm = (cr.Model(X, y, penalty).solve(lam=2000) for penalty in (variational, cp.norm2))
    close(fit.objective, norm.objective, 1e-9)
