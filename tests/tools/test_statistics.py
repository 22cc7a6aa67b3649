"""Selection, standard errors and pictures."""

from itertools import combinations

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import CASES, close, data_of, model_of, simulated, tolerance
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold

import convexreg as cr
from convexreg import inference, plot, select


def extras(case, key):
    return np.array([fit["extra"][key] for fit in case["fits"]])


@pytest.mark.parametrize("name", ["hospital_lm", "diabetes_lm", "longley_lm"])
def test_the_least_squares_table(name):
    table = inference.summary(cr.ols(*data_of(CASES[name])).solve())
    for key in ("se", "t", "p", "sigma"):
        assert_allclose(getattr(table, key), extras(CASES[name], key)[0], rtol=1e-9)


def test_gcv_picks_the_reports_s():
    assert select.gcv(cr.lasso(*cr.datasets.hospital(), standardize=True), s=np.arange(101) / 100).best == 0.8


@pytest.mark.parametrize("name", ["hospital_l1ce_std", "diabetes_l1ce_std"])
def test_lasso2s_gcv_and_covariance(name):
    model = cr.lasso(*data_of(CASES[name]), standardize=True)
    for expected in CASES[name]["fits"]:
        s, theirs = expected["params"]["s"], expected["extra"]["tibshirani_1e11"]
        fit = model.solve(s=s)
        assert select.gcv(model, s=[s]).score[0] == pytest.approx(theirs["gcv"], rel=1e-9)
        assert select.degrees_of_freedom(fit) == pytest.approx(theirs["df"], rel=1e-9)
        on = np.append(True, fit.coef != 0)
        assert_allclose(inference.covariance(fit, 1)[on][:, on], np.array(theirs["cov_unscaled"])[on][:, on], rtol=1e-6)
        assert (np.isnan(inference.standard_errors(fit)) == (fit.coef == 0)).all()
        assert inference.summary(fit).p is None


@pytest.mark.parametrize("name", ["hospital_lm_ridge", "diabetes_lm_ridge", "longley_lm_ridge"])
def test_lm_ridges_gcv(name):
    (X, y), lams = data_of(CASES[name]), [fit["lam2"] for fit in CASES[name]["fits"]]
    # lm.ridge leaves the intercept out of df, and divides by n once more.
    found = select.gcv(cr.ridge(X - X.mean(axis=0), y - y.mean(), intercept=False, standardize=True), lams=lams)
    assert_allclose(found.score / len(y), extras(CASES[name], "gcv"), rtol=1e-9)
    assert found.best == CASES[name]["extra"]["lambda_gcv"]


def test_cv_glmnet():
    case = CASES["diabetes_glmnet_cv_lasso_std"]
    model, lams = model_of(case, case["fits"][0])[0], [fit["lam1"] for fit in case["fits"]]
    found = select.cv(model, lams=lams, folds=case["extra"]["foldid"])
    assert_allclose([found.score, found.score_se], [extras(case, "cvm"), extras(case, "cvsd")], rtol=1e-6)
    assert_allclose([found.best, found.best_1se], [884 * case["extra"][k] for k in ("lambda_min", "lambda_1se")])


def test_cv_lars():
    case = CASES["diabetes_lars_cv"]
    grid = [fit["params"]["s"] for fit in case["fits"]]
    scores = select.cv(cr.lasso(*data_of(case), standardize=True), s=grid, folds=case["extra"]["foldid"]).fold_scores
    assert_allclose(
        [scores.mean(axis=0), scores.std(axis=0, ddof=1) / 5**0.5],
        [extras(case, "cvm"), extras(case, "cvsd")],
        rtol=1e-9,
    )


@pytest.mark.parametrize("shape", [(30, 8), (900, 40)])
@pytest.mark.parametrize("loss", [cr.losses.squared, cr.losses.huber(1), cr.losses.poisson])
def test_a_fold_is_a_fit_on_the_other_rows(loss, shape):
    (X, y), w = simulated(0, *shape), 1 + np.arange(shape[0]) % 3
    y, (train, test) = np.abs(y), next(KFold(3).split(X))
    found = select.cv(cr.lasso(X, y, loss=loss, weights=w, standardize=True), lams=[9, 3], folds=KFold(3))
    fit = cr.lasso(X[train], y[train], loss=loss, weights=w[train], standardize=True).solve(
        lam=9 * w[train].sum() / w.sum()
    )
    expected = np.average(loss(cp.Constant(fit.predict(X[test])), y[test]).value, weights=w[test])
    assert found.fold_scores[0, 0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("name", ["hospital_leaps", "diabetes_leaps", "longley_leaps"])
def test_leaps(name):
    case = CASES[name]
    model = cr.ols(*data_of(case))
    found = select.best_subset(model)
    for expected in case["fits"]:
        fit = found.fits[expected["bound"]]
        assert_allclose(fit.coef, expected["coef"], rtol=0, atol=tolerance(case, expected))
        assert fit.loss == pytest.approx(expected["extra"]["rss"], rel=1e-10)
    lasso, full, n = cr.lasso(*data_of(case)), case["fits"][-1], len(model.y)
    assert select.cp(lasso, lams=[0]).score[0] == pytest.approx(full["extra"]["cp"])
    assert select.bic(lasso, lams=[0]).score[0] - n * np.log(model.y.var()) == pytest.approx(full["extra"]["bic"])
    assert (select.bic(lasso, lams=[0]).score - select.aic(lasso, lams=[0]).score)[0] == pytest.approx(
        (np.log(n) - 2) * (full["bound"] + 1)
    )


@pytest.mark.parametrize("seed", range(6))
def test_best_subset_against_every_subset(seed):
    X, y = simulated(seed, 14, 10, 0.7)
    y, keep = np.sin(50 * y), [3] * (seed % 2)
    for k, rss in select.best_subset(cr.ols(X, y), keep).rss.items():
        every = [list(c) for c in combinations(range(10), k) if set(keep) <= set(c)]
        assert rss == pytest.approx(min(np.linalg.lstsq(np.c_[np.ones(14), X[:, c]], y)[1][0] for c in every))
    with pytest.raises(cr.TooLargeError):
        select.best_subset(cr.ols(*simulated(0, 60, 41)))


def test_each_step_has_the_t_statistic_of_a_fresh_fit():
    X, y = cr.datasets.diabetes()
    found, inside = select.stepwise(cr.ols(X, y), keep=["age"]), [0]

    def t_of(columns):
        return np.abs(inference.summary(cr.ols(X[:, columns], y).solve()).t[1:])

    for step in found.trace:
        j = X.columns.index(step.column)
        if step.action == "add":
            assert step.t == pytest.approx(max(t_of([*inside, k])[-1] for k in range(10) if k not in inside))
            inside.append(j)
        else:
            assert step.t == pytest.approx(t_of(inside)[1:].min())
            inside.remove(j)
    assert inside == [0] and found.fit.coef[0] != 0
    assert found.fit.loss / 442 / (1 - (len(found.fit.active) + 1) / 442) ** 2 == pytest.approx(
        min(s.gcv for s in found.trace)
    )


def test_the_sandwich_and_the_bootstrap():
    X, y = simulated(1, 400)
    fit, Z = cr.ridge(X, y).solve(lam=50), X - X.mean(axis=0)
    H = np.linalg.solve(Z.T @ Z + 50 * np.eye(8), Z.T)
    close(inference.standard_errors(fit, "sandwich", sigma=2), 2 * np.linalg.norm(H, axis=1))
    plain = cr.ols(X, y).solve()
    assert_allclose(
        inference.standard_errors(plain, "bootstrap", draws=400), inference.standard_errors(plain), rtol=0.2
    )
    lasso = cr.lasso(X, y).solve(s=0.5)
    assert_allclose(np.abs(inference.bootstrap(lasso, draws=5)[:, 1:]).sum(axis=1), lasso.t)
    chosen = inference.bootstrap(lasso, draws=3, choose=lambda model: select.gcv(model, s=[0.1, 1]))
    assert (np.abs(chosen[:, 1:]).sum(axis=1) > 1.5 * lasso.t).all()
    with pytest.raises(cr.InputError, match="bootstrap take any model"):
        inference.standard_errors(cr.fused_lasso(X, y).solve(lam=1))


def test_a_named_formula_is_used_or_refused():
    X, y = simulated(1)
    fits = {"ols": cr.ols(X, y).solve(), "sandwich": cr.ridge(X, y).solve(lam=5), "ridge": cr.lasso(X, y).solve(lam=5)}
    for own, fit in fits.items():
        assert inference.summary(fit, own).note == inference.summary(fit).note
        for other in fits.keys() - {own}:
            with pytest.raises(cr.InputError, match=f'Use "{own}"'):
                inference.summary(fit, other)
    assert_allclose(inference.summary(cr.lasso(X, y).solve(lam=0), "ols").p, inference.summary(fits["ols"]).p)
    with pytest.raises(cr.InputError, match='Use "ridge"'):
        inference.summary(cr.nonneg_lasso(X, y).solve(lam=0), "ols")


def test_the_bootstraps_seed():
    fit = cr.lasso(*simulated(1)).solve(s=0.5)
    first, second = (inference.bootstrap(fit, draws=3, seed=None) for _ in range(2))
    assert_allclose(np.abs(first[:, 1:]).sum(axis=1), fit.t)
    assert (first != second).any()
    for options in ({"seed": -1}, {"seed": 0.5}, {"seed": "one"}, {"draws": 2.5}):
        with pytest.raises(cr.InputError, match=next(iter(options))):
            inference.bootstrap(fit, **options)


def test_folds_as_pairs_equal_folds_as_labels():
    X, y = simulated(0)
    model, groups = cr.lasso(X, y), np.arange(40) % 4
    expected = select.cv(model, lams=[9, 3], folds=groups).score
    for folds in (
        GroupKFold(4).split(X, y, groups),
        list(GroupKFold(4).split(X, y, groups)),
        [(groups != k, groups == k) for k in range(4)],
    ):
        close(select.cv(model, lams=[9, 3], folds=folds).score, expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": GroupKFold(2)}, r"split\(X, y, groups\)"),
        ({"folds": KFold(50)}, "could not split"),
        ({"folds": None}, "whole number"),
        ({"folds": [0, 1] * 19 + [0, None]}, "row 39"),
        ({"folds": [0, 1] * 19 + [np.nan, 1]}, "row 38"),
        ({"folds": ["a", "b"] * 19 + [np.nan, "a"]}, "row 38"),
        ({"folds": np.ma.masked_equal(np.arange(40) % 3, 2)}, "masked"),
        ({"folds": [([0, 1], [40]), ([2, 3], [4])]}, "from 0 to 39"),
        ({"folds": [([0, 1], []), ([2, 3], [4])]}, "from 0 to 39"),
        ({"folds": [([0, 1], [1]), ([2, 3], [4])]}, "both"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_folds_are_named(options, words):
    with pytest.raises(cr.InputError, match=words):
        select.cv(cr.lasso(*simulated(0)), **options)


def test_model_and_prediction_error():
    assert select.model_error([2, 1], [1, 0], [[2, 1], [1, 3]]) == 7
    assert select.prediction_error([2, 1], [1, 0], [[2, 1], [1, 3]], 2) == 11


def test_pictures_draw_their_data_on_the_given_axes():
    X, y = simulated(2)
    model, ax = cr.lasso(cr.datasets.named(X, [r"$\bad{$", *"bcdefgh"]), y), plt.subplots()[1]
    assert plot.t_to_lambda(model, ax=ax) is ax
    close(ax.lines[0].get_ydata(), model.path().lams)
    outline = plot.geometry(cr.Model(X[:, :2], y, cp.norm_inf), t=1).patches[0].get_xy()
    assert_allclose(np.abs(outline).max(axis=1), 1, rtol=0.01)
    for ax in (
        plot.path(model),
        plot.kkt(model.solve(s=0.5)),
        plot.projection(model),
        plot.selection(select.cv(model)),
    ):
        ax.figure.canvas.draw()
    plt.close("all")
