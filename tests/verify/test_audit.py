"""Audits of real solvers, right and wrong."""

import celer
import numpy as np
import pandas as pd
import pytest
import skglm
import statsmodels.api as sm
from helpers import B0, CASES, data_of, simulated
from numpy.testing import assert_allclose
from sklearn import linear_model

import convexreg as cr
from convexreg import conventions

TOOLS = {"glmnet", "lars", "lasso2", "MASS", "gglasso", "scikit-learn", "statsmodels"}


def stated(case, params):
    """The convention and its parameters, as the case's call gave them."""
    tool, call, spec = case["tool"]["name"], case["call"], case["problem"]
    if tool == "glmnet":
        params = params | {
            "standardize": "standardize = TRUE" in call,
            "intercept": spec["intercept"],
            "weights": spec["weights"],
        }
        params["family"] = "binomial" if "binomial" in call else "gaussian"
        params["penalty.factor"] = [0, 1, 0.5, 2, 1, 1, 3, 1, 0.25, 4] if "penalty.factor" in call else None
        return tool, params | ({"lower.limits": 0} if "lower.limits" in call else {})
    if tool == "scikit-learn":
        return "sklearn_ridge" if "Ridge" in call else "sklearn", params | {"sample_weight": spec["weights"]}
    more = {
        "lars": {"normalize": "normalize = FALSE" not in call, "intercept": spec["intercept"]},
        "gglasso": {"group": spec["groups"], "loss": "logit" if "logit" in call else "ls"},
        "statsmodels": {"intercept": True},
    }
    return tool, {"bound": params["s"]} if tool == "lasso2" else params | more.get(tool, {})


@pytest.mark.parametrize("name", [n for n, c in CASES.items() if c["tool"]["name"] in TOOLS and c["data"]["x"]])
def test_a_packages_own_fit_passes_and_fails_five_percent_off(name):
    case = CASES[name]
    for fit in case["fits"]:
        convention, params = stated(case, fit["params"])
        model, lam = conventions.to_model(convention, *data_of(case), **params)
        coef = np.array(fit["coef"])
        assert lam == pytest.approx(fit["lam1"] + fit["lam2"], rel=1e-9, abs=1e-9)
        assert cr.audit(model, coef, intercept=fit["intercept"], lam=lam).optimal
        if lam > 0 and coef.any():
            for k in (0.95, 1.05):
                assert not cr.audit(model, k * coef, lam=lam).optimal
                assert not cr.audit(model, coef, lam=k * lam).optimal
    back = conventions.to_model(convention, *data_of(case), **conventions.from_model(convention, model, lam))
    assert cr.audit(back.model, coef, lam=back.lam).optimal


def statsmodels_lasso(X, y, alpha, fit_intercept=True):
    alphas = np.r_[[0] * fit_intercept, np.full(X.shape[1], alpha)]
    model = sm.OLS(y, sm.add_constant(X, has_constant="add") if fit_intercept else X)
    found = None
    for _ in range(6):  # it fixes a coefficient at zero for good, so it needs restarts to converge
        found = model.fit_regularized(alpha=alphas, cnvrg_tol=1e-12, maxiter=500, start_params=found).params
    return found[int(fit_intercept) :], found[0] * fit_intercept


def estimator(kind, **settings):
    def run(X, y, alpha, fit_intercept=True):
        fitted = kind(alpha=alpha, fit_intercept=fit_intercept, **settings).fit(X, y)
        return fitted.coef_, fitted.intercept_

    return run


PEERS = {
    "sklearn": estimator(linear_model.Lasso, tol=1e-12, max_iter=10**6),
    "celer": estimator(celer.Lasso, tol=1e-12),
    "skglm": estimator(skglm.Lasso, tol=1e-10),
    "statsmodels": statsmodels_lasso,
}


@pytest.mark.xdist_group("peers")
@pytest.mark.parametrize("shape", [(80, 8), (20, 30)])
@pytest.mark.parametrize("peer", PEERS)
def test_each_planted_mistake_gets_its_cause(peer, shape):
    run, (n, p), alpha = PEERS[peer], shape, 0.3
    X, y = simulated(5, n, p, 0.1)
    X = X * np.linspace(0.5, 2, p) + 0.3
    model, lam = conventions.to_model("sklearn", X, y, alpha=alpha)
    sd, charged = X.std(axis=0), run(np.c_[X, np.ones(n)], y, alpha, False)[0]
    answers = {
        "none": run(X, y, alpha),
        "other_lambda": run(X, y, 2 * alpha),
        "standardization": (run(X / sd, y, alpha)[0] / sd, None),
        "intercept_omitted": run(X, y, alpha, False),
        "intercept_penalized": (charged[:-1], charged[-1]),
        "wrong_intercept": (run(X, y, alpha)[0], y.mean()),
        "unknown": (np.cos(np.arange(p)), None),
    }
    found = {cause: cr.audit(model, coef, intercept=b0, lam=lam).cause for cause, (coef, b0) in answers.items()}
    assert found == {cause: cause for cause in answers}
    report = cr.audit(model, answers["none"][0], lam=alpha)
    assert f"{2 * n} times your lam; that is 2n" in report.explanation
    assert report.implied_lam == pytest.approx(lam, rel=1e-6)


@pytest.mark.xdist_group("peers")
@pytest.mark.parametrize("peer", PEERS)
def test_correct_answers_raise_no_alarm(peer):
    for seed in range(60 if peer != "statsmodels" else 20):
        X, y = simulated(seed, *[(50, 8), (15, 24)][seed % 2], correlation=0.1)
        model, lam = conventions.to_model("sklearn", X, y, alpha=0.1 + seed / 50)
        coef, intercept = PEERS[peer](X, y, 0.1 + seed / 50)
        cr.testing.assert_optimal(model, coef, intercept=intercept, lam=lam)


@pytest.mark.filterwarnings("ignore")
def test_other_causes():
    X, y = simulated(6, correlation=0.8)
    model, w = cr.lasso(X, y), np.arange(40) % 3 + 1
    fit = model.solve(lam=8)
    refit = np.zeros(8)
    refit[fit.active] = cr.ols(X[:, fit.active], y).solve().coef
    answers = {
        "not_converged": linear_model.Lasso(0.1, max_iter=3).fit(X, y).coef_,
        "refitted": refit,
        "rescaled": 1.05 * fit.coef,
        "sign_constraint": cr.nonneg_lasso(X, y).solve(lam=8).coef,
        "other_l1_ratio": cr.elastic_net(X, y).solve(lam=8).coef,
    }
    assert [cr.audit(model, coef, lam=8).cause for coef in answers.values()] == list(answers)
    assert cr.audit(cr.lasso(X, y, weights=w), fit.coef, lam=8).cause == "weights_ignored"
    assert cr.audit(cr.lasso(X, y, intercept=False), fit.coef, lam=8).cause == "intercept_added"
    assert cr.audit(model, fit.coef, t=0.9 * fit.t).cause == "infeasible"
    with pytest.raises(AssertionError, match="not optimal"):
        cr.testing.assert_optimal(model, refit, lam=8)


def test_what_an_audit_measures():
    report = cr.audit(cr.lasso(np.eye(4), B0, intercept=False), [0, 1, 0, 3], lam=6)
    assert (report.wrong_zeros.tolist(), report.wrong_nonzeros.tolist(), report.broken.tolist()) == ([2], [1], [1, 2])
    assert report.suboptimality == pytest.approx(9 / 49.25) and report.distance == pytest.approx((5 / 13) ** 0.5)


def test_any_solution_of_many_is_accepted():
    model = cr.lasso([[1, 1, -1, 0], [0, 0, 0, 1]], [5, 3], intercept=False)
    report = cr.audit(model, [1, 2, -1, 2], lam=2)
    assert report.optimal and report.unique is False and "not unique" in report.explanation
    assert_allclose(report.ranges, [[0, 4], [0, 4], [-4, 0], [2, 2]], atol=1e-12)
    assert not cr.audit(model, [5, -1, 0, 2], lam=2).optimal


@pytest.mark.parametrize(("method", "coef", "t"), [(cr.lasso, [0, 2.5], 2.5), (cr.ridge, [1, 2], 5)])
def test_a_ball_that_touches_the_exact_fits_is_not_said_to_hold_many(method, coef, t):
    model = method([[1, 2]], [5], intercept=False)
    touching = cr.audit(model, coef, t=t)
    assert touching.optimal and touching.unique is not False and "not unique" not in touching.explanation
    assert cr.audit(model, coef, t=2 * t).unique is False


def test_another_optimum_has_no_wrong_zeros():
    slack = cr.audit(cr.lasso([[1, 1]], [2], intercept=False), [0, 2], t=5)
    fused = cr.audit(cr.fused_lasso([[1, 1, 0], [0, 0, 1]], [2, 9], intercept=False), [0, 2, 9], lam=0)
    for report in (slack, fused):
        assert report.optimal and not report.wrong_zeros.size and not report.wrong_nonzeros.size


def test_the_excess_over_an_exact_fit_is_measured_by_the_empty_loss():
    report = cr.audit(cr.ols(np.eye(2), [3, 4], intercept=False), [30, 4])
    assert report.suboptimality == pytest.approx(27**2 / 25e-6)
    assert report.cause == "unknown"  # it is worse than no fit, so it did not just stop short


@pytest.mark.parametrize("convention", ["sklearn", "sklearn_ridge", "glmnet", "lars", "lm_ridge"])
def test_an_infinite_strength_is_not_translated(convention):
    with pytest.raises(cr.InputError, match="cannot state"):
        conventions.from_model(convention, cr.lasso(*simulated(7)), np.inf)


@pytest.mark.parametrize("method", [cr.lasso, cr.fused_lasso])
@pytest.mark.parametrize("store", [np.float32, lambda v: float(f"{v:.4g}"), lambda v: round(v, 3)])
def test_rounded_coefficients(method, store):
    model = method(*cr.datasets.diabetes())
    fit = model.solve(lam=100)
    coef = [store(b) for b in fit.coef]
    assert cr.audit(model, coef, intercept=store(fit.intercept), lam=100).optimal
    assert not cr.audit(model, coef, lam=150).optimal


TIGHT = {"tol": 1e-12, "max_iter": 10**5}


@pytest.mark.xdist_group("peers")
@pytest.mark.parametrize(
    "fitted",
    [
        linear_model.LassoCV(**TIGHT),
        linear_model.ElasticNetCV(l1_ratio=[0.3, 0.8], positive=True, **TIGHT),
        linear_model.LassoLars(0.1),
        linear_model.LassoLarsCV(),
        linear_model.LassoLarsIC(),
        linear_model.RidgeCV(),
        linear_model.LinearRegression(),
        celer.ElasticNet(0.1, 0.5, weights=np.arange(1.0, 9), tol=1e-12),
        skglm.WeightedLasso(0.1, np.arange(8.0), tol=1e-10),
        skglm.ElasticNet(0.1, 0.3, tol=1e-10),
    ],
    ids=lambda e: type(e).__name__,
)
def test_audit_estimator(fitted):
    X, y = simulated(7)
    assert cr.audit_estimator(fitted.fit(X, y), X, y).optimal
    assert not cr.audit_estimator(fitted, X, 1.05 * y).optimal


def test_what_cannot_be_translated_is_refused():
    X, y = simulated(7)
    for fitted in (linear_model.Lars().fit(X, y), linear_model.Lasso(), linear_model.LassoLars(jitter=1).fit(X, y)):
        with pytest.raises(cr.InputError):
            cr.audit_estimator(fitted, X, y)
    with pytest.raises(cr.InputError, match="cannot state"):
        conventions.from_model("lars", cr.ridge(X, y), 1)


def test_check_solver():
    def ours(X, y, alpha, weights=None):
        model, lam = conventions.to_model("sklearn", X, y, alpha=alpha, sample_weight=weights)
        fit = model.solve(lam=lam)
        return fit.coef, fit.intercept

    def fragile(X, y, lam):
        if X.shape[1] > len(y):
            raise RuntimeError("too wide")
        return cr.lasso(X, y, intercept=False).solve(lam=max(lam, 1e-6)).coef

    assert cr.check_solver(ours, convention="sklearn", intercept=True).ok
    card = cr.check_solver(fragile, trials=2)
    assert card.kinds["tall"].passed == card.kinds["wide"].raised == 2 and card.kinds["y_scaled_1e-9"].passed == 0
    with pytest.raises(RuntimeError, match="too wide"):
        exec(card.failures[0].reproducer, {"solver": fragile})


@pytest.mark.parametrize("degree", [5, 10])
def test_wild_answers_to_an_ill_conditioned_problem_are_rejected(degree):
    x = np.linspace(0, 1, 40)
    V, y = np.vander(x, degree + 1, True)[:, 1:], np.sin(6 * x) + 0.1 * np.random.default_rng(0).normal(size=40)
    model, (_, d, Vt) = cr.ols(V, y), np.linalg.svd(V - V.mean(axis=0))
    right = cr.exact.solve(model).coef.astype(float)
    assert cr.audit(model, right).optimal and cr.duals.kkt(model, right).ok
    for wrong in (right + 3 * Vt[-1] / d[-1], np.pad(cr.ols(V[:, :-4], y).solve().coef, (0, 4))):
        assert not cr.audit(model, wrong).optimal and not cr.duals.kkt(model, wrong).ok
    assert cr.fused_lasso(V, y).solve(lam=0).coef == pytest.approx(right, rel=1e-7)
    twins = cr.lasso([[1, 1], [2, 2], [3, 3]], [1, 2, 4])
    assert not cr.duals.kkt(twins, [-1e13, 1e13 + 1.5], lam=1) and not cr.audit(twins, [-1e13, 1e13 + 1.5], lam=1)


def test_labelled_coefficients_are_matched_by_name():
    model = cr.lasso(*cr.datasets.hospital())
    fit = model.solve(lam=100)
    labelled = pd.Series([fit.intercept, *fit.coef], ["(Intercept)", *model.names]).sort_index()
    assert cr.audit(model, labelled, lam=100).optimal and cr.duals.kkt(model, labelled, lam=100).ok
    with pytest.raises(cr.InputError, match="'days' is in only one"):
        cr.audit(model, labelled.drop("days"), lam=100)
    with pytest.raises(cr.InputError, match="True or False"):
        conventions.to_model("glmnet", model.X, model.y, lambda_=1, standardize="FALSE")


def test_glmnet_against_scikit_learn():
    case = CASES["diabetes_glmnet_enet_std"]
    (X, y), fit = data_of(case), case["fits"][2]
    model, lam = conventions.to_model("sklearn", X, y, alpha=fit["params"]["lambda"], l1_ratio=fit["params"]["alpha"])
    report = cr.audit(model, fit["coef"], lam=lam)
    assert report.cause == "standardization" and "1/(sd(y))" in report.explanation
    model, lam = conventions.to_model("glmnet", X, y, lambda_=0.5)
    assert cr.audit(model, linear_model.Lasso(0.5).fit(X, y).coef_, lam=lam).cause == "standardization"
    X, y = data_of(CASES["binary_a_glmnet_ridge_raw"])
    fitted = linear_model.LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-12).fit(X, y)
    report = cr.audit_estimator(fitted, X, y)
    assert report.optimal
    assert conventions.from_model("sklearn_logistic", report.model, report.strength.value)["C"] == pytest.approx(0.3)
