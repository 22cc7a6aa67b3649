"""The checker, given true and false points, multipliers, witnesses and derivatives."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import simulated

import convexreg as cr
from convexreg import losses
from convexreg.certify.check import check
from convexreg.certify.path import check_path
from convexreg.certify.policy import STALLED
from convexreg.problem.solution import Solution, Strength, Witness
from convexreg.terms.general import ConeDual
from convexreg.terms.smooth import Logistic

Y = np.array([3.0, -2.0, 0.25])
SOFT = np.array([2.5, -1.5, 0.0])  # Y, soft-thresholded at lam / 2
LAM, T = Strength(False, 1.0), Strength(True, 4.0)
LASSO = cr.lasso(np.eye(3), Y, intercept=False).problem


@pytest.mark.parametrize("strength", [LAM, T])
def test_the_soft_threshold_is_certified_with_no_witness(strength):
    certificate = check(LASSO, strength, Solution(SOFT, lam=1.0))
    assert certificate.verdict == "certified" and max(certificate.residuals.values()) == 0


@pytest.mark.parametrize(
    ("strength", "solution", "verdict", "broken"),
    [
        (LAM, Solution(SOFT + np.array([1e-9, 0, 0])), "refuted", "stationarity"),
        (LAM, Solution(SOFT, level=1e-9), "refuted", "stationarity"),
        (LAM, Solution(np.array([2.5, 0, 0])), "refuted", "dual_feasibility"),
        (LAM, Solution(np.array([2.5, np.nan, 0])), "refuted", "primal_feasibility"),
        (Strength(True, 3.999), Solution(SOFT, lam=1.0), "refuted", "primal_feasibility"),
        (Strength(True, 4.001), Solution(SOFT, lam=1.0), "inconclusive", "slackness"),
        (T, Solution(SOFT, lam=1.001), "inconclusive", "stationarity"),
        (Strength(True, 5.75), Solution(np.array([3.25, -2.25, 0.25]), lam=-0.5), "inconclusive", "dual_feasibility"),
    ],
)
def test_each_condition_can_fail(strength, solution, verdict, broken):
    certificate = check(LASSO, strength, solution)
    assert certificate.verdict == verdict and not certificate.ok and not certificate.residuals[broken].ok


def test_a_route_cannot_choose_the_strength_or_excuse_itself():
    at_two = np.array([2.0, -1.0, 0.0])
    assert check(LASSO, Strength(False, 2.0), Solution(at_two)).ok
    assert not check(LASSO, LAM, Solution(at_two, lam=2.0, error=0.0, route="exact")).ok
    assert check(LASSO, LAM, Solution(SOFT, lam=2.0, error=1.0)).lam == 1


def test_the_gap_bounds_the_true_excess():
    rng = np.random.default_rng(0)
    for size in 10.0 ** np.arange(-7, 1):
        point = SOFT + size * rng.normal(size=3)
        objective, least = (((Y - b) ** 2).sum() + np.abs(b).sum() for b in (point, SOFT))
        assert check(LASSO, LAM, Solution(point)).gap >= (objective - least) / objective * (1 - 1e-9)


def test_a_better_rival_refutes_and_a_worse_or_infeasible_one_does_not():
    def verdict(point, rival):
        return check(LASSO, T, Solution(point, lam=1.0, witness=Witness(rival=(rival, 0.0)))).verdict

    other = np.array([2.0, -2.0, 0.0])
    assert [verdict(other, SOFT), verdict(SOFT, other), verdict(SOFT, Y)] == ["refuted", "certified", "certified"]


MODELS = {
    "fused": cr.fused_lasso,
    "slope": cr.slope,
    "overlapping groups": lambda X, y: cr.group_lasso(X, y, [[0, 1, 2], [2, 3, 4], [4, 5, 6, 7]]),
    "quantile": lambda X, y: cr.lasso(X, y, loss=losses.quantile(0.3)),
    "constrained": lambda X, y: cr.lasso(X, y, constraints=lambda b: [cp.sum(b) == 1, cp.norm2(b) <= 2]),
    "general": lambda X, y: cr.Model(X, y, lambda b: cp.maximum(cp.norm1(b[:5]), 2 * cp.norm2(b[3:]))),
    "exponential cones": lambda X, y: cr.Model(X, y, lambda b: cp.log_sum_exp(cp.hstack([b, -b]))),
}


def tampered(witness, change):
    def changed(dual):
        if isinstance(dual, ConeDual):
            return dual._replace(auxiliary=change(dual.auxiliary), z=change(dual.z))
        return None if dual is None else change(dual)

    return Witness(*(tuple(map(changed, duals)) for duals in witness[:3]))


@pytest.mark.parametrize("name", MODELS)
def test_no_witness_certifies_the_fit_of_another_lam(name):
    model, rng = MODELS[name](*simulated(0)), np.random.default_rng(0)
    right, wrong = model.solve(lam=3), model.solve(lam=9)
    assert wrong.loss + 3 * wrong.t > right.objective * (1 + 1e-6)

    def is_certified(fit, witness):
        return check(model.problem, Strength(False, 3.0), Solution(fit.coef, fit.level, witness=witness)).ok

    assert is_certified(right, right.certificate.witness)
    changes = [lambda a, k=k: k * a for k in (0, 1 / 3, 1, -1, 1e9, 1e18, np.nan)]
    changes += [lambda a, k=k: a + k * rng.normal(size=a.shape) for k in (1e-6, 1, 1e18)]
    for source in (right, wrong):
        assert not any(is_certified(wrong, tampered(source.certificate.witness, change)) for change in changes)


@pytest.mark.parametrize("size", [1e3, 1e12, 1e18, 1e30])
def test_multipliers_that_cancel_hide_nothing(size):
    point = np.array([0.5, 0.25, 0.25])  # feasible, and not optimal
    twice = cr.ols(np.eye(3), Y, intercept=False, constraints=lambda b: [cp.sum(b) <= 1, cp.sum(b) >= 1])
    both = Witness(constraints=(np.array([size]), np.array([size])))
    assert not check(twice.problem, Strength(False, 0.0), Solution(point, witness=both)).ok
    simplex = cr.lasso(np.eye(3), Y, intercept=False, constraints=lambda b: [cp.sum(b) == 1])
    against_the_ball = Witness(constraints=(np.array([-size]),))
    assert not check(simplex.problem, Strength(True, 1.0), Solution(point, lam=size, witness=against_the_ball)).ok


def test_a_wild_dual_certifies_no_tie():
    largest = cr.Model(np.eye(2), [2.0, 1.0], lambda b: 1.5 * cp.norm_inf(b), intercept=False).problem
    assert check(largest, LAM, Solution(np.array([1.25, 1.0]))).ok
    assert not check(largest, LAM, Solution(np.ones(2), witness=Witness(penalty=(np.array([1e16, 0]),)))).ok
    general = cr.Model(np.eye(2), [2.5, 2.5], cp.max, intercept=False).problem
    dual = ConeDual(general.penalty.terms[0].form(True, np.ones(2)), np.array([-5.0]), np.array([3.0, 3.0]))
    assert not check(general, LAM, Solution(np.ones(2), witness=Witness(penalty=(dual,)))).ok


@pytest.mark.parametrize("size", [0, 1e16, 1e22])
def test_a_false_gradient_in_the_witness_certifies_nothing(size):
    """With a repeated column, huge coefficients that cancel would excuse any miss of theta."""
    problem = cr.ols(np.eye(3)[:, [0, 1, 2, 2]], Y, intercept=False).problem
    poor = Solution(np.array([0, 0, size, -size]), witness=Witness(loss=(np.zeros(3),)))
    assert not check(problem, Strength(False, 0.0), poor).ok


def test_a_route_with_a_false_derivative_is_caught(monkeypatch):
    X, y = simulated(0)
    model, true = cr.lasso(X, np.sin(9 * y) + y / 9 > 0.3, loss=losses.logistic), Logistic.derivatives
    with monkeypatch.context() as patch:
        patch.setattr(Logistic, "derivatives", lambda self, a: tuple(1.001 * part for part in true(self, a)))
        misled = model.solve(lam=1)
    solution = Solution(misled.coef, misled.level, witness=misled.certificate.witness)
    assert not check(model.problem, LAM, solution).ok
    (term,) = model.problem.loss.terms
    false_gradient = 1.001 * true(term.function, term.argument(model.problem.eta(misled.coef, misled.level)))[0]
    assert not check(model.problem, LAM, solution._replace(witness=Witness(loss=(false_gradient,)))).ok


def test_a_constraint_that_was_lost_on_the_way_is_missed():
    model = cr.lasso(np.eye(3), Y, intercept=False, constraints=lambda b: [b <= 1])
    model.problem.constraints[0].argument.b[:] = -10
    certificate = check(model.problem, LAM, Solution(SOFT))
    assert certificate.verdict == "inconclusive" and "declared" in certificate.reason


def test_a_stalled_point_passes_on_its_gap_alone_and_says_so():
    def stalled(miss):
        witness = Witness(loss=(2 * (SOFT - Y),))
        return check(LASSO, LAM, Solution(SOFT + np.array([miss, 0, 0]), witness=witness), STALLED)

    assert stalled(1e-6).ok and stalled(1e-6).stalled and "stalled" in str(stalled(1e-6))
    assert not stalled(1e-4).ok  # its excess is 1e-8


@pytest.mark.parametrize("method", [cr.lasso, cr.nonneg_lasso, cr.elastic_net])
@pytest.mark.parametrize(("n", "p", "kind"), [(400, 8, np.array), (400, 90, np.array), (20, 200, sp.csc_array)])
def test_a_path_is_judged_point_by_point(method, n, p, kind):
    X, y = simulated(0, n, p)
    model = method(kind(X), y)
    path = model.path(model.lambda_max * np.array([0.8, 0.6, 0.4, 0.3, 0.2]))
    coefs = path.coefs.copy()
    coefs[1] *= 1 + 1e-9
    assert check_path(model.problem, coefs, path.levels, path.lams, None)[0].tolist() == [True, False, True, True, True]
    assert check_path(model.problem, path.coefs, path.levels, path.lams, path.ts * [1, 1, 1.01, 0.99, 1])[
        0
    ].tolist() == [*(True, True, False, False, True)]
    # Fits that never use one column are optimal on all the others, so only that column can tell.
    best = np.abs(path.coefs[0]).argmax()
    without = method(kind(X * (np.arange(p) != best)), y).path(path.lams)
    assert not check_path(model.problem, without.coefs, path.levels, path.lams, None)[0].any()


@pytest.mark.parametrize("place", range(7))
def test_a_column_that_one_point_of_a_path_lacks_is_found(place):
    X, y = simulated(0, 20, 200)
    model = cr.lasso(X, y)
    lams = model.lambda_max * np.where(np.arange(7) == place, 0.1, 0.9)
    strong, weak = (model.solve(lam=lam).active for lam in (lams.max(), lams.min()))
    without = cr.lasso(X * (np.arange(200) != np.setdiff1d(weak, strong)[0]), y).path(lams)
    assert np.flatnonzero(~check_path(model.problem, without.coefs, without.levels, lams, None)[0]).tolist() == [place]
