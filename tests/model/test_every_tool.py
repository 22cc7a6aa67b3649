"""Each feature of the table, through both forms and every tool."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import real
import scipy.sparse as sp
from features import FEATURES
from helpers import close, simulated

import convexreg as cr

each_feature = pytest.mark.parametrize("name", FEATURES)
DATA = {
    "simulated": lambda: (*simulated(1, 36, 4), {}),
    "real": lambda: (*real.regression("datasets", "swiss", "Fertility"), {"standardize": True}),
    "weighted": lambda: (*simulated(2, 45, 4), {"weights": np.arange(45) % 3}),
}


def fitted(name, data):
    X, y, options = DATA[data]()
    model = FEATURES[name](X, y, **options)
    return model, model.solve(lam=min(model.lambda_max / 5, 40))


@each_feature
@pytest.mark.parametrize("data", DATA)
def test_both_forms_a_path_and_plain_cvxpy_agree(name, data):
    model, fit = fitted(name, data)
    assert fit.objective == pytest.approx(model.declare(lam=fit.lam).solve("CLARABEL"), rel=2e-7)
    ball, path = model.solve(t=fit.t), model.path([2 * fit.lam, fit.lam, 0])
    assert ball.loss == pytest.approx(fit.loss, rel=1e-10)
    low, high = cr.duals.lambda_interval(model, fit.t)
    assert low * (1 - 1e-8) <= fit.lam <= high * (1 + 1e-8) and low == pytest.approx(ball.lam)
    assert path.ts[0] < path.ts[1] < path.ts[2] == pytest.approx(fit.t / fit.s)
    close(path.coefs[1], fit.coef, 1e-8)
    np.testing.assert_allclose(path.intercepts[1], fit.intercept, rtol=1e-8, atol=1e-9)
    assert cr.duals.multipliers(ball).gradient.shape == fit.coef.shape
    assert all(map(str, (fit, path, cr.duals.multipliers(ball))))


@each_feature
@pytest.mark.parametrize("data", DATA)
def test_kkt_and_audit_judge_bare_coefficients(name, data):
    model, fit = fitted(name, data)
    for strength in ({"lam": fit.lam}, {"t": fit.t}):
        assert cr.duals.kkt(model, fit.coef, **strength).ok
        assert cr.duals.kkt(model, fit.coef, intercept=fit.intercept, **strength).ok
        assert cr.duals.kkt(model, 1.01 * fit.coef, **strength).verdict == "refuted"
    assert cr.audit(model, fit.coef, intercept=fit.intercept, lam=fit.lam).optimal
    wrong = cr.audit(model, model.solve(lam=2 * fit.lam).coef, lam=fit.lam)
    assert not wrong.optimal and wrong.cause == "other_lambda" and wrong.suboptimality > 0 and str(wrong)
    if model.intercept:
        moved = fit.intercept + 0.3 * (np.arange(np.size(fit.intercept)) == 0).reshape(np.shape(fit.intercept))
        assert not cr.duals.kkt(model, fit.coef, intercept=moved, lam=fit.lam).ok
        assert cr.audit(model, fit.coef, intercept=moved, lam=fit.lam).cause == "wrong_intercept"


@each_feature
def test_the_routes_agree(name):
    model, fit = fitted(name, "simulated")
    found = cr.crosscheck(model, lam=fit.lam)
    assert (
        found.agree and {"CLARABEL, refined", "declared, raw"} <= {route.name for route in found.routes} and str(found)
    )


@each_feature
def test_a_weight_is_a_repeated_row(name):
    model, fit = fitted(name, "weighted")
    repeated = on_rows(model, np.repeat(np.arange(45), np.arange(45) % 3))
    close(repeated.solve(lam=fit.lam).coef, fit.coef, 1e-8)


def on_rows(model, rows):
    """A new Model, from those rows of each array."""
    offset = None if model.offset is None else model.offset[rows]
    return cr.Model(model.X[rows], model.y[rows], model.penalty, loss=model.loss, offset=offset)


@each_feature
def test_folds_and_resamples_are_models_of_their_rows(name):
    model, fit = fitted(name, "simulated")
    rows = np.random.default_rng([0, 1]).integers(36, size=36)
    close(cr.inference.bootstrap(fit, draws=2)[1, 1:], on_rows(model, rows).solve(t=fit.t).coef, 1e-8)
    assert cr.inference.standard_errors(fit, "bootstrap", draws=2).shape == fit.coef.shape
    train, test = np.arange(27), np.arange(27, 36)
    found = cr.select.cv(model, lams=[fit.lam], folds=[(train, test)] * 2)
    trained = on_rows(model, train).solve(lam=0.75 * fit.lam)
    eta = trained.predict(model.X[test], offset=None if model.offset is None else model.offset[test])
    if "Cox" not in name:  # which is held to glmnet instead
        assert found.score[0] == pytest.approx(least_loss(model, eta, test) / 9, rel=1e-6)


def least_loss(model, eta, rows):
    loss = model.loss(cp.Constant(eta), model.y[rows])
    loss, rules = loss if isinstance(loss, tuple) else (loss, [])
    return cp.Problem(cp.Minimize(cp.sum(loss)), rules).solve("CLARABEL")


@each_feature
def test_a_sparse_design_no_intercept_and_a_pickle(name):
    X, y = simulated(1, 36, 4)
    X, y = X * (X > 0), y - y.mean()
    for intercept in (True, False):
        dense = FEATURES[name](X, y, intercept=intercept)
        sparse = cr.Model(
            sp.csc_array(X), dense.y, dense.penalty, loss=dense.loss, offset=dense.offset, intercept=intercept
        )
        fit = dense.solve(lam=min(dense.lambda_max / 5, 40))
        close(sparse.solve(lam=fit.lam).fitted, fit.fitted, 1e-8)
    if name not in ("row maxima", "mean shift"):  # whose functions cannot be pickled
        copy = pickle.loads(pickle.dumps(fit))
        close(copy.model.solve(lam=fit.lam).coef, copy.coef, 1e-9)
