"""Exact arithmetic, the search for counter-examples, and the papers' verdicts."""

from fractions import Fraction as F

import cvxpy as cp
import numpy as np
import pytest
from helpers import B0, ROOT, simulated
from numpy.linalg import lstsq, norm, pinv, solve

import convexreg as cr
from convexreg import exact
from convexreg.papers import verdicts
from convexreg.problem.solution import Solution, Strength
from convexreg.routes import given
from convexreg.routes.rational import route as rational
from convexreg.verify.falsify.margin import is_optimal


def test_fractions_and_long_integers_stay_exact():
    model = cr.lasso([[F(1, 3), 0], [0, 1]], [1, 10**17 + 1], intercept=False)
    fit = exact.solve(model, lam=F(1, 7))
    assert fit.coef.tolist() == [3 - F(9, 14), 10**17 + 1 - F(1, 14)]
    assert exact.solve(model, t=fit.t).lam == F(1, 7)
    assert exact.solve(cr.ols([[0], [1], [2]], [0.1, 0, 0])).intercept == F(0.1) * F(5, 6)
    assert exact.solve(cr.elastic_net([[1]], [3], F(1, 3), intercept=False), lam=1).coef[0] == F(17, 10)


@pytest.mark.parametrize(
    ("coef", "strength", "condition"),
    [
        ([0, 0, 2, 3], {"t": 5}, None),
        ([0, 0, 2, 3 + F(1, 10**40)], {"lam": 6}, "stationarity"),
        ([0, 0, 3.125, 4.125], {"t": 5}, "primal feasibility"),
        ([0, 0, 2, 3], {"t": 6}, "complementary slackness"),
        ([0, 0, 0, 5], {"t": 5}, "stationarity"),
    ],
)
def test_verify(coef, strength, condition):
    assert exact.verify(cr.lasso(np.eye(4), B0, intercept=False), coef, **strength).condition == condition


def test_pivoting_recovers_from_a_wrong_active_set():
    model = cr.lasso(*simulated(0, 6, 12))
    found = next(rational.solve(model.problem, Strength(False, 2.0), Solution(-np.ones(12))))
    assert cr.duals.kkt(model, found.coef, lam=2).ok


def test_exact_refuses_what_it_cannot_do():
    with pytest.raises(cr.TooLargeError, match="2,000,000"):
        exact.solve(cr.lasso(np.eye(1500), np.ones(1500)), lam=1)
    with pytest.raises(cr.TooLargeError, match="400 active"):
        exact.solve(cr.ridge(*simulated(0, 10, 400)), lam=1)
    with pytest.raises(cr.InputError, match="irrational"):
        exact.solve(cr.ridge(*simulated(0)), t=1)


def soft(b, g):
    return np.sign(b) * np.maximum(np.abs(b) - g, 0)


def cut(b, t):
    return max((np.cumsum(np.sort(np.abs(b))[::-1]) - t) / np.arange(1, len(b) + 1))


def solved(X, y, lam):
    return cr.lasso(X, y, intercept=False).solve(lam=lam, solver="CLARABEL").coef


def all_active(X, y, lam):
    return solve(X.T @ X, X.T @ y - lam / 2 * np.sign(lstsq(X, y)[0]))


def keeps_signs(X, y, lam):
    return (all_active(X, y, lam) * lstsq(X, y)[0] > 1e-9).all()


ORTHO, LAM = {"design": "orthonormal"}, {"form": "lam"}
PAIRS = {  # a true formula, a subtly false one, and the search's options
    "soft threshold": (lambda X, y, k: soft(X.T @ y, k / 2), lambda X, y, k: soft(X.T @ y, k / 2.002), ORTHO | LAM),
    "slack": (
        lambda X, y, t: soft(X.T @ y, max(cut(X.T @ y, t), 0)),
        lambda X, y, t: soft(X.T @ y, cut(X.T @ y, t)),
        ORTHO,
    ),
    "non-negative": (
        lambda X, y, k: np.maximum(X.T @ y - k / 2, 0),
        lambda X, y, k: np.maximum(abs(X.T @ y) - k / 2, 0),
        ORTHO | LAM | {"method": cr.nonneg_lasso},
    ),
    "ridge": (
        lambda X, y, k: solve(X.T @ X + k * np.eye(X.shape[1]), X.T @ y),
        lambda X, y, k: solve(X.T @ X + 1.001 * k * np.eye(X.shape[1]), X.T @ y),
        LAM | {"method": cr.ridge},
    ),
    "kernel ridge": (
        lambda X, y, k: X.T @ solve(X @ X.T + k * np.eye(len(y)), y),
        lambda X, y, k: X.T @ solve(X @ X.T + k * np.eye(len(y)), y * 0.999),
        LAM | {"method": cr.ridge, "design": "wide"},
    ),
    "ridge ball": (
        lambda X, y, t: X.T @ y * min(1, t**0.5 / (norm(X.T @ y) or 1)),
        lambda X, y, t: X.T @ y * min(1, 0.999 * t**0.5 / (norm(X.T @ y) or 1)),
        ORTHO | {"method": cr.ridge},
    ),
    "elastic net": (
        lambda X, y, k: soft(X.T @ y, k / 4) / (1 + k / 2),
        lambda X, y, k: soft(X.T @ y / (1 + k / 2), k / 4),
        ORTHO | LAM | {"method": cr.elastic_net},
    ),
    "no zeros": (all_active, lambda X, y, k: solve(X.T @ X, X.T @ y - k / 2), LAM | {"assume": keeps_signs}),
    "any least squares": (
        lambda X, y, _: pinv(X, 1e-10) @ y + (np.eye(X.shape[1]) - pinv(X, 1e-10) @ X).sum(axis=1),
        lambda X, y, _: solve(X.T @ X + 1e-3 * np.eye(X.shape[1]), X.T @ y),
        {"method": cr.ols, "design": "degenerate"},
    ),
    "another solution": (
        solved,
        lambda X, y, k: solved(X, y, k * 0.999),
        LAM | {"design": "degenerate", "trials": 150},
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_true_formulas_stand_and_false_ones_fall(name):
    true, false, options = PAIRS[name]
    standing = cr.falsify(true, **options)
    assert not standing.refuted and "not refuted" in str(standing) and "proved" not in str(standing)
    found = cr.falsify(false, **options).counterexample
    assert found.proved and found.X.shape[1] <= 4 and "fails" in found.condition
    scope = {}
    exec(found.snippet, scope)
    assert (scope["X"] == found.X).all()


def test_a_users_own_penalty():
    def block(X, y, lam, factor=2):
        return X.T @ y * max(0, 1 - lam / factor / (norm(X.T @ y) or 1))

    def length(beta):
        return cp.norm2(beta)

    assert not cr.falsify(block, length, trials=40, **ORTHO, **LAM).refuted
    assert cr.falsify(lambda *case: block(*case, 1), length, **ORTHO, **LAM).refuted


def test_exceptions_nan_and_a_narrow_assumption_are_reported():
    assert "ZeroDivisionError" in cr.falsify(lambda X, y, t: 1 / 0, trials=9).counterexample.error
    nan = cr.falsify(lambda X, y, t: X.T @ y * np.nan, trials=9).counterexample
    assert "NaN" in nan.error and not nan.proved
    assert "rejected nearly everything" in str(cr.falsify(solved, assume=lambda *_: False, trials=9))


def test_a_claim_about_paths():
    def never_grows(path):
        return (np.diff(np.abs(path.coefs), axis=0) >= -1e-9).all()

    assert not cr.falsify_claim(never_grows, on="path", trials=100, **ORTHO).refuted
    assert cr.falsify_claim(never_grows, on="path").counterexample.X.shape[1] == 2


def test_the_papers_verdicts_and_their_page():
    found = verdicts()
    failing = {(v.paper[0], v.where) for v in found.verdicts if v.verdict != "not refuted"}
    assert {where for paper, where in failing if paper == "T"} == {
        *("1.1, shrinkage", "2.4, the determinant", "2.4, ridge's shrinkage", "2.5, t_enter"),
        *("2.7 and 4.1, standardising", "4.1, equation (3)", "4.1, equation (4)", "5.3, the quadratic form"),
        *("5.3, two variables", "6 and 8.2, the lasso as a ridge fit", "8.1, ME and PE", "8.1, ME of a linear model"),
    }
    assert len(failing) == 21 and all(v.amended for v in found.verdicts if v.verdict != "not refuted")
    assert (ROOT / "docs/papers.md").read_text().endswith(f"{found}\n")


@pytest.mark.parametrize("method", [cr.ols, cr.lasso])
def test_huge_cancelling_coefficients_do_not_pass_the_margin(method):
    model = method([[1, 1], [2, 2], [3, 3]], [1, 2, 4], intercept=False)
    strength = {"lam": 1} if model.penalty else {}
    assert is_optimal(model, model.solve(**strength).coef[::-1], model.strength(**strength), 1e-9)
    assert not is_optimal(model, np.array([-1e13, 1e13 + 5]), model.strength(**strength), 1e-9)


@pytest.mark.parametrize("multiplier", [None, 0.0, 3.0, 6.0, 1e9])
def test_a_suggested_multiplier_changes_no_verdict(multiplier):
    model, ball = cr.lasso(np.eye(4), B0, intercept=False), Strength(True, 5.0)
    assert is_optimal(model, np.array([0, 0, 2, 3.0]), ball, 1e-9, multiplier)
    for lam in (0, 3, 7, 1e9):  # each is optimal in another ball
        assert not is_optimal(model, model.solve(lam=lam).coef, ball, 1e-9, multiplier)


def test_a_true_formula_is_judged_once_a_trial_with_the_paths_multiplier(monkeypatch):
    multipliers, judged = [], given.judged

    def counted(problem, strength, point, lam):
        multipliers.append(lam)
        return judged(problem, strength, point, lam)

    monkeypatch.setattr(given, "judged", counted)
    found = cr.falsify(lambda X, y, t: cr.closed_form.orthonormal_lasso(X.T @ y, t), trials=200, **ORTHO)
    assert not found.refuted and None not in multipliers
    assert 200 <= len(multipliers) < 220  # the last design is seen through
