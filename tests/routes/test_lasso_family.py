"""Identities of least squares, ridge, the lasso and the elastic net."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
import stress
from helpers import B0, SOLVERS, close, simulated
from joblib import Parallel, delayed
from numpy.testing import assert_allclose

import convexreg as cr
from convexreg import closed_form, duals

METHODS = [cr.lasso, cr.nonneg_lasso, cr.ridge, cr.elastic_net]


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_hostile_problems_against_exact_arithmetic(first):
    assert {seed: v for seed in range(first, first + 50) if (v := stress.verdict(seed))} == {}


@pytest.mark.parametrize("seed", [10748, 10750, 12726, 14780, 15660])
def test_problems_where_a_small_backward_error_misleads(seed):
    assert stress.verdict(seed) is None


def test_the_judge_of_those_problems_rejects_wrong_answers():
    model = cr.lasso(*simulated(0))
    truth, weights = cr.exact.solve(model, lam=30), (np.ones(8), np.zeros(8))
    assert stress.is_proved(model, weights, truth, {"lam": 30}) and not stress.is_proved(
        model, weights, truth, {"lam": 30 + 1e-12}
    )
    assert not stress.is_proved(model, weights, truth, {"t": truth.t * 2}) and not stress.is_proved(
        model, weights, truth, {"t": truth.t / 2}
    )


def test_a_large_nearly_dependent_problem_is_not_taken_for_a_tie():
    X, y = simulated(0, 4000, 70)
    X[:, 1] = X[:, 0] + 1e-11 * y
    model = cr.nonneg_lasso(X * np.append(-1, np.ones(69)), y)
    assert model.solve(lam=0).loss < 1e-3


@pytest.mark.parametrize("solver", ["auto", "CLARABEL"])
def test_columns_that_agree_to_nine_digits(solver):
    X, y = simulated(0)
    model = cr.ols(X + 1e9, y, intercept=False)
    assert model.solve(solver=solver).loss == pytest.approx(float(cr.exact.solve(model).loss), rel=1e-5)


@pytest.mark.parametrize("shape", [(40, 8), (10, 25)])
@pytest.mark.parametrize("method", METHODS)
def test_routes_and_forms_agree(method, shape):
    rng = np.random.default_rng(1)
    weights = {"weights": rng.uniform(0, 2, shape[0]), "penalty_weights": np.arange(shape[1]) % 7 / 3}
    model = method(*simulated(1, *shape), standardize=True, **weights)
    ball = model.solve(s=0.4)
    assert cr.crosscheck(model, s=0.4).agree and cr.crosscheck(model, lam=ball.lam).agree
    close(model.solve(lam=ball.lam).coef, ball.coef)
    declared = model.declare(s=0.4)
    assert declared.solve(solver="CLARABEL") == pytest.approx(ball.loss, rel=1e-6)
    assert np.ravel(declared.constraints[0].dual_value)[0] == pytest.approx(ball.lam, rel=1e-3)


@pytest.mark.parametrize("solver", ["auto", "CLARABEL"])
@pytest.mark.parametrize(("a", "b"), [(1e-9, 1), (1e9, 1), (1, 1e-9), (1, 1e9), (1e-9, 1e9)])
@pytest.mark.parametrize(("method", "degree"), [(cr.lasso, 1), (cr.ridge, 2)])
def test_results_follow_a_rescaling(method, degree, a, b, solver):
    X, y = simulated(2)
    plain, scaled = method(X, y).solve(s=0.5), method(a * X, b * y).solve(s=0.5, solver=solver)
    assert_allclose(scaled.coef, plain.coef * b / a, rtol=1e-10)
    assert scaled.lam == pytest.approx(plain.lam * b**2 * (a / b) ** degree, rel=1e-10)


@pytest.mark.parametrize("shape", [(300, 70), (30, 400), (80, 300)])
@pytest.mark.parametrize("method", [cr.lasso, cr.nonneg_lasso, cr.elastic_net])
def test_each_point_of_a_path_meets_the_kkt_conditions(method, shape):
    model = method(*simulated(3, *shape, correlation=0.6))
    shuffled = model.lambda_max * np.random.default_rng(0).permutation(np.geomspace(1.2, 1e-3, 30))
    for path in (model.path(), model.path(shuffled), model.path(s=[0.9, 0, 0.2, 1.1])):
        for i in range(0, len(path), 1 + len(path) // 12):
            assert duals.kkt(model, path.coefs[i], intercept=path.intercepts[i], lam=path.lams[i]).ok
    assert_allclose(model.path(shuffled).lams, shuffled, rtol=0)


@pytest.mark.parametrize("seed", range(40))
def test_the_path_is_straight_between_knots_in_spite_of_ties(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (rng.integers(3, 9), rng.integers(2, 12)))
    model = (cr.lasso, cr.nonneg_lasso)[seed % 2](X, rng.integers(-3, 4, len(X)), intercept=seed % 3 == 0)
    path = model.path()
    assert path.complete
    for k in range(len(path) - 1):
        assert duals.kkt(model, path.coefs[k : k + 2].mean(axis=0), lam=path.lams[k : k + 2].mean()).ok


def test_closed_forms():
    knots = closed_form.orthonormal_knots(B0)
    assert knots.ts.tolist() == [10.5, 9, 1] and knots.lams.tolist() == [1, 2, 10]
    assert closed_form.orthonormal_lasso(-B0, 5).tolist() == [0, 0, -2, -3]
    assert closed_form.orthonormal_lasso(B0, 99).tolist() == B0.tolist()
    assert closed_form.two_variable_lasso([1, 5], 2).tolist() == [0, 2]
    assert closed_form.orthonormal_ridge([3, 4], 4) == pytest.approx([1.2, 1.6])
    X, y = simulated(4, 5, 9)
    close(closed_form.ridge(X, y, 2), np.linalg.solve(X.T @ X + 2 * np.eye(9), X.T @ y))
    X, y = simulated(4, 20, 2, correlation=0.9)
    assert cr.crosscheck(cr.lasso(X * [1, -9], y, standardize=True), s=0.5)["closed form, two variables"].certificate.ok


def test_crosscheck_notices_a_wrong_route(monkeypatch):
    monkeypatch.setattr(closed_form, "orthonormal_gamma", lambda b0, t: (np.abs(b0).sum() - t) / len(b0))
    assert not cr.crosscheck(cr.lasso(np.eye(4), B0, intercept=False), t=5).agree


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_raw_answer_is_certified_as_it_is(solver):
    model = cr.lasso(*simulated(5))
    raw = model.solve(s=0.5, solver=solver, refine=False)
    assert raw.solver == solver and raw.lam == pytest.approx(model.solve(s=0.5).lam, rel=1e-4)
    assert 0 < raw.certificate.worst < 1e-4


def test_duals_of_xias_example():
    model = cr.lasso(np.eye(4), B0, intercept=False)
    fit = model.solve(t=5)
    found = duals.multipliers(fit)
    assert_allclose(found.subgradient, [1 / 6, 1 / 3, 1, 1])
    assert (found.ball.multiplier, found.ball.slack, found.ball.product) == (6, 0, 0)
    assert duals.gamma(fit) == 3 and "soft threshold" in duals.gamma(fit).meaning
    assert duals.lambda_max(model) == 12 and duals.lambda_interval(model, 0) == (12, np.inf)
    assert_allclose(duals.t_to_lambda(model, [[5, 0], [20, 9]]), [[6, 12], [0, 2]])
    assert duals.lambda_to_t(model, 6) == 5 and model.solve(lam=50).lam == 50
    ridge = cr.ridge(2 * np.eye(4), B0, intercept=False)
    assert ridge.solve(t=0).lam == duals.lambda_max(ridge) == np.inf
    assert duals.gamma(ridge.solve(lam=8)) == 2
    assert "bound" in duals.gamma(cr.lasso(*simulated(0)).solve(lam=3)).meaning


def test_the_sign_constraints_multiplier():
    fit = cr.nonneg_lasso(np.eye(2), [-3, 4], intercept=False).solve(lam=2)
    assert duals.multipliers(fit).constraints[0].multiplier.tolist() == [4, 0]


@pytest.mark.parametrize("penalty", [cr.penalties.l1, cp.norm1])
@pytest.mark.parametrize(
    ("coef", "strength", "condition"),
    [
        ([0, 0, 2, 3], {"lam": 6.06}, "stationarity"),
        ([0, 0, 0, 3], {"lam": 6}, "stationarity"),
        ([1e-9, 0, 2, 3], {"lam": 6}, "stationarity"),
        ([0, 0, 3.125, 4.125], {"t": 5}, "primal_feasibility"),
        ([0, 0, 2, 3], {"t": 5.1}, "slackness"),
        ([0, 0, 3, 2], {"t": 5}, "gap"),
    ],
)
def test_kkt_rejects(penalty, coef, strength, condition):
    model = cr.Model(np.eye(4), B0, penalty, intercept=False)
    assert duals.kkt(model, [0, 0, 2, 3], t=5).lam == pytest.approx(6)
    assert not getattr(duals.kkt(model, coef, **strength), condition).ok


def test_kkt_judges_the_intercept_and_a_tiny_lam():
    model = cr.lasso(*simulated(6, 4, 7))
    fit = model.solve(lam=1e-6)
    assert duals.kkt(model, fit.coef, intercept=fit.intercept, lam=1e-6).ok
    assert "intercept" in duals.kkt(model, fit.coef, intercept=fit.intercept + 1e-9, lam=1e-6).reason
    assert not duals.kkt(model, fit.coef, lam=1.01e-6).ok


def test_s_is_none_where_the_unpenalised_fit_is_zero():
    model = cr.lasso(np.eye(3), [2, 2, 2])
    assert model.solve(t=1).s is None
    with pytest.raises(cr.InputError, match="s is not defined"):
        model.solve(s=0.5)


@pytest.mark.parametrize("penalty", [cr.penalties.l1, cr.penalties.sparse_group([0, 0, 1, 1, 1, 2, 2, 3])])
def test_threads_and_processes(penalty):
    model, lams = cr.Model(*simulated(7), penalty), np.geomspace(1, 200, 24)
    expected = pickle.loads(pickle.dumps(model)).path(lams).coefs
    with ThreadPoolExecutor(6) as pool:
        close([fit.coef for fit in pool.map(lambda lam: model.solve(lam=lam), lams)], expected)
    fits = Parallel(2)(delayed(model.solve)(lam=lam) for lam in lams[:3])
    close([fit.model.solve(t=fit.t).coef for fit in fits], expected[:3])
    assert all(fit.certificate.ok and not fit.coef.flags.writeable for fit in fits)
