"""`refine` and `kkt` on cvxpy's own problems."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import close
from textbook import PROBLEMS, portfolio, svm

import convexreg as cr

each_problem = pytest.mark.parametrize("make", PROBLEMS)
each_scale = pytest.mark.parametrize("k", [1, 1e-6, 1e6])


def flat(dual):
    return np.concatenate([np.ravel(part) for part in dual]) if isinstance(dual, list) else np.ravel(dual)


@each_problem
@each_scale
@pytest.mark.parametrize("factor", [1, 1e-6, 1e6])
def test_refine_finds_the_known_values_and_multipliers(make, k, factor):
    problem, values, duals = make(k)
    problem = cp.Problem(type(problem.objective)(factor * problem.objective.args[0]), problem.constraints)
    certificate = cr.refine(problem)
    assert certificate.ok and certificate.worst <= 1e-11 and problem.status == "optimal"
    for variable, value in values.items():
        close(variable.value, value, 1e-11)
    for constraint, dual in zip(problem.constraints, duals, strict=True):
        close(flat(constraint.dual_value), factor * flat(dual), 1e-11)
    again = cr.duals.kkt(problem)
    assert again.ok and again.duals_valid is (True if duals else None)


@each_problem
def test_duals_have_cvxpys_signs_and_shapes(make):
    problem, _, _ = make(1)
    value = problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    theirs = [constraint.dual_value for constraint in problem.constraints]
    assert cr.duals.kkt(problem, tol=1e-4).ok
    cr.refine(problem)
    assert problem.value == pytest.approx(value, abs=1e-7)
    for constraint, dual in zip(problem.constraints, theirs, strict=True):
        np.testing.assert_allclose(flat(constraint.dual_value), flat(dual), atol=1e-4)
        assert isinstance(dual, list) or np.size(dual) == 1 or np.shape(constraint.dual_value) == np.shape(dual)


@each_problem
@each_scale
def test_kkt_refutes_a_value_that_is_moved(make, k):
    problem, values, _ = make(k)
    cr.refine(problem)
    for variable in values:
        best = variable.value
        for move in (1e-2, -1e-2, 1e-8):
            variable.save_value(best + move * np.abs(best).max() * (np.arange(best.size) == 0).reshape(best.shape))
            certificate = cr.duals.kkt(problem)
            assert not certificate.ok and not certificate.values_ok
            assert certificate.verdict == "refuted" or abs(move) < 1e-2
        variable.save_value(best)


@each_problem
@each_scale
def test_kkt_refutes_a_dual_that_is_moved(make, k):
    problem, _, _ = make(k)
    cr.refine(problem)
    for variable in (constraint.dual_variables[0] for constraint in problem.constraints):
        best = variable.value
        for entry, move in [(0, 1e-7), (0, -1e-7), (-1, 1e-2), (-1, -1e-2)]:
            moved = np.array(best)
            moved.flat[entry] += move * (np.abs(best).max() or k)
            variable.save_value(moved)
            certificate = cr.duals.kkt(problem)
            assert certificate.verdict == "refuted" and certificate.values_ok and certificate.duals_valid is False
            assert "duals" in certificate.reason
        variable.save_value(best)


def test_values_alone_are_judged():
    problem, values, _ = portfolio(1)
    with pytest.raises(cr.InputError, match="x holds no finite value"):
        cr.duals.kkt(problem)
    for variable, value in values.items():
        variable.value = value
    certificate = cr.duals.kkt(problem)
    assert certificate.ok and certificate.duals_valid is None and "holds no duals" in str(certificate)
    budget, hidden = certificate.constraints
    assert budget.multiplier == pytest.approx(-3.5) and hidden.name == "x lower bound"
    close(hidden.multiplier, [0, 0, 0.5])
    assert "x lower bound [2]" in str(certificate)


def test_any_of_many_multipliers_is_valid():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(x), [x >= -1, cp.abs(x) <= 1, cp.square(x) <= 1])
    x.value = -1.0
    for duals, is_valid in [((1, 0, 0), True), ((0.2, 0.3, 0.25), True), ((2, -1, 0), False), ((0, 0, 1), False)]:
        for constraint, dual in zip(problem.constraints, duals, strict=True):
            constraint.save_dual_value(np.array(float(dual)))
        assert cr.duals.kkt(problem).duals_valid is is_valid


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_a_solvers_false_optimal_is_caught(solver):
    problem, values, _ = svm(1e6)
    problem.solve(solver)
    ((w, value),) = values.items()
    assert problem.status == "optimal" and np.abs(w.value / value - 1).max() > 1e-2
    assert cr.duals.kkt(problem, tol=1e-4).verdict == "refuted"


x, X = cp.Variable(2), cp.Variable((2, 2), symmetric=True)


@each_scale
@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda k: (cp.sum(x), [x >= k, cp.sum(x) <= 1.999 * k]), cr.InfeasibleError),
        (lambda k: (cp.sum(x), [cp.norm2(x) <= k, x[0] >= 1.01 * k]), cr.InfeasibleError),
        (lambda k: (X[0, 0], [X >> 0, cp.diag(X) == k, X[0, 1] == 2 * k]), cr.InfeasibleError),
        (lambda k: (x[1], [x[0] >= k, x[0] <= 0]), cr.InfeasibleError),  # it also has a ray of descent
        (lambda k: (cp.sum(x), [x <= k]), cr.UnboundedError),
        (lambda k: (cp.square(x[0] - k) - k * x[1], []), cr.UnboundedError),
        (lambda k: (cp.sum(cp.exp(-x / k)), [x >= 0]), cr.UnboundedError),
        (lambda k: (-cp.log(x[0]), [x >= k]), cr.UnboundedError),
    ],
)
def test_a_problem_with_no_optimum_raises_and_is_left_alone(make, error, k):
    objective, constraints = make(k)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    with pytest.raises(error):
        cr.refine(problem)
    assert problem.status is None and all(variable.value is None for variable in problem.variables())


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (cp.Problem(cp.Minimize(cp.square(cp.Variable(integer=True) - 0.5))), "whole numbers"),
        (cp.Problem(cp.Minimize(cp.abs(cp.Variable(complex=True)))), "complex"),
        (cp.Problem(cp.Maximize(cp.norm2(x))), "not concave by cvxpy's DCP"),
        (cp.Problem(cp.Minimize(cp.sum(x)), [cp.norm2(x) == 1]), "constraint 0 is not convex by cvxpy's DCP"),
        (cp.Problem(cp.Minimize(cp.norm2(x - cp.Parameter(name="a")))), "parameter a has no value"),
        (cp.Problem(cp.Minimize(cp.sum(x)), [cp.FiniteSet(x, [1, 2])]), "FiniteSet"),
        (cp.Problem(cp.Minimize(1)), "no variables"),
        ("problem", "not str"),
    ],
)
def test_a_problem_that_cannot_be_taken_is_named(problem, cause):
    with pytest.raises(cr.InputError, match=cause):
        cr.refine(problem)
