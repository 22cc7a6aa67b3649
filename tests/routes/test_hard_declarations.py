"""Ordinary problems that strain a cone solver: long trend filters, images, and real, unscaled data."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import real
import scipy.sparse as sp
import sweep
from helpers import close, simulated
from oracle import assert_least
from scipy.special import lambertw

import convexreg as cr


def divided_differences(x, order):
    D = sp.eye_array(len(x), format="csr")
    for k in range(order):
        D = D if k == 0 else sp.diags_array(k / (x[k:] - x[:-k])) @ D
        D = D[1:] - D[:-1]
    return D


def undone(x, order, v):
    """The u with D'u = v, by running sums."""
    for k in range(order):
        v = -np.cumsum(v if k == 0 else v * (x[k:] - x[:-k]) / k)[:-1]
    return v


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_trend_filter_of_2000_points(order, even):
    rng, n = np.random.default_rng(order), 2000
    x = np.arange(n) + (0.0 if even else 0.8) * rng.random(n)
    y = np.sin(6 * x / n) + 0.2 * rng.normal(size=n)
    D = divided_differences(x, order)
    model = cr.generalized_lasso(sp.eye_array(n), y, D, intercept=False)
    accuracy = 1e-7 if even else 1e-5  # rounding D's entries moves its null space off the polynomials
    polynomial = np.polynomial.Legendre.fit(x, y, order - 1)(x)
    assert model.lambda_max == pytest.approx(np.abs(undone(x, order, 2 * (y - polynomial))).max(), rel=accuracy)
    path = model.path(model.lambda_max * np.geomspace(1, 1e-4, 6))
    close(path.coefs[0], polynomial, accuracy)
    for lam, coef in zip(path.lams[1:], path.coefs[1:], strict=True):
        u, differences = undone(x, order, 2 * (y - coef)), D @ coef
        knots = np.abs(differences) > 1e-3 * np.abs(differences).max()
        assert np.abs(u).max() == pytest.approx(lam, rel=1e-5)
        np.testing.assert_allclose(u[knots], lam * np.sign(differences[knots]), rtol=1e-5)
    assert cr.select.cv(model, lams=path.lams[::2], folds=2).score.min() < 0.06  # the noise has variance 0.04


def test_a_poisson_trend_filter_of_counts_that_start_late():
    y = np.random.default_rng(5).poisson(np.exp(2 + np.sin(np.arange(80) / 13))) * (np.arange(80) >= 12)
    b = cp.Variable(80)
    plain = cp.Problem(cp.Minimize(cp.sum(cp.exp(b)) - y @ b + 10 * cp.norm1(cp.diff(b, 3))))
    fit = cr.trend_filter(np.eye(80), y, 3, intercept=False, loss=cr.losses.poisson).solve(lam=10)
    assert_least(fit, 1e-9, [plain.solve(solver="CLARABEL")])


def test_the_total_variation_of_an_image_has_a_whole_path():
    from sklearn.datasets import load_digits

    y = load_digits().images[:2].transpose(1, 0, 2).ravel()
    model = cr.Model(sp.eye_array(128), y, lambda b: cp.tv(cp.reshape(b, (8, 16), order="C")), intercept=False)
    path = model.path(model.lambda_max * np.geomspace(1, 1e-2, 8))
    for lam, coef, t in zip(path.lams[1::3], path.coefs[1::3], path.ts[1::3], strict=True):
        assert ((y - coef) ** 2).sum() + lam * t == pytest.approx(model.declare(lam=lam).solve("CLARABEL"), rel=1e-7)


# A seed for each data set, and then some that needed a route or a witness of their own.
@pytest.mark.parametrize("seed", [*range(100, 100 + len(sweep.DATA)), 74, 249, 335, 599, 708, 995, 90095, 100149])
def test_a_sample_of_the_sweep(seed):
    assert {call: fault for call, fault in sweep.outcomes(seed).items() if fault} == {}


@pytest.mark.parametrize("lam", [1e-3, 1e-2, 1])
@pytest.mark.parametrize("penalty", [cp.norm_inf, lambda b: cp.sum_largest(cp.abs(b), 2)])
def test_ties_between_columns_of_very_different_lengths(penalty, lam):
    model = cr.Model(*real.regression("datasets", "state.x77", "Life Exp"), penalty, loss=cr.losses.quantile(0.5))
    assert_least(fit := model.solve(lam=lam), 1e-9)
    assert cr.duals.kkt(model, fit.coef, lam=lam).ok and not cr.duals.kkt(model, 0.99 * fit.coef, lam=lam).ok


@pytest.mark.parametrize("lam", [3, 10, 100])
def test_entropy_on_the_simplex_has_both_forms(lam):
    X, y = simulated(3, 40, 6)
    model = cr.Model(X, y, lambda b: -cp.sum(cp.entr(b)), constraints=lambda b: [b >= 0, cp.sum(b) == 1])
    assert_least(fit := model.solve(lam=lam), 1e-8)
    assert model.solve(t=fit.t).lam == pytest.approx(lam, rel=1e-6)


@pytest.mark.parametrize("lam", [1e-10, 1e-14, 1e-25])
def test_ridge_at_a_tiny_lam_on_a_level_with_no_counts(lam):
    """The other rows fix the intercept at log 3, and the level's own rows give  12 exp(b) + 2 lam b = 0."""
    fit = cr.ridge(1.0 * (np.arange(30) < 4), np.r_[[0] * 4, [2, 4] * 13], loss=cr.losses.poisson).solve(lam=lam)
    assert fit.coef[0] == pytest.approx(-lambertw(6 / lam).real, rel=1e-8)


SPELLINGS = {
    "norm1": (cp.norm1, cr.lasso),
    "norm 1": (lambda b: cp.norm(b, 1), cr.lasso),
    "sum of abs": (lambda b: cp.sum(cp.abs(b)), cr.lasso),
    "dot": (lambda b: np.ones(8) @ cp.abs(b), cr.lasso),
    "pos and neg": (lambda b: cp.sum(cp.pos(b) + cp.neg(b)), cr.lasso),
    "Python sum": (lambda b: sum(cp.abs(b[j]) for j in range(8)), cr.lasso),
    "halves": (lambda b: cp.norm1(b) / 2 + 0.25 * cp.norm1(2 * b), cr.lasso),
    "squared norm": (lambda b: cp.norm(b) ** 2, cr.ridge),
    "sum of squares": (lambda b: cp.sum(b**2), cr.ridge),
    "mix": (lambda b: (cp.norm1(b) + cp.sum_squares(b)) / 2, cr.elastic_net),
    "indicator": (lambda b: cp.norm1(b) + cp.transforms.indicator([b >= 0]), cr.nonneg_lasso),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_typed_penalty_has_all_that_the_built_in_has(name):
    penalty, method = SPELLINGS[name]
    typed, built = cr.Model(*simulated(0), penalty), method(*simulated(0))
    fit, expected = typed.solve(lam=20), built.solve(lam=20)
    assert fit.solver == "reference"
    assert cr.exact.solve(typed, lam=Fraction(20)).coef.tolist() == cr.exact.solve(built, lam=20).coef.tolist()
    np.testing.assert_equal(typed.path().knots, built.path().knots)
    assert (typed.path().knots is None) == (method in (cr.ridge, cr.elastic_net))
    np.testing.assert_equal(cr.select.gcv(typed).score, cr.select.gcv(built).score)
    np.testing.assert_equal(cr.inference.standard_errors(fit), cr.inference.standard_errors(expected))


def test_an_indicator_sees_the_standardised_coefficients():
    X, y = cr.datasets.diabetes()
    fit = cr.Model(X, y, lambda b: cp.norm1(b) + cp.transforms.indicator([b <= 5]), standardize=True).solve(lam=8)
    by_hand = cr.lasso(X, y, standardize=True, constraints=lambda b: [b <= 5 / np.std(np.asarray(X), axis=0)])
    close(fit.coef, by_hand.solve(lam=8).coef)


@pytest.mark.parametrize("method", [cr.lasso, cr.fused_lasso, cr.sqrt_lasso])
@pytest.mark.parametrize("seed", range(6))
def test_a_column_computed_from_others_is_taken_as_dependent(seed, method):
    """In exact arithmetic it is not, and that fit's coefficients, near 1e16, are worthless as doubles."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(7, 3)), rng.normal(size=7)
    fit = method(np.c_[X, X[:, :2].mean(axis=1)], y, intercept=False).solve(lam=0)
    close(fit.fitted, X @ np.linalg.lstsq(X, y)[0])


def test_a_tree_or_an_expansion_past_its_limit_is_refused():
    def deep(b):
        tree = cp.abs(b[0])
        for k in range(2000):
            tree = cp.maximum(tree, cp.abs(b[k % 8]))
        return tree

    with pytest.raises(cr.TooLargeError, match="deep"):
        cr.Model(*simulated(0), deep)
    wide = cr.slope(sp.eye_array(5, 200_000), np.arange(5.0))
    with pytest.raises(cr.TooLargeError, match="sorted l1"):
        wide.solve(lam=1, solver="CLARABEL")
